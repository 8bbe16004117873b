"""Workers that freeze, fail or run out of descriptors."""

import os
import resource
import signal
import sys
import time
from contextlib import ExitStack

import psutil
import pytest

from tests.support import post_bytes, read_reply, serving, wait_until

BODY = {"text": "refund"}
NEW_CONNECTIONS = {"headers": {"connection": "close"}}


def with_prelude(folder, code):
    """An environment in which the server and each of its workers runs this code first."""
    (folder / "sitecustomize.py").write_text(code)
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}


def pids(server):
    return {worker.pid for worker in server.workers()}


@pytest.mark.slow
def test_a_stopped_worker_and_one_with_a_stuck_loop_are_replaced(bundle_copy, tmp_path):
    prelude = "import signal, time; signal.signal(signal.SIGUSR1, lambda *_: time.sleep(600))"
    with serving(bundle_copy, "--workers=3", env=with_prelude(tmp_path, prelude), client=NEW_CONNECTIONS) as server:
        stopped, stuck, healthy = server.workers()
        stopped.suspend()
        stuck.send_signal(signal.SIGUSR1)
        time.sleep(4)
        (bundle_copy / "config.json").touch()  # An order to reload does not excuse their silence.
        assert all(server.post("/predict", json=BODY, timeout=5).is_success for _ in range(6))
        wait_until(lambda: server.metrics()["worker_restarts_total",] == 2, seconds=26)
        assert pids(server) & {stopped.pid, stuck.pid, healthy.pid} == {healthy.pid}
        assert len(server.logged("stopped responding")) == 2


@pytest.mark.slow
def test_no_worker_is_killed_after_the_whole_server_was_suspended(bundle):
    with serving(bundle, "--workers=2") as server:
        before, everyone = pids(server), [psutil.Process(server.process.pid), *server.workers()]
        for process in everyone:
            process.suspend()
        time.sleep(25)
        for process in everyone:  # The supervisor wakes first, and finds its workers silent.
            process.resume()
            time.sleep(1)
        assert server.post("/predict", json=BODY).is_success
        assert pids(server) == before


@pytest.mark.slow
def test_a_load_that_holds_the_interpreter_for_long_is_waited_for(bundle_copy, tmp_path):
    prelude = """
import ctypes
from textcnn_model.batch_classifier import BatchClassifier
load = BatchClassifier.__init__
def load_slowly(*arguments, **options):
    ctypes.PyDLL(None).sleep(23)
    load(*arguments, **options)
BatchClassifier.__init__ = load_slowly
"""
    with serving(bundle_copy, "--workers=2", env=with_prelude(tmp_path, prelude)) as server:
        before = pids(server)
        (bundle_copy / "config.json").touch()
        wait_until(lambda: server.logged("Reloaded"))
        assert pids(server) == before


@pytest.mark.parametrize(
    "step", ["telemetry.recording:ModelMetrics.forget", "core.service:BatchClassifier.release_spare_memory"]
)
def test_timeouts_go_on_when_other_periodic_work_fails(bundle, tmp_path, step):
    module, name = step.split(":")
    prelude = f"""
import signal, textcnn_service.server.{module} as module
def break_it(*_):
    module.{name} = lambda *_: 1 / 0
signal.signal(signal.SIGUSR1, break_it)
"""
    with serving(bundle, "--timeout=1", env=with_prelude(tmp_path, prelude)) as server, server.connect() as stalled:
        server.process.send_signal(signal.SIGUSR1)
        assert "ZeroDivisionError" in wait_until(lambda: server.logged("failed"))[0]["exception"]
        stalled.sendall(post_bytes(BODY)[:-1])
        assert read_reply(stalled).status_code == 408


@pytest.mark.parametrize("workers", [1, 2])
def test_out_of_descriptors_callers_wait_and_the_log_says_why(bundle, workers):
    with serving(bundle, f"--workers={workers}") as server, ExitStack() as stack:
        for process in server.workers() or [psutil.Process(server.process.pid)]:
            process.rlimit(resource.RLIMIT_NOFILE, (process.num_fds() + 10,) * 2)
        connections = [stack.enter_context(server.connect()) for _ in range(15 * workers)]
        wait_until(lambda: server.logged("Too many open files"))
        for connection in connections:
            connection.sendall(post_bytes(BODY, headers="Connection: close\r\n"))
        assert {read_reply(connection).status_code for connection in connections} == {200}


def test_a_worker_that_cannot_reload_is_replaced_by_one_with_the_new_version(bundle_copy, tmp_path):
    prelude = """
import signal
from textcnn_model.batch_classifier import BatchClassifier
signal.signal(signal.SIGUSR1, lambda *_: setattr(BatchClassifier, "__init__", lambda *_, **__: 1 / 0))
"""
    with serving(bundle_copy, "--workers=2", env=with_prelude(tmp_path, prelude), client=NEW_CONNECTIONS) as server:
        broken, healthy = server.workers()
        broken.send_signal(signal.SIGUSR1)
        config = bundle_copy / "config.json"
        config.write_text(config.read_text().replace('"billing"', '"invoices"'))
        wait_until(lambda: server.metrics()["worker_restarts_total",] == 1)
        assert pids(server) & {broken.pid, healthy.pid} == {healthy.pid}
        assert {server.post("/predict", json=BODY).json()["label"] for _ in range(6)} == {"invoices"}
