"""Runs the commands of docs/guide.md, with callers at the server throughout."""

import json
import re
import subprocess

import pytest

from tests.support import ROOT, USER_ENVIRONMENT, Server, free_port, steady_load, wait_until
from textcnn_model.bundle.files import Bundle

TICKET = {"text": {"subject": "Invoice 204", "body": "I was charged twice"}}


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
    guide = (ROOT / "docs" / "guide.md").read_text().replace("8000", port)
    guide = guide.replace("textcnn train ", f"textcnn train {options} ")
    train, serve, score, retrain, look, go_back = re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)
    link, start, call = re.split(r"(textcnn serve .*) &\n", serve)
    where = {
        "cwd": tmp_path,
        "text": True,
        "env": USER_ENVIRONMENT | {"TEXTCNN_PORT": port, "TEXTCNN_DRAIN_SECONDS": "0"},
    }

    def run(commands):
        return subprocess.run(["bash", "-ec", commands], stdout=subprocess.PIPE, check=True, **where).stdout

    def wait_for(week):
        version = Bundle.open(tmp_path / "models" / week).version
        wait_until(lambda: {reply.json()["version"] for reply in replies[-30:]} == {version})
        return version

    assert "Coverage" in run(train + link)
    with subprocess.Popen(start.split(), stderr=subprocess.PIPE, **where) as process:
        try:
            reply = json.loads(run(call))
            assert (reply["label"], reply["abstained"], reply["model"]) == ("billing", False, "router")
            assert "Wrote 120 rows" in run(score)
            with Server(process) as server, steady_load(server, TICKET, callers=1, seconds=900) as replies:
                versions = {wait_for("week-1")}
                verdict = run(retrain)
                versions.add(wait_for("week-2"))
                shown = run(look)
                run(go_back)
                wait_for("week-1")
            server.whole_log()
        finally:
            process.terminate()
    assert "the new model is" in verdict
    assert {reply.json()["version"] for reply in replies} == versions
    assert '"data_file":"inbox.csv"' in shown
    assert re.search(r"Trained +20\d\d-.* rows of inbox.csv", shown)
