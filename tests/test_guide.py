"""Runs the commands of docs/guide.md, with callers at the server throughout."""

import json
import re
import subprocess

import pandas as pd
import pytest

import textcnn
from tests.support import INBOX, NEXT_WEEK, ROOT, USER_ENVIRONMENT, Server, free_port, run, steady_load, wait_until
from textcnn_model.bundle.files import Bundle
from textcnn_model.training.vocabulary.sources import ENGLISH

TICKET = {"text": {"subject": "Invoice 204", "body": "I was charged twice"}}
GUIDE = (ROOT / "docs" / "guide.md").read_text()


def blocks_of(guide):
    return re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)


@pytest.mark.hub
def test_the_guide_starts_from_texts_with_no_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    first, second, *_ = blocks_of(GUIDE.replace("textcnn train ", f"textcnn train --epochs 2 --teacher {ENGLISH} "))
    assert "accuracy is unmeasured" in run("bash", "-ec", first, env=USER_ENVIRONMENT)
    picked, teams = pd.read_csv("next.csv"), pd.read_csv(INBOX, index_col="ticket")["team"]
    picked.assign(team=picked["ticket"].map(teams)).to_csv("next.csv", index=False)
    assert "Trained on 60 rows" in run("bash", "-ec", second, env=USER_ENVIRONMENT)
    assert len(pd.read_csv("suspects.csv")) == 60
    assert textcnn.evaluate("models/second", NEXT_WEEK, "team").accuracy > 0.8


@pytest.mark.parametrize(
    "options",
    [
        pytest.param("--embeddings random --embedding-dim 32 --filters 16", marks=pytest.mark.slow),
        pytest.param("", marks=pytest.mark.hub),
    ],
)
def test_the_guide_trains_serves_promotes_and_goes_back_under_load(tmp_path, options):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    port = str(free_port())
    guide = GUIDE.replace("8000", port)
    guide = guide.replace("textcnn train ", f"textcnn train {options} ")
    _, _, train, serve, score, retrain, look, go_back = blocks_of(guide)
    link, start, call = re.split(r"(textcnn serve .*) &\n", serve)
    where = {
        "cwd": tmp_path,
        "text": True,
        "env": USER_ENVIRONMENT | {"TEXTCNN_PORT": port, "TEXTCNN_DRAIN_SECONDS": "0"},
    }

    def shell(commands):
        return subprocess.run(["bash", "-ec", commands], stdout=subprocess.PIPE, check=True, **where).stdout

    def wait_for(week):
        version = Bundle.open(tmp_path / "models" / week).version
        wait_until(lambda: {reply.json()["version"] for reply in replies[-30:]} == {version})
        return version

    assert "Coverage" in shell(train + link)
    with subprocess.Popen(start.split(), stderr=subprocess.PIPE, **where) as process:
        try:
            reply = json.loads(shell(call))
            assert (reply["label"], reply["abstained"], reply["model"]) == ("billing", False, "router")
            assert "Wrote 120 rows" in shell(score)
            with Server(process) as server, steady_load(server, TICKET, callers=1, seconds=1800) as replies:
                versions = {wait_for("week-1")}
                verdict = shell(retrain)
                versions.add(wait_for("week-2"))
                shown = shell(look)
                shell(go_back)
                wait_for("week-1")
            server.whole_log()
        finally:
            process.terminate()
    assert "the new model is" in verdict
    assert {reply.json()["version"] for reply in replies} == versions
    assert '"data_file":"inbox.csv"' in shown
    assert re.search(r"Trained +20\d\d-.* rows of inbox.csv", shown)
