import os
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack

import httpx2
import psutil
import pytest

from tests.support import TEXTCNN, post_bytes, read_reply, serving, steady_load, textcnn, wait_until
from textcnn_model.runtime.cgroup_limits import cpu_limit

BODY = {"text": "refund"}
EACH_SIZE = pytest.mark.parametrize("workers", [1, 2])


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(cpu_limit() < 2 or not shutil.which("taskset"), reason="needs two cores and taskset")
@pytest.mark.parametrize("cores", [1, 2])
def test_workers_default_to_the_cores_allowed(bundle, cores):
    mask = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    command = ["taskset", "-c", mask, *TEXTCNN, "serve", bundle, "--port=0", "--drain-seconds=0", "--device=cpu"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        announcement = next(line for line in process.stderr if "running on" in line)
        process.terminate()
    assert f'"{cores} worker' in announcement


def test_connections_are_shared_evenly(bundle):
    with serving(bundle, "--workers=2") as server, ExitStack() as connections:
        for _ in range(20):
            connection = connections.enter_context(server.connect())
            connection.sendall(post_bytes(BODY))
            assert read_reply(connection).status_code == 200
        assert [len(worker.net_connections("tcp")) for worker in server.workers()] == [10, 10]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_worker_is_replaced_and_its_counts_survive(bundle, how):
    with serving(bundle, "--workers=2", client={"headers": {"connection": "close"}}) as server:

        def counted(number):
            """A request is counted just after its reply is sent."""
            keys = ("requests_total", "/predict", "200"), ("predictions_total", "billing", "tickets")
            return set(map(server.metrics().get, keys)) == {number}

        assert all(server.post("/predict", json=BODY).is_success for _ in range(10))
        wait_until(lambda: counted(10))
        doomed, _ = server.workers()
        doomed.send_signal(how)
        wait_until(lambda: server.logged("being replaced"))
        assert all(server.post("/predict", json=BODY).is_success for _ in range(10))
        wait_until(lambda: server.metrics()["worker_restarts_total",] == 1 and counted(20))
        assert server.metrics()["workers",] == len(server.workers()) == 2


def test_no_worker_outlives_its_parent(bundle):
    with serving(bundle, "--workers=2") as server, server.connect() as stalled:
        stalled.sendall(post_bytes(BODY)[:-1])
        workers = server.workers()
        server.process.kill()
        wait_until(lambda: not any(map(is_running, workers)), seconds=20)
        assert len(workers) == 2


@EACH_SIZE
def test_sigterm_drains_and_loses_no_request(bundle, workers):
    with serving(bundle, f"--workers={workers}", "--drain-seconds=2") as server, server.connect() as slow:
        slow.sendall(post_bytes(BODY)[:-1])
        with steady_load(server, BODY) as replies:
            server.process.terminate()
            wait_until(lambda: server.get("/readyz").status_code == 503)
            assert server.get("/healthz").status_code == 200
            assert server.post("/predict", json=BODY).headers["connection"] == "close"
            wait_until(lambda: isinstance(replies[-1], httpx2.ConnectError))
        slow.sendall(b"}")  # The port has closed, and this is still in flight.
        assert read_reply(slow).status_code == 200
        assert server.process.wait(30) == 0
        assert all(isinstance(each, httpx2.ConnectError) or each.is_success for each in replies)


def test_a_connection_that_falls_idle_during_a_stop_does_not_hold_it_up(bundle):
    with serving(bundle, "--timeout=600", "--keep-alive=600") as server, server.connect() as connection:
        connection.sendall(post_bytes(BODY, "/models/no/predict")[:-1])
        assert read_reply(connection).status_code == 404
        server.process.terminate()
        with pytest.raises(subprocess.TimeoutExpired):
            server.process.wait(1)
        connection.sendall(b"}")
        assert server.process.wait(30) == 0


@EACH_SIZE
def test_ctrl_c_waits_for_neither_the_drain_nor_a_stalled_caller(bundle, workers):
    options = (f"--workers={workers}", "--drain-seconds=600", "--timeout=600")
    with serving(bundle, *options) as server, server.connect() as stalled:
        stalled.sendall(post_bytes(BODY)[:-1])
        assert server.get("/healthz").is_success
        children = server.workers()
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0
        assert not any(map(is_running, children))
        assert "Traceback" not in server.whole_log()


def test_a_port_in_use_gives_a_one_line_error(bundle):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = textcnn("serve", bundle, "--port", taken.getsockname()[1], text=True)
    [line] = result.stderr.splitlines()
    assert (result.returncode, "--port" in line) == (1, True)
