"""A linear head on sentence vectors, which unlabelled texts can improve."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from textcnn_model.training.linear import fit_logistic

_DEPTH_WEIGHTS = torch.tensor([[0.5], [1], [1]])
_PENALTY = 0.05
_NEIGHBOURS, _NEIGHBOUR_WEIGHT = 10, 0.4
_ROUNDS = 3
_UNLABELLED_WEIGHT = 4  # Of all unlabelled texts together, against all labelled ones.
_DISCRIMINANT_SHARE = 0.7
_MIN_UNLABELLED = 200


def features_of(vectors: Sequence[Tensor], real: int) -> Tensor:
    """Each encoder's [texts, depths, width] as one unit vector a text, centred on the first `real` texts."""
    parts = []
    for each in vectors:
        functional.normalize(each, dim=2, out=each)
        each -= each[:real].mean(dim=0)
        parts.append(functional.normalize(each, dim=2, out=each).mul_(_DEPTH_WEIGHTS).flatten(1))
    features = torch.cat(parts, dim=1)
    return functional.normalize(features, dim=1, out=features)


class Probe:
    """`features` has a row for every text. Those in `unlabelled` are real texts, from which every fit may learn."""

    def __init__(self, features: Tensor, unlabelled: slice, multi_label: bool) -> None:
        self._features, self._unlabelled, self._multi_label = features, unlabelled, multi_label
        self._semi_supervised = len(features[unlabelled]) >= _MIN_UNLABELLED
        if self._semi_supervised:
            _smooth(features, features[unlabelled].clone())
            self._second_moment = features[unlabelled].T @ features[unlabelled] / len(features[unlabelled])

    def logits(self, rows: list[int], targets: Tensor) -> Tensor:
        """For every text, from a head that is fitted to these rows."""
        labelled = self._features[rows]
        weights, bias = fit_logistic(labelled.__matmul__, labelled.shape[1], targets, self._multi_label, _PENALTY)
        logits = self._features @ weights + bias
        if self._multi_label or not self._semi_supervised:
            return logits
        refined = self._discriminant(labelled, targets, logits[self._unlabelled])
        scale = _spread(logits[self._unlabelled]) / _spread(refined[self._unlabelled])
        return torch.lerp(logits, refined * scale, _DISCRIMINANT_SHARE)

    def _discriminant(self, labelled: Tensor, targets: Tensor, first_guess: Tensor) -> Tensor:
        """Linear discriminant analysis, by expectation-maximisation.

        Unlabelled texts show where each class's centre is, and which directions vary within every class.
        """
        unlabelled, moment = self._features[self._unlabelled], self._second_moment
        weight = min(_UNLABELLED_WEIGHT * len(labelled) / len(unlabelled), 1)
        shrunk = moment + moment.trace() / len(moment) * torch.eye(len(moment))
        guesses = (4 * first_guess).softmax(dim=1)
        for _ in range(_ROUNDS):
            sums, counts = guesses.T @ unlabelled, guesses.sum(dim=0)[:, None] + 1e-6
            centres = (targets.T @ labelled + weight * sums) / (targets.sum(dim=0)[:, None] + weight * counts)
            within = shrunk - (sums / counts).T @ sums / len(unlabelled)
            directions = torch.cholesky_solve(centres.T, torch.linalg.cholesky(within))
            logits = self._features @ directions - (centres.T * directions).sum(dim=0) / 2
            guesses = logits[self._unlabelled].softmax(dim=1)
        return logits


def _smooth(features: Tensor, unlabelled: Tensor) -> None:
    """Move each text towards its nearest unlabelled ones, which usually share its label."""
    for block in features.split(1024):  # type: ignore[no-untyped-call]
        nearest = (block @ unlabelled.T).topk(_NEIGHBOURS).indices
        functional.normalize(block + _NEIGHBOUR_WEIGHT * functional.embedding_bag(nearest, unlabelled), out=block)


def _spread(logits: Tensor) -> Tensor:
    return (logits - logits.mean(dim=1, keepdim=True)).std().clamp(min=1e-6)
