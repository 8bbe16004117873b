"""How well a model's predictions match the labels."""

import logging
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from textcnn_model.config import Scores
from textcnn_model.data.examples import Example, lines_of
from textcnn_model.errors import listing

logger = logging.getLogger(__name__)


def evaluate(labels: Sequence[str], probabilities: NDArray[np.float32], examples: Sequence[Example]) -> Scores:
    """A row whose label the model does not have counts as a mistake."""
    if unseen := [example for example in examples if example.label not in labels]:
        names = listing(dict.fromkeys(example.label for example in unseen))
        logger.warning("The model never saw %s, so these count as mistakes: %s", names, lines_of(unseen))
    actual = np.array([example.label for example in examples])
    predicted = np.array(labels)[probabilities.argmax(axis=1)]
    f1 = [
        2 * np.sum((actual == label) & (predicted == label)) / (np.sum(actual == label) + np.sum(predicted == label))
        for label in np.unique(actual)
    ]
    return Scores(len(examples), float(np.mean(actual == predicted)), float(np.mean(f1)))
