"""Where predictions come from: a model in this process, or a server."""

import sys
from collections.abc import Callable
from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

from textcnn_model.prediction import Prediction
from textcnn_service.scoring.errors import ScorerAwayError

if TYPE_CHECKING:
    from textcnn_model.classifier import Classifier
    from textcnn_service.client import Client


class Scores(NamedTuple):
    predictions: list[Prediction]
    versions: list[str]  # The one that made each.


class Scorer(NamedTuple):
    version: str
    labels: list[str]
    multi_label: bool
    text_fields: tuple[str, ...]
    jobs: int  # How many calls to `score` are worth making at once.
    score: Callable[[list[str], int | None, float | None], Scores]  # Given texts, top_k and a threshold.
    may_fork: bool = False


def in_process(classifier: "Classifier", jobs: int) -> Scorer:
    def score(texts: list[str], top_k: int | None, threshold: float | None) -> Scores:
        return Scores(classifier.predict(texts, top_k, threshold=threshold), [classifier.version] * len(texts))

    may_fork = sys.platform == "linux" and not classifier.on_gpu
    config = classifier.config
    return Scorer(classifier.version, classifier.labels, config.multi_label, config.text_fields, jobs, score, may_fork)


def over_http(client: "Client", jobs: int) -> Scorer:
    from textcnn_service.client import UnavailableError  # A job in process is spared the import.

    def score(texts: list[str], top_k: int | None, threshold: float | None) -> Scores:
        scores = Scores([], [])
        try:
            for batch in client.batches(texts, top_k, threshold=threshold):
                scores.predictions.extend(batch.predictions)
                scores.versions.extend(repeat(batch.version, len(batch.predictions)))
        except UnavailableError as error:
            raise ScorerAwayError(str(error)) from error
        return scores

    model = client.describe()
    return Scorer(model.version, model.labels, model.label_thresholds is not None, model.text_fields, jobs, score)
