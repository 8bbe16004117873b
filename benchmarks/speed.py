"""Measure us and the baselines in one run, and print the ratios: `python -m benchmarks.speed DATA`."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from time import perf_counter

import click
import numpy as np

from benchmarks.baseline import SortedConv
from benchmarks.load import CORES, serving, write_bodies
from benchmarks.workload import Workload, build_workload
from textcnn_model import Classifier

ROUNDS = 5
_BULK = 64


def row(measure: str, ours: float, baseline: float, target: str = "") -> str:
    cells = [f"{value:,.0f}" if value >= 100 else f"{value:.2f}" for value in (ours, baseline)]
    return f"| {measure} | {cells[0]} | {cells[1]} | {ours / baseline:.2f}x | {target} |"


def texts_per_second(predict: Callable[[list[str]], object], texts: list[str], per_call: int) -> float:
    started = perf_counter()
    for start in range(0, len(texts), per_call):
        predict(texts[start : start + per_call])
    return len(texts) / (perf_counter() - started)


def in_process(workload: Workload) -> Iterator[str]:
    ours = Classifier.load(workload.lookup, "cpu")
    sample = workload.texts[:500]
    np.testing.assert_allclose(
        ours.predict_proba(sample), SortedConv(workload.conv, 16).predict_proba(sample), atol=1e-5
    )
    for name, texts, per_call, target in (
        ("all texts in one call", workload.texts, len(workload.texts), "9x"),
        (f"{_BULK} texts a call", workload.texts[:4096], _BULK, ""),
        ("one text a call", workload.texts[:4096], 1, ""),
    ):
        # The baseline gets whichever call size suits it best on this input.
        candidates = [SortedConv(workload.conv, size) for size in (4, 16, 64)]
        baseline = max(candidates, key=lambda each: texts_per_second(each.predict_proba, texts[:2048], per_call))
        rates = [
            [texts_per_second(model.predict_proba, texts, per_call) for model in (ours, baseline)]
            for _ in range(ROUNDS)
        ]
        our_rate, baseline_rate = np.median(rates, axis=0)
        yield row(f"`predict_proba`, {name} (texts/s)", our_rate, baseline_rate, target)


def over_http(workload: Workload, folder: Path, seconds: int) -> Iterator[str]:
    single = write_bodies(folder / "single.jsonl", workload.texts, 1)
    bulk = write_bodies(folder / "bulk.jsonl", workload.texts, _BULK)
    plain_fastapi = ["uvicorn", "--factory", "benchmarks.baseline:create_app", "--no-access-log"]
    with (
        serving(["textcnn_service", "serve", str(workload.lookup), "--device", "cpu"], {}) as ours,
        serving(plain_fastapi, {"BASELINE_BUNDLE": str(workload.conv)}) as baseline,
    ):

        def compare(bodies: Path, connections: int) -> Callable[[str], tuple[float, float]]:
            """The servers take turns, so that a noisy neighbour slows both."""
            runs = [[each.load(bodies, connections, seconds) for each in (ours, baseline)] for _ in range(ROUNDS)]
            return lambda field: (
                median(getattr(run[0], field) for run in runs),
                median(getattr(run[1], field) for run in runs),
            )

        busy = compare(single, 64)
        yield row("HTTP, one text, 64 connections (requests/s)", *busy("requests_per_second"), "5x")
        yield row("The same, 99th percentile (ms)", *busy("p99_ms"))
        our_rate, baseline_rate = compare(bulk, 8)("requests_per_second")
        yield row(f"HTTP, {_BULK} texts a request (texts/s)", our_rate * _BULK, baseline_rate * _BULK, "8x")
        yield row("HTTP, one connection, median (ms)", *compare(single, 1)("median_ms"), "at most 0.5x")
        yield row("Resident after all that (MB)", ours.megabytes("VmRSS"), baseline.megabytes("VmRSS"), "350 MB")
        yield row("Resident at its peak (MB)", ours.megabytes("VmHWM"), baseline.megabytes("VmHWM"))


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seconds", default=3, show_default=True, help="The length of each wrk run.")
def main(data: Path, seconds: int) -> None:
    """DATA holds mr/all.jsonl.gz. Run nothing else meanwhile."""
    if shutil.which("wrk") is None or len(CORES) < 2:
        raise click.ClickException("this needs two cores and wrk (apt-get install wrk)")
    with tempfile.TemporaryDirectory() as scratch:
        workload = build_workload(data / "mr" / "all.jsonl.gz", Path(scratch))
        os.sched_setaffinity(0, CORES[:1])
        click.echo("| | textcnn-serve | Baseline | Ratio | Target |\n|---|--:|--:|--:|--:|")
        for line in in_process(workload):
            click.echo(line)
        for line in over_http(workload, Path(scratch), seconds):
            click.echo(line)


if __name__ == "__main__":
    main()
