"""The CUDA provider beside PyTorch, on one card: `python -m benchmarks.gpu DATA`."""

from collections.abc import Callable
from functools import partial
from time import perf_counter

import click
import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.speed import ROUNDS, row, texts_per_second
from benchmarks.workload import Workload, with_workload
from textcnn_export.bundling import read_model
from textcnn_model import Classifier
from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.bundle.config import Device
from textcnn_model.bundle.files import GRAPH_FILE, Bundle
from textcnn_model.runtime.buckets import LengthBucketer
from textcnn_model.runtime.session import Session
from textcnn_model.runtime.token_batch import TokenIds

_TOKENS = 64


def seconds_for(call: Callable[[], object]) -> float:
    started = perf_counter()
    call()
    return perf_counter() - started


@with_workload
@click.option("--device", type=click.Choice(["cuda", "cpu"]), default="cuda", help="cpu only tries this script out.")
@click.option("--texts", "large", default=8192, show_default=True, help="In the large batch.")
def main(workload: Workload, device: Device, large: int) -> None:
    bundle = Bundle.open(workload.kim)
    network, session = read_model(bundle).network.eval().to(device), Session(bundle.read(GRAPH_FILE), device)
    on_cpu = Classifier.load(workload.kim, "cpu")
    on_device, in_int8, with_conv = (
        Classifier.load(each, device) for each in (workload.kim, workload.kim_int8, workload.kim_conv)
    )

    @torch.inference_mode()
    def eager(token_ids: TokenIds) -> NDArray[np.float32]:
        """With PyTorch's defaults, which allow TF32. Both sides start and end in the host's memory."""
        probabilities: NDArray[np.float32] = (
            network.output_activation(network(torch.from_numpy(token_ids).to(device))).cpu().numpy()
        )
        return probabilities

    click.echo(f"On {torch.cuda.get_device_name() if device == 'cuda' else 'the CPU'}")
    click.echo("| | textcnn-serve | PyTorch eager | Ratio |")
    random, texts = np.random.default_rng(0), workload.texts
    tokens = np.concatenate([*BatchClassifier(bundle, "cpu").run(texts).token_ids])
    for rows in (1, 64, LengthBucketer.of(bundle.config, on_gpu=True).size.tokens // _TOKENS, large):
        batch = random.choice(tokens, (rows, _TOKENS))
        times = [[seconds_for(partial(run, batch)) for run in (session.run, eager)] for _ in range(4 * ROUNDS)]
        ours, theirs = rows / np.median(times, axis=0)
        click.echo(row(f"Ids to probabilities, {rows:,} texts a call (texts/s)", ours, theirs))

    click.echo("\n| | On the device | On the CPU | Ratio |")
    rates = [
        [texts_per_second(each.predict_proba, texts * 10, 10 * len(texts)) for each in (on_device, on_cpu)]
        for _ in range(ROUNDS)
    ]
    click.echo(row("Texts to probabilities (texts/s)", *np.median(rates, axis=0)))
    for name, classifier in (("lookup", on_device), ("int8", in_int8), ("conv", with_conv)):
        calls = [partial(classifier.predict_proba, texts[count : 2 * count]) for count in range(1, 100)]
        # At once, as a plan may be kept for only the last shape.
        extra = [1000 * (seconds_for(call) - seconds_for(call)) for call in calls]
        error = np.abs(classifier.predict_proba(texts) - on_cpu.predict_proba(texts)).max()
        click.echo(f"{name}: within {error:.0e} of the CPU; a new shape costs up to {max(extra):.2f} ms")


if __name__ == "__main__":
    main()
