"""Other servers around the baseline model. Each is run in its own environment, with a bundle and a port."""
