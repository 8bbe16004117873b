import gzip
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import textcnn as package
from tests.deploy.pods import pod_of, running
from tests.support import ROOT, SMALL, TICKETS, invoke, serving, steady_load, textcnn, wait_until
from textcnn_model.bundle.files import Bundle
from textcnn_model.stores import client

pytestmark = pytest.mark.store

OTHER = ROOT / "tests" / "bundles" / "format-1"
LINES = TICKETS.read_text().splitlines()
MANY = "".join(json.dumps({"id": row, "text": f"{LINES[row % 121]} {row}"}) + "\n" for row in range(60_000)).encode()
# It uploads after every chunk, and is killed just after a call to the store's method.
KILLED = """
import signal, sys
from textcnn_model.stores.path import StorePath
from textcnn_service.cli import main
from textcnn_service.scoring import store_workspace

store_workspace._SECONDS_BETWEEN_UPLOADS = 0
name, count = sys.argv.pop(1), int(sys.argv.pop(1))
method = getattr(StorePath, name)

def and_die(*arguments):
    global count
    method(*arguments)
    if not (count := count - 1):
        signal.raise_signal(signal.SIGKILL)

setattr(StorePath, name, and_die)
main()
"""


def killed(method, count, *arguments):
    with tempfile.TemporaryDirectory() as disk:  # Gone afterwards, as a pod's is.
        command = [sys.executable, "-c", KILLED, method, str(count), *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, env=os.environ | {"TMPDIR": disk, "RAY_TMPDIR": disk})
    assert result.returncode == -signal.SIGKILL, result.stderr


def parquet(table):
    pq.write_table(table, content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl.gz", "in.parquet", "in.zip"])
def test_score_gives_the_bytes_that_it_gives_on_disk(store, bundle, tmp_path, name):
    shutil.make_archive(tmp_path / "in", "zip", TICKETS.parent, TICKETS.name)
    shutil.copy(TICKETS, tmp_path / "in.csv")
    (tmp_path / "in.jsonl.gz").write_bytes(gzip.compress(MANY))
    (tmp_path / "in.parquet").write_bytes(parquet(pyarrow.csv.read_csv(TICKETS)))
    out = "out.parquet" if name == "in.parquet" else "out.csv.gz"
    invoke("score", tmp_path / name, "--model", bundle, "--out", tmp_path / out)
    command = ["score", store.put(name, (tmp_path / name).read_bytes()), "--model", bundle, "--out", store / out]
    assert textcnn(*command).returncode == 0
    assert (store.get(out), store.names()) == ((tmp_path / out).read_bytes(), [name, out])
    store.put(out, b"mine")
    assert ("already exists" in invoke(*command).stderr, store.get(out)) == (True, b"mine")
    assert invoke(*command, "--overwrite", "--jobs=1").exit_code == 0
    assert store.get(out) == (tmp_path / out).read_bytes()


def test_a_killed_job_resumes_on_an_empty_disk_and_never_shows_a_partial_output(store, bundle, tmp_path):
    command = ["score", store.put("in.jsonl", MANY), "--model", bundle, "--out"]
    unbroken = invoke(*command, tmp_path / "out.csv", "--jobs=1")
    for count in (8, 5):  # Between a stretch and its record, and then after a record.
        killed("write_bytes", count, *command, store / "out.csv")
        assert "out.csv" not in store.names()
    killed("copy_from", 1, *command, store / "out.csv")
    resumed = textcnn(*command, store / "out.csv", text=True)
    assert ("Resuming after row" in resumed.stderr, store.names()) == (True, ["in.jsonl", "out.csv"])
    assert store.get("out.csv") == (tmp_path / "out.csv").read_bytes()
    assert resumed.stdout.splitlines()[1:] == unbroken.stdout.splitlines()[1:]


def test_a_store_that_fails_and_comes_back_is_waited_for(store, relay, bundle, tmp_path, caplog, monkeypatch):
    command = ["score", store.put("in.jsonl", MANY), "--model", bundle, "--jobs=1", "--out"]
    invoke(*command, tmp_path / "out.csv")

    def come_back():
        wait_until(lambda: "does not answer" in caplog.text)
        relay.requests_left = float("inf")

    relay.requests_left = 25
    threading.Thread(target=come_back).start()
    assert invoke(*command, store / "out.csv").exit_code == 0
    assert store.get("out.csv") == (tmp_path / "out.csv").read_bytes()
    relay.requests_left = 25
    monkeypatch.setattr(client, "RETRY_SECONDS", 0)
    assert "the store failed" in invoke(*command, store / "again.csv").stderr
    assert "again.csv" not in store.names()


def test_wrong_credentials_and_missing_things_are_named_and_no_secret_is(store, bundle):
    data, wrong = store.put("in.csv", TICKETS.read_bytes()), os.environ | {"AWS_SECRET_ACCESS_KEY": "hunter2"}
    for command in (
        ["score", data, "--model", bundle, "--out", store / "out.csv"],
        ["score", TICKETS, "--model", bundle, "--out", store / "out.csv"],
        ["train", TICKETS, "--out", store / "model"],
        ["serve", store / "model", "--port=0"],
    ):
        result = textcnn(*command, env=wrong, text=True)
        assert (result.returncode, "check AWS_ACCESS_KEY_ID" in result.stderr) == (1, True), result.stderr
        assert not any(each in result.stderr for each in ("hunter2", "the-access-key", "Traceback"))
    for command in (
        ["evaluate", bundle, "s3://absent/in.csv"],
        ["predict", "s3://absent/model", "a"],
        ["score", data, "--model", bundle, "--out", "s3://absent/out.csv"],
    ):
        assert "no bucket named 'absent'" in invoke(*command).stderr
    assert "nothing at this address" in invoke("evaluate", bundle, store / "absent.csv").stderr
    assert store.names() == ["in.csv"]


def test_a_folder_of_over_a_thousand_objects_is_read_whole(store, bundle, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: store.put(f"in/{n:04}.csv", b"id,text\n%d,refund\n" % n), range(1010)))
    assert (
        invoke("score", store / "in", "--model", bundle, "--out", tmp_path / "out.parquet", "--jobs=1").exit_code == 0
    )
    assert pq.read_table(tmp_path / "out.parquet")["id"].to_pylist() == list(map(str, range(1010)))


