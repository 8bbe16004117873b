import itertools
import json

import pyarrow.parquet
import pytest

from tests.support import SMALL, invoke, serving
from textcnn_model import Classifier

CLUES = {"fruit": "apple", "animal": "zebra", "colour": "purple"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("multi")
    sets = [labels for size in range(3) for labels in itertools.combinations(CLUES, size)]
    rows = [{"text": f"{n} {' '.join(map(CLUES.get, each))} here", "labels": each} for each in sets for n in range(40)]
    (folder / "rows.json").write_text(json.dumps(rows))
    assert invoke("train", folder / "rows.json", "--out", folder / "model", *SMALL, "--epochs", 50).exit_code == 0
    return folder


def test_every_interface_gives_labels_in_place_of_label_and_score(folder):
    texts = ["7 apple zebra here", "7 here"]
    both, neither = Classifier.load(folder / "model").predict(texts)
    assert (sorted(both.labels), neither.labels, both.label) == (["animal", "fruit"], [], None)
    assert sum(both.probabilities.values()) > 1.5
    assert invoke("predict", folder / "model", *texts).stdout == ", ".join(both.labels) + "\n\n"
    with serving(folder / "model") as client:
        reply = client.post("/predict", json={"text": texts[0], "top_k": 1}).json()
    assert set(reply) == {"labels", "probabilities", "abstained", "truncated", "model", "version"}
    assert reply["labels"] == both.labels


def test_evaluate_scores_each_label(folder):
    scores = json.loads(invoke("evaluate", folder / "model", folder / "rows.json", "--json").stdout)
    assert scores["macro_f1"] > 0.95
    assert {each["label"]: each["rows"] for each in scores["classes"]} == dict.fromkeys(CLUES, 120)


def test_score_writes_a_list_of_labels(folder, tmp_path):
    invoke("score", folder / "rows.json", "--model", folder / "model", "--out", tmp_path / "out.parquet")
    last = pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist()[-1]
    assert sorted(last["predicted_labels"]) == last["labels"] == ["animal", "colour"]
    assert "predicted_score" not in last
