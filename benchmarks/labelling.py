"""Names alone, rounds of `suggest`, and `audit`, on one set: `python -m benchmarks.labelling DATA [STEP ...]`."""

import random
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

import click

import textcnn
from benchmarks.datasets import Task, tasks_of

_ROUNDS, _LABELS_FOR_EACH_CLASS = 3, 10
_FLIPPED_SHARE = 0.1


def _columns(task: Task) -> tuple[list[str], list[str]]:
    return [each.text for each in task.train], [each.labels[0] for each in task.train]


def _accuracy(model: textcnn.Classifier, task: Task) -> float:
    return textcnn.evaluate(model, [each.text for each in task.test], [each.labels[0] for each in task.test]).accuracy


def audit(task: Task) -> Iterator[str]:
    (texts, labels), draw = _columns(task), random.Random(0)
    flipped, names = set(draw.sample(range(len(texts)), int(_FLIPPED_SHARE * len(texts)))), sorted(set(labels))
    for row in sorted(flipped):
        labels[row] = draw.choice([name for name in names if name != labels[row]])
    first = textcnn.audit(texts, labels).suspects[: len(flipped)]
    yield f"Flips in the first tenth: {sum(each.row in flipped for each in first) / len(flipped):.1%}"


def names(task: Task) -> Iterator[str]:
    texts, labels = _columns(task)
    yield f"From the names alone: {_accuracy(textcnn.train(texts, label_names=sorted(set(labels))), task):.1%}"


def rounds(task: Task) -> Iterator[str]:
    texts, truth = _columns(task)
    labels: list[str | None] = [None] * len(texts)
    listed = sorted(set(truth))
    total = _LABELS_FOR_EACH_CLASS * len(listed)
    for number in range(_ROUNDS):
        count = total * (number + 1) // _ROUNDS - total * number // _ROUNDS
        for each in textcnn.suggest(texts, labels, count=count, label_names=listed):
            labels[each.row] = truth[each.row]
        yield f"Round {number + 1} picked {count} rows"
    yield f"From {total} labels: {_accuracy(textcnn.train(texts, labels, label_names=listed), task):.1%}"


_STEPS = {each.__name__: each for each in (audit, names, rounds)}


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("steps", nargs=-1, type=click.Choice(list(_STEPS)))
@click.option("--set", "name", default="banking77", show_default=True)
def main(data: Path, steps: tuple[str, ...], name: str) -> None:
    """DATA holds a folder for the set. A step's time depends on which sentence vectors are cached already."""
    [task] = tasks_of(data, name, folds=1)
    for step in steps or _STEPS:
        started = perf_counter()
        for line in _STEPS[step](task):
            click.echo(f"{line} ({perf_counter() - started:.0f} s)")
            started = perf_counter()


if __name__ == "__main__":
    main()
