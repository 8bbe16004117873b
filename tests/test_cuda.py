"""Run by `make gpu`. Without a GPU these fail."""

import json
import os
import subprocess

import numpy as np
import pytest

from tests.support import SMALL, TICKETS, invoke, serving, textcnn
from textcnn_model import Classifier
from textcnn_model.runtime.session import CUDA

pytestmark = pytest.mark.gpu
TEXTS = ["", "refund " * 20_000, *TICKETS.read_text().splitlines()]


@pytest.mark.parametrize("options", [[], ["--graph=conv"], ["--precision=int8", "--data", TICKETS]], ids=str)
def test_every_graph_matches_the_cpu_in_bulk_and_alone(bundle, tmp_path, options):
    assert invoke("export", bundle, "--out", tmp_path / "model", *options).exit_code == 0
    on_gpu, on_cpu = (Classifier.load(tmp_path / "model", device) for device in ("cuda", "cpu"))
    assert on_gpu.provider == CUDA
    for texts in (TEXTS * 100, TEXTS[:1], TEXTS[2:3]):
        np.testing.assert_allclose(on_gpu.predict_proba(texts), on_cpu.predict_proba(texts), atol=1e-5, rtol=0)


def test_every_command_gives_what_it_does_on_the_cpu(bundle, tmp_path):
    def answers(device):
        score = textcnn(
            "score", TICKETS, "--model", bundle, "--out", tmp_path / f"{device}.jsonl", f"--device={device}"
        )
        assert score.returncode == 0, score.stderr
        scored = [
            json.loads(line)["predicted_score"] for line in (tmp_path / f"{device}.jsonl").read_text().splitlines()
        ]
        predicted = json.loads(textcnn("predict", bundle, "refund", "--json", f"--device={device}").stdout)
        evaluated = json.loads(textcnn("evaluate", bundle, TICKETS, "--json", f"--device={device}").stdout)
        return [*scored, predicted["score"], evaluated["accuracy"]]

    assert answers("cuda") == pytest.approx(answers("cpu"), abs=1e-5)


def used_megabytes():
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query).split()))


def test_workers_show_their_provider_and_share_the_card(bundle):
    before = used_megabytes()
    with serving(bundle, "--workers=2", env=os.environ | {"TEXTCNN_DEVICE": "cuda"}) as server:
        assert (
            server.post("/predict", json={"texts": ["refund"] * 10_000}).json()["predictions"][-1]["label"] == "billing"
        )
        assert server.get("/models/tickets").json()["provider"] == CUDA
        assert {key[2] for key in server.metrics() if key[0] == "model_info"} == {CUDA}
        assert used_megabytes() - before < 4000


def test_training_learns_and_repeats(tmp_path):
    for name in ("first", "again"):
        assert invoke("train", TICKETS, "--out", tmp_path / name, *SMALL, "--device=cuda").exit_code == 0
    first, again = (Classifier.load(tmp_path / name, "cpu") for name in ("first", "again"))
    assert first.predict(["refund"])[0].label == "billing"
    assert first.version == again.version
