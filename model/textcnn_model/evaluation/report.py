"""One self-contained HTML page about a model's mistakes."""

from collections import Counter
from importlib import resources
from itertools import product
from typing import NamedTuple

import jinja2
import numpy as np

from textcnn_model.data.table import describe
from textcnn_model.evaluation.outcomes import Outcomes
from textcnn_model.evaluation.scores import class_scores, confidence_bins, overall_scores

_MAX_MATRIX_LABELS = 100
_MAX_MISTAKES = 50
_MAX_CONFUSIONS = 15
_CURVE_POINTS = 200
_THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


class _Cutoff(NamedTuple):
    threshold: float
    coverage: float
    accuracy: float


class _Mistake(NamedTuple):
    place: str
    text: str
    actual: tuple[str, ...]
    predicted: tuple[str, ...]
    confidence: float


def render_report(outcomes: Outcomes, model: str, version: str, file: str) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["percent"] = "{:.1%}".format
    template = environment.from_string(resources.files(__package__).joinpath("report.html").read_text("utf-8"))
    classes = sorted(class_scores(outcomes), key=lambda each: each.f1)
    confusions = _confusions(outcomes)
    mixed_up = Counter({pair: count for pair, count in confusions.items() if pair[0] != pair[1]})
    steps = np.quantile(outcomes.certainty, np.linspace(0, 1, _CURVE_POINTS, endpoint=False), method="lower")
    return template.render(
        model=model,
        version=version,
        file=file,
        multi_label=outcomes.config.multi_label,
        scores=overall_scores(outcomes),
        classes=classes,
        matrix=sorted(classes[:_MAX_MATRIX_LABELS], key=lambda each: each.label.casefold()),
        confusions=confusions,
        mixed_up=mixed_up.most_common(_MAX_CONFUSIONS),
        bins=confidence_bins(outcomes),
        curve=_cutoffs(outcomes, np.unique(steps).tolist()),
        cutoffs=_cutoffs(outcomes, list(_THRESHOLDS)),
        mistakes=_confident_mistakes(outcomes),
    )


def _confusions(outcomes: Outcomes) -> Counter[tuple[str, str]]:
    """Counts of (actual, predicted). With several labels a row, each one missed pairs with each one wrongly given."""
    counts: Counter[tuple[str, str]] = Counter()
    for actual, predicted in outcomes.label_sets:
        counts.update((label, label) for label in actual & predicted)
        counts.update(product(sorted(actual - predicted), sorted(predicted - actual)))
    return counts


def _cutoffs(outcomes: Outcomes, thresholds: list[float]) -> list[_Cutoff]:
    correct = outcomes.correct
    kept_by = ((threshold, outcomes.kept(threshold)) for threshold in thresholds)
    return [_Cutoff(each, float(kept.mean()), float(correct[kept].mean())) for each, kept in kept_by if kept.any()]


def _confident_mistakes(outcomes: Outcomes) -> list[_Mistake]:
    wrong = sorted((~outcomes.correct).nonzero()[0].tolist(), key=lambda row: -outcomes.confidence[row])
    return [
        _Mistake(
            describe([outcomes.examples[row].place]),
            outcomes.examples[row].text,
            outcomes.examples[row].labels,
            outcomes.answers[row].labels,
            float(outcomes.confidence[row]),
        )
        for row in wrong[:_MAX_MISTAKES]
    ]
