"""The package as users get it: installed in a clean environment, away from the checkout."""

import subprocess
import sys
import venv

import pytest

from tests.support import ROOT, TICKETS, run, serving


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


@pytest.mark.integration
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_plain_install_serves_the_demo_without_torch(repository, tmp_path, source):
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
        [requirement] = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", symlinks=True)
    python, textcnn = tmp_path / "env/bin/python", tmp_path / "env/bin/textcnn"
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt", requirement)
    assert "torch" not in run(*pip, "list")

    with serving(command=[textcnn], cwd=tmp_path) as client:
        assert client.post("/predict", json={"text": "My card has not arrived yet"}).json()["label"] == "card_arrival"
    refusal = subprocess.run(
        [textcnn, "train", TICKETS, "--out", "model"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "pip install '.[train]'" in refusal.stderr
