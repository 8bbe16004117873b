"""Several labels a text, beside TF-IDF: `python -m benchmarks.multi_label DATA`."""

from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from benchmarks.contenders import tfidf, trained
from benchmarks.datasets import tasks_of
from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.evaluation.outcomes import Outcomes
from textcnn_model.evaluation.scores import overall_scores
from textcnn_model.training.recipe import Recipe

_RANKS = (1, 3)
_SVM_THRESHOLDS = np.linspace(-1, 0, 21)


def _row(name: str, micro_f1: float, macro_f1: float, precisions: list[float]) -> str:
    return f"| {name} | {micro_f1:.3f} | {macro_f1:.3f} | {' | '.join(f'{100 * each:.1f}' for each in precisions)} |"


def _precision_at(rank: int, truth: NDArray[np.int64], scores: NDArray[np.float64]) -> float:
    return float(np.take_along_axis(truth, np.argsort(-scores)[:, :rank], axis=1).mean())


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--set", "name", default="goemotions", show_default=True, help="It needs train, dev and test splits.")
def main(data: Path, name: str) -> None:
    """Both contenders choose their thresholds on the dev split."""
    [task] = tasks_of(data, name, folds=1)
    click.echo("| | Micro-F1 | Macro-F1 | Precision at 1 | Precision at 3 |")
    ours = overall_scores(Outcomes.of(BatchClassifier(trained(task, Recipe())), task.test))
    click.echo(_row("textcnn-serve", ours.micro_f1 or 0, ours.macro_f1, [ours.precision_at[each] for each in _RANKS]))

    splits, binarizer = (task.train, task.dev or [], task.test), MultiLabelBinarizer()
    binarizer.fit(each.labels for each in task.train)
    train_texts, dev_texts, test_texts = ([each.text for each in rows] for rows in splits)
    train_truth, dev_truth, truth = (binarizer.transform(each.labels for each in rows) for rows in splits)
    svm = make_pipeline(tfidf(), OneVsRestClassifier(LinearSVC(random_state=0))).fit(train_texts, train_truth)
    dev_scores, scores = svm.decision_function(dev_texts), svm.decision_function(test_texts)
    threshold = max(_SVM_THRESHOLDS, key=lambda each: f1_score(dev_truth, dev_scores > each, average="micro"))
    micro, macro = (f1_score(truth, scores > threshold, average=each) for each in ("micro", "macro"))
    click.echo(_row("TF-IDF + SVM", micro, macro, [_precision_at(each, truth, scores) for each in _RANKS]))


if __name__ == "__main__":
    main()
