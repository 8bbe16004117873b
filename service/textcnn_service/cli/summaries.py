"""Wording that several commands print."""

from textcnn_model.config import ImportRecord, Scores


def score_lines(scores: Scores, multi_label: bool) -> str:
    low, high = scores.accuracy_interval
    strictness = ", if every label of a row must be right" * multi_label
    return (
        f"Accuracy     {scores.accuracy:.1%} on {scores.rows:,} rows{strictness} (95% sure: {low:.1%} to {high:.1%})\n"
        f"Macro-F1     {scores.macro_f1:.3f} (1 is perfect; rare labels count as much as common ones)\n"
        f"Calibration  probabilities are off by {scores.calibration_error:.3f} on average"
    )


def one_cell(label: str) -> str:
    """A label without the tabs and line breaks that would split a line of output."""
    return " ".join(label.split())


def verification(record: ImportRecord) -> str:
    if not record.verified:
        return "unverified: it was never compared with the original (import --reference)"
    untested = f"; untested: {'; '.join(record.untested)}" if record.untested else ""
    return f"verified on {record.references:,} references, to within {record.largest_difference:.0e}{untested}"
