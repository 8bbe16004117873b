"""What the default recipe costs to train and to serve: `python -m benchmarks.training DATA`."""

import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter

import click
import numpy as np

from benchmarks.speed import ROUNDS, row, texts_per_second
from benchmarks.workload import build_workload
from textcnn_model import Classifier
from textcnn_model.data.example import Example
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.read_options import ReadOptions

_SIZES = (10_000, 100_000)


def write_spliced(examples: Sequence[Example], count: int, file: Path) -> None:
    """As many different texts as we like, each the halves of two real ones with the same label."""
    chance = random.Random(0)
    words = {
        labels: [each.text.split() for each in examples if each.labels == labels]
        for labels in sorted({each.labels for each in examples})
    }
    with file.open("w") as lines:
        for labels in chance.choices(list(words), k=count):
            first, second = chance.sample(words[labels], 2)
            text = " ".join(first[: len(first) // 2] + second[len(second) // 2 :])
            lines.write(json.dumps({"text": text, "label": labels[0]}) + "\n")


def train(file: Path, out: Path) -> tuple[float, float]:
    """The whole command's seconds and peak megabytes."""
    started = perf_counter()
    command = [sys.executable, "-m", "textcnn_service", "train", str(file), "--out", str(out), "--device", "cpu"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException("training failed")
    return perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data: Path) -> None:
    """DATA holds mr/all.jsonl.gz. Run nothing else meanwhile."""
    source = data / "mr" / "all.jsonl.gz"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        click.echo("| Texts | Seconds | Peak memory (MB) |\n|--:|--:|--:|")
        for size in _SIZES:
            write_spliced(read_labelled(source, ReadOptions()).examples, size, folder / "texts.jsonl")
            seconds, megabytes = train(folder / "texts.jsonl", folder / str(size))
            click.echo(f"| {size:,} | {seconds:.0f} | {megabytes:,.0f} |")

        workload = build_workload(source, folder)
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        models = [Classifier.load(each, "cpu") for each in (folder / str(_SIZES[0]), workload.lookup)]
        click.echo("\n| | Default network | The workload | Ratio | Target |\n|---|--:|--:|--:|--:|")
        for name, per_call in (("all texts in one call", len(workload.texts)), ("one text a call", 1)):
            rates = [
                [texts_per_second(each.predict_proba, workload.texts, per_call) for each in models]
                for _ in range(ROUNDS)
            ]
            default, reference = np.median(rates, axis=0)
            click.echo(row(f"`predict_proba`, {name} (texts/s)", default, reference, "0.8x"))


if __name__ == "__main__":
    main()
