"""Measure a model on labelled rows, alone or against the model that it would replace."""

from typing import Any

import msgspec

from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.bundle.config import Device, Scores
from textcnn_model.bundle.files import Bundle
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.source import DataSource
from textcnn_model.evaluation.caveats import Caveats
from textcnn_model.evaluation.comparison import Comparison, compare
from textcnn_model.evaluation.gate import reasons_to_fail
from textcnn_model.evaluation.outcomes import Outcomes
from textcnn_model.evaluation.rows import fair_rows, rows_for, trained_on, warn_of_trained_rows
from textcnn_model.evaluation.scores import ClassScores, class_scores, overall_scores


class ModelName(msgspec.Struct, frozen=True):
    name: str
    version: str

    def __str__(self) -> str:
        return f"{self.name}, version {self.version}"


class Evaluation(Scores, frozen=True, kw_only=True):
    """Scores, overall and for each class. The last five fields are filled by a comparison."""

    model: ModelName
    classes: list[ClassScores]
    trained_rows: int | None = None  # None if the model has no record of its rows.
    old_model: ModelName | None = None
    passed: bool | None = None
    failures: list[str] = msgspec.field(default_factory=list)
    rows_left_out: int = 0
    against: Comparison | None = None


def evaluate_bundle(
    new: Bundle,
    old: Bundle | None,
    source: DataSource,
    options: ReadOptions,
    threshold: float | None,
    device: Device,
    caveats: Caveats,
) -> tuple[Evaluation, Outcomes]:
    facts: dict[str, Any]
    if old is None:
        classifier, examples = BatchClassifier(new, device), rows_for(new, source, options, threshold, caveats)
        outcomes, trained = Outcomes.of(classifier, examples, threshold), trained_on(new, examples, caveats)
        warn_of_trained_rows(len(trained or ()), caveats)
        scores, facts = overall_scores(outcomes), {"trained_rows": None if trained is None else len(trained)}
    else:
        rows = fair_rows(new, old, source, options, caveats)
        outcomes, old_outcomes = rows.outcomes(new, old, device, threshold)
        scores, comparison = overall_scores(outcomes), compare(outcomes, old_outcomes)
        failures = reasons_to_fail(new.config, old.config, scores, comparison)
        facts = {"passed": not failures, "failures": failures, "rows_left_out": rows.left_out, "against": comparison}
        facts["old_model"] = ModelName(old.name, old.version)
    facts |= {"model": ModelName(new.name, new.version), "classes": class_scores(outcomes)}
    return Evaluation(**msgspec.structs.asdict(scores), **facts), outcomes