def test_a_model_is_trained_from_a_store_written_there_and_checked(store, classifier, tmp_path):
    data = store.put("tickets.csv", TICKETS.read_bytes())
    assert invoke("train", data, "--out", store / "model", *SMALL).exit_code == 0
    assert "already exists" in invoke("train", data, "--out", store / "model", *SMALL).stderr
    assert package.Classifier.load(store / "model").version == classifier.version
    assert json.loads(invoke("evaluate", store / "model", data, "--against", store / "model", "--json").stdout)[
        "passed"
    ]
    assert invoke("score", data, "--model", store / "model", "--out", tmp_path / "out.csv", "--jobs=1").exit_code == 0
    files = {name.removeprefix("model/"): store.get(name) for name in store.names() if name.count("/") == 1}
    assert not any(
        b"s3:" in each or b"the-secret-key" in each for each in (files["config.json"], files["held_out.json"])
    )
    for name, content in files.items():  # As another tool would copy it.
        store.put(f"copy/{name}", content)
    assert package.Classifier(store / "copy").predict(["refund"]) == classifier.predict(["refund"])
    store.put("copy/model.onnx", files["model.onnx"][:-1] + b"x")
    with pytest.raises(package.TextCNNError, match=r"model.onnx is damaged"):
        package.Classifier(store / "copy")


@pytest.mark.parametrize(("method", "count"), [("write_bytes", 3), ("copy_from", 1)])
def test_a_writer_that_is_killed_leaves_a_whole_model(store, bundle, method, count):
    package.Classifier(OTHER).save(store / "model")
    killed(method, count, "export", bundle, "--out", store / "model", "--overwrite")
    expected = Bundle.open(OTHER if method == "write_bytes" else bundle).version
    assert package.Classifier(store / "model").version == expected


@pytest.mark.parametrize("workers", [1, 2])
def test_a_server_picks_up_a_new_version_even_after_an_outage(store, relay, classifier, workers):
    package.Classifier(OTHER).save(store / "model")
    variables = os.environ | {"TEXTCNN_MODELS": store / "model"}
    with serving(f"--workers={workers}", env=variables) as server, steady_load(server, {"text": "a"}, 1) as replies:
        relay.requests_left = 0
        wait_until(lambda: server.logged("Cannot look for a new version"))
        relay.requests_left = float("inf")
        classifier.save(store / "model", overwrite=True)
        wait_until(lambda: replies[-1].json()["version"] == classifier.version)
    assert {reply.json()["version"] for reply in replies} == {classifier.version, Bundle.open(OTHER).version}


def test_ray_reads_and_writes_a_store_and_finishes_after_a_kill(store, bundle, tmp_path):
    for day in (1, 2):
        store.put(f"in/day={day}/0.parquet", parquet(pa.table({"id": range(121), "text": LINES})))
    command = ["score", store / "in", "--model", bundle, "--engine=ray", "--out", store / "out"]
    killed("copy_from", 1, *command)
    assert "out/_SUCCESS" not in store.names()
    assert "Wrote 242 rows" in invoke(*command).stdout
    assert "already exists" in invoke(*command).stderr
    written = [name for name in store.names() if not name.startswith("in/")]
    assert [name.split("/")[1] for name in written] == ["_SUCCESS", "day=1", "day=2"]
    expected = [each.label for each in package.Classifier(bundle).predict(LINES)]
    assert pq.read_table(io.BytesIO(store.get(written[2])))["predicted_label"].to_pylist() == expected


def test_the_chart_serves_a_model_from_a_store(store, classifier, tmp_path):
    classifier.save(store / "router")
    variables = [{"name": name, "value": value} for name, value in os.environ.items() if name.startswith("AWS_")]
    [container] = pod_of({"model": {"path": store / "router"}, "env": variables})["containers"]
    with running(container, tmp_path) as server:
        assert server.get("/models/router").json()["version"] == classifier.version
