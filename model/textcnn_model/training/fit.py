"""The training loop."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from textcnn_model.batching import pad, plan_calls
from textcnn_model.encoder import PAD_ID, TokenIds
from textcnn_model.training.maxima import window_maxima
from textcnn_model.training.network import TextCNN

_BATCH_SIZE = 64
_LEARNING_RATE = 2e-3
_EMBEDDING_LEARNING_RATE = 1e-3
_WEIGHT_DECAY = 0.05
_WARM_UP_SHARE = 0.1
_EMBEDDING_DROPOUT = 0.3
_LABEL_SMOOTHING = 0.1


def default_epochs(rows: int) -> int:
    """Small files need more passes to get enough steps, and large ones fewer."""
    steps = math.ceil(rows / _BATCH_SIZE)
    return max(math.ceil(600 / steps), min(10, math.ceil(4000 / steps)), 2)


def fit(network: TextCNN, token_ids: Sequence[TokenIds], targets: Tensor, epochs: int, seed: int) -> None:
    """Train in place, on the device that the network and `targets` are on."""
    table = network.convolutions.embedding.weight.detach()
    weights = network.convolutions.weights
    optimizer = torch.optim.AdamW([*weights, *network.head.parameters()], weight_decay=_WEIGHT_DECAY, fused=True)
    row_optimizer = _RowOptimizer(table)
    steps = epochs * math.ceil(len(token_ids) / _BATCH_SIZE)
    batches = _batches(np.array([len(ids) for ids in token_ids]), epochs, np.random.default_rng(seed))
    network.train()
    for step, batch in enumerate(tqdm(batches, "Training", steps, unit="batch", leave=False, disable=None)):
        tokens, slots = _distinct(pad([token_ids[index] for index in batch]), table.device)
        vectors = table[tokens].requires_grad_()
        kept = (torch.rand_like(vectors) >= _EMBEDDING_DROPOUT) / (1 - _EMBEDDING_DROPOUT)
        kept[0] = 0  # The pad's row never moves.
        logits = network.head(window_maxima(vectors * kept, slots, weights))
        torch.autograd.backward(functional.cross_entropy(logits, targets[batch], label_smoothing=_LABEL_SMOOTHING))
        assert vectors.grad is not None

        pace = min((step + 1) / (_WARM_UP_SHARE * steps), (steps - step) / ((1 - _WARM_UP_SHARE) * steps), 1)
        optimizer.param_groups[0]["lr"] = pace * _LEARNING_RATE
        optimizer.step()
        optimizer.zero_grad()
        row_optimizer.step(tokens, vectors.grad, pace * _EMBEDDING_LEARNING_RATE)
    network.eval()


@torch.no_grad()
def logits_of(network: TextCNN, token_ids: Sequence[TokenIds]) -> Tensor:
    """Logits [texts, classes] from a network on the CPU."""
    logits = torch.empty(len(token_ids), network.head.linear.out_features)
    for call in plan_calls(token_ids):
        logits[call] = network(torch.from_numpy(pad([token_ids[index] for index in call])))
    return logits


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


def _batches(lengths: TokenIds, epochs: int, random: np.random.Generator) -> Iterator[list[int]]:
    """Shuffled batches of texts of similar length."""
    for _ in range(epochs):
        shuffled = random.permutation(len(lengths))
        pools = np.arange(len(lengths)) // (8 * _BATCH_SIZE)
        order = shuffled[np.lexsort((lengths[shuffled], pools))]
        for start in random.permutation(range(0, len(order), _BATCH_SIZE)):
            yield order[start : start + _BATCH_SIZE].tolist()


def _distinct(token_ids: TokenIds, device: torch.device) -> tuple[Tensor, Tensor]:
    """A batch's distinct tokens, the pad first, and the batch as indices into them."""
    tokens, slots = np.unique(np.append(token_ids, PAD_ID), return_inverse=True)
    return torch.from_numpy(tokens).to(device), torch.from_numpy(slots[:-1].reshape(token_ids.shape)).to(device)
