import csv
import json
import random

import numpy as np
import pytest

import textcnn
from tests.support import invoke, serving
from tests.topics import TRAIN, WORDS, write_csv
from textcnn_model.bundle.config import Target
from textcnn_model.errors import DataError
from textcnn_model.evaluation.targets import with_threshold

SPAM_RATES = dict(zip(WORDS, (0, 0, 0, 0, 0, 0, 0.3, 0.7, 1), strict=False))
OPTIONS = {"embeddings": "random", "embedding_dim": 16, "filters": 16, "epochs": 10, "precision": "float32"}


def rows(seed, rates=SPAM_RATES):
    draw = random.Random(seed)
    words = draw.choices(list(rates), k=1500)
    return [
        (" ".join([word, *draw.sample(WORDS[20:], 3)]), "spam" if draw.random() < rates[word] else "ham")
        for word in words
    ]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("targets")
    train = ["train", write_csv(folder / "data.csv", rows(0)), "--dev", write_csv(folder / "dev.csv", rows(1))]
    for measure in ("precision", "recall"):
        result = invoke(*train, *TRAIN, "--epochs=10", "--out", folder / measure, f"--target-{measure}", "spam=0.95")
        assert f"for a {measure} of 0.95" in result.stdout
    return folder


@pytest.mark.parametrize("measure", ["precision", "recall"])
def test_the_target_holds_on_new_rows(models, measure):
    [scores] = textcnn.evaluate(models / measure, *zip(*rows(2), strict=True)).targets
    assert getattr(scores, measure) >= 0.93
    assert 0.45 < min(scores.precision, scores.recall) < 0.8


def test_every_interface_gives_a_label_that_is_not_the_likeliest(models, tmp_path):
    model, texts = models / "recall", [text for text, _ in rows(2)]
    _, text = min(zip((each.score for each in textcnn.Classifier(model).predict(texts)), texts, strict=True))
    [own] = textcnn.Classifier(model).predict([text], top_k=2, explain=True, threshold=0)
    assert (own.label, own.explanation.label, list(own.probabilities)) == ("spam", "spam", ["spam", "ham"])
    assert own.score == own.probabilities["spam"] == pytest.approx(own.certainty, abs=1e-6)
    assert own.score < 0.5
    assert invoke("predict", model, text).stdout.startswith("spam")
    data = write_csv(tmp_path / "in.csv", [(text,)], ["text"])
    with serving(model) as server:
        assert server.post("/predict", json={"text": text}).json()["label"] == "spam"
        assert (
            server.post("/v1/models/recall:predict", json={"instances": [text]}).json()["predictions"][0]["label"]
            == "spam"
        )
        assert server.post("/models/recall", json={"inputs": [text]}).json()[0][0]["label"] == "spam"
        tensor = {"name": "text", "datatype": "BYTES", "shape": [1], "data": [text]}
        assert server.post("/v2/models/recall/infer", json={"inputs": [tensor]}).json()["outputs"][0]["data"] == [
            "spam"
        ]
        assert server.get("/models/recall").json()["targets"][0]["label"] == "spam"
        for where in (["--model", model], ["--url", server.base_url]):
            invoke("score", data, *where, "--out", tmp_path / "out.csv", "--overwrite", "--top-k=2")
            [row] = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
            assert row["predicted_label"] == row["top_1_label"] == "spam"


def test_the_gate_fails_a_missed_or_a_dropped_target(models, tmp_path):
    def gate(new, old, labelled):
        result = invoke("evaluate", models / new, write_csv(tmp_path / "new.csv", labelled), "--against", models / old)
        return result.exit_code, result.stderr

    assert gate("precision", "precision", rows(2))[0] == 0
    code, reasons = gate("precision", "precision", rows(2, SPAM_RATES | {WORDS[8]: 0.8}))
    assert (code, "under its target of 0.95" in reasons) == (3, True)
    assert "no --target-precision for 'spam'" in gate("recall", "precision", rows(2))[1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target_precision": {"junk": 0.9}}, "the labels are 'ham', 'spam'"),
        ({"target_precision": {"spam": 0.9}, "target_recall": {"spam": 0.9}}, "has one threshold"),
        ({"target_recall": {"spam": 0.9, "ham": 0.9}}, "one label must have no target"),
        ({"target_precision": {"spam": 0.99}}, "no threshold gives 'spam' a precision of 0.99"),
    ],
)
def test_a_target_that_cannot_hold_is_refused(options, cause):
    with pytest.raises(DataError, match=cause):
        textcnn.train(*zip(*rows(0, dict.fromkeys(WORDS[:3], 0.3))[:300], strict=True), **OPTIONS, **options)


def test_a_threshold_lies_between_the_rows_that_it_parts():
    probabilities, actual = np.repeat(np.float32([0.25, 0.75]), 100), np.repeat([False, True], 100)
    for measure in ("precision", "recall"):
        assert with_threshold(Target("a", measure, 0.9), probabilities, actual).threshold == 0.5


def test_a_tagger_is_judged_by_micro_f1_in_a_short_summary(tmp_path):
    draw = random.Random(0)
    texts = [draw.sample(WORDS[:60], 3) for _ in range(900)]
    lines = [{"text": " ".join(each), "labels": [*each, *(word.upper() + "2" for word in each)]} for each in texts]
    for name, some in (("train", lines[:600]), ("test", lines[600:])):
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, some)))
    options = OPTIONS | {"embedding_dim": 64, "filters": 64, "dev": tmp_path / "test.jsonl"}
    for name, epochs in (("good", 100), ("poor", 25)):
        textcnn.train(tmp_path / "train.jsonl", out=tmp_path / name, **options | {"epochs": epochs})
    printed = invoke("evaluate", tmp_path / "good", tmp_path / "test.jsonl").stdout
    assert ("Micro-F1" in printed, "% at 1" in printed, "Accuracy" in printed) == (True, True, False)
    assert len(printed.splitlines()) < 45
    result = textcnn.evaluate(tmp_path / "poor", tmp_path / "test.jsonl", against=tmp_path / "good")
    low, high = result.against.difference_interval
    assert low < result.against.difference == pytest.approx(result.micro_f1 - result.against.old.micro_f1)
    assert (result.against.difference < high < 0, result.passed) == (True, False)
    predictions = textcnn.Classifier(tmp_path / "poor").predict([each["text"] for each in lines[600:]], top_k=3)
    hits = [
        label in row["labels"]
        for each, row in zip(predictions, lines[600:], strict=True)
        for label in each.probabilities
    ]
    assert result.precision_at[3] == pytest.approx(np.mean(hits), abs=0.005)  # It leaves out copies of training rows.
