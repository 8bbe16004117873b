import json
import os
import re
import shlex
import subprocess
import sys

import pytest

from tests.support import TEXTCNN, TICKETS, contents, invoke, serving, textcnn
from textcnn_service.cli import main
from textcnn_service.server.settings import DEMO


def test_training_ends_with_its_score_and_the_next_command(training_run):
    _, result = training_run
    assert all(words in result.stdout for words in ("held-out rows", "tokens are unknown", "texts are truncated"))
    assert result.stdout.splitlines()[-1] == "Next: textcnn serve tickets"
    assert "Warning" not in result.stderr


def test_the_trained_model_has_learned(bundle):
    scores = json.loads(invoke("evaluate", bundle, TICKETS, "--json").stdout)
    assert scores["rows"] == 120
    assert scores["accuracy"] > 0.9


def test_predict_prints_one_line_for_each_line_of_input(bundle):
    result = textcnn("predict", bundle, input=b"\xef\xbb\xbfrefund my invoice\r\n\r\nwhere is my parcel")
    first, blank, last = (line.split("\t") for line in result.stdout.decode().splitlines())
    assert (first[0], blank[2], last[0]) == ("billing", "abstained", "shipping")


def test_predict_answers_a_line_before_its_input_ends(bundle):
    with subprocess.Popen([*TEXTCNN, "predict", bundle], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"refund my invoice\n")
        process.stdin.flush()
        assert process.stdout.readline().startswith(b"billing\t")


def test_predict_names_input_that_is_not_utf8(bundle):
    result = textcnn("predict", bundle, "--device", "cpu", input=b"caf\xe9\n")
    assert result.returncode == 1
    assert result.stderr.startswith(b"Error: standard input is not UTF-8")


@pytest.mark.parametrize("kernels", ["3,x", "0", ""])
def test_bad_kernels_are_a_usage_error(tmp_path, kernels):
    result = invoke("train", TICKETS, "--out", tmp_path / "out", "--kernels", kernels)
    assert result.exit_code == 2
    assert "--kernels" in result.stderr


def test_serve_takes_its_settings_from_variables(bundle):
    with serving(env=os.environ | {"TEXTCNN_MODELS": str(bundle), "TEXTCNN_HOST": "127.0.0.2"}) as client:
        assert client.base_url.host == "127.0.0.2"
        assert client.post("/predict", json={"text": "refund"}).json()["model"] == "tickets"


def test_two_models_with_one_name_are_refused(bundle):
    assert "two models are named 'tickets'" in textcnn("serve", bundle, bundle, text=True).stderr


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        (
            "from textcnn_service.cli import main; main(['-h'], standalone_mode=False)",
            {"torch", "numpy", "fastapi"},
        ),
        ("from textcnn import Client", {"torch", "onnxruntime", "fastapi"}),
        ("import textcnn_service.server.processes.run", {"torch", "onnxruntime", "fastapi"}),
    ],
    ids=["command", "client", "supervisor"],
)
def test_imports_stay_light(code, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys; {code}; print(*sys.modules)"], text=True)
    assert not unwanted & set(loaded.split())


def test_a_worker_that_has_predicted_and_explained_has_not_loaded_torch(server):
    for _ in server.workers():
        server.post(
            "/predict", json={"text": "refund", "explain": True}, headers={"connection": "close"}
        ).raise_for_status()
    for worker in server.workers():
        packages = {part for each in worker.memory_maps() for part in each.path.split("/")}
        assert packages & {"onnxruntime", "onnx", "torch"} == {"onnxruntime"}


def test_the_demo_is_small_and_credits_its_data():
    files = contents(DEMO)
    assert sum(map(len, files.values())) <= 6_000_000
    assert b"CC BY 4.0" in files["README.md"]


@pytest.mark.parametrize("name", main.list_commands(None))
def test_each_commands_help_has_examples_that_it_accepts(name):
    examples = re.findall(r"^    textcnn (.*)", invoke(name, "--help").output, re.MULTILINE)
    assert examples
    for command, *arguments in map(shlex.split, examples):
        assert command == name
        main.get_command(None, name).make_context(name, arguments)
