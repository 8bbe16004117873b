"""Turn a trained network into a bundle whose graph has been checked against it."""
