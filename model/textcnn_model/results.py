"""A model's answers as columns, with one entry for each text. A `Prediction` is made only on request."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise, repeat
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from textcnn_model.bundle.config import Config
from textcnn_model.decisions import certainty_of, chosen_labels, confidence_of, ranked_columns, rounded_off, top_columns
from textcnn_model.json_rows import MIN_VALUES, json_objects
from textcnn_model.options import Options
from textcnn_model.prediction import Explanation, Prediction
from textcnn_model.runtime.token_batch import TokenBatch
from textcnn_model.runtime.tokenizer import Encoded

Explain = Callable[[list[str], TokenBatch, list[int]], list[Explanation]]  # Given texts, tokens and columns.


class Output:
    """What a model said about a batch of texts. No option changes it, so callers with any options can share one."""

    tokenize_seconds = inference_seconds = 0.0
    _certainty: list[float] | None = None
    _ranking: NDArray[np.int64] | None = None

    def __init__(
        self, config: Config, encoded: Encoded, probabilities: NDArray[np.float32], explain: Explain | None = None
    ) -> None:
        self.config, self.probabilities, self.explain = config, probabilities, explain
        self.texts, self.token_ids, self.truncated, self.unreadable = encoded
        self.rounded = rounded_off(probabilities)
        self.top_column = top_columns(probabilities, config)
        self.score: list[float] = list(map(self.rounded.item, range(len(probabilities)), self.top_column))
        self.label = list(map(config.labels.__getitem__, self.top_column))
        self.labels = self._labels_that_apply(config.label_thresholds) if config.label_thresholds else None

    @property
    def certainty(self) -> list[float]:
        if self._certainty is None:
            probabilities, thresholds = self.probabilities, self.config.label_thresholds
            self._certainty = (
                confidence_of(probabilities, thresholds) if thresholds else certainty_of(probabilities, self.top_column)
            )
        return self._certainty

    @property
    def ranking(self) -> NDArray[np.int64]:
        """Each text's columns: its label's, and then the others, likeliest first."""
        if self._ranking is None:
            self._ranking = ranked_columns(self.probabilities, self.top_column)
        return self._ranking

    def _labels_that_apply(self, thresholds: Sequence[float]) -> list[list[str]]:
        """Each text's labels that reach their thresholds, likeliest first."""
        rows, columns = chosen_labels(self.probabilities, thresholds).nonzero()
        order = np.argsort(-self.probabilities[rows, columns], kind="stable")
        labels: list[list[str]] = [[] for _ in self.top_column]
        for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
            labels[row].append(self.config.labels[column])
        return labels


class Results:
    """One caller's rows of an `Output`, under that caller's options. The columns are named as in `Prediction`."""

    __slots__ = ("_prepared", "options", "output", "rows", "threshold")

    def __init__(self, output: Output, options: Options, rows: slice = slice(None)) -> None:
        self.output, self.options, self.rows = output, options, rows
        self.threshold = output.config.threshold_for(options.threshold)
        self._prepared: list[Prediction] | None = None

    @property
    def label(self) -> list[str]:
        """A multi-label model has one too: the likeliest."""
        return self.output.label[self.rows]

    @property
    def score(self) -> list[float]:
        return self.output.score[self.rows]

    @property
    def labels(self) -> list[list[str]] | None:
        """Only a multi-label model has these."""
        return self.output.labels and self.output.labels[self.rows]

    @property
    def probabilities(self) -> NDArray[np.float64]:
        """[texts, labels], rounded, in the order of the model's labels."""
        return self.output.rounded[self.rows]

    @property
    def certainty(self) -> list[float]:
        return self.output.certainty[self.rows]

    @property
    def abstained(self) -> list[bool]:
        return abstentions(self.output.unreadable[self.rows], self.certainty if self.threshold else (), self.threshold)

    @property
    def truncated(self) -> list[bool]:
        return self.output.truncated[self.rows]

    def top(self, k: int) -> tuple[list[list[str]], list[list[float]]]:
        """Each text's `k` likeliest labels, and their probabilities."""
        columns, label_at = self.output.ranking[self.rows, :k], self.output.config.labels.__getitem__
        values = self.probabilities[np.arange(len(columns))[:, None], columns]
        return [list(map(label_at, row)) for row in columns.tolist()], values.tolist()

    def predictions(self) -> list[Prediction]:
        return self._predictions(self._shown())

    def json(self) -> bytes:
        """The predictions, as a JSON list."""
        return msgspec.json.encode(self._to_encode())

    def split(self, sizes: list[int]) -> list["Results"]:
        """For several callers with the same options. Their JSON is prepared together, which is much quicker."""
        if len(sizes) == 1:
            return [self]
        return [_Share(self, start, end) for start, end in pairwise(accumulate(sizes, initial=0))]

    def _to_encode(self) -> list[Prediction]:
        if self._prepared is None:
            values = self.probabilities
            if self.options.top_k or values.size < MIN_VALUES or not 0 <= values.min() <= values.max() <= 1:
                self._prepared = self._predictions(self._shown())
            else:
                self._prepared = self._predictions(map(msgspec.Raw, json_objects(self.output.config.labels, values)))
        return self._prepared

    def _shown(self) -> Iterable[dict[str, float]]:
        top_k = self.options.top_k
        if top_k == 1:  # This needs no sort.
            return [{label: score} for label, score in zip(self.label, self.score, strict=True)]
        labels, values = self.top(top_k) if top_k else (repeat(self.output.config.labels), self.probabilities.tolist())
        return map(dict, map(zip, labels, values))

    def _predictions(self, probabilities: Iterable[Any]) -> list[Prediction]:
        output, rows, common = self.output, self.rows, (probabilities, self.abstained, self.truncated)
        if output.labels is None:
            predictions = [
                Prediction(label=label, score=score, probabilities=shown, abstained=abstained, truncated=truncated)
                for label, score, shown, abstained, truncated in zip(self.label, self.score, *common, strict=True)
            ]
        else:
            predictions = [
                Prediction(labels=labels, probabilities=shown, abstained=abstained, truncated=truncated)
                for labels, shown, abstained, truncated in zip(output.labels[rows], *common, strict=True)
            ]
        if self.threshold is not None:
            for prediction, certainty in zip(predictions, self.certainty, strict=True):
                prediction.certainty = certainty
        if self.options.explain and output.explain:
            explanations = output.explain(output.texts[rows], output.token_ids.some(rows), output.top_column[rows])
            for prediction, explanation in zip(predictions, explanations, strict=True):
                prediction.explanation = explanation
        return predictions


class _Share(Results):
    __slots__ = ("_own", "_whole")

    def __init__(self, whole: Results, start: int, end: int) -> None:
        self.output, self.options, self.threshold = whole.output, whole.options, whole.threshold
        self._whole, self._own, first = whole, slice(start, end), whole.rows.start or 0
        self.rows = slice(first + start, first + end)

    def json(self) -> bytes:
        return msgspec.json.encode((self._whole._prepared or self._whole._to_encode())[self._own])


def abstentions(unreadable: list[bool], certainty: Sequence[float], threshold: float | None) -> list[bool]:
    """Which texts a model abstains on: those that it cannot read, and those under the threshold."""
    if not threshold:
        return unreadable
    return [flag or value < threshold for flag, value in zip(unreadable, certainty, strict=True)]
