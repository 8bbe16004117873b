"""What training minimises."""

import torch
from torch import Tensor
from torch.nn import functional

from textcnn_model.training.dataset import Lesson

_LABEL_SMOOTHING = 0.1
_BALANCE = 0.5


class Loss:
    """The loss of some training rows' logits."""

    def __init__(self, lesson: Lesson, device: torch.device) -> None:
        self._lesson = lesson
        self.shares = torch.from_numpy(lesson.shares).to(device).clamp(min=1e-7)
        # Under the noise of training, a network gives up on a rare class unless its rows count for more.
        self._class_weights = self.shares**-_BALANCE / (self.shares ** (1 - _BALANCE)).sum()

    def __call__(self, logits: Tensor, rows: list[int]) -> Tensor:
        targets = torch.from_numpy(self._lesson.targets(rows)).to(logits.device)
        if self._lesson.multi_label:
            return negative_log_likelihood(logits, targets, multi_label=True)
        # Smoothing towards the classes' shares, as an even spread would outweigh a rare class's few real rows.
        smoothed = torch.lerp(targets, self.shares, _LABEL_SMOOTHING)
        return (functional.cross_entropy(logits, smoothed, reduction="none") * (targets @ self._class_weights)).mean()


def negative_log_likelihood(logits: Tensor, targets: Tensor, multi_label: bool) -> Tensor:
    """The mean for a row. `targets` may be soft."""
    if multi_label:
        return functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum") / len(logits)
    return functional.cross_entropy(logits, targets)
