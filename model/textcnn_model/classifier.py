"""The classifier that Python users hold."""

import os
from collections.abc import Iterable
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import NDArray

from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.bundle.config import Device, Scores
from textcnn_model.bundle.files import Bundle, Destination
from textcnn_model.errors import listing
from textcnn_model.fields import Text
from textcnn_model.options import Options
from textcnn_model.prediction import Predictions
from textcnn_model.results import Results


class Classifier:
    """A loaded model, with its `name`, `version` and `labels`. Threads can share it, and it can be pickled."""

    def __init__(self, path: str | os.PathLike[str], device: Device = "auto", threads: int | None = None) -> None:
        """Read a model folder, which is not needed afterwards. Large inputs use `threads` cores, by default all."""
        self._model = model = BatchClassifier(Bundle.open(path).in_memory(), device, threads)
        self.name, self.version, self.labels = model.name, model.version, model.labels
        self.config, self.provider = model.config, model.provider

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: Device = "auto", threads: int | None = None) -> Self:
        """The same as `Classifier(path)`."""
        return cls(path, device, threads)

    @property
    def scores(self) -> Scores | None:
        """How it did on held-out rows in training, if it was measured."""
        return self.config.training.validation if self.config.training else None

    def predict(
        self, texts: Iterable[Text], top_k: int | None = None, explain: bool = False, threshold: float | None = None
    ) -> Predictions:
        """A prediction for each text. `top_k` keeps only that many probabilities, likeliest first.

        `explain` adds the phrases that decided the label. `threshold` replaces the model's own, and 0 turns it off.
        """
        options = Options(top_k, explain, threshold)
        blocks = self._model.in_blocks(texts, lambda output: Results(output, options).predictions())
        return Predictions(chain.from_iterable(blocks))

    def predict_proba(self, texts: Iterable[Text]) -> NDArray[np.float32]:
        """Probabilities [texts, classes], with the columns in the order of `labels`."""
        return self._model.predict_proba(texts)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a model folder, which `textcnn serve` can serve."""
        Destination(path, overwrite=overwrite).copy(self._model.bundle)

    def __repr__(self) -> str:
        scores, measure = self.scores, "micro-F1" if self.config.multi_label else "accuracy"
        measured = f", held-out {measure} {scores.headline:.1%}" if scores else ""
        labels = f"{len(self.labels):,} labels ({listing(self.labels, 3)})"
        return f"<Classifier {self.name!r}, version {self.version}: {labels}{measured}>"


def bundle_of(model: Classifier | str | os.PathLike[str]) -> Bundle:
    return model._model.bundle if isinstance(model, Classifier) else Bundle.open(model)
