"""Serving and predicting make no outgoing connection, and write nothing to the home folder."""

import os
import subprocess
import sys

import pytest

from tests.support import TEXTCNN, serving, textcnn


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def user_environment(home):
    """Without CI's variables or our own, either of which could switch telemetry off for the wrong reason."""
    return {"HOME": str(home), "PATH": os.environ["PATH"]}


def test_nothing_is_written_to_the_home_folder(bundle, home, user_environment):
    assert textcnn("predict", bundle, "refund", env=user_environment).returncode == 0
    library = f"from textcnn_model import Classifier; Classifier.load({str(bundle)!r}).predict(['refund'])"
    subprocess.run([sys.executable, "-c", library], env=user_environment, check=True)
    with serving(env=user_environment) as client:
        assert client.post("/predict", json={"text": "refund"}).status_code == 200
    assert list(home.iterdir()) == []


@pytest.mark.integration  # Only strace sees what native libraries connect to.
def test_no_connection_is_made(bundle, tmp_path, user_environment):
    trace = tmp_path / "trace"
    # -D leaves the traced program as our own child, so that it gets our signal to stop.
    traced = ["strace", "-D", "-f", "-A", "-e", "trace=connect,listen,sendto,sendmmsg", "-o", trace, *TEXTCNN]
    subprocess.run([*traced, "predict", bundle, "refund"], env=user_environment, check=True)
    with serving(command=traced, env=user_environment) as client:
        assert client.post("/predict", json={"text": "refund"}).status_code == 200
    calls = trace.read_text()
    assert "listen(" in calls
    assert "AF_INET" not in calls
