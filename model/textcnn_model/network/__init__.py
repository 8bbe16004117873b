"""The PyTorch module that training, export and import share."""
