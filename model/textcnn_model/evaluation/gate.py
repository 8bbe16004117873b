"""Whether a new model may replace an old one."""

import math
from collections.abc import Iterator

from textcnn_model.bundle.config import Config, Scores
from textcnn_model.errors import listing
from textcnn_model.evaluation.comparison import Comparison
from textcnn_model.fields import name_key

# A lower score passes as noise only if the rows rule out a loss of this much.
_MAX_HIDDEN_LOSS = 0.15
_MAX_CLASSES_NAMED = 5


def reasons_to_fail(new: Config, old: Config, scores: Scores, comparison: Comparison) -> list[str]:
    """Each is a sentence about the new model. With none, it passes."""
    return [*_changes_in_kind(new, old), *_missed_targets(scores), *_losses(comparison)]


def _changes_in_kind(new: Config, old: Config) -> Iterator[str]:
    """Callers of the old model would break, or would trust answers that they should not."""
    if new.multi_label and not old.multi_label:
        yield "It is multi-label, and the old one gives one label a text. Look for rows that have several labels."
    if old.multi_label and not new.multi_label:
        yield "It gives one label a text, and the old one is multi-label."
    if lost := [name for name in old.text_fields if name_key(name) not in map(name_key, new.text_fields)]:
        yield f"It refuses a text with the field {listing(lost)}, which the old one reads."
    if new.missed_its_target:
        yield "It was trained with a --target-accuracy that no threshold reached."
    elif old.threshold and not new.threshold:
        yield "It has no threshold, and the old one abstains when it is unsure. Train it with --target-accuracy."
    aims = {(each.label, each.measure) for each in new.targets}
    for each in (each for each in old.targets if (each.label, each.measure) not in aims):
        yield f"It has no --target-{each.measure} for {listing([each.label])}, and the old one has {each.rate:g}."


def _missed_targets(scores: Scores) -> Iterator[str]:
    for each in scores.targets:
        if each.interval[1] < (target := each.target).rate:
            yield (
                f"Its {target.measure} for {listing([target.label])} is {getattr(each, target.measure):.1%}, "
                f"which is under its target of {target.rate:g} beyond noise."
            )


def _losses(comparison: Comparison) -> Iterator[str]:
    low, high = comparison.difference_interval
    if comparison.worse:
        yield "It is worse than the old one, beyond noise."
    elif comparison.difference < 0 and low < -_MAX_HIDDEN_LOSS:
        rows = comparison.old.rows
        enough = 10 * math.ceil((rows + 2) * ((high - low) / _MAX_HIDDEN_LOSS * 1.5) ** 2 / 10)  # To narrow it to 2/3.
        yield (
            f"It scores lower, and {rows:,} rows are too few to tell whether that is noise. "
            f"Compare them on about {enough:,} rows that neither was trained on."
        )
    for each in [each for each in comparison.worse_classes if each.collapsed][:_MAX_CLASSES_NAMED]:
        yield (
            f"Its label {listing([each.label])} has collapsed: on {each.rows:,} rows, recall went from "
            f"{each.old_recall:.0%} to {each.new_recall:.0%}, and F1 from {each.old_f1:.2f} to {each.new_f1:.2f}."
        )
