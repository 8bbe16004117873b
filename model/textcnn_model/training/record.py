"""The parts of a training record that describe data."""

import hashlib
from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from textcnn_model.bundle.config import CONFIDENCE_EDGES, LENGTH_EDGES, UNKNOWN_ID, Distribution, Histogram, TokenRates
from textcnn_model.data.example import Example
from textcnn_model.evaluation.outcomes import Outcomes
from textcnn_model.evaluation.scores import Z_90_ONE_SIDED, wilson_interval
from textcnn_model.runtime.token_batch import TokenBatch

_MIN_SUREST_ROWS = 50
_MIN_NOISE, _MAX_NOISE = 0.02, 0.35  # Above that, the model has not learnt the task.
_MIN_SHARE_OF_MISTAKES = 0.3


def fingerprint(examples: Sequence[Example]) -> str:
    """The same for the same rows, in any order and any file format."""
    rows = sorted((example.text, sorted(example.labels)) for example in examples)
    return hashlib.sha256(msgspec.json.encode(rows)).hexdigest()


def token_rates(token_ids: TokenBatch, truncated: Sequence[bool]) -> TokenRates:
    unknown = np.count_nonzero(token_ids.ids == UNKNOWN_ID)
    return TokenRates(float(unknown / max(sum(token_ids.lengths), 1)), sum(truncated) / len(truncated))


def commonest_share(examples: Sequence[Example]) -> float | None:
    counts = Counter(frozenset(example.labels) for example in examples)
    return max(counts.values()) / len(examples) if examples else None


def suspected_noise(outcomes: Outcomes) -> float | None:
    """The rate of mistakes among the surest quarter of the answers, if it explains much of the overall rate.

    Hard texts make a model unsure. Wrong labels do not, so they are as common among its surest answers as anywhere.
    """
    surest = np.argsort(-outcomes.certainty)[: len(outcomes.examples) // 4]
    if outcomes.config.multi_label or outcomes.config.targets or len(surest) < _MIN_SUREST_ROWS:
        return None
    wrong = ~outcomes.correct
    rate = float(wrong[surest].mean())
    at_least = wilson_interval(rate, len(surest), Z_90_ONE_SIDED)[0]
    return rate if max(_MIN_NOISE, _MIN_SHARE_OF_MISTAKES * wrong.mean()) <= at_least and rate <= _MAX_NOISE else None


def distribution(outcomes: Outcomes, token_ids: TokenBatch) -> Distribution:
    predicted = Counter(label for answer in outcomes.answers for label in answer.labels)
    return Distribution(
        predicted_labels={label: predicted[label] for label in outcomes.config.labels},
        confidence=_histogram([answer.score for answer in outcomes.answers], CONFIDENCE_EDGES),
        tokens=_histogram(token_ids.lengths, LENGTH_EDGES),
    )


def _histogram(values: ArrayLike, edges: tuple[float, ...]) -> Histogram:
    counts = np.bincount(np.digitize(np.asarray(values), edges), minlength=len(edges) + 1)
    return Histogram(edges, tuple(counts.tolist()))
