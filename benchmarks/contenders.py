"""Each classifier in the accuracy benchmark: trained on a task, and asked about its test rows."""

import os
import re
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks.datasets import Task
from textcnn_export.bundling import write_bundle
from textcnn_model.bundle.files import Bundle, Destination
from textcnn_model.data.example import Example
from textcnn_model.data.labelled import Labelled
from textcnn_model.runtime.cgroup_limits import cpu_limit
from textcnn_model.training.device import torch_device
from textcnn_model.training.pipeline import train_model
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.teacher.encoder import SentenceEncoder
from textcnn_model.training.vocabulary.sources import ENGLISH, MULTILINGUAL

_TOKEN = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+|\S")  # A Chinese character, a word, or a mark.
_MAX_PROBE_ROWS = 12_000
_FASTTEXT_LEAST_UPDATES = 250_000  # With 25 epochs of a small file, it has hardly begun to learn.


def one_core_each() -> ProcessPoolExecutor:
    os.environ["OMP_NUM_THREADS"] = "1"  # A run on each core is quicker than each run on every core.
    return ProcessPoolExecutor(cpu_limit(), get_context("spawn"))


def trained(task: Task, recipe: Recipe) -> Bundle:
    """As it is served: through its exported bundle."""
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch, "model")
        data = Labelled(task.train, unlabelled=task.unlabelled)
        write_bundle(train_model(data, recipe, task.dev, "auto"), Destination(bundle))
        return Bundle.open(bundle)


def fasttext(task: Task) -> list[str]:
    labels, _ = trained_fasttext(task.train).predict([spaced(example.text) for example in task.test])
    return [best.removeprefix("__label__") for [best] in labels]


def trained_fasttext(examples: Sequence[Example]) -> Any:
    from fasttext import train_supervised

    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "train.txt")
        file.write_text("".join(f"__label__{each.labels[0]} {spaced(each.text)}\n" for each in examples), "utf-8")
        epochs = max(25, _FASTTEXT_LEAST_UPDATES // len(examples))
        return train_supervised(str(file), epoch=epochs, lr=0.5, wordNgrams=2, dim=50, thread=1, verbose=0)


def tfidf() -> TfidfVectorizer:
    return TfidfVectorizer(token_pattern=_TOKEN.pattern, ngram_range=(1, 2), sublinear_tf=True)


def tfidf_svm(task: Task) -> list[str]:
    return list(trained_svm(task.train).predict([example.text for example in task.test]))


def trained_svm(examples: Sequence[Example]) -> Any:
    model = make_pipeline(tfidf(), LinearSVC(random_state=0))
    return model.fit([example.text for example in examples], [example.labels[0] for example in examples])


def probe(task: Task) -> list[str]:
    """A frozen MiniLM's last layer, averaged, of unit length and centred, with logistic regression."""
    train = task.train[:_MAX_PROBE_ROWS]
    texts = [example.text for example in (*train, *task.test)]
    model = ENGLISH if np.mean([text.isascii() for text in texts]) > 0.5 else MULTILINGUAL
    vectors = torch.nn.functional.normalize(SentenceEncoder(model, torch_device("auto")).encode(texts)[:, -1]).numpy()
    vectors -= vectors[: len(train)].mean(axis=0)
    head = LogisticRegression(C=20, max_iter=1000).fit(vectors[: len(train)], [each.labels[0] for each in train])
    return list(head.predict(vectors[len(train) :]))


def spaced(text: str) -> str:
    return " ".join(_TOKEN.findall(text.lower()))
