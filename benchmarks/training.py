"""What the default recipe costs to train: `python -m benchmarks.training DATA`."""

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

from textcnn_model.data.example import Example
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.read_options import ReadOptions

_SIZES = ((10_000, 200), (1_000_000, 200), (10_000, 10_000), (100_000, 100_000))  # Texts, and how many have labels.


def write_spliced(examples: Sequence[Example], count: int, labelled: int, file: Path) -> None:
    """As many different texts as we like, each the halves of two real ones with the same label."""
    chance = random.Random(0)
    words = {
        labels: [each.text.split() for each in examples if each.labels == labels]
        for labels in sorted({each.labels for each in examples})
    }
    with file.open("w") as lines:
        for row, labels in enumerate(chance.choices(list(words), k=count)):
            first, second = chance.sample(words[labels], 2)
            text = " ".join(first[: len(first) // 2] + second[len(second) // 2 :])
            lines.write(json.dumps({"text": text, "label": labels[0] if row < labelled else None}) + "\n")


def train(file: Path, out: Path) -> tuple[float, float]:
    """The whole command's seconds and peak megabytes."""
    started = perf_counter()
    command = [sys.executable, "-m", "textcnn_service", "train", str(file), "--out", str(out), "--device", "cpu"]
    empty_cache = os.environ | {"HF_ASSETS_CACHE": f"{out}-cache"}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=empty_cache) as process:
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
        click.echo("| Texts | Labelled | Seconds | Peak memory (MB) |\n|--:|--:|--:|--:|")
        for size, labelled in _SIZES:
            write_spliced(read_labelled(source, ReadOptions()).examples, size, labelled, folder / "texts.jsonl")
            seconds, megabytes = train(folder / "texts.jsonl", folder / f"{size}-{labelled}")
            click.echo(f"| {size:,} | {labelled:,} | {seconds:.0f} | {megabytes:,.0f} |")


if __name__ == "__main__":
    main()
