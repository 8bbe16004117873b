import json
import logging
import pickle
import pydoc
import sys
from importlib.metadata import version

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import textcnn
from tests.support import INBOX, ROOT, SMALL, TICKETS, contents, invoke, run
from tests.topics import TOPICS, texts_on
from textcnn_model.data.given import source_of
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.read_options import ReadOptions

OPTIONS = {"embeddings": "random", "embedding_dim": 8, "filters": 8, "epochs": 40}
TEXTS = [text for words in TOPICS.values() for text in texts_on(words[:8], 20)]
NUMBERS = [10] * 20 + [9] * 20


@pytest.mark.parametrize(
    "column",
    [
        list,
        tuple,
        iter,
        np.array,
        pd.Series,
        lambda each: pd.Series(each, [7, 7, 2]).convert_dtypes(),
        pl.Series,
        pa.array,
    ],
    ids=["list", "tuple", "iterator", "numpy", "pandas", "nullable pandas", "polars", "arrow"],
)
def test_any_column_gives_the_same_rows_and_a_missing_label_means_unlabelled(column, classifier):
    data = read_labelled(*source_of(column(["a", "b", "c"]), column([1, None, 2]), ReadOptions()))
    assert ([each[:2] for each in data.examples], data.unlabelled) == ([("a", ("1",)), ("c", ("2",))], ["b"])
    assert classifier.predict(column(["a", "b", "c"])) == classifier.predict(["a", "b", "c"])
    with pytest.raises(textcnn.TextCNNError, match=r"texts\[1\] is missing"):
        classifier.predict(column(["a", None, "c"]))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_a_frame_gives_its_fields(frame):
    fields, labels = {"id": [1, 2], "subject": ["a", None], "label": ["b", "c"]}, ["x", "y"]
    for arguments in ((frame(fields), labels), (frame(fields | {"team": labels}), "team")):
        data = read_labelled(*source_of(*arguments, ReadOptions()))
        assert [each[:2] for each in data.examples] == [("a\nb", ("x",)), ("c", ("y",))]
        assert data.fields == ("subject", "label")


@pytest.mark.parametrize("labels", ["team", ["x", "y"] * 3, [0, 1, 0, 1, None, None]])
def test_the_labels_in_a_frame_never_become_a_part_of_its_texts(labels):
    frame = pd.DataFrame({"note": list("uvwxyz"), "text": list("abcdef"), "team": ["x", "y"] * 3})
    assert read_labelled(*source_of(frame, labels, ReadOptions())).examples[0].text == "a"
    assert (
        read_labelled(*source_of(frame.rename(columns={"text": "body"}), labels, ReadOptions())).examples[0].text
        == "u\na"
    )
    assert (
        read_labelled(*source_of(frame[["note", "text"]], ["x", "y"] * 3, ReadOptions(), fields=())).examples[0].text
        == "a"
    )


def test_python_and_the_command_train_the_same_model(classifier, tmp_path):
    frame = pd.read_csv(TICKETS)
    options = {
        flag[2:].replace("-", "_"): int(each) if each.isdigit() else each
        for flag, each in zip(SMALL[::2], SMALL[1::2], strict=True)
    }
    model = textcnn.train(frame["text"], frame["label"], **options)
    assert (model.version, model.scores) == (classifier.version, classifier.scores)
    assert repr(model).startswith(f"<Classifier 'model', version {model.version}: 4 labels ('account',")
    model.save(tmp_path / "saved")
    with pytest.raises(textcnn.TextCNNError, match="already exists"):
        model.save(tmp_path / "saved")
    printed = json.loads(invoke("evaluate", tmp_path / "saved", TICKETS, "--json").stdout)
    assert (printed["accuracy"], printed["trained_rows"]) == (textcnn.evaluate(model, frame).accuracy, 120)
    assert textcnn.evaluate(model, frame["text"], frame["label"], against=classifier).passed


def test_a_model_of_fields_reads_a_frame(router):
    frame, model = pd.read_csv(INBOX)[:30], textcnn.Classifier(router)
    predictions = model.predict(frame)
    assert predictions == model.predict(frame[["subject", "body"]].to_dict("records"))
    assert textcnn.evaluate(model, frame, "team").accuracy == np.mean(predictions.to_pandas()["label"] == frame["team"])
    with pytest.raises(textcnn.TextCNNError, match="the columns subject, body"):
        model.predict(frame[["body"]])


