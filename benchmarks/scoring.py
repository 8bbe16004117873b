"""Time the whole `textcnn score` command: `python -m benchmarks.scoring DATA`."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from time import perf_counter, sleep

import click
import msgspec
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.baseline import pandas_script
from benchmarks.load import CORES, Server, serve
from benchmarks.posts import write_posts
from benchmarks.speed import texts_per_second
from benchmarks.workload import Workload, build_workload
from textcnn_model import Classifier

_ROWS_PER_WRITE = 100_000
_PANDAS_ROWS = 50_000


def write_rows(file: Path, texts: list[str], rows: int) -> Path:
    def tables() -> Iterator[pa.Table]:
        for start in range(0, rows, _ROWS_PER_WRITE):
            numbers = range(start, min(start + _ROWS_PER_WRITE, rows))
            yield pa.table({"id": numbers, "text": [texts[number % len(texts)] for number in numbers]})

    if file.suffix == ".jsonl":
        with file.open("wb") as lines:
            lines.writelines(msgspec.json.Encoder().encode_lines(table.to_pylist()) for table in tables())
        return file
    kind = pyarrow.csv.CSVWriter if file.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    with kind(file, next(tables()).schema) as writer:
        for table in tables():
            writer.write_table(table)
    return file


def command_for(file: Path, cores: Sequence[int], options: Sequence[str]) -> list[str]:
    score = [sys.executable, "-m", "textcnn_service", "score", str(file), "--out", str(file.with_stem("out"))]
    return ["taskset", "-c", ",".join(map(str, cores)), *score, *options]


def score(file: Path, rows: int, cores: Sequence[int], *options: str) -> float:
    """Rows a second."""
    started = perf_counter()
    subprocess.run(command_for(file, cores, options), stdout=subprocess.DEVNULL, check=True)
    seconds = perf_counter() - started
    file.with_stem("out").unlink()
    return rows / seconds


def megabytes(file: Path, *options: str) -> tuple[float, float]:
    """The peak, and the most while rows are being scored: over all its processes, with shared pages counted once."""
    peak = scoring = 0.0
    with subprocess.Popen(command_for(file, CORES[:2], options), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error, OSError, KeyError):
                peak = max(peak, Server(process.pid, port=0).megabytes("VmHWM"))
                if forks := psutil.Process(process.pid).children():
                    family = [psutil.Process(process.pid), *forks]
                    scoring = max(scoring, sum(each.memory_full_info().pss for each in family) / 1e6)
            sleep(0.5)
    file.with_stem("out").unlink()
    return max(peak, scoring), scoring


def memory(workload: Workload, folder: Path, rows: int, long_rows: int) -> Iterator[str]:
    model = ("--model", str(workload.lookup), "--device", "cpu")
    short, long = (megabytes(write_rows(folder / "in.csv", workload.texts, each), *model) for each in (rows, long_rows))
    yield row(f"Peak at {long_rows:,} rows (MB)", long[0], short[0], f"{rows:,} rows", "at most 1.2x, 1 GB")
    yield row("The same, once the model is loaded (MB)", long[1], short[1], f"{rows:,} rows")


def row(measure: str, ours: float, other: float, against: str, target: str = "") -> str:
    return f"| {measure} | {ours:,.0f} | {other:,.0f} ({against}) | {ours / other:.2f}x | {target} |"


def in_process(workload: Workload, folder: Path, rows: int) -> Iterator[str]:
    classifier, model = Classifier.load(workload.lookup, "cpu"), ("--model", str(workload.lookup), "--device", "cpu")

    def library_rate() -> float:
        return texts_per_second(classifier.predict_proba, workload.texts * 8, 8 * len(workload.texts))

    on_one_core = {}
    for kind in ("csv", "jsonl", "parquet"):
        file = write_rows(folder / f"in.{kind}", workload.texts, rows)
        before, one, after = library_rate(), score(file, rows, CORES[:1], *model), library_rate()
        two = score(file, rows, CORES[:2], *model)
        yield row(f"{kind}, one core (rows/s)", one, (before + after) / 2, "`predict_proba`", "0.8x")
        yield row(f"{kind}, two cores (rows/s)", two, one, "one core", "1.7x")
        on_one_core[kind] = one

    sample, started = write_rows(folder / "sample.csv", workload.texts, _PANDAS_ROWS), perf_counter()
    pandas_script(workload.conv, sample, folder / "pandas.csv")
    yield row(
        "csv, one core (rows/s)",
        on_one_core["csv"],
        _PANDAS_ROWS / (perf_counter() - started),
        "pandas",
        "8x",
    )


def over_http(workload: Workload, folder: Path, rows: int) -> Iterator[str]:
    with serve(workload.lookup) as server:

        def wrk_rate(size: int) -> float:
            return size * server.load(write_posts(folder / "bulk", workload.texts, size), 8, 4).requests_per_second

        before = max(wrk_rate(64), wrk_rate(256))
        remote = score(folder / "in.csv", rows, CORES[1:2], "--url", f"http://127.0.0.1:{server.port}")
        after = max(wrk_rate(64), wrk_rate(256))
    yield row("csv, `--url` (rows/s)", remote, (before + after) / 2, "wrk", "0.8x")


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--rows", default=10**6, show_default=True)
@click.option("--long-rows", default=10**7, show_default=True, help="For the run that checks memory. 0 skips it.")
def main(data: Path, rows: int, long_rows: int) -> None:
    """DATA holds mr/all.jsonl.gz. Run nothing else meanwhile."""
    with tempfile.TemporaryDirectory() as scratch:
        workload = build_workload(data / "mr" / "all.jsonl.gz", Path(scratch))
        os.sched_setaffinity(0, CORES[:1])
        click.echo("| | `score` | Against | Ratio | Target |\n|---|--:|--:|--:|--:|")
        for line in in_process(workload, Path(scratch), rows):
            click.echo(line)
        for line in over_http(workload, Path(scratch), rows):
            click.echo(line)
        for line in memory(workload, Path(scratch), rows, long_rows) if long_rows else ():
            click.echo(line)


if __name__ == "__main__":
    main()
