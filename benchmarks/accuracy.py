"""Accuracy beside fastText, TF-IDF, a probe and Kim's paper: `python -m benchmarks.accuracy DATA [SET ...]`."""

import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import click
import numpy as np

from benchmarks import contenders, messy
from benchmarks.datasets import FOLDS, KIM, SETS, Task, tasks_of
from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.evaluation.outcomes import Outcomes
from textcnn_model.evaluation.scores import overall_scores
from textcnn_model.training.recipe import Recipe

_PEERS = {"fastText": contenders.fasttext, "TF-IDF + SVM": contenders.tfidf_svm, "Encoder probe": contenders.probe}
_MESSY_SETS = ("banking77", "mr", "trec")


class Result(NamedTuple):
    name: str
    ours: Outcomes
    peers: list[float]  # Their accuracies.
    messy: list[float]


def run(task: Task) -> Result:
    classifier, draw = BatchClassifier(contenders.trained(task, Recipe(seed=task.seed)), threads=1), random.Random(0)
    truth = np.array([example.labels[0] for example in task.test])
    peers = [float(np.mean(peer(task) == truth)) for peer in _PEERS.values()]
    spoiled = [
        [example._replace(text=spoil(example.text, draw)) for example in task.test]
        for spoil in (messy.KINDS.values() if task.name in _MESSY_SETS else ())
    ]
    accuracies = [float(Outcomes.of(classifier, rows).correct.mean()) for rows in spoiled]
    return Result(task.name, Outcomes.of(classifier, task.test), peers, accuracies)


def pooled(runs: Sequence[Outcomes]) -> Outcomes:
    examples = [example for each in runs for example in each.examples]
    return replace(runs[0], examples=examples, answers=[answer for each in runs for answer in each.answers])


def _means(rows: Sequence[list[float]]) -> list[str]:
    return [f"{100 * mean(column):.1f}" for column in zip(*rows, strict=True)]


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("sets", nargs=-1)
@click.option("--folds", type=click.IntRange(1, FOLDS), default=3, show_default=True, help=f"How many of the {FOLDS}.")
def main(data: Path, sets: tuple[str, ...], folds: int) -> None:
    """DATA holds a folder for each set. With no SETS, runs them all."""
    tasks = [task for name in sets or SETS for task in tasks_of(data, name, folds)]
    click.echo(_row("Set", "Runs", "textcnn-serve", "Kim", *_PEERS, "Macro-F1", "Calibration error"))
    accuracies, messy_rows = {}, []
    with contenders.one_core_each() as pool:
        for name, group in groupby(pool.map(run, tasks), key=lambda result: result.name):
            results = list(group)
            scores = overall_scores(pooled([result.ours for result in results]))
            accuracies[name] = 100 * scores.accuracy
            ours, peers = f"{accuracies[name]:.1f}", _means([each.peers for each in results])
            rest = f"{scores.macro_f1:.3f}", f"{scores.calibration_error:.3f}"
            click.echo(_row(f"`{name}`", len(results), ours, KIM.get(name, ""), *peers, *rest))
            if name in _MESSY_SETS:
                messy_rows.append(_row(f"`{name}`", ours, *_means([result.messy for result in results])))
    if KIM.keys() <= accuracies.keys():
        click.echo(
            _row(
                "Mean of Kim's seven", "", f"{mean(map(accuracies.__getitem__, KIM)):.2f}", f"{mean(KIM.values()):.2f}"
            )
        )
    click.echo("\n".join(["", _row("Set", "Clean", *messy.KINDS), *messy_rows]))


if __name__ == "__main__":
    main()
