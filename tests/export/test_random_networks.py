"""PyTorch, the Conv graph and the lookup graph agree on any network. NETWORKS=200 draws many more."""

import os
import random

import numpy as np
import pytest
import torch
from torch import nn

from textcnn_export.graph import export_graph
from textcnn_model.architecture import layers as spec
from textcnn_model.architecture import tables
from textcnn_model.architecture.padding import padding_as_trained, padding_for_training
from textcnn_model.architecture.shapes import check, shortest_input, trace
from textcnn_model.errors import NetworkError
from textcnn_model.network.module import Conv, TextCNN
from textcnn_model.runtime.buckets import LengthBucketer
from textcnn_model.runtime.session import Session
from textcnn_model.runtime.token_batch import TokenBatch

pytestmark = pytest.mark.slow

VOCABULARY = 30
MAX, MEAN = spec.MaxOverTime(), spec.MeanOverTime()
TRAPS = {
    "same with a dilation or an even kernel": (
        spec.Parallel(((spec.Conv(4, 4, padding="same", dilation=3),), (spec.Conv(2, 2, padding="same", groups=2),))),
        spec.Conv(4, 2, padding="same", dilation=2),
        MEAN,
    ),
    "circular and reflect padding": (
        spec.Parallel(
            tuple((spec.Conv(2, 4, padding="same", padding_mode=mode), MAX) for mode in ("circular", "reflect"))
        ),
    ),
    "pooling at any length": (spec.Conv(4, 3), spec.MaxPool(2), spec.AvgPool(3, 2, 1), spec.MaxOverTime(2)),
    "unpadded kernels that share a table": (
        spec.Parallel(tuple((spec.Conv(3, kernel), spec.Tanh(), MAX) for kernel in (7, 1, 3, 2, 4))),
    ),
}


@pytest.fixture(autouse=True)
def _lookups_however_narrow(monkeypatch):
    monkeypatch.setattr(tables, "_MIN_CHANNELS", 1)


def draw_conv(draw):
    if draw.random() < 0.3:
        kernel = draw.randint(1, 5)
        return spec.Conv(4, kernel, padding=draw.choice([0, 0, kernel - 1, kernel]))
    return spec.Conv(
        filters=draw.choice([2, 4, 6]),
        kernel_size=draw.randint(1, 5),
        stride=draw.choice([1, 1, 2, 3]),
        padding=draw.choice([0, 1, 2, 5, "same", "same", "valid"]),
        padding_mode=draw.choice(["zeros", "zeros", "reflect", "replicate", "circular"]),
        dilation=draw.choice([1, 1, 2, 3]),
        groups=draw.choice([1, 1, 2]),
        bias=draw.random() < 0.8,
    )


def draw_stack(draw, starts_with_conv=0.9):
    pool = (draw.randint(1, 3), draw.choice([None, 1, 2]), draw.randint(0, 1))
    others = [spec.Relu(), spec.Tanh(), spec.Dropout(), spec.MaxPool(*pool), spec.AvgPool(*pool), draw_conv(draw)]
    return [draw_conv(draw)] * (draw.random() < starts_with_conv) + draw.sample(others, draw.choice([0, 1, 1, 2, 3]))


def draw_architecture(seed):
    for attempt in range(1000):
        draw = random.Random(f"{seed} {attempt}")
        ends = [MAX, MAX, MAX, MEAN, spec.MaxOverTime(2), spec.Flatten()]
        stacks = [draw_stack(draw) for _ in range(draw.randint(2, 3))]
        layers = [
            [*stacks[0], draw.choice(ends)],
            [spec.Parallel(tuple((*stack, draw.choice(ends)) for stack in stacks))],
            [spec.Parallel(tuple(map(tuple, stacks))), *draw_stack(draw, 0.5), draw.choice(ends)],
        ][seed % 3] + draw.choice([[], [spec.Relu()], [spec.Dense(5), spec.Tanh(), spec.Dropout()]])
        architecture = spec.Architecture(4, tuple(layers), length=draw.choice([None, None, 9, 24]))
        try:
            check(architecture)
        except NetworkError:
            continue
        return architecture
    raise AssertionError("no possible network was drawn")


def stock_pytorch(network):
    """The same weights in `nn.Conv1d` itself, which does its own padding."""
    for name, ours in list(network.named_modules()):
        if isinstance(ours, Conv):
            c = ours.layer
            settings = (c.kernel_size, c.stride, c.padding, c.dilation, c.groups, c.bias, c.padding_mode)
            stock = nn.Conv1d(ours.in_channels, c.filters, *settings)
            stock.load_state_dict(ours.state_dict())
            network.set_submodule(name, stock)
    return network


def assert_all_agree(architecture, trained_here):
    torch.manual_seed(0)
    network = TextCNN(VOCABULARY, architecture, classes=3).eval()
    network.output.weight.detach().mul_(4)  # So that a wrong feature shows.
    if trained_here:
        network.embedding.weight.detach()[0] = 0
    padding = (padding_for_training if trained_here else padding_as_trained)(architecture)
    graphs = [export_graph(network, padding, kind) for kind in ("conv", "lookup")]

    draw = np.random.default_rng(0)
    lengths = [*range(shortest_input(architecture) + 20), 70] * 2
    texts = [draw.integers(VOCABULARY, size=length)[: architecture.length] for length in lengths]
    padded = [np.pad(text, (0, (architecture.length or padding.length_of(len(text))) - len(text))) for text in texts]
    expected = np.concatenate([stock_pytorch(network).probabilities(text[None]) for text in padded])
    for exported in graphs:
        run, bucketer = Session(exported.serialized).run, LengthBucketer(padding, exported.end_id)
        alone = np.concatenate([bucketer.run(run, TokenBatch.of([text])) for text in texts])
        np.testing.assert_allclose(alone, expected, atol=1e-5, rtol=0, err_msg=f"{exported.graph}: {architecture}")
        np.testing.assert_allclose(
            bucketer.run(run, TokenBatch.of(texts)), alone, atol=1e-6, rtol=0, err_msg=str(architecture)
        )
    return graphs


pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")


@pytest.mark.parametrize("seed", range(int(os.environ.get("NETWORKS", "6"))))
def test_a_random_network(seed):
    assert_all_agree(draw_architecture(seed), trained_here=seed % 2 == 0)


@pytest.mark.parametrize("name", TRAPS)
def test_a_known_trap(name):
    conv, lookup = assert_all_agree(spec.Architecture(4, TRAPS[name]), trained_here=False)
    assert (conv.graph, lookup.graph) == ("conv", "lookup")


def test_shapes_and_the_shortest_input_are_pytorchs():
    for seed in range(150):
        architecture = draw_architecture(seed)
        network = stock_pytorch(TextCNN(VOCABULARY, architecture, classes=3)).eval()
        shortest = architecture.length or shortest_input(architecture)
        steps = trace(architecture, shortest)
        values = torch.zeros(1, 4, shortest)
        for module, step in zip(network.layers, (step for step in steps if len(step.place) == 1), strict=True):
            values = module(values)
            assert values.shape[1:] == tuple(size for size in step.output if size is not None)
        assert sum(step.parameters for step in steps) == sum(each.numel() for each in network.layers.parameters())
        if not architecture.length and shortest > 1:
            with pytest.raises(RuntimeError):
                network.layers(torch.zeros(1, 4, shortest - 1))
