"""`predict_proba` beside the baseline and fastText, on one core: `python -m benchmarks.speed DATA`."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from time import perf_counter

import click
import numpy as np

from benchmarks.baseline import SortedConv
from benchmarks.contenders import trained_fasttext
from benchmarks.datasets import tasks_of
from benchmarks.workload import Workload, build_workload
from textcnn_model import Classifier

ROUNDS = 9


def row(measure: str, ours: float, baseline: float, target: str = "") -> str:
    cells = [f"{value:,.0f}" if value >= 100 else f"{value:.2f}" for value in (ours, baseline)]
    return f"| {measure} | {cells[0]} | {cells[1]} | {ours / baseline:.2f}x | {target} |"


def texts_per_second(predict: Callable[[list[str]], object], texts: list[str], per_call: int) -> float:
    started = perf_counter()
    for start in range(0, len(texts), per_call):
        predict(texts[start : start + per_call])
    return len(texts) / (perf_counter() - started)


def in_process(workload: Workload, fasttext: Callable[[list[str]], object]) -> Iterator[str]:
    ours, int8 = Classifier.load(workload.lookup, "cpu"), Classifier.load(workload.int8, "cpu")
    sample = workload.texts[:500]
    np.testing.assert_allclose(ours.predict_proba(sample), SortedConv(workload.conv).predict_proba(sample), atol=1e-5)
    yield "| Texts a call | Conv graph | float32 | int8 | fastText |"
    for texts, per_call in (
        (workload.texts, len(workload.texts)),
        (workload.texts[:4096], 64),
        (workload.texts[:4096], 1),
    ):
        # The baseline gets whichever call size suits it best on this input.
        candidates = [SortedConv(workload.conv, size) for size in (4, 16, 64)]
        baseline = max(candidates, key=lambda each: texts_per_second(each.predict_proba, texts[:2048], per_call))
        # Ours are done in a tenth of the time, so they go round more often, to meet as much of the machine's noise.
        others = (ours.predict_proba, int8.predict_proba, fasttext)
        rates = [
            [
                texts_per_second(baseline.predict_proba, texts, per_call),
                *(texts_per_second(each, texts * 4, per_call) for each in others),
            ]
            for _ in range(ROUNDS)
        ]
        slow, *rest = np.median(rates, axis=0)
        yield f"| {per_call:,} | {slow:,.0f} | {' | '.join(f'{each:,.0f} ({each / slow:.1f}x)' for each in rest)} |"


def help_seconds() -> float:
    started = perf_counter()
    subprocess.run([Path(sys.executable).with_name("textcnn"), "--help"], check=True, capture_output=True)
    return perf_counter() - started


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    """DATA holds mr/all.jsonl.gz. Run nothing else meanwhile."""
    with tempfile.TemporaryDirectory() as scratch:
        workload = build_workload(data / "mr" / "all.jsonl.gz", Path(scratch))
        fasttext = trained_fasttext(tasks_of(data, "mr", folds=1)[0])
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        for line in in_process(workload, lambda texts: fasttext.predict(texts, k=2)):
            click.echo(line)
    click.echo(f"`textcnn --help` takes {median(help_seconds() for _ in range(9)):.2f} s")


if __name__ == "__main__":
    main()
