"""Make a bundle of a model that was trained elsewhere."""
