"""Choose a model's tokens, and give each a starting vector."""
