"""`score` is stopped in every way that it can be, and the same command finishes the job."""

import json
import resource
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from tests.service.test_score import rows_of
from tests.support import ROOT, TEXTCNN, TICKETS, invoke, serving, textcnn, wait_until
from textcnn_model.bundle.files import Bundle

ROWS = 60_000
OTHER = ROOT / "tests" / "bundles" / "format-1"

pytestmark = pytest.mark.slow

KILLED_AT_A_RENAME = """
import signal, sys
from textcnn_service.cli import main

events, count = sys.argv.pop(1).split(), int(sys.argv.pop(1))

def kill(event, arguments):
    global count
    if event == events[0] and events[1] in str(arguments[:2]) and not (count := count - 1):
        signal.raise_signal(signal.SIGKILL)

sys.addaudithook(kill)
main()
"""


@pytest.fixture(scope="module")
def big(tmp_path_factory):
    file, lines = tmp_path_factory.mktemp("big") / "in.jsonl", TICKETS.read_text().splitlines()
    file.write_text("".join(json.dumps({"id": row, "text": f"{lines[row % 121]} {row}"}) + "\n" for row in range(ROWS)))
    return file


def killed(arguments, at="os.rename progress.json", count=6):
    command = [sys.executable, "-c", KILLED_AT_A_RENAME, at, str(count), *map(str, arguments)]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL


@pytest.mark.parametrize("name", ["out.csv.gz", "out.jsonl", "out.parquet"])
def test_a_job_killed_again_and_again_ends_as_an_unbroken_one_does(bundle, big, tmp_path, name):
    command, out = ["score", big, "--model", bundle, "--out"], tmp_path / name
    unbroken = invoke(*command, tmp_path / "unbroken" / name)
    for moment in (("os.rename progress.json", 1), ("os.rename progress.json", 6), (f"os.rename /{name}'", 1)):
        killed([*command, out], *moment)
        assert not out.exists()
    killed([*command, out], "shutil.rmtree .partial", 1)
    resumed = invoke(*command, out)
    assert out.read_bytes() == (tmp_path / "unbroken" / name).read_bytes()
    assert resumed.stdout.splitlines()[1:] == unbroken.stdout.splitlines()[1:]
    assert sorted(each.name for each in tmp_path.iterdir()) == [name, "unbroken"]


def test_a_job_that_runs_out_of_room_says_so_and_resumes(bundle, big, tmp_path):
    command = ["score", big, "--model", bundle, "--out", tmp_path / "out.csv"]
    full = textcnn(*command, text=True, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2 * 10**6,) * 2))
    assert "the same command resumes" in full.stderr.splitlines()[-1]
    assert "Resuming after row" in textcnn(*command, text=True).stderr
    assert [int(row["id"]) for row in rows_of(tmp_path / "out.csv")] == list(range(ROWS))


def test_work_that_a_power_cut_damaged_is_done_again(bundle, big, tmp_path):
    command = ["score", big, "--model", bundle, "--out", tmp_path / "out.jsonl"]
    killed(command)
    with (tmp_path / ".out.jsonl.partial" / "work").open("r+b") as work:
        work.write(bytes(4096))
    invoke(*command)
    assert [row["id"] for row in rows_of(tmp_path / "out.jsonl")] == list(range(ROWS))


@pytest.mark.parametrize("changed", ["input", "model", "options"])
def test_a_changed_job_starts_afresh(bundle, big, tmp_path, changed):
    file = shutil.copy2(big, tmp_path / "in.jsonl")
    killed(["score", file, "--model", bundle, "--out", tmp_path / "out.csv"])
    if changed == "input":
        file.write_text(file.read_text().replace('"id": 0,', '"id": 9,'))
        shutil.copystat(big, file)
    command = [
        "score",
        file,
        "--model",
        OTHER if changed == "model" else bundle,
        *["--top-k=1"] * (changed == "options"),
    ]
    assert f"as the {changed}" in textcnn(*command, "--out", tmp_path / "out.csv", text=True).stderr
    invoke(*command, "--out", tmp_path / "fresh.csv")
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "fresh.csv").read_bytes()


def rows_done(out):
    with suppress(OSError):
        return (out.with_name(f".{out.name}.partial") / "work").read_bytes().count(b"\n")


@contextmanager
def paused_part_way(*arguments, out, beyond=0):
    command = [*TEXTCNN, "score", *map(str, arguments), "--out", out, "--jobs=2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: (rows_done(out) or 0) > beyond)
            process.send_signal(signal.SIGSTOP)
            yield process
        finally:
            process.kill()


def carry_on(process):
    process.send_signal(signal.SIGCONT)
    return process.communicate(timeout=120)[1]


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def test_a_second_job_and_an_input_that_grows_are_both_refused(bundle, big, tmp_path):
    file, out = shutil.copy(big, tmp_path / "in.jsonl"), tmp_path / "out.jsonl"
    with paused_part_way(file, "--model", bundle, out=out) as process:
        assert "another job" in invoke("score", file, "--model", bundle, "--out", out).stderr
        with file.open("a") as growing:
            growing.write('{"text": "more"}\n')
        assert "the input changed while" in carry_on(process)
    assert not out.exists()


def test_ctrl_c_does_not_wait_for_a_stalled_server(bundle, big, tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it, as would its child.
    with serving(bundle) as server, paused_part_way(big, "--url", server.base_url, out=tmp_path / "out.csv") as process:
        server.process.send_signal(signal.SIGSTOP)
        try:
            process.send_signal(signal.SIGINT)
            process.send_signal(signal.SIGCONT)
            assert process.communicate(timeout=30)[1].split() == ["Aborted!"]
        finally:
            server.process.send_signal(signal.SIGCONT)


def test_a_remote_job_rides_out_a_restart(bundle, big, tmp_path, port):
    out = tmp_path / "out.jsonl"
    with serving(bundle, f"--port={port}") as first, paused_part_way(big, "--url", first.base_url, out=out) as process:
        first.process.kill()
        first.process.wait()
        process.send_signal(signal.SIGCONT)
        with serving(bundle, f"--port={port}", "--queue-texts=300"):
            assert "trying again" in carry_on(process)
    assert [row["id"] for row in rows_of(out)] == list(range(ROWS))


def test_a_remote_job_stops_for_an_absent_server_and_for_another_model(bundle_copy, big, tmp_path, port):
    out, options = tmp_path / "out.jsonl", [big, "--url", f"127.0.0.1:{port}", "--retry-for=0.5"]
    with serving(bundle_copy, f"--port={port}") as server, paused_part_way(*options, out=out) as process:
        server.process.kill()
        assert "the same command resumes" in carry_on(process)

    old, new = Bundle.open(bundle_copy).version, Bundle.open(OTHER).version
    with serving(bundle_copy, f"--port={port}") as server:
        kept = rows_done(out)
        with paused_part_way(*options, out=out, beyond=kept) as process:
            shutil.copytree(OTHER, bundle_copy, dirs_exist_ok=True)
            wait_until(lambda: server.logged("Reloaded"))
            assert f"from version {old} to {new}; add --mixed-versions" in carry_on(process)
        assert invoke("score", *options, "--out", out, "--mixed-versions").exit_code == 0
    rows = rows_of(out)
    assert [row["id"] for row in rows] == list(range(ROWS))
    assert (rows[kept - 1]["model_version"], rows[-1]["model_version"]) == (old, new)