def test_predictions_become_a_frame_or_json(classifier, server):
    predictions = classifier.predict(["refund me", ""])
    frame = predictions.to_pandas(index=[5, 3])
    assert frame.loc[5, "probability_billing"] == frame.loc[5, "score"] == predictions[0].score
    assert pl.DataFrame(predictions.to_dicts())["abstained"].to_list() == [False, True]
    assert (
        json.loads(predictions.to_json())
        == server.post("/predict", json={"texts": ["refund me", ""]}).json()["predictions"]
    )
    with textcnn.Client(str(server.base_url)) as client:
        assert client.predict(["refund me", ""]).to_json() == predictions.to_json()


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((TEXTS, NUMBERS), {"epoch": 3}, "no option 'epoch'; the options are teacher,"),
        ((TEXTS, NUMBERS), {"epochs": 0}, "epochs cannot be 0"),
        ((TEXTS, NUMBERS), {"target_accuracy": 97}, "target_accuracy cannot be 97"),
        ((TEXTS, NUMBERS[1:]), {}, "40 texts and 39 labels"),
        ((TICKETS, NUMBERS), {}, "a file holds its own labels"),
        ((TEXTS, dict(enumerate(NUMBERS))), {}, "is a dictionary"),
        ((TEXTS, 3), {}, "not int"),
        (([], []), {}, "no texts"),
        (([["a", "b"]], [1]), {}, "row 0 has a list"),
    ],
)
def test_a_mistake_is_named(arguments, options, cause):
    with pytest.raises(textcnn.TextCNNError, match=cause):
        textcnn.train(*arguments, **options)


def test_a_home_path_loads_and_an_old_format_is_saved_as_it_is(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("HOME", str(tmp_path))
    with caplog.at_level(logging.INFO):
        textcnn.Classifier(old := ROOT / "tests" / "bundles" / "format-1").save("~/copy")
    assert contents(tmp_path / "copy") == {name: each for name, each in contents(old).items() if name != "README.md"}
    assert textcnn.Classifier("~/copy").version == textcnn.Classifier.load(old).version
    assert "CUDA" not in caplog.text


def test_the_package_shows_only_what_is_public_and_loads_no_torch():
    code = "import sys, pydoc, textcnn; pydoc.render_doc(textcnn); textcnn.TextCNNClassifier(); print(*sys.modules)"
    assert {"torch", "sklearn", "pandas"}.isdisjoint(run(sys.executable, "-c", code).split())
    public = [name for name in dir(textcnn.Classifier) if not name.startswith("_")]
    assert public == ["load", "predict", "predict_proba", "save", "scores"]
    assert "epochs=None: The number of passes over the data." in pydoc.render_doc(textcnn.train)
    assert textcnn.__version__ == version("textcnn-serve")


def test_the_estimator_keeps_the_type_and_order_of_its_labels_and_pickles():
    with pytest.raises(ValueError, match="not fitted"):
        textcnn.TextCNNClassifier().predict(TEXTS)
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["text"])), textcnn.TextCNNClassifier(**OPTIONS))
    frame = pd.DataFrame({"id": range(40), "text": TEXTS})
    copy = pickle.loads(pickle.dumps(pipeline.fit(frame, NUMBERS)))
    assert (copy.predict(frame).tolist(), copy.predict(frame).dtype, copy.classes_.tolist()) == (NUMBERS, int, [9, 10])
    assert copy.classes_[copy.predict_proba(frame).argmax(axis=1)].tolist() == NUMBERS


@pytest.mark.slow
def test_the_estimator_is_cross_validated_and_searched_over():
    estimator, labels = textcnn.TextCNNClassifier(**OPTIONS), np.array(NUMBERS) == 9
    assert cross_val_score(estimator, TEXTS, labels, cv=2, scoring="roc_auc").min() > 0.9
    search = GridSearchCV(estimator, {"filters": np.array([4, 8]), "kernels": [(1,)]}, cv=2, error_score="raise")
    assert search.fit(TEXTS, labels).best_score_ > 0.9
    matrix = np.stack([labels, ~labels, labels], axis=1).astype(int)
    assert estimator.set_params(epochs=150).fit(TEXTS, matrix).score(TEXTS, matrix) > 0.9
