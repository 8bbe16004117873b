"""The default model in process, beside fastText and an encoder probe: `python -m benchmarks.speed DATA`."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import click

from benchmarks.baseline import EncoderProbe
from benchmarks.contenders import spaced, trained_fasttext, trained_svm
from benchmarks.datasets import tasks_of
from benchmarks.peers.fasttext_model import FastText
from benchmarks.workload import Workload, with_workload
from textcnn_model import Classifier

ROUNDS = 9


def row(measure: str, ours: float, other: float) -> str:
    cells = [f"{value:,.0f}" if value >= 100 else f"{value:.2f}" for value in (ours, other)]
    return f"| {measure} | {cells[0]} | {cells[1]} | {ours / other:.2f}x |"


def in_turns(*measures: Callable[[], float]) -> list[float]:
    """The median of each. They take turns, so that a noisy neighbour slows them all."""
    return [median(each) for each in zip(*([each() for each in measures] for _ in range(ROUNDS)), strict=True)]


def texts_per_second(predict: Callable[[list[str]], object], texts: list[str], per_call: int) -> float:
    calls = [texts[start : start + per_call] for start in range(0, len(texts), per_call)]
    started = perf_counter()
    for each in calls:
        predict(each)
    return len(texts) / (perf_counter() - started)


def seconds_for(*command: object) -> float:
    started = perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return perf_counter() - started


def rows(model: Path, fasttext: FastText, probe: EncoderProbe, texts: list[str]) -> Iterator[str]:
    ours = Classifier.load(model, "cpu")

    def rate(predict: Callable[[list[str]], object], per_call: int, count: int = 0) -> Callable[[], float]:
        return partial(texts_per_second, predict, texts[:count] or texts * 2, per_call)

    for size in (len(texts), 64, 1):
        rates = in_turns(rate(ours.predict_proba, size), rate(fasttext.predict_proba, size))
        yield row(f"`predict_proba` against fastText, {size:,} a call", *rates)
    in_bulk, explain = rate(ours.predict, len(texts)), partial(ours.predict, explain=True)
    yield row("`predict` against the encoder probe", *in_turns(in_bulk, rate(probe.predict, 256, 256)))
    yield row("`predict` against explaining", *in_turns(in_bulk, rate(explain, len(texts))))
    yield row("The same, one text a call", *in_turns(rate(ours.predict, 1, 2000), rate(explain, 1, 2000)))
    command = partial(seconds_for, Path(sys.executable).with_name("textcnn"), "predict", model, texts[0])
    imports = partial(seconds_for, sys.executable, "-c", "import onnxruntime, tokenizers")
    yield row("`textcnn predict` against importing its two libraries (s)", *in_turns(command, imports))


def contenders_on_banking77(workload: Workload, probe: EncoderProbe) -> dict[str, Callable[[], float]]:
    """For the README's chart. Each goes from raw texts to their likeliest labels, as in the accuracy benchmark."""
    [task] = tasks_of(workload.data, "banking77", folds=1)
    ours = Classifier.load(
        workload.made("banking77", "train", workload.data / "banking77" / "train.jsonl.gz"), "cpu", threads=1
    )
    fasttext, texts = trained_fasttext(task.train), [example.text for example in task.test]

    def rate(predict: Callable[[list[str]], object], count: int = len(texts)) -> Callable[[], float]:
        return partial(texts_per_second, predict, texts[:: len(texts) // count], len(texts))

    return {
        "textcnn-serve": rate(partial(ours.predict, top_k=1)),
        "fastText": rate(lambda raw: fasttext.predict(list(map(spaced, raw)))),
        "TF-IDF + SVM": rate(trained_svm(task.train).predict),
        "Encoder probe": rate(probe.predict, 256),
    }


@with_workload
def main(workload: Workload) -> None:
    probe = EncoderProbe()
    models = workload.default, FastText(workload.fasttext), probe
    contenders = contenders_on_banking77(workload, probe)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    click.echo("| Texts a second | textcnn-serve | Other | Ratio |")
    for line in rows(*models, workload.texts):
        click.echo(line)
    click.echo(f"\n| | {' | '.join(contenders)} |")
    click.echo(f"| Texts a second | {' | '.join(f'{each:,.0f}' for each in in_turns(*contenders.values()))} |")


if __name__ == "__main__":
    main()
