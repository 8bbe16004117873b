"""Make probabilities mean what they say, on rows that the network was not trained on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from textcnn_model.network.module import TextCNN
from textcnn_model.runtime.buckets import texts_per_block
from textcnn_model.training.linear import minimise
from textcnn_model.training.loss import negative_log_likelihood

_MIN_POSITIVES = 10
_MIN_THRESHOLD = 0.05


class Calibration(NamedTuple):
    scale: float  # One over the temperature.
    shift: Tensor  # For each label.

    def __call__(self, logits: Tensor) -> Tensor:
        return logits * self.scale + self.shift

    @torch.no_grad()
    def fold_into(self, network: TextCNN) -> None:
        network.output.weight.mul_(self.scale)
        network.output.bias.copy_(self(network.output.bias))
        if network.bag is not None:
            network.bag.weight.mul_(self.scale)


def calibrate(logits: Tensor, targets: Tensor, shares: Tensor, multi_label: bool) -> Calibration:
    """Fit a temperature.

    A second number shifts each class by a multiple of the log of its share of the training rows, since a network
    misjudges how rare its rare classes are. For several labels a row, a third shifts them all.
    """
    rows, labels = logits.shape
    # Platt's smoothing: a few rows that are all right do not show that the model is never wrong.
    doubt = 2 / (rows + 2) / (labels if multi_label else 1)
    smoothed = (1 - doubt) * targets + doubt / (2 if multi_label else labels)
    rarity = shares.log() - shares.log().mean()
    numbers = torch.zeros(3, requires_grad=True)

    def shift() -> Tensor:
        return numbers[1] * rarity + numbers[2] * multi_label

    def terms() -> Iterator[Tensor]:
        yield numbers.square().sum() / rows  # This penalty, worth about one row, holds back a fit to very few of them.
        size = texts_per_block(labels)  # A gradient takes many copies of the logits.
        for block, wanted in zip(torch.split(logits, size), torch.split(smoothed, size), strict=True):
            yield negative_log_likelihood(block * numbers[0].exp() + shift(), wanted, multi_label) * (len(block) / rows)

    if rows:
        minimise(terms, [numbers], steps=100)
    return Calibration(numbers[0].exp().item(), shift().detach())


def label_thresholds(probabilities: NDArray[np.float32], actual: NDArray[np.bool_]) -> tuple[float, ...]:
    """The probability from which each label applies.

    With calibrated probabilities, F1 peaks at a threshold of half that peak (Lipton et al., 2014), which is steadier
    than the threshold that happened to do best. A label with few rows takes the one for all labels together.
    """
    if not actual.any():
        return (0.5,) * int(actual.shape[1])
    overall = _best_f1(probabilities.ravel(), actual.ravel())
    peaks = [
        _best_f1(scores, truth) if truth.sum() >= _MIN_POSITIVES else overall
        for scores, truth in zip(probabilities.T, actual.T, strict=True)
    ]
    return tuple(round(max(peak / 2, _MIN_THRESHOLD), 4) for peak in peaks)


def _best_f1(scores: NDArray[np.float32], truth: NDArray[np.bool_]) -> float:
    hits = truth[np.argsort(-scores)].cumsum()
    return float((2 * hits / (np.arange(1, len(truth) + 1) + truth.sum())).max())
