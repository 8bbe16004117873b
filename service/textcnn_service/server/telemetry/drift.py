"""How far recent traffic is from the rows that a model was validated on."""

import math

import numpy as np
from numpy.typing import ArrayLike

from textcnn_model.bundle.config import Config
from textcnn_service.server.telemetry.shared_metrics import MAX_LABELS, Rows

MIN_TEXTS = 100


def drift_by_signal(config: Config, models: Rows) -> dict[str, float]:
    """`models` are the workers' records of this version. With too little to compare, there are no signals."""
    expected = config.training and config.training.validation_distribution
    recent = {
        name: (models["traffic"][name] - models["forgotten"][name]).sum(axis=0)
        for name in ("labels", "confidence", "tokens")
    }
    if not expected or recent["tokens"][:-1].sum() < MIN_TEXTS:
        return {}
    labels = [expected.predicted_labels[label] for label in config.labels]
    labels = [*labels[:MAX_LABELS], sum(labels[MAX_LABELS:])]
    return {
        "labels": divergence(labels, recent["labels"][: len(labels)]),
        "confidence": divergence(expected.confidence.counts, recent["confidence"][:-1]),
        "length": divergence(expected.tokens.counts, recent["tokens"][:-1]),
    }


def divergence(one: ArrayLike, other: ArrayLike) -> float:
    """The Jensen-Shannon divergence of two samples' counts, from 0 to 1, minus the amount expected by chance."""
    counts = np.array([one, other], dtype=np.float64).clip(min=0)
    sizes = counts.sum(axis=1, keepdims=True)
    if not sizes.all():  # A multi-label model may have given no label at all.
        return float(sizes.any())
    shares = (counts / sizes)[:, counts.any(axis=0)]
    ratios = np.where(shares > 0, shares / shares.mean(axis=0), 1)
    by_chance = (shares.shape[1] - 1) * (1 / sizes).sum() / (8 * math.log(2))
    return max(float((shares * np.log2(ratios)).sum() / 2 - by_chance), 0)
