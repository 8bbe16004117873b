"""What the commands print is safe for a terminal, and their memory stays in proportion to their input."""

import json
import re

import pytest

from tests.support import SMALL, invoke, measured, textcnn
from textcnn_service.server.settings import DEMO

ESCAPES = "\x1b]0;title\x07\x9b2J\x08"
TINY = ["--embeddings=random", "--embedding-dim=16", "--filters=4", "--epochs=1"]


def test_escape_codes_never_reach_the_terminal(tmp_path):
    data, model = tmp_path / f"data{ESCAPES}.jsonl", tmp_path / "model"
    rows = [{"text": f"text{ESCAPES}{n}", "label": f"{n % 2}{ESCAPES}"} for n in range(60)]
    data.write_text("\n".join(map(json.dumps, [*rows, {"text": "no label"}])))
    for command in (
        ["train", data, "--out", model, *SMALL, "--epochs=1"],
        ["predict", model, "--explain", f"te{ESCAPES}xt"],
        ["inspect", model],
        ["evaluate", model, data],
        ["evaluate", model, data, "--json"],
        ["evaluate", model, data, "--against", model],
        ["evaluate", model, data, "--label-column=missing"],
        ["score", data, "--model", model, "--out", tmp_path / "out.csv"],
    ):
        result = textcnn(*command, text=True)
        assert "Traceback" not in result.stderr
        assert not re.findall("[\x1b\x07\x9b\x08]", result.stdout + result.stderr), command
    printed = invoke("predict", model, "--json", "text").stdout
    assert ("\x9b" in printed, json.loads(printed)["label"][1:]) == (False, ESCAPES)


def test_the_demo_reads_control_spaces_as_spaces():
    texts = ["my card has not arrived", "my card\vhas\fnot\x85arri\u200bved"]
    assert len(set(invoke("predict", DEMO, *texts).stdout.splitlines())) == 1


def test_predict_holds_only_what_it_reads_of_a_long_line(bundle):
    result, megabytes = measured("predict", bundle, input=b"refund " * 40_000_000 + b"\nparcel")
    assert [line.split(b"\t")[2:] for line in result.stdout.splitlines()] == [[b"truncated"], []]
    assert megabytes < 250


@pytest.mark.slow
def test_memory_does_not_grow_as_rows_times_labels(tmp_path):
    data, model = tmp_path / "data.csv", tmp_path / "model"
    data.write_text("text,label\n" + "".join(f"item {n // 2} of {n},class {n // 2}\n" for n in range(40_000)))
    for command, text, limit in (
        (["train", data, "--out", model, *TINY], b"", 1200),
        (["evaluate", model, data, "--json"], b"", 400),
        (["predict", model, "--json"], b"item\n" * 500, 400),
    ):
        result, megabytes = measured(*command, input=text)
        assert (result.returncode, megabytes < limit) == (0, True), (command, megabytes, result.stderr)
