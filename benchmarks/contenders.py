"""Each classifier in the accuracy benchmark: trained on a task, and asked about its test rows.

The peers train on every training row, including those that we hold out.
"""

import re
import tempfile
from pathlib import Path

from benchmarks.datasets import Task
from textcnn_export.bundling import write_bundle
from textcnn_model import Classifier
from textcnn_model.bundle import Destination
from textcnn_model.evaluation.outcomes import Outcomes
from textcnn_model.training.pipeline import train_model
from textcnn_model.training.recipe import Recipe

_TOKEN = re.compile(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+|\S")  # A Chinese character, a word, or a mark.
_FASTTEXT_LEAST_UPDATES = 250_000  # With 25 epochs of a small file, it has hardly begun to learn.


def textcnn(task: Task) -> Outcomes:
    """The default recipe, scored through its exported bundle."""
    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch, "model")
        write_bundle(train_model(task.train, Recipe(), task.dev, "auto"), Destination(bundle))
        classifier = Classifier.load(bundle, threads=1)
    probabilities = classifier.predict_proba(example.text for example in task.test)
    return Outcomes.of(task.test, probabilities, classifier.labels, classifier.config.label_thresholds)


def fasttext(task: Task) -> list[str]:
    from fasttext import train_supervised

    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "train.txt")
        file.write_text("".join(f"__label__{each.labels[0]} {_spaced(each.text)}\n" for each in task.train), "utf-8")
        epochs = max(25, _FASTTEXT_LEAST_UPDATES // len(task.train))
        model = train_supervised(str(file), epoch=epochs, lr=0.5, wordNgrams=2, dim=50, thread=1, verbose=0)
    labels, _ = model.predict([_spaced(example.text) for example in task.test])
    return [best.removeprefix("__label__") for [best] in labels]


def tfidf_svm(task: Task) -> list[str]:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    features = TfidfVectorizer(token_pattern=_TOKEN.pattern, ngram_range=(1, 2), sublinear_tf=True)
    model = make_pipeline(features, LinearSVC(random_state=0))
    model.fit([example.text for example in task.train], [example.labels[0] for example in task.train])
    return list(model.predict([example.text for example in task.test]))


def _spaced(text: str) -> str:
    return " ".join(_TOKEN.findall(text.lower()))
