"""The sets of the accuracy benchmark, cut into what to train on and what to test on."""

import logging
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from textcnn_model.data.example import Example
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.read_options import ReadOptions

FOLDS = 10
# Kim (2014), Table 2: CNN-non-static, the variant with the best mean.
KIM = {"mr": 81.5, "sst1": 48.0, "sst2": 87.2, "subj": 93.4, "trec": 93.6, "cr": 84.3, "mpqa": 89.5}
# `NAME@N` keeps the labels of N rows a class, and leaves the rest unlabelled. With `-only`, it leaves the rest out.
_BANKING = ("banking77@3", "banking77@10", "banking77@30", "banking77@10-only")
FEW_LABELS = (*_BANKING, "mr@100", "trec@25", "ag_news@25", "thucnews@25")
SETS = (*FEW_LABELS, *KIM, "banking77", "ag_news", "thucnews", "bbc_news", "movie_reviews_long")
_SMALL_TEST_SET, _SEEDS = 2000, 3


class Task(NamedTuple):
    name: str
    train: list[Example]
    dev: list[Example] | None
    test: list[Example]
    unlabelled: Sequence[str] = ()
    seed: int = 0


def tasks_of(data: Path, name: str, folds: int) -> list[Task]:
    """One for each fold or, where the test set is small, for each seed."""
    logging.getLogger("textcnn_model").setLevel(logging.ERROR)  # The sets' few empty texts are known.
    folder, _, few = name.partition("@")

    def read(split: str) -> list[Example]:
        file = data / folder / f"{split}.jsonl.gz"
        return read_labelled(file, ReadOptions()).examples if file.exists() else []

    if rows := read("all"):
        rows = [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]
        tasks = [
            Task(
                name,
                [row for index, row in enumerate(rows) if index % FOLDS != fold],
                None,
                rows[fold::FOLDS],
                seed=fold,
            )
            for fold in range(folds)
        ]
    else:
        train, dev, test = read("train_phrases") or read("train"), read("dev") or None, read("test")
        seeds = range(min(_SEEDS, folds) if len(test) < _SMALL_TEST_SET else 1)
        tasks = [Task(name, train.copy(), dev, test, seed=seed) for seed in seeds]
    for task in tasks:
        random.Random(task.seed).shuffle(task.train)  # fastText takes rows in the order given.
    return [_with_few_labels(task, few) for task in tasks] if few else tasks


def _with_few_labels(task: Task, few: str) -> Task:
    count, _, only = few.partition("-")
    seen: Counter[tuple[str, ...]] = Counter()
    kept, rest = [], []
    for example in task.train:
        seen[example.labels] += 1
        if seen[example.labels] <= int(count):
            kept.append(example)
        elif not only:
            rest.append(example.text)
    return task._replace(train=kept, dev=None, unlabelled=rest)
