"""Train the default recipe and two peers on every set, and print the table: `python -m benchmarks.accuracy DATA`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import click
import numpy as np
from numpy.typing import NDArray

from benchmarks import contenders
from benchmarks.datasets import FOLDS, KIM, SETS, Task, is_cross_validated, tasks_of
from textcnn_model.evaluation.outcomes import Outcomes
from textcnn_model.evaluation.scores import overall_scores


class Result(NamedTuple):
    name: str
    ours: Outcomes
    peers: list[NDArray[np.bool_]]  # Which rows each got right. Empty for multi-label data.


def run(task: Task) -> Result:
    ours = contenders.textcnn(task)
    peers = [] if ours.config.multi_label else [contenders.fasttext(task), contenders.tfidf_svm(task)]
    truth = np.array([example.labels[0] for example in task.test])
    return Result(task.name, ours, [np.array(predicted) == truth for predicted in peers])


def pooled(folds: Sequence[Outcomes]) -> Outcomes:
    return replace(
        folds[0],
        examples=[example for fold in folds for example in fold.examples],
        answers=[answer for fold in folds for answer in fold.answers],
    )


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("sets", nargs=-1)
@click.option("--folds", type=click.IntRange(1, FOLDS), default=3, show_default=True, help=f"How many of the {FOLDS}.")
def main(data: Path, sets: tuple[str, ...], folds: int) -> None:
    """DATA holds a folder for each set. With no SETS, runs them all."""
    tasks = [task for name in sets or SETS for task in tasks_of(data, name, folds)]
    click.echo(
        "| Set | Test rows | textcnn-serve | Kim | fastText | TF-IDF + SVM | Behind | Macro-F1 | Calibration error |"
    )
    click.echo("|---|--:|--:|--:|--:|--:|---|--:|--:|")
    accuracies = {}
    with contenders.one_core_each() as pool:
        for name, group in groupby(pool.map(run, tasks), key=lambda result: result.name):
            results = list(group)
            scores = overall_scores(pooled([result.ours for result in results]))
            accuracies[name] = ours = round(100 * scores.accuracy, 2)
            peers = [100 * np.concatenate(each).mean() for each in zip(*(each.peers for each in results), strict=True)]
            rivals = dict(zip(("Kim", "fastText", "TF-IDF"), [KIM.get(name), *(peers or [None, None])], strict=True))
            cells = [
                f"`{name}`" + f", {folds} of {FOLDS} folds" * is_cross_validated(data, name),
                f"{scores.rows:,}",
                *("" if each is None else f"{each:.1f}" for each in (ours, *rivals.values())),
                ", ".join(rival for rival, each in rivals.items() if each is not None and round(each, 2) > ours),
                f"{scores.macro_f1:.3f}",
                f"{scores.calibration_error:.3f}",
            ]
            click.echo(f"| {' | '.join(cells)} |")
    if KIM.keys() <= accuracies.keys():
        our_mean = mean(accuracies[name] for name in KIM)
        click.echo(f"| Mean of Kim's seven | | {our_mean:.2f} | {mean(KIM.values()):.2f} | | | | | |")


if __name__ == "__main__":
    main()
