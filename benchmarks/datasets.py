"""The sets of the accuracy benchmark, cut into what to train on and what to test on."""

import logging
import random
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from textcnn_model.data.example import Example
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.read_options import ReadOptions

FOLDS = 10
# Kim (2014), Table 2: CNN-non-static, the variant with the best mean.
KIM = {"mr": 81.5, "sst1": 48.0, "sst2": 87.2, "subj": 93.4, "trec": 93.6, "cr": 84.3, "mpqa": 89.5}
_FEW_SHOT = "banking77, 10 a class"
SETS = (*KIM, "banking77", _FEW_SHOT, "ag_news", "thucnews", "bbc_news", "movie_reviews_long", "goemotions")


class Task(NamedTuple):
    name: str
    train: list[Example]
    dev: list[Example] | None
    test: list[Example]


def is_cross_validated(data: Path, name: str) -> bool:
    return (data / name / "all.jsonl.gz").exists()


def tasks_of(data: Path, name: str, folds: int) -> list[Task]:
    logging.getLogger("textcnn_model").setLevel(logging.ERROR)  # The sets' few empty texts are known.
    folder = data / name.split(",")[0]

    def read(split: str) -> list[Example]:
        file = folder / f"{split}.jsonl.gz"
        return read_labelled(file, ReadOptions()).examples if file.exists() else []

    if is_cross_validated(data, name):
        rows = read("all")
        rows = [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]
        return [
            Task(name, [row for index, row in enumerate(rows) if index % FOLDS != fold], None, rows[fold::FOLDS])
            for fold in range(folds)
        ]
    train = read("train_phrases") or read("train")
    random.Random(0).shuffle(train)  # fastText takes rows in the order given.
    if name == _FEW_SHOT:
        train = _first_of_each_label(train, 10)
    return [Task(name, train, read("dev") or None, read("test"))]


def _first_of_each_label(examples: list[Example], count: int) -> list[Example]:
    seen: Counter[tuple[str, ...]] = Counter()
    kept = []
    for example in examples:
        seen[example.labels] += 1
        if seen[example.labels] <= count:
            kept.append(example)
    return kept
