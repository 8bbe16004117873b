"""Thresholds and the `--against` gate on banking77: `python -m benchmarks.abstention DATA`."""

import random
from dataclasses import replace
from itertools import compress, permutations
from pathlib import Path

import click
import numpy as np

from benchmarks.contenders import one_core_each, trained
from benchmarks.datasets import Task, tasks_of
from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.data.example import Example
from textcnn_model.evaluation.comparison import compare
from textcnn_model.evaluation.gate import reasons_to_fail
from textcnn_model.evaluation.held_out import held_out_answers
from textcnn_model.evaluation.outcomes import Outcomes
from textcnn_model.evaluation.threshold import threshold_for
from textcnn_model.training.recipe import Recipe

_TARGET = 0.97
_SEEDS = 3
_CLASSES_LEFT_OUT = 12
_OFF_TOPIC = ("mr", "trec")


def run(task: Task, seed: int, classes_left_out: int, off_topic: list[list[Example]]) -> list[Outcomes]:
    """On the held-out rows, the test rows of known classes and of the others, and each off-topic set."""
    labels = sorted({example.labels for example in task.train})
    left_out = set(random.Random(seed).sample(labels, classes_left_out))
    train, test = ([each for each in rows if each.labels not in left_out] for rows in (task.train, task.test))
    bundle = trained(task._replace(train=train), Recipe(seed=seed, target_accuracy=_TARGET))
    unseen = [each for each in task.test if each.labels in left_out]
    stored = held_out_answers(bundle, train)
    held_out = Outcomes(
        bundle.config, list(compress(train, stored)), list(filter(None, stored)), bundle.config.threshold
    )
    return [held_out, *(Outcomes.of(BatchClassifier(bundle), rows) for rows in (test, unseen, *off_topic))]


def rates(outcomes: list[Outcomes], by_softmax: bool) -> list[float]:
    threshold = outcomes[0].threshold
    if by_softmax:
        outcomes = [
            replace(each, answers=[replace(answer, certainty=answer.confidence) for answer in each.answers])
            for each in outcomes
        ]
        threshold = threshold_for(outcomes[0], _TARGET)
    _, test, *others = outcomes
    kept = test.kept(threshold)
    shares = (kept, test.correct[kept], *(each.kept(threshold) for each in others))
    return [float(each.mean()) if len(each) else np.nan for each in shares]


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    [task] = tasks_of(data, "banking77", folds=1)
    off_topic = [tasks_of(data, name, folds=1)[0].train for name in _OFF_TOPIC]
    with one_core_each() as pool:
        pending = {
            count: [pool.submit(run, task, seed, count, off_topic) for seed in range(_SEEDS)]
            for count in (0, _CLASSES_LEFT_OUT)
        }
        runs = {count: [each.result() for each in seeds] for count, seeds in pending.items()}
    click.echo(f"| Classes | Threshold on | Kept | Accuracy on those | Unseen classes | {' | '.join(_OFF_TOPIC)} |")
    for count, seeds in runs.items():
        for name, by_softmax in (("certainty", False), ("softmax", True)):
            table = 100 * np.array([rates(each, by_softmax) for each in seeds])
            cells = [f"{each.mean():.1f} ({each.min():.1f} to {each.max():.1f})" for each in table.T]
            cells = ["" if "nan" in each else each for each in cells]
            click.echo(f"| {77 - count} | {name} | {' | '.join(cells)} |")
    for index, name in enumerate(("held-out", "test")):
        pairs = [compare(new[index], old[index]) for new, old in permutations(runs[0], 2)]
        config = runs[0][0][0].config
        failed, gap = (
            sum(bool(reasons_to_fail(config, config, each.old, each)) for each in pairs),
            100 * max(each.difference for each in pairs),
        )
        click.echo(f"On the {name} rows, {failed} of {len(pairs)} pairs of seeds fail, and differ by up to {gap:.1f}")


if __name__ == "__main__":
    main()
