"""Logistic regression, on any linear function of the texts."""

from collections.abc import Callable

import torch
from torch import Tensor

from textcnn_model.training.loss import negative_log_likelihood


def fit_logistic(
    apply: Callable[[Tensor], Tensor], features: int, targets: Tensor, multi_label: bool, penalty: float
) -> tuple[Tensor, Tensor]:
    """The weights [features, labels] and the bias. `apply` multiplies the rows' features by the weights."""
    weights = torch.zeros(features, targets.shape[1], requires_grad=True)
    bias = torch.zeros(targets.shape[1], requires_grad=True)

    def objective() -> Tensor:
        loss = negative_log_likelihood(apply(weights) + bias, targets, multi_label)
        return loss + penalty * weights.square().sum() / (2 * len(targets))

    minimise(objective, [weights, bias], steps=60)
    return weights.detach(), bias.detach()


def minimise(objective: Callable[[], Tensor], parameters: list[Tensor], steps: int) -> None:
    optimizer = torch.optim.LBFGS(parameters, max_iter=steps, history_size=10, line_search_fn="strong_wolfe")

    def with_gradient() -> Tensor:
        optimizer.zero_grad()
        torch.autograd.backward(loss := objective())
        return loss

    optimizer.step(with_gradient)  # type: ignore[no-untyped-call]
