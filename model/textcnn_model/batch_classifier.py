"""Texts in, probabilities out. Every interface runs a model through this class, which is not public."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from time import perf_counter
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import tokenizers
from numpy.typing import NDArray

from textcnn_model.architecture.stem import stem_of
from textcnn_model.arguments import checked_texts
from textcnn_model.bundle.config import Device
from textcnn_model.bundle.files import CONFIG_FILE, GRAPH_FILE, TOKENIZER_FILE, WEIGHTS_FILE, Bundle, damaged
from textcnn_model.errors import BundleError, InvalidInputError
from textcnn_model.fields import Text, joined_texts
from textcnn_model.prediction import Explanation
from textcnn_model.results import Output
from textcnn_model.runtime.buckets import LengthBucketer, cost_of, texts_per_block
from textcnn_model.runtime.cgroup_limits import cpu_limit
from textcnn_model.runtime.session import CPU, Session
from textcnn_model.runtime.token_batch import TokenBatch
from textcnn_model.runtime.tokenizer import TextTokenizer, compile_tokenizer

if TYPE_CHECKING:
    from textcnn_model.explanation.explainer import Explainer

# Enough to sort into calls with almost no padding, and few enough to keep memory flat.
_COST_PER_BLOCK = 200_000
_NO_WEIGHTS = f"its {WEIGHTS_FILE} is missing or has changed; copy the model again, with that file"
_ONLY_STRINGS = frozenset([str])

Kept = TypeVar("Kept")

_last_unpickled: dict[object, "BatchClassifier"] = {}


class BatchClassifier:
    """A loaded, checked and warmed model. Safe to share between threads."""

    def __init__(self, bundle: Bundle, device: Device = "auto", threads: int | None = None) -> None:
        self.bundle, self._load_options = bundle, (device, threads)
        self.name = bundle.name
        self.version = bundle.version
        self.config = bundle.config
        self.labels = list(bundle.config.labels)
        self._threads = threads or cpu_limit()
        self._tokenizer = TextTokenizer(
            compile_tokenizer(bundle.read(TOKENIZER_FILE).decode()), bundle.config.text_rules
        )
        self._session = Session(bundle.read(GRAPH_FILE), device, LengthBucketer.of(bundle.config, on_gpu=True).warm_up)
        self.provider = self._session.provider
        self.on_gpu = self.provider != CPU
        if threads:  # The tokenizer has one limit for the whole process. On the CPU, blocks already use every thread.
            tokenizers.set_max_threads(threads if self.on_gpu else 1)
        self._bucketer = LengthBucketer.of(bundle.config, self.on_gpu)
        if not self.on_gpu:  # A GPU was warmed up as its session started.
            self._bucketer.warm_up(self._session.run)
        classes = self.predict_proba(["warm up"]).shape[1]
        if not classes == len(self.labels) == len(set(self.labels)):
            raise damaged(bundle.folder / CONFIG_FILE, f"it should list {classes} different labels")

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle holds the model's files, so it works on a machine that does not have them."""
        return _unpickled, (self.bundle.in_memory(), *self._load_options)

    def predict_proba(self, texts: Iterable[Text]) -> NDArray[np.float32]:
        """Probabilities [texts, classes], with the columns in the order of `labels`."""
        blocks = self._map_blocks(self._probabilities_of, texts)
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    def run(self, texts: list[str]) -> Output:
        """One batch, in this thread, for callers that do their own batching."""
        started = perf_counter()
        encoded = self._tokenizer.read(texts)
        tokenized = perf_counter()
        probabilities = self._probabilities(encoded.token_ids)
        finished = perf_counter()
        output = Output(self.config, encoded, probabilities, self._explain)
        output.tokenize_seconds, output.inference_seconds = tokenized - started, finished - tokenized
        return output

    def in_blocks(self, texts: Iterable[Text], keep: Callable[[Output], Kept]) -> list[Kept]:
        """What `keep` returns for each block of texts, in order. There is always at least one block."""
        return self._map_blocks(lambda block: keep(self.run(block)), texts)

    def why_not_explainable(self) -> str | None:
        if self.config.architecture is None:
            return "it is an imported ONNX graph"
        missing = None if WEIGHTS_FILE in self.config.checksums else f"it was saved without {WEIGHTS_FILE}"
        return stem_of(self.config.architecture).why_not_additive() or missing or self._weights_problem

    def release_spare_memory(self) -> None:
        """Free the scratch memory that very long texts took, if a second has passed since."""
        if self._session.has_spare_memory():
            self._bucketer.run(partial(self._session.run, release=True), self._tokenizer.encode([""])[0])

    def _map_blocks(self, work: Callable[[list[str]], Kept], texts: Iterable[Text]) -> list[Kept]:
        if type(texts) is not list or not _ONLY_STRINGS.issuperset(map(type, texts)):
            texts = joined_texts(checked_texts(texts, self.config.text_fields), self.config.text_fields)
        if len(texts) <= 1:
            return [work(texts)]
        blocks = _blocks(texts, len(self.labels))
        if self._threads == 1 or len(blocks) == 1:
            return list(map(work, blocks))
        with ThreadPoolExecutor(self._threads) as pool:
            return list(pool.map(work, blocks))

    def _probabilities_of(self, texts: list[str]) -> NDArray[np.float32]:
        return self._probabilities(self._tokenizer.encode(texts)[0])

    def _probabilities(self, token_ids: TokenBatch) -> NDArray[np.float32]:
        if not token_ids.lengths:
            return np.empty((0, len(self.labels)), dtype=np.float32)
        return self._bucketer.run(self._session.run, token_ids)

    def _explain(self, texts: list[str], token_ids: TokenBatch, columns: list[int]) -> list[Explanation]:
        return self._explainer.explain(texts, token_ids, columns)

    @cached_property
    def _weights_problem(self) -> str | None:
        try:
            self.bundle.read(WEIGHTS_FILE)
        except BundleError:
            return _NO_WEIGHTS
        return None

    @cached_property
    def _explainer(self) -> "Explainer":
        from textcnn_model.explanation.explainer import Explainer  # Most callers are spared its import.

        if not self.why_not_explainable():
            try:
                return Explainer(self.bundle, self._tokenizer)
            except BundleError:  # The file was written over after it was checked.
                self._weights_problem = _NO_WEIGHTS
        raise InvalidInputError(f"{self.name} cannot explain its predictions: {self.why_not_explainable()}")


def _unpickled(bundle: Bundle, device: Device, threads: int | None) -> BatchClassifier:
    """Pools and Spark unpickle a function's arguments for every task, and loading takes a second."""
    key = (os.getpid(), bundle.name, bundle.version, device, threads)
    if (classifier := _last_unpickled.get(key)) is None:
        _last_unpickled.clear()
        classifier = _last_unpickled[key] = BatchClassifier(bundle, device, threads)
    return classifier


def _blocks(texts: list[str], labels: int) -> list[list[str]]:
    size = max(1, min(len(texts) * _COST_PER_BLOCK // cost_of(texts), texts_per_block(labels)))
    return [texts[start : start + size] for start in range(0, len(texts), size)]
