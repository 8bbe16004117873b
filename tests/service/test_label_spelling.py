"""Models keep the labels that they were trained with, and files that spell them otherwise still match."""

import json

import pytest

from tests.model.test_labels import with_class_names
from tests.support import SMALL, invoke
from textcnn_export.bundling import write_bundle
from textcnn_model.bundle.files import Bundle, Destination
from textcnn_model.data.example import Example
from textcnn_model.data.labelled import Labelled
from textcnn_model.training.pipeline import train_model
from textcnn_model.training.recipe import Recipe

pytestmark = pytest.mark.slow

WORDS = ("apple", "zebra")


def trained(folder, labels):
    """As an earlier release would have read them."""
    examples = [Example(f"{WORDS[row % 2]} {row * 11}", (labels[row % len(labels)],), row) for row in range(200)]
    model = train_model(Labelled(examples), Recipe(embeddings="random", embedding_dim=16, filters=8, epochs=40))
    write_bundle(model, Destination(folder))
    return folder


def rows(labels, first=1000):
    return "text,label\n" + "".join(f"{WORDS[row % 2]} {row},{labels[row % 2]}\n" for row in range(first, first + 300))


@pytest.mark.parametrize(
    ("old_labels", "new_labels", "in_the_file"),
    [
        (("0.0", "1.0"), ("0", "1"), ("0", "1.0")),
        (("0", "1", "0.0", "1.0"), ("0", "1"), ("0.0", "1")),
        (("True", "False"), ("true", "false"), ("TRUE", "FALSE")),
    ],
)
def test_old_and_new_models_are_compared_as_one_spelling(tmp_path, old_labels, new_labels, in_the_file):
    old, new = trained(tmp_path / "old", old_labels), trained(tmp_path / "new", new_labels)
    (file := tmp_path / "a.csv").write_text(rows(in_the_file))
    assert json.loads(invoke("evaluate", old, file, "--json").stdout)["unseen_rows"] == 0
    report = json.loads(invoke("evaluate", new, file, "--against", old, "--json").stdout)
    against = report["against"]
    assert (report["passed"], against["labels_added"], against["labels_removed"]) == (True, [], [])
    assert min(against["old"]["accuracy"], report["accuracy"]) > 0.9


def test_a_model_of_class_numbers_is_compared_with_one_of_their_names(tmp_path, caplog):
    old, new = trained(tmp_path / "old", ("1", "0") * 49 + ("-1", "0")), trained(tmp_path / "new", WORDS)
    texts = [f"{WORDS[row % 2]} {row}" for row in range(1000, 1300)]
    (file := tmp_path / "a.parquet").write_bytes(with_class_names([1, 0] * 150, {"names": WORDS[::-1]}, texts))
    report = json.loads(invoke("evaluate", new, file, "--against", old, "--json").stdout)
    assert (report["passed"], report["against"]["old"]["accuracy"] > 0.9) == (True, True)
    assert "0 is now zebra" in caplog.text


def test_a_dev_file_may_spell_the_labels_otherwise(tmp_path):
    (tmp_path / "train.csv").write_text(rows(("0.50", "True")))
    (tmp_path / "dev.csv").write_text(rows(("0.5", "TRUE"), first=5000))
    invoke(
        "train", tmp_path / "train.csv", "--dev", tmp_path / "dev.csv", "--out", tmp_path / "m", *SMALL, "--epochs=20"
    )
    config = Bundle.open(tmp_path / "m").config
    assert (config.labels, config.training.validation.accuracy) == (("0.50", "true"), 1)
