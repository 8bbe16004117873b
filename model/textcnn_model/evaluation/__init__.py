"""How well a model's predictions match the labels."""
