"""Learn from unlabelled texts, through frozen sentence encoders with a linear head."""
