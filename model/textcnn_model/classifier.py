"""Texts in, probabilities out: the middle that every interface shares."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import repeat
from time import perf_counter
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from textcnn_model.allowance import cpu_allowance
from textcnn_model.arguments import check_options, checked_texts
from textcnn_model.batching import Batching, work_of
from textcnn_model.bundle import CONFIG_FILE, GRAPH_FILE, TOKENIZER_FILE, Bundle, damaged
from textcnn_model.config import Device
from textcnn_model.decisions import certainty_of, chosen_labels, likeliest_first, rounded_off
from textcnn_model.encoder import Encoder, TokenIds, compile_tokenizer
from textcnn_model.errors import BundleError
from textcnn_model.explanation.explainer import Explainer
from textcnn_model.fields import Text, joined_texts
from textcnn_model.prediction import Prediction
from textcnn_model.session import CPU, Session

# Enough to sort into calls with almost no padding, and few enough to keep memory flat.
_WORK_PER_BLOCK = 200_000

Result = TypeVar("Result")

_last_unpickled: dict[object, "Classifier"] = {}


class Scored(NamedTuple):
    """Some texts, after the network."""

    texts: list[str]
    token_ids: list[TokenIds]
    truncated: list[bool]
    empty: list[bool]  # Whether each has no tokens.
    probabilities: NDArray[np.float32]  # [texts, classes]
    tokenize_seconds: float
    inference_seconds: float


class Classifier:
    """A loaded, checked and warmed model. Safe to share between threads."""

    def __init__(self, bundle: Bundle, device: Device = "auto", threads: int | None = None) -> None:
        self._bundle, self._options = bundle, (device, threads)
        self.name = bundle.name
        self.version = bundle.version
        self.config = bundle.config
        self.labels = list(bundle.config.labels)
        self._label_array = np.array(self.labels, dtype=object)
        self._threads = threads or cpu_allowance()
        self._encoder = Encoder(compile_tokenizer(bundle.read(TOKENIZER_FILE).decode()), bundle.config.text_rules)
        self._session = Session(bundle.read(GRAPH_FILE), device, Batching.of(bundle.config, on_gpu=True).warm_up)
        self.provider = self._session.provider
        self.on_gpu = self.provider != CPU
        self._batching = Batching.of(bundle.config, self.on_gpu)
        if not self.on_gpu:  # There, starting did it.
            self._batching.warm_up(self._session.run)  # Or each larger call would take fresh memory.
        classes = self.predict_proba(["warm up"]).shape[1]
        if not classes == len(self.labels) == len(set(self.labels)):
            raise damaged(bundle.folder / CONFIG_FILE, f"it should list {classes} different labels")

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: Device = "auto", threads: int | None = None) -> Self:
        """Open a model folder. Large inputs use `threads` cores: by default, all that the process may."""
        return cls(Bundle.open(path), device, threads)

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle holds the model's files, so it works on a machine that does not have them."""
        return _unpickled, (self._bundle.in_memory(), *self._options)

    def predict_proba(self, texts: Iterable[Text]) -> NDArray[np.float32]:
        """Probabilities [texts, classes], with the columns in the order of `labels`."""
        blocks = self.in_blocks(texts, lambda scored: scored.probabilities)
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    def predict(
        self, texts: Iterable[Text], top_k: int | None = None, explain: bool = False, threshold: float | None = None
    ) -> list[Prediction]:
        """A prediction for each text. `top_k` keeps only that many probabilities, likeliest first.

        `explain` adds the phrases that decided the label. `threshold` stands in for the bundle's, and 0 turns it off.
        """
        check_options(top_k, threshold)
        blocks = self.in_blocks(texts, lambda scored: self.predictions(scored, top_k, explain, threshold))
        return [prediction for block in blocks for prediction in block]

    def score(self, texts: list[str]) -> Scored:
        """The first half of `predict`, in this thread, for callers that do their own batching."""
        started = perf_counter()
        token_ids, truncated = self._encoder.encode(texts)
        empty = list(map(self._encoder.empty_length.__eq__, map(len, token_ids)))
        tokenized = perf_counter()
        if texts:
            probabilities = self._batching.run(self._session.run, token_ids)
        else:
            probabilities = np.empty((0, len(self.labels)), dtype=np.float32)
        return Scored(
            texts, token_ids, truncated, empty, probabilities, tokenized - started, perf_counter() - tokenized
        )

    def predictions(
        self, scored: Scored, top_k: int | None = None, explain: bool = False, threshold: float | None = None
    ) -> list[Prediction]:
        """The second half."""
        predictions = self._predictions(scored, top_k)
        if (threshold := self.config.threshold_for(threshold)) is not None:
            certainties = certainty_of(scored.probabilities, self.config.label_thresholds)
            for prediction, certainty in zip(predictions, certainties, strict=True):
                prediction.certainty = certainty
                prediction.abstained |= certainty < threshold
        if explain:
            explainer, columns = self._explainer, scored.probabilities.argmax(axis=1).tolist()
            for prediction, text, ids, column in zip(predictions, scored.texts, scored.token_ids, columns, strict=True):
                prediction.explanation = explainer.explain(text, ids, column)
        return predictions

    def in_blocks(self, texts: Iterable[Text], keep: Callable[[Scored], Result]) -> list[Result]:
        """What `keep` makes of each run of texts, in order. There is always one."""
        blocks = _blocks(joined_texts(checked_texts(texts), self.config.text_fields))
        if self._threads == 1 or len(blocks) == 1:
            return [keep(self.score(block)) for block in blocks]
        with ThreadPoolExecutor(self._threads) as pool:
            return list(pool.map(lambda block: keep(self.score(block)), blocks))

    def release_spare_memory(self) -> None:
        """That of very long texts, which otherwise goes with the first call a second or more after them."""
        if self._session.has_spare_memory():
            self.score([""])

    @cached_property
    def _explainer(self) -> Explainer:
        try:
            return Explainer(self._bundle, self._encoder)
        except BundleError as error:
            raise BundleError(
                f"{self.name} cannot explain: its weights on disk are not the ones it was loaded with"
            ) from error

    def _predictions(self, block: Scored, top_k: int | None) -> list[Prediction]:
        labels = self.labels
        rounded = rounded_off(block.probabilities)
        winners = [labels[column] for column in block.probabilities.argmax(axis=1).tolist()]
        if top_k is None:
            shown = list(map(dict, map(zip, repeat(labels), rounded.tolist())))
        elif top_k == 1:  # What batch scoring asks for, and it needs no sort.
            shown = [{label: value} for label, value in zip(winners, rounded.max(axis=1).tolist(), strict=True)]
        else:
            columns = likeliest_first(block.probabilities)[:, :top_k]
            values = rounded[np.arange(len(columns))[:, None], columns]
            shown = list(map(dict, map(zip, self._label_array[columns].tolist(), values.tolist())))
        rows = zip(shown, block.empty, block.truncated, strict=True)
        if self.config.label_thresholds is not None:
            return [
                Prediction(labels=applying, probabilities=each, abstained=empty, truncated=cut)
                for applying, (each, empty, cut) in zip(self._applying(block.probabilities), rows, strict=True)
            ]
        return [
            Prediction(label=label, score=each[label], probabilities=each, abstained=empty, truncated=cut)
            for label, (each, empty, cut) in zip(winners, rows, strict=True)
        ]

    def _applying(self, probabilities: NDArray[np.float32]) -> list[list[str]]:
        """Each text's labels that reach their thresholds, likeliest first."""
        rows, columns = chosen_labels(probabilities, self.config.label_thresholds).nonzero()
        order = np.argsort(-probabilities[rows, columns], kind="stable")
        applying: list[list[str]] = [[] for _ in probabilities]
        for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
            applying[row].append(self.labels[column])
        return applying


def _unpickled(bundle: Bundle, device: Device, threads: int | None) -> Classifier:
    """Pools and Spark unpickle a function's arguments for every task, and loading takes a second."""
    key = (os.getpid(), bundle.name, bundle.version, device, threads)
    if (classifier := _last_unpickled.get(key)) is None:
        _last_unpickled.clear()
        classifier = _last_unpickled[key] = Classifier(bundle, device, threads)
    return classifier


def _blocks(texts: list[str]) -> list[list[str]]:
    work = work_of(texts)
    if work <= _WORK_PER_BLOCK:
        return [texts]
    size = max(1, len(texts) * _WORK_PER_BLOCK // work)
    return [texts[start : start + size] for start in range(0, len(texts), size)]
