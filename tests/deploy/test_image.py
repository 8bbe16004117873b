"""Build the CPU image with buildah, on a Debian base made here, and run it with a read-only root."""

import json
import os
import signal
import ssl
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support import ROOT, Server, run

pytestmark = pytest.mark.integration


@pytest.fixture
def image(tmp_path, monkeypatch):
    storage = f'[storage]\ndriver="vfs"\ngraphroot="{tmp_path}/graph"\nrunroot="{tmp_path}/run"\n'
    (tmp_path / "storage.conf").write_text(storage)
    monkeypatch.setenv("CONTAINERS_STORAGE_CONF", str(tmp_path / "storage.conf"))
    run(
        "debootstrap",
        "--variant=minbase",
        "--include=python3,python3-venv,ca-certificates",
        "bookworm",
        tmp_path / "base",
    )
    for package in (tmp_path / "base" / "var" / "cache" / "apt" / "archives").glob("*.deb"):
        package.unlink()
    empty = run("buildah", "from", "scratch").strip()
    run("buildah", "add", empty, tmp_path / "base", "/")
    run("buildah", "commit", "--rm", empty, "localhost/base")
    authorities = f"{ssl.get_default_verify_paths().cafile}:/etc/ssl/certs/ca-certificates.crt:ro"
    options = ("--isolation=chroot", "--pull-never", "--build-arg=BASE_IMAGE=localhost/base", f"--volume={authorities}")
    run("buildah", "build", *options, "--file=deploy/Dockerfile", "--tag=localhost/textcnn", ".", cwd=ROOT)
    yield "localhost/textcnn"
    run("buildah", "rm", "--all")
    run("buildah", "rmi", "--all", "--force")


def test_the_image_serves_the_demo_without_torch_root_or_a_writable_root(image):
    print(run("buildah", "images"))  # Shown by -s: the sizes in docs/benchmarks.md.
    config = json.loads(run("buildah", "inspect", "--type=image", image))["OCIv1"]["config"]
    container = run("buildah", "from", "--pull-never", image).strip()
    root = Path(run("buildah", "mount", container).strip())
    for name in ("run/.containerenv", "etc/hosts", "etc/hostname", "etc/resolv.conf"):  # buildah mounts over these.
        (root / name).touch()
    assert not list(root.glob("opt/textcnn/lib/*/site-packages/torch*"))
    assert "TEXTCNN_HOST=::" in config["Env"]
    serve = [
        *config["Entrypoint"],
        *config["Cmd"],
        "--host=127.0.0.1",
        "--port=0",
        "--grpc-port=0",
        "--drain-seconds=0",
    ]
    start = f"buildah run --isolation chroot --cap-drop ALL {container} -- {' '.join(serve)}"
    command = ["unshare", "--mount", "sh", "-c", f"mount --bind -o ro {root} {root} && exec {start}"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            with Server(process) as server:
                reply = server.post("/predict", json={"text": "My card has not arrived yet", "explain": True})
                main = psutil.Process(server.logged("running on")[0]["pid"])
                assert (reply.json()["label"], main.uids().real) == ("card_arrival", 65532)
                assert os.statvfs(f"/proc/{main.pid}/root").f_flag & os.ST_RDONLY
                main.send_signal(signal.SIGTERM)
                process.wait(60)  # buildah's own status means nothing here: it fails on leaving a read-only root.
                assert "Stopping" in server.whole_log()
        finally:
            with suppress(psutil.NoSuchProcess):
                for each in psutil.Process(process.pid).children(recursive=True):
                    each.kill()
