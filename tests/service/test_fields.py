import csv
import json

import openpyxl
import pandas as pd
import pytest

from tests.support import NEXT_WEEK, invoke
from textcnn_model import Classifier
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.errors import DataError, InvalidInputError
from textcnn_service import Client, RefusedError
from textcnn_service.schemas import MAX_TEXTS

AS_TRAINED = ReadOptions(text_columns=("subject", "body"), label_columns=("team",))


@pytest.fixture(scope="module")
def model(router):
    return Classifier.load(router)


@pytest.fixture(scope="module")
def expected(model):
    texts = [example.text for example in read_labelled(NEXT_WEEK, AS_TRAINED).examples]
    return pytest.approx([each.score for each in model.predict(texts)], abs=1e-6)


def test_python_http_and_the_client_join_fields_as_training_did(model, router_server, expected):
    records = pd.read_csv(NEXT_WEEK)[["body", "subject"]].to_dict("records")  # With NaN for an empty subject.
    assert [each.score for each in model.predict(records)] == expected
    with Client(str(router_server.base_url)) as client:
        assert [each.score for each in client.predict(records)] == expected
        assert client.describe().text_fields == ("subject", "body")


@pytest.mark.parametrize(
    "text", [{"body": "Late fee"}, {"subject": "", "body": " Late fee\n"}, {"Subject": None, "BODY": "Late fee"}]
)
def test_an_empty_or_absent_field_is_fine(model, router_server, text):
    reply = router_server.post("/predict", json={"text": text}).json()
    assert reply["probabilities"] == pytest.approx(model.predict(["Late fee"])[0].probabilities, abs=1e-6)


def test_no_fields_at_all_is_an_empty_text(router_server):
    assert router_server.post("/predict", json={"text": {}}).json()["abstained"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ({"subject": "a", "title": "b"}, "no field 'title'; its fields are 'subject', 'body'"),
        ({"body": "a", "Body": "b"}, "given twice"),
        ({"body": 7}, "int"),
    ],
)
def test_a_wrong_field_is_a_clear_error(model, router_server, text, message):
    reply = router_server.post("/predict", json={"texts": ["fine", text]})
    assert (reply.status_code, message in reply.json()["error"]) == (422, True)
    with pytest.raises(InvalidInputError, match=message):
        model.predict([text])
    with Client(str(router_server.base_url)) as client, pytest.raises((RefusedError, InvalidInputError), match=message):
        client.predict([text])


def test_a_model_without_fields_takes_none_and_one_text_is_not_a_list(classifier, model):
    with pytest.raises(InvalidInputError, match="not trained on named fields"):
        classifier.predict([{"text": "a"}])
    with pytest.raises(InvalidInputError, match="put it in a list"):
        model.predict({"subject": "a", "body": "b"})


def test_the_limit_counts_texts_and_not_their_fields_or_brackets(router_server):
    texts = [{"subject": '{[\\"', "body": "[[[\\"}] * MAX_TEXTS
    assert len(router_server.post("/predict", json={"texts": texts, "top_k": 1}).json()["predictions"]) == MAX_TEXTS
    assert router_server.post("/predict", content=b'{"texts": [%s{}]}' % (b"{}," * 4_000_000)).status_code == 413


def write_workbook(frame, path):
    book = openpyxl.Workbook()
    for row in [list(frame), *frame.to_numpy(na_value=None).tolist()]:
        book.active.append(row)
    book.save(path)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("in.csv", lambda frame, path: frame.rename(columns=str.upper).to_csv(path)),
        ("in.jsonl", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
        ("in.parquet", pd.DataFrame.to_parquet),
        ("in.xlsx", write_workbook),
    ],
)
def test_score_finds_the_columns_by_itself(router, router_server, expected, tmp_path, name, write):
    write(pd.read_csv(NEXT_WEEK)[["body", "ticket", "subject"]].assign(text="a decoy"), tmp_path / name)
    for options in (
        ["--model", router],
        ["--url", router_server.base_url],
        ["--model", router, "--text-column=body", "--text-column=subject"],
    ):
        assert invoke("score", tmp_path / name, "--out", tmp_path / "out.csv", "--overwrite", *options).exit_code == 0
        with (tmp_path / "out.csv").open() as file:
            assert [float(row["predicted_score"]) for row in csv.DictReader(file)] == expected


@pytest.mark.parametrize("columns", ["id,body", "id,message"])
def test_score_never_guesses_at_a_missing_field(router, tmp_path, columns):
    (tmp_path / "in.csv").write_text(f"{columns}\n1,Late fee\n")
    command = ("score", tmp_path / "in.csv", "--model", router, "--out", tmp_path / "out.jsonl")
    assert "the model reads 'subject', 'body', but there is no column 'subject'" in invoke(*command).stderr
    assert invoke(*command, "--text-column", columns[3:]).exit_code == 0
    assert json.loads((tmp_path / "out.jsonl").read_text())["predicted_label"] == "billing"


def test_only_columns_with_names_of_their_own_are_remembered(tmp_path):
    def read(content, **options):
        (tmp_path / "a.csv").write_text(content)
        labelled = read_labelled(tmp_path / "a.csv", ReadOptions(**options))
        return labelled.fields, labelled.examples[0].text

    rows = "a,b,x\nc,d,x\n"
    assert read("Satz,text,label\n" + rows) == ((), "b")
    assert read("Satz,text,label\n" + rows, text_columns=("2", "satz")) == (("text", "Satz"), "b\na")
    assert read(rows, text_columns=("1", "2"), label_columns=("3",)) == ((), "a\nb")
    assert read("Satz,text,label\n" + rows, model_fields=("satz",))[1] == "a"
    assert read("id,review,label\n" + rows, model_fields=("satz",))[1] == "b"
    with pytest.raises(DataError, match="twice"):
        read("Satz,text,label\n" + rows, text_columns=("1", "satz"))
