"""The training loop."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from textcnn_model.architecture.padding import Padding
from textcnn_model.architecture.stem import stem_of
from textcnn_model.network.module import Conv, TextCNN
from textcnn_model.runtime.buckets import LengthBucketer
from textcnn_model.runtime.token_batch import TokenBatch, TokenIds
from textcnn_model.training.loss import Loss
from textcnn_model.training.passes import pass_for
from textcnn_model.training.schedule import Schedule
from textcnn_model.training.vocabulary.tokenizer import PAD_ID

_LEARNING_RATE = 2e-3
_WEIGHT_DECAY = 0.05
_INITIAL_SCALE = 0.2


def fit(
    network: TextCNN,
    padding: Padding,
    token_ids_of: Callable[[list[int]], list[TokenIds]],
    loss: Loss,
    schedule: Schedule,
    frozen_columns: int,
    random: np.random.Generator,
) -> Iterator[None]:
    """Train in place, on the device that the network and the loss are on. It yields after each step.

    All chance comes from `random`, so that runs on other threads cannot change the result.
    """
    table = network.embedding.weight.detach()
    bucketer, forward = LengthBucketer(padding), pass_for(network, padding)
    _initialise(network, loss)
    parameters = [*network.layers.parameters(), *network.output.parameters()]
    optimizer = torch.optim.AdamW(parameters, weight_decay=_WEIGHT_DECAY, fused=True)
    row_optimizer = _RowOptimizer(table[:, frozen_columns:])
    epsilon = schedule.adversarial_epsilon * float(table.std()) * table.shape[1] ** 0.5

    def learn(vectors: Tensor, inverse: Tensor, rows: list[int], lengths: list[int]) -> None:
        torch.autograd.backward(loss(forward(vectors, inverse, lengths), rows))

    dropouts = [
        each.register_forward_hook(lambda layer, _, values: values * _dropout_mask(values, layer.p, random))
        for each in network.eval().modules()
        if isinstance(each, nn.Dropout)
    ]
    for step, unsorted in enumerate(schedule.batches(random)):
        # Noise changes the lengths, and texts of one length can share a call.
        by_length = sorted(zip(unsorted, token_ids_of(unsorted), strict=True), key=lambda pair: len(pair[1]))
        batch, token_ids = [row for row, _ in by_length], TokenBatch.of([ids for _, ids in by_length])
        lengths = bucketer.lengths(np.array(token_ids.lengths))
        tokens, inverse = _noisy_batch(bucketer.pad(token_ids), schedule, random, table.device)
        vectors = table[tokens].requires_grad_()
        kept = _dropout_mask(vectors, schedule.embedding_dropout, random)
        kept[0] = 0  # The pad's row never moves.
        learn(vectors * kept, inverse, batch, lengths)
        assert vectors.grad is not None
        # Adversarial training (Miyato et al., 2017): learn the batch again, with its vectors moved up the gradient.
        # Texts share the step on a token, so a batch with few distinct tokens gets a shorter one.
        if epsilon:
            length = epsilon * min(len(batch), len(tokens) / 3) ** 0.5
            learn((vectors + vectors.grad * (length / (vectors.grad.norm() + 1e-12))) * kept, inverse, batch, lengths)

        lr_factor = schedule.lr_factor(step)
        optimizer.param_groups[0]["lr"] = lr_factor * _LEARNING_RATE
        optimizer.step()
        optimizer.zero_grad()
        row_optimizer.step(tokens, vectors.grad[:, frozen_columns:], lr_factor * schedule.embedding_learning_rate)
        yield
    for hook in dropouts:
        hook.remove()


def _dropout_mask(values: Tensor, share: float, random: np.random.Generator) -> Tensor:
    """One random byte for each value is enough, and is far quicker to draw than a float."""
    draws = random.bit_generator.random_raw(values.numel() // 8 + 1).view(np.uint8)[: values.numel()]
    cut = min(round(256 * share), 255)
    return torch.from_numpy(draws >= cut).to(values).view(values.shape).mul_(256 / (256 - cut))


@torch.no_grad()
def _initialise(network: TextCNN, loss: Loss) -> None:
    network.output.bias.copy_(loss.shares.log())
    # Small initial filters let the data shape them, but would stop a deep network from learning.
    if stem_of(network.architecture).can_fuse:
        for module in network.modules():
            if isinstance(module, Conv) and module.bias is not None:
                module.weight.mul_(_INITIAL_SCALE)
                module.bias.zero_()


class _RowOptimizer:
    """RMSProp with one scale for each row, so that a step costs only as much as the rows that it touches."""

    _DECAY = 0.999

    def __init__(self, table: Tensor) -> None:
        self._table = table
        self._mean_squares = table.new_zeros(len(table))
        self._steps = 0

    def step(self, rows: Tensor, gradient: Tensor, learning_rate: float) -> None:
        self._steps += 1
        self._mean_squares *= self._DECAY
        self._mean_squares[rows] += (1 - self._DECAY) * gradient.square().mean(dim=1)
        scale = (self._mean_squares[rows] / (1 - self._DECAY**self._steps)).sqrt() + 1e-8
        self._table.index_add_(0, rows, gradient / scale[:, None], alpha=-learning_rate)


def _noisy_batch(
    padded: TokenIds, schedule: Schedule, random: np.random.Generator, device: torch.device
) -> tuple[Tensor, Tensor]:
    """With some tokens blanked out: a batch's distinct tokens, the pad first, and the batch as indices into them."""
    padded[random.random(padded.shape) < schedule.token_dropout] = PAD_ID
    tokens, inverse = np.unique(np.append(padded, PAD_ID), return_inverse=True)
    inverse *= (random.random(len(tokens)) >= schedule.vocabulary_dropout)[inverse]
    return torch.from_numpy(tokens).to(device), torch.from_numpy(inverse[:-1].reshape(padded.shape)).to(device)
