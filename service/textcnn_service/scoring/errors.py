"""How a scoring job can fail, beyond its data and its model."""

from textcnn_model.errors import TextCNNError


class ScoringError(TextCNNError):
    """The job cannot start, or cannot go on."""


class ScorerAwayError(ScoringError):
    """The server has stayed away."""
