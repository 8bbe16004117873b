"""Logistic regression, on any linear function of the texts."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from textcnn_model.training.loss import negative_log_likelihood


def fit_logistic(
    apply: Callable[[Tensor], Tensor], features: int, targets: Tensor, multi_label: bool, penalty: float
) -> tuple[Tensor, Tensor]:
    """The weights [features, labels] and the bias. `apply` multiplies the rows' features by the weights."""
    weights = torch.zeros(features, targets.shape[1], requires_grad=True)
    bias = torch.zeros(targets.shape[1], requires_grad=True)

    def terms() -> Iterator[Tensor]:
        loss = negative_log_likelihood(apply(weights) + bias, targets, multi_label)
        yield loss + penalty * weights.square().sum() / (2 * len(targets))

    minimise(terms, [weights, bias], steps=60)
    return weights.detach(), bias.detach()


def minimise(terms: Callable[[], Iterable[Tensor]], parameters: list[Tensor], steps: int) -> None:
    """Minimise the sum of the terms. Only one of them is in memory at a time."""
    optimizer = torch.optim.LBFGS(parameters, max_iter=steps, history_size=10, line_search_fn="strong_wolfe")

    def with_gradient() -> Tensor:
        optimizer.zero_grad()
        total = torch.zeros(())
        for term in terms():
            torch.autograd.backward(term)
            total = total + term.detach()
        return total

    optimizer.step(with_gradient)  # type: ignore[no-untyped-call]
