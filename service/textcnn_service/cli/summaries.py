"""Wording that several commands print."""

import re

from textcnn_model.bundle.config import Config, ImportRecord, QuantizationRecord, Scores, Target, TargetScores
from textcnn_model.evaluation.wording import how_sure, target_figures

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def score_lines(scores: Scores) -> str:
    accuracy = f"{scores.accuracy:.1%} on {scores.rows:,} rows"
    if scores.micro_f1 is None:
        lines = [f"Accuracy     {accuracy} {how_sure(scores.accuracy_interval)}"]
    else:
        at_k = ", ".join(f"{rate:.1%} at {k}" for k, rate in scores.precision_at.items())
        lines = [
            f"Micro-F1     {scores.micro_f1:.3f} on {scores.rows:,} rows (1 is perfect; each label of each row counts)",
            f"Precision    {at_k} (how many of a row's likeliest labels apply)",
            f"Whole rows   {scores.accuracy:.1%} have every label right",
        ]
    lines += [
        f"Macro-F1     {scores.macro_f1:.3f} (1 is perfect; rare labels count as much as common ones)",
        f"Calibration  probabilities are off by {scores.calibration_error:.3f} on average",
        *map(_target_line, scores.targets),
    ]
    return "\n".join(lines) + ("" if scores.threshold is None else _abstention_lines(scores))


def target(aim: Target) -> str:
    return (
        f"{one_cell(aim.label)} is given from a probability of {aim.threshold:g}, for a {aim.measure} of {aim.rate:g}"
    )


def _target_line(scores: TargetScores) -> str:
    return f"Target       {target(scores.target)}:\n{'':13}{target_figures(scores)}"


def _abstention_lines(scores: Scores) -> str:
    lines = f"\nCoverage     {scores.coverage:.1%} of rows are kept, at a threshold of {scores.threshold:g}"
    if scores.kept_accuracy_interval:
        lines += f"\nOn those     {scores.kept_accuracy:.1%} are right {how_sure(scores.kept_accuracy_interval)}"
    if scores.unseen_rows:
        unseen = f"{scores.unseen_rows:,} rows whose label the model never saw"
        lines += f"\nUnseen       {scores.unseen_accepted:.1%} of the {unseen} are kept"
    return lines


def printable(text: str) -> str:
    """Control characters could command a terminal. They are spelled out as in JSON, so JSON stays valid."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def one_cell(label: str) -> str:
    """A label or a text that is safe to print, without the tabs and line breaks that would split a line of output."""
    return printable(" ".join(label.split()))


def quantization(record: QuantizationRecord) -> str:
    return (
        f"int8 tables, summed in {record.sums}; on {record.texts:,} texts, {record.agreement:.2%} of answers agree "
        f"with float32, and a probability changes by at most {record.largest_change:.3f}"
    )


def exported(config: Config) -> str:
    return quantization(config.quantization) if config.quantization else f"{config.graph} graph in float32"


def verification(record: ImportRecord) -> str:
    if not record.verified:
        return "unverified: it was never compared with the original (import --reference)"
    untested = f"; untested: {'; '.join(record.untested)}" if record.untested else ""
    return f"verified on {record.references:,} references, to within {record.largest_difference:.0e}{untested}"
