"""A model on disk: its config, its files, replacing it, and reading older formats."""
