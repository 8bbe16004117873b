"""Texts in, probabilities out: the middle that every interface shares."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from textcnn_model.batching import Batching, work_of
from textcnn_model.bundle import CONFIG_FILE, GRAPH_FILE, TOKENIZER_FILE, Bundle, damaged
from textcnn_model.config import Device
from textcnn_model.cpus import cpu_allowance
from textcnn_model.encoder import Encoder, compile_tokenizer
from textcnn_model.errors import InvalidInputError
from textcnn_model.prediction import Prediction
from textcnn_model.session import Session

# Enough to sort into calls with almost no padding, and few enough to keep memory flat.
_WORK_PER_BLOCK = 200_000
# float32 holds about seven digits; the ten more that a Python float would print are noise.
_DECIMALS = 8


class _Block(NamedTuple):
    probabilities: NDArray[np.float32]  # [texts, classes]
    token_counts: list[int]
    truncated: list[bool]


class Classifier:
    """A loaded, checked and warmed model. Safe to share between threads."""

    def __init__(self, bundle: Bundle, device: Device = "auto", threads: int | None = None) -> None:
        self.name = bundle.name
        self.version = bundle.version
        self.config = bundle.config
        self.labels = list(bundle.config.labels)
        self._threads = threads or cpu_allowance()
        self._encoder = Encoder(compile_tokenizer(bundle.read(TOKENIZER_FILE).decode()), bundle.config.text_rules)
        self._batching = Batching.of(bundle.config)
        self._session = Session(bundle.read(GRAPH_FILE), device)
        self.provider = self._session.provider
        classes = self.predict_proba(["warm up"]).shape[1]
        if not classes == len(self.labels) == len(set(self.labels)):
            raise damaged(bundle.folder / CONFIG_FILE, f"it should list {classes} different labels")

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: Device = "auto", threads: int | None = None) -> Self:
        """Open a model folder. Large inputs use `threads` cores: by default, all that the process may."""
        return cls(Bundle.open(path), device, threads)

    def predict_proba(self, texts: Iterable[str]) -> NDArray[np.float32]:
        """Probabilities [texts, classes], with the columns in the order of `labels`."""
        blocks = [block.probabilities for block in self._run(texts)]
        return np.concatenate(blocks) if blocks else np.empty((0, len(self.labels)), dtype=np.float32)

    def predict(self, texts: Iterable[str], top_k: int | None = None) -> list[Prediction]:
        """A prediction for each text. `top_k` keeps only that many probabilities, likeliest first."""
        if top_k is not None and top_k < 1:
            raise InvalidInputError(f"top_k must be at least 1, not {top_k}")
        return [prediction for block in self._run(texts) for prediction in self._predictions(block, top_k)]

    def _run(self, texts: Iterable[str]) -> list[_Block]:
        blocks = _blocks(_listed(texts))
        if self._threads == 1 or len(blocks) <= 1:
            return [self._run_block(block) for block in blocks]
        with ThreadPoolExecutor(self._threads) as pool:
            return list(pool.map(self._run_block, blocks))

    def _run_block(self, texts: list[str]) -> _Block:
        token_ids, truncated = self._encoder.encode(texts)
        probabilities = self._batching.run(self._session.run, token_ids)
        return _Block(probabilities, [len(ids) for ids in token_ids], truncated)

    def _predictions(self, block: _Block, top_k: int | None) -> list[Prediction]:
        labels, empty = self.labels, self._encoder.empty_length
        rounded = block.probabilities.astype(np.float64).round(_DECIMALS)
        if top_k is None:
            shown = [dict(zip(labels, row, strict=True)) for row in rounded.tolist()]
        else:
            columns = (-block.probabilities).argsort(axis=1, kind="stable")[:, :top_k]
            values = np.take_along_axis(rounded, columns, axis=1)
            shown = [
                {labels[column]: value for column, value in zip(*row, strict=True)}
                for row in zip(columns.tolist(), values.tolist(), strict=True)
            ]
        rows = zip(shown, block.token_counts, block.truncated, strict=True)
        if self.config.label_thresholds is not None:
            return [
                Prediction(labels=applying, probabilities=each, abstained=tokens == empty, truncated=cut)
                for applying, (each, tokens, cut) in zip(self._applying(block.probabilities), rows, strict=True)
            ]
        winners = [labels[column] for column in block.probabilities.argmax(axis=1).tolist()]
        return [
            Prediction(label=label, score=each[label], probabilities=each, abstained=tokens == empty, truncated=cut)
            for label, (each, tokens, cut) in zip(winners, rows, strict=True)
        ]

    def _applying(self, probabilities: NDArray[np.float32]) -> list[list[str]]:
        """Each text's labels that reach their thresholds, likeliest first."""
        rows, columns = (probabilities >= np.array(self.config.label_thresholds)).nonzero()
        order = np.argsort(-probabilities[rows, columns], kind="stable")
        applying: list[list[str]] = [[] for _ in probabilities]
        for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
            applying[row].append(self.labels[column])
        return applying


def _listed(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise InvalidInputError("expected a list of texts, not one text; put it in a list")
    listed = list(texts)
    for index, text in enumerate(listed):
        if not isinstance(text, str):
            raise InvalidInputError(f"texts[{index}] is {type(text).__name__}, not str")
    return listed


def _blocks(texts: list[str]) -> list[list[str]]:
    work = work_of(texts)
    if work <= _WORK_PER_BLOCK:
        return [texts] if texts else []
    size = max(1, len(texts) * _WORK_PER_BLOCK // work)
    return [texts[start : start + size] for start in range(0, len(texts), size)]
