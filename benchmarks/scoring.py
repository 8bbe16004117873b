"""Time the whole `textcnn score` command: `python -m benchmarks.scoring DATA`."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from statistics import median
from time import sleep

import click
import msgspec
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.load import CORES, serve
from benchmarks.posts import write_posts
from benchmarks.speed import row, seconds_for
from benchmarks.workload import Workload, with_workload

_ROWS_PER_WRITE = 100_000
_RUNS = 3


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
    return ["taskset", "-c", ",".join(map(str, cores)), *score, "--overwrite", *options]


def score(file: Path, rows: int, cores: Sequence[int], *options: str) -> float:
    """Rows a second."""
    seconds = seconds_for(*command_for(file, cores, options))
    file.with_stem("out").unlink()
    return rows / seconds


def megabytes(file: Path, *options: str) -> float:
    """The peak over all its processes, with shared pages counted once."""
    peak = 0.0
    with subprocess.Popen(command_for(file, CORES[:2], options), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
                peak = max(peak, sum(each.memory_full_info().pss for each in family) / 1e6)
            sleep(0.2)
    file.with_stem("out").unlink()
    return peak


def memory(workload: Workload, rows: int, long_rows: int) -> Iterator[str]:
    model, file = ("--model", str(workload.default), "--device", "cpu"), workload.folder / "in.csv"
    short, long = (megabytes(write_rows(file, workload.texts, each), *model) for each in (rows, long_rows))
    yield row(f"Peak MB at {long_rows:,} rows, against {rows:,}", long, short)


def in_process(workload: Workload, rows: int) -> Iterator[str]:
    model, folder = ("--model", str(workload.default), "--device", "cpu"), workload.folder
    files = [write_rows(folder / f"in.{kind}", workload.texts, rows) for kind in ("csv", "jsonl", "parquet")]
    script = [sys.executable, "-m", "benchmarks.peers.fasttext_model", workload.fasttext, files[0], folder / "ft.csv"]

    def one_run() -> Iterator[float]:
        yield rows / seconds_for("taskset", "-c", CORES[0], *script)
        yield from (score(file, rows, CORES[:cores], *model) for file in files for cores in (1, 2))

    pandas, *ours = map(median, zip(*(list(one_run()) for _ in range(_RUNS)), strict=True))
    for file, one, two in zip(files, ours[::2], ours[1::2], strict=True):
        yield row(f"{file.suffix} on one core, against pandas and fastText on .csv", one, pandas)
        yield row(f"{file.suffix} on two cores, against one", two, one)


def over_http(workload: Workload, rows: int) -> Iterator[str]:
    with serve(workload.default) as server:

        def wrk_rate(size: int) -> float:
            posts = write_posts(workload.folder / "bulk", workload.texts, size)
            return size * server.load(posts, 8, 2).requests_per_second

        remote = score(workload.folder / "in.csv", rows, CORES[1:2], "--url", f"http://127.0.0.1:{server.port}")
        yield row(".csv with `--url`, against wrk", remote, max(wrk_rate(64), wrk_rate(256)))


@with_workload
@click.option("--rows", default=10**6, show_default=True)
@click.option("--long-rows", default=5 * 10**6, show_default=True, help="For the run that checks memory. 0 skips it.")
def main(workload: Workload, rows: int, long_rows: int) -> None:
    click.echo("| Rows a second | `score` | Other | Ratio |")
    checks = memory(workload, rows, long_rows) if long_rows else ()
    for line in chain(in_process(workload, rows), over_http(workload, rows), checks):
        click.echo(line)


if __name__ == "__main__":
    main()
