"""A linear head on sentence vectors, which unlabelled texts can improve."""

import torch
from torch import Tensor
from torch.nn import functional

from textcnn_model.training.linear import fit_logistic
from textcnn_model.training.teacher.features import Features

_PENALTY = 0.05
_NEIGHBOURS, _NEIGHBOUR_WEIGHT = 10, 0.4
_ROUNDS = 3
_UNLABELLED_WEIGHT = 4  # Of all unlabelled texts together, against all labelled ones.
_HEAD_SHARE = 0.3
_ROWS_FOR_HALF_TRUST, _MORE_FOR_A_NAME = 40, 2.5
_MIN_TRUST, _SCALE_WITH_ONLY_NAMES = 1 / 8, 0.05
_CLUSTER_ROUNDS, _CLUSTER_SHARPNESS, _ANCHOR_WEIGHT = 5, 100, 0.5
_MIN_UNLABELLED = 200


class Probe:
    """`features` has a row for every text. Those in `unlabelled` are real texts, from which every fit may learn."""

    def __init__(self, features: Features, unlabelled: slice, multi_label: bool) -> None:
        (self._features, self._last_layers, self._names), self._multi_label = features, multi_label
        self._unlabelled, pool = unlabelled, features.vectors[unlabelled]
        self._semi_supervised = len(pool) >= _MIN_UNLABELLED
        if self._semi_supervised:
            _smooth(features.vectors, pool.clone())
            self._second_moment = pool.T @ pool / len(pool)

    def logits(self, rows: list[int], targets: Tensor) -> Tensor:
        """For every text, from a head that is fitted to these rows."""
        labelled = self._features[rows]
        weights, bias = fit_logistic(labelled.__matmul__, labelled.shape[1], targets, self._multi_label, _PENALTY)
        logits = self._features @ weights + bias
        if self._multi_label or not self._semi_supervised:
            return logits
        # Until there are several rows for each label, clusters that start at the names do better than the head.
        real, half = (
            sum(row not in self._names for row in rows),
            _ROWS_FOR_HALF_TRUST + _MORE_FOR_A_NAME * len(self._names),
        )
        trust = real**2 / (real**2 + half**2) if self._names else 1
        guesses = (4 * logits[self._unlabelled]).softmax(dim=1)
        if trust < 1:
            guesses = torch.lerp(self._clusters(labelled, targets), guesses, trust)
        refined = self._discriminant(labelled, targets, guesses, _UNLABELLED_WEIGHT / max(trust, _MIN_TRUST))
        matched = _spread(logits[self._unlabelled]) / _spread(refined[self._unlabelled])
        scale = trust * matched + (1 - trust) * _SCALE_WITH_ONLY_NAMES
        return torch.lerp(refined * scale, logits, _HEAD_SHARE * trust)

    def _clusters(self, labelled: Tensor, targets: Tensor) -> Tensor:
        """k-means, from each label's own rows. The earlier layers would group texts by their wording."""
        texts = functional.normalize(self._features[self._unlabelled, self._last_layers])
        centres = anchors = functional.normalize(targets.T @ labelled[:, self._last_layers])
        for _ in range(_CLUSTER_ROUNDS):
            guesses = (_CLUSTER_SHARPNESS * texts @ centres.T).softmax(dim=1)
            centres = functional.normalize(functional.normalize(guesses.T @ texts) + _ANCHOR_WEIGHT * anchors)
        return guesses

    def _discriminant(self, labelled: Tensor, targets: Tensor, guesses: Tensor, unlabelled_weight: float) -> Tensor:
        """Linear discriminant analysis, by expectation-maximisation.

        Unlabelled texts show where each class's centre is, and which directions vary within every class.
        """
        unlabelled, moment = self._features[self._unlabelled], self._second_moment
        weight = min(unlabelled_weight * len(labelled) / len(unlabelled), 1)
        shrunk = moment + moment.trace() / len(moment) * torch.eye(len(moment))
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
