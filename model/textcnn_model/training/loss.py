"""What training minimises."""

import torch
from torch import Tensor
from torch.nn import functional

_LABEL_SMOOTHING = 0.1
_BALANCE = 0.5


class Loss:
    """The loss of some training rows' logits. `targets` is [rows, classes], true where a row has that label."""

    def __init__(self, targets: Tensor, multi_label: bool) -> None:
        self._targets = targets
        self._multi_label = multi_label
        self.shares = targets.sum(dim=0) / len(targets)
        # Under the noise of training, a network gives up on a rare class unless its rows count for more.
        self._row_weights = targets.float() @ self.shares**-_BALANCE
        self._row_weights /= self._row_weights.mean()

    def __call__(self, logits: Tensor, rows: list[int]) -> Tensor:
        targets = self._targets[rows].float()
        if self._multi_label:
            return negative_log_likelihood(logits, targets, multi_label=True)
        # Smoothing towards the classes' shares, as an even spread would outweigh a rare class's few real rows.
        smoothed = torch.lerp(targets, self.shares, _LABEL_SMOOTHING)
        return (functional.cross_entropy(logits, smoothed, reduction="none") * self._row_weights[rows]).mean()


def negative_log_likelihood(logits: Tensor, targets: Tensor, multi_label: bool) -> Tensor:
    """The mean for a row. `targets` may be soft."""
    if multi_label:
        return functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum") / len(logits)
    return functional.cross_entropy(logits, targets)
