import json
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from tests.support import ROOT, serving, steady_load, wait_until
from textcnn_model import Classifier
from textcnn_model.bundle.files import FILE_NAMES, Bundle, Destination
from textcnn_service.server.settings import DEMO

OTHER = ROOT / "tests" / "bundles" / "format-1"
BODY = {"text": "I was charged twice"}


def versions(server):
    return {key[3] for key in server.metrics() if key[0] == "model_info"}


def as_train_does(new, live):
    bundle = Bundle.open(new)
    Destination(live.resolve(), overwrite=True).write(
        bundle.config, {name: bundle.read(name) for name in bundle.config.checksums}
    )


def by_copying(new, live):
    for name in FILE_NAMES:
        if (new / name).exists():
            shutil.copy(new / name, live)


def by_symlink(new, live):
    live.with_name("next").symlink_to(new)
    live.with_name("next").replace(live)


def test_a_model_is_swapped_under_load_and_each_reply_names_its_maker(bundle, bundle_copy):
    live = bundle_copy.with_name("live")
    live.symlink_to(bundle_copy)
    makers = {}
    with serving(live, "--workers=2") as server, steady_load(server, BODY) as replies:
        for replace, new in ((by_copying, DEMO), (as_train_does, bundle), (by_symlink, OTHER), (by_symlink, DEMO)):
            replace(new, live)
            classifier = Classifier.load(live)
            makers[classifier.version] = classifier.predict([BODY["text"]])[0].probabilities
            wait_until(
                lambda wanted=classifier.version: versions(server) == {wanted} == {replies[-1].json()["version"]}
            )
        labels = {key[1] for key in server.metrics() if key[0] == "predictions_total"}
    assert labels == set(classifier.labels)
    for reply in replies:
        assert reply.json()["probabilities"] == pytest.approx(makers[reply.json()["version"]], abs=1e-6)


def test_a_damaged_bundle_leaves_the_old_one_serving_until_it_is_mended(bundle_copy, classifier):
    with serving(bundle_copy) as server:
        shutil.copy(OTHER / "model.onnx", bundle_copy)
        wait_until(lambda: server.metrics()["reload_failing", "copy"])
        [entry] = wait_until(lambda: server.logged("is damaged"))
        assert (entry["level"], entry["version"]) == ("error", classifier.version)
        assert server.post("/predict", json=BODY).json()["version"] == classifier.version
        assert server.post("/predict", json=BODY | {"explain": True}).status_code == 200
        for name in ("config.json", "tokenizer.json"):
            shutil.copy(OTHER / name, bundle_copy)
        wait_until(lambda: server.logged("weights.safetensors is damaged"))
        by_copying(OTHER, bundle_copy)
        wait_until(
            lambda: versions(server) == {Bundle.open(OTHER).version} and not server.metrics()["reload_failing", "copy"]
        )
        metrics = server.metrics()
        assert metrics["reloads_total", "copy", "failure"] > metrics["reloads_total", "copy", "success"] == 1


def test_only_the_model_that_changed_is_reloaded(bundle, bundle_copy):
    with serving(bundle, bundle_copy) as server:
        config = json.loads((bundle_copy / "config.json").read_text())
        (bundle_copy / "config.json").write_text(json.dumps(config | {"labels": list("abcd")}))
        wait_until(lambda: server.get("/models/copy").json()["labels"] == list("abcd"))
        assert [entry["model"] for entry in wait_until(lambda: server.logged("Reloaded"))] == ["copy"]


def damage(_, live):
    for file in live.iterdir():
        file.write_bytes(b"half")


@pytest.mark.parametrize(
    ("option", "change"),
    [("--no-reload", by_copying), ("--no-reload", lambda _, live: shutil.rmtree(live)), ("--reload", damage)],
    ids=["replaced", "deleted", "damaged"],
)
def test_new_workers_serve_the_version_in_service_whatever_is_on_disk(bundle_copy, option, change):
    with serving(bundle_copy, "--workers=2", option, client={"headers": {"connection": "close"}}) as server:
        if option == "--reload":
            by_copying(DEMO, bundle_copy)
            wait_until(lambda: server.logged("Reloaded"))
        expected = Classifier.load(bundle_copy).version
        change(OTHER, bundle_copy)
        if option == "--reload":
            wait_until(lambda: server.logged("Cannot reload"))
        for worker in server.workers():
            worker.kill()
        wait_until(lambda: len(server.logged("being replaced")) == 2)
        wait_until(lambda: server.metrics()["worker_restarts_total",] == 2)
        replies = [server.post("/predict", json=BODY | {"explain": True}) for _ in range(4)]
        assert {reply.json()["version"] for reply in replies} == {expected}
        assert server.metrics()["reload_failing", "copy"] == (option == "--reload")


def test_only_the_snapshot_in_service_is_kept(bundle_copy):
    def snapshots():
        files = (file for pid in pids for file in Path(f"/proc/{pid}/fd").iterdir())
        with suppress(FileNotFoundError):
            return {file.stat().st_ino for file in files if "textcnn-model" in str(file.readlink())}

    config = json.loads((bundle_copy / "config.json").read_text())
    with serving(bundle_copy, "--workers=2") as server:
        pids = [server.process.pid, *(worker.pid for worker in server.workers())]
        for labels, outcome in (("abcd", "Reloaded"), ("abc", "Cannot reload")):
            assert server.post("/predict", json=BODY | {"explain": True}).is_success
            (bundle_copy / "config.json").write_text(json.dumps(config | {"labels": list(labels)}))
            wait_until(partial(server.logged, outcome))
            wait_until(lambda: len(snapshots() or ()) == 1, seconds=10)
        assert server.get("/models/copy").json()["labels"] == list("abcd")
