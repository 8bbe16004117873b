"""`hf://` addresses, against a stand-in for the hub on loopback."""

import http.server
import os
import shutil
import sys
import threading
from functools import partial

import pytest

from tests.support import ROOT, serving, textcnn, wait_until
from textcnn_model.bundle.files import Bundle

QUICK_LOOKS = """
from textcnn_service.cli import main
from textcnn_service.server.core import reloading
reloading._SECONDS_BETWEEN_LOOKS.clear()
main()
"""


class Private(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["authorization"] == "Bearer hf_secret":
            super().do_GET()
        else:
            self.send_error(401)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(bundle, tmp_path):
    """The folder of a model's main branch, and the variables that lead there."""
    folder = shutil.copytree(bundle, tmp_path / "acme" / "router" / "resolve" / "main")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Private, directory=tmp_path)) as host:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{host.server_port}"
        yield folder, os.environ | {"HF_ENDPOINT": endpoint, "HF_TOKEN": "hf_secret", "NO_PROXY": "127.0.0.1"}
        host.shutdown()


def test_a_model_is_read_with_the_token_and_checked(hub):
    folder, variables = hub

    def predict(address, **more):
        result = textcnn("predict", address, "refund", env=variables | more, text=True)
        return result.stdout + result.stderr

    shutil.copytree(folder, folder.with_name("v1"))
    (folder / "tokenizer.json").write_text("{}")
    assert predict("hf://acme/router@v1").startswith("billing")
    assert "tokenizer.json is damaged" in predict("hf://acme/router")
    assert "nothing at this address" in predict("hf://acme/other")
    refused = predict("hf://acme/router@v1", HF_TOKEN="hf_wrong")
    assert ("HF_TOKEN" in refused, "hf_wrong" in refused) == (True, False)


def test_a_server_picks_up_a_new_commit(hub):
    (folder, variables), other = hub, ROOT / "tests" / "bundles" / "format-1"
    with serving("hf://acme/router", command=[sys.executable, "-c", QUICK_LOOKS], env=variables) as server:
        shutil.copytree(other, folder.with_name("next"))
        folder.rename(folder.with_name("last"))
        folder.with_name("next").rename(folder)
        wait_until(lambda: server.get("/models/router").json()["version"] == Bundle.open(other).version)
