"""Where predictions come from: a model in this process, or a server."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from textcnn_model.options import Options
from textcnn_model.prediction import Prediction
from textcnn_model.results import Results
from textcnn_service.scoring.errors import ScoringError, ServerUnavailableError

if TYPE_CHECKING:
    from textcnn_model.batch_classifier import BatchClassifier
    from textcnn_service.client import Client


class RemoteResults:
    """A server's predictions, with the columns of `Results`."""

    def __init__(self, predictions: list[Prediction], model_labels: Sequence[str]) -> None:
        self._predictions, self._model_labels = predictions, model_labels

    def __getattr__(self, name: str) -> list[Any]:
        return [getattr(each, name) for each in self._predictions]

    @property
    def probabilities(self) -> NDArray[np.float64]:
        return np.array([[each.probabilities[label] for label in self._model_labels] for each in self._predictions])

    def top(self, k: int) -> tuple[list[list[str]], list[list[float]]]:
        ranked = [
            sorted(each.probabilities.items(), key=lambda pair: (pair[0] != each.label, -pair[1]))[:k]
            for each in self._predictions
        ]
        return [[label for label, _ in each] for each in ranked], [[value for _, value in each] for each in ranked]


Keep = Callable[[Results | RemoteResults, str], Any]  # Given a block's results, and the version that made them.


class Scorer(NamedTuple):
    version: str
    labels: list[str]
    multi_label: bool
    text_fields: tuple[str, ...]
    concurrency: int  # How many calls to `in_blocks` are worth making at once.
    in_blocks: Callable[[list[str], Options, Keep], list[Any]]  # What is kept of each block of some texts.
    may_fork: bool = False


def in_process(classifier: "BatchClassifier", concurrency: int) -> Scorer:
    def in_blocks(texts: list[str], options: Options, keep: Keep) -> list[Any]:
        return classifier.in_blocks(texts, lambda output: keep(Results(output, options), version))

    version, config, may_fork = classifier.version, classifier.config, sys.platform == "linux" and not classifier.on_gpu
    return Scorer(version, classifier.labels, config.multi_label, config.text_fields, concurrency, in_blocks, may_fork)


def over_http(client: "Client", concurrency: int, mixed_versions: bool) -> Scorer:
    from textcnn_service.client import UnavailableError  # A job in process is spared the import.

    model = client.describe()
    multi_label = model.label_thresholds is not None

    def check_version(version: str, sample: Prediction, top_k: int | None) -> None:
        change = f"the server's model changed from version {model.version} to {version}"
        shown = sample.probabilities
        fits = shown.keys() == set(model.labels) if top_k is None else len(shown) >= top_k
        if not fits or (sample.label is None) != multi_label:
            raise ScoringError(f"{change}, whose labels need other columns; run this again to start afresh")
        if not mixed_versions:
            raise ScoringError(
                f"{change}; add --mixed-versions to carry on, with each row marked by its version, "
                "or run this again as it is to score every row with the new one"
            )

    def in_blocks(texts: list[str], options: Options, keep: Keep) -> list[Any]:
        blocks = []
        try:
            for batch in client.batches(texts, options.top_k, threshold=options.threshold):
                if batch.version != model.version:
                    check_version(batch.version, batch.predictions[0], options.top_k)
                blocks.append(keep(RemoteResults(batch.predictions, model.labels), batch.version))
        except UnavailableError as error:
            raise ServerUnavailableError(str(error)) from error
        return blocks

    return Scorer(model.version, model.labels, multi_label, model.text_fields, concurrency, in_blocks)
