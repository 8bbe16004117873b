"""Failures of a scoring job, other than those of its data or its model."""

from textcnn_model.errors import TextCNNError


class ScoringError(TextCNNError):
    """The job cannot start, or cannot go on."""


class ServerUnavailableError(ScoringError):
    """The server could not be reached, even after retries."""
