"""The package as users get it: installed in a clean environment, away from the checkout."""

import os
import subprocess
import sys
import venv

import pytest

from tests.support import ROOT, TICKETS, post_bytes, read_reply, run, serving

CLEAN = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PIP_CONSTRAINT")}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit of it would be, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    run("git", "init", folder)
    git = ["git", f"--git-dir={folder / '.git'}", f"--work-tree={ROOT}"]
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=", "commit", "--no-gpg-sign", "--message=Snapshot", cwd=ROOT)
    run("git", "reset", "--hard", cwd=folder)
    return folder


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_plain_install_serves_the_demo_without_torch(repository, tmp_path, source):
    """From git, it gets the newest dependencies that it allows, and not the ones in constraints.txt."""
    requirement, pins = f"git+{repository.as_uri()}", []
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
        [requirement] = tmp_path.glob("*.whl")
        pins = ["--constraint", ROOT / "constraints.txt"]
    venv.create(tmp_path / "env", symlinks=True)
    python, textcnn = tmp_path / "env/bin/python", tmp_path / "env/bin/textcnn"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--no-compile", *pins, requirement, env=CLEAN)
    assert "torch" not in run(*pip, "list", env=CLEAN)

    with serving(command=[textcnn], cwd=tmp_path, env=CLEAN) as client:
        assert client.post("/predict", json={"text": "My card has not arrived yet"}).json()["label"] == "card_arrival"
        assert client.get("/docs/static/swagger-ui-bundle.js").is_success
        with client.connect() as connection:  # These reach the parts of uvicorn that we override.
            connection.sendall(post_bytes({"text": "a"}, headers="Connection: Upgrade\r\nUpgrade: h2c\r\n"))
            assert read_reply(connection).status_code == 200
            connection.sendall(b"nonsense\0")
            assert "not valid HTTP" in read_reply(connection).json()["error"]
    run(python, "-c", "from textcnn import *", cwd=tmp_path, env=CLEAN)
    refusal = subprocess.run(
        [textcnn, "train", TICKETS, "--out", "model"], cwd=tmp_path, env=CLEAN, capture_output=True, text=True
    )
    assert "pip install '.[train]'" in refusal.stderr
