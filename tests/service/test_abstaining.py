import asyncio
import csv
import json

import numpy as np
import pytest

from tests.support import INBOX, NEXT_WEEK, contents, invoke
from textcnn_model import Classifier
from textcnn_model.errors import InvalidInputError
from textcnn_service import AsyncClient, Client

TEXTS = ["Invoice 204\nI was charged twice", "Help\nIt has happened again.", "The quick brown fox", ""]


@pytest.fixture(scope="module")
def model(router):
    return Classifier.load(router)


def scored(tmp_path, *options):
    (tmp_path / "in.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in TEXTS))
    assert invoke("score", tmp_path / "in.jsonl", "--out", tmp_path / "out.csv", "--overwrite", *options).exit_code == 0
    with (tmp_path / "out.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert ("certainty" in rows[0]) == ("--threshold" in options)
    return [row["abstained"] == "true" for row in rows]


@pytest.mark.parametrize(
    ("threshold", "expected"), [(None, [False, True, True, True]), (0, [False] * 3 + [True]), (1, [True] * 4)]
)
def test_every_interface_abstains_alike(model, router, router_server, tmp_path, threshold, expected):
    option, url = [] if threshold is None else ["--threshold", threshold], str(router_server.base_url)

    async def through_the_async_client():
        async with AsyncClient(url) as client:
            return await client.predict(TEXTS, threshold=threshold)

    with Client(url) as client:
        through_the_client = client.predict(TEXTS, threshold=threshold)
    for predictions in (
        model.predict(TEXTS, threshold=threshold),
        through_the_client,
        asyncio.run(through_the_async_client()),
    ):
        assert [each.abstained for each in predictions] == expected
        assert all(0 < each.certainty <= each.score + 1e-6 for each in predictions)
    assert ["abstained" in line for line in invoke("predict", router, *TEXTS, *option).stdout.splitlines()] == expected
    assert scored(tmp_path, "--model", router, *option) == scored(tmp_path, "--url", url, *option) == expected


def test_abstentions_are_counted(router_server):
    before = router_server.metrics()["abstentions_total", "router"]
    router_server.post("/predict", json={"texts": TEXTS})
    assert router_server.metrics()["abstentions_total", "router"] == before + 3


@pytest.mark.parametrize("threshold", [-0.1, 97, float("nan")])
def test_a_threshold_that_is_no_rate_is_refused(model, router, router_server, threshold):
    with pytest.raises(InvalidInputError, match="from 0 to 1"):
        model.predict(TEXTS, threshold=threshold)
    assert "write 97% as 0.97" in invoke("predict", router, "x", f"--threshold={threshold}").stderr
    assert router_server.post("/predict", content=json.dumps({"text": "x", "threshold": threshold})).is_client_error


def test_a_model_with_no_threshold_gives_a_certainty_only_to_a_caller_with_one(classifier):
    assert classifier.predict(["refund"])[0].certainty is None
    assert classifier.predict(["refund"], threshold=1)[0].abstained


def test_the_threshold_reaches_its_target_on_held_out_rows_and_is_shown(model, router, router_server):
    validation = model.config.training.validation
    assert (validation.kept_accuracy >= 0.97, 0.5 < validation.coverage < 1) == (True, True)
    assert router_server.get("/models/router").json()["threshold"] == model.config.threshold == validation.threshold
    assert f"Threshold       {validation.threshold:g}, which keeps" in invoke("inspect", router).stdout


def test_evaluate_reports_what_predict_keeps(model, router, tmp_path):
    off_topic = "".join(f"{n},Recipe,Boil the potatoes for {n} minutes,cooking\n" for n in range(10))
    (tmp_path / "test.csv").write_text(NEXT_WEEK.read_text() + off_topic)
    with (tmp_path / "test.csv").open() as file:
        rows = list(csv.DictReader(file))
    predictions = model.predict({"subject": row["subject"], "body": row["body"]} for row in rows)
    kept = np.array([not each.abstained for each in predictions])
    right = np.array([each.label == row["team"] for each, row in zip(predictions, rows, strict=True)])
    command = ("evaluate", router, tmp_path / "test.csv", "--label-column=team")
    scores = json.loads(invoke(*command, "--json").stdout)
    assert (scores["coverage"], scores["kept_accuracy"]) == (kept.mean(), right[kept].mean())
    assert (scores["unseen_rows"], scores["unseen_accepted"], scores["trained_rows"]) == (10, kept[-10:].mean(), 0)
    assert "Unseen       100.0% of the 10 rows" in invoke(*command, "--threshold=0").stdout
    assert "Coverage     0.0%" in invoke(*command, "--threshold=1", "--report", tmp_path / "report.html").stdout
    (tmp_path / "test.csv").write_text("ticket,subject,body,team\n" + off_topic)
    assert json.loads(invoke(*command, "--json").stdout)["unseen_rows"] == 10


@pytest.mark.parametrize(("rows", "cause"), [(400, "no threshold reaches"), (8, "needs 10 held-out texts")])
def test_a_target_that_is_out_of_reach_fails_and_replaces_nothing(bundle, bundle_copy, tmp_path, rows, cause):
    lines = "".join(f"the same words {n},{'account' if n % 2 else 'bug'}\n" for n in range(rows))
    (tmp_path / "noise.csv").write_text("text,label\n" + lines)
    options = ("--embeddings=random", "--embedding-dim=8", "--filters=2", "--epochs=1", "--target-accuracy=0.99")
    result = invoke("train", tmp_path / "noise.csv", "--out", bundle_copy, "--overwrite", *options)
    assert (result.exit_code, cause in result.stderr) == (1, True)
    assert contents(bundle_copy) == contents(bundle)


def test_exporting_again_keeps_the_threshold_the_fields_and_the_record_of_rows(model, router, tmp_path, caplog):
    assert invoke("export", router, "--out", tmp_path / "again", "--no-weights").exit_code == 0
    config = Classifier.load(tmp_path / "again").config
    assert (config.threshold, config.text_fields) == (model.config.threshold, ("subject", "body"))
    invoke("evaluate", tmp_path / "again", INBOX, "--label-column=team")
    assert f"trained on {config.training.rows} of these rows" in caplog.text
