"""The words that the terminal and the report share."""

from typing import TYPE_CHECKING

from textcnn_model.bundle.config import TargetScores

if TYPE_CHECKING:
    from textcnn_model.evaluation.comparison import Comparison
    from textcnn_model.evaluation.evaluation import Evaluation
    from textcnn_model.evaluation.scores import ClassScores

_NO_FIGURE = "-"
WHY_NO_FIGURE = "A dash means that there is nothing to measure: no row has the label, or the model never gave it."


def counted(number: int, noun: str = "row") -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def how_sure(interval: tuple[float, float]) -> str:
    return f"(95% sure: {interval[0]:.1%} to {interval[1]:.1%})"


def class_figures(scores: "ClassScores") -> tuple[str, str, str]:
    """Precision, recall and F1."""
    precision, recall = (_NO_FIGURE if rate is None else f"{rate:.1%}" for rate in (scores.precision, scores.recall))
    return precision, recall, f"{scores.f1:.3f}" if scores.rows else _NO_FIGURE


def target_figures(scores: TargetScores) -> str:
    measure = scores.target.measure
    if scores.interval == (0, 1):
        cause = "the model never gave the label" if measure == "precision" else "no row has the label"
        return f"{measure} cannot be measured, because {cause}"
    # With no right answer, the other measure may have had no rows to count, so its zero is left out.
    rates = {name: f"{rate:.1%}" for name in ("precision", "recall") if (rate := getattr(scores, name))}
    rates[measure] = f"{getattr(scores, measure):.1%} {how_sure(scores.interval)}"
    return ", ".join(f"{name} {rate}" for name, rate in rates.items())


def left_out(rows: int) -> str:
    if not rows:
        return "The comparison leaves out no rows."
    return f"The comparison leaves out {counted(rows)} that a model was trained on and has no held-out answer for."


def difference(comparison: "Comparison", multi_label: bool) -> str:
    low, high = comparison.difference_interval
    unit = "points of micro-F1" if multi_label else "points"
    return f"{100 * comparison.difference:+.1f} {unit} (95% sure: {100 * low:+.1f} to {100 * high:+.1f})"


def better_or_worse(comparison: "Comparison") -> str:
    low, _ = comparison.difference_interval
    unclear = f"neither clearly better nor clearly worse overall: it may have lost up to {abs(100 * low):.1f} points"
    finding = "worse" if comparison.worse else "better overall" if low > 0 else unclear
    return f"On {counted(comparison.old.rows)}, the new model is {finding}."


def verdict(evaluation: "Evaluation") -> str:
    return f"The new model, {evaluation.model.name}, {'passes' if evaluation.passed else 'does not pass'}."
