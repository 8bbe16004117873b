"""Real command-line and server processes, for tests."""

import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import psutil
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from textcnn_service.cli import main

ROOT = Path(__file__).parent.parent
TICKETS = ROOT / "examples" / "tickets.csv"
INBOX, NEXT_WEEK = ROOT / "examples" / "inbox.csv", ROOT / "examples" / "inbox-next-week.csv"
TEXTCNN = [sys.executable, "-m", "textcnn_service"]
SMALL = ["--embeddings", "random", "--embedding-dim", "32", "--filters", "16", "--epochs", "150"]
ROUTER = [*SMALL, "--epochs=40", "--text-column=subject", "--text-column=body", "--label-column=team"]
ROUTER += ["--target-accuracy=0.97"]
USER_ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
# A child inherits its parent's peak, so a small process stands between the tests and the command.
_MEASURE = """
import pathlib, resource, subprocess, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**32, 2**32))
resource.setrlimit(resource.RLIMIT_CPU, (240, 240))
status = subprocess.call(sys.argv[2:])
pathlib.Path(sys.argv[1]).write_text(str(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
sys.exit(status)
"""


def textcnn(*arguments, **options):
    """Run the command in a process of its own."""
    return subprocess.run([*TEXTCNN, *map(str, arguments)], capture_output=True, timeout=300, **options)


def measured(*arguments, **options):
    """Run the command, and also give its peak memory in MB. A runaway is ended at 4 GB or 240 s of CPU time."""
    with tempfile.NamedTemporaryFile() as peak:
        command = [sys.executable, "-c", _MEASURE, peak.name, *TEXTCNN, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, timeout=300, **options)
        return result, int(peak.read()) / 1024


def run(*command, **options):
    """Any other program, which must succeed."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr + result.stdout
    return result.stdout


@contextmanager
def background(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def invoke(*arguments):
    """Run the command in this process, which has torch loaded already. A traceback fails the test."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


class Server(httpx2.Client):
    """A client for a real server, with its process and its log."""

    def __init__(self, process, **options):
        self.process, self.lines = process, []
        self._reader = threading.Thread(target=lambda: self.lines.extend(process.stderr), daemon=True)
        self._reader.start()
        wait_until(lambda: self.logged("running on") or not self._reader.is_alive())
        assert self.logged("running on"), f"the server did not start:\n{''.join(self.lines)}"
        super().__init__(base_url=self.logged("running on")[0]["url"], trust_env=False, timeout=60, **options)

    def logged(self, words):
        return [
            entry for line in list(self.lines) if line[0] == "{" and words in (entry := json.loads(line))["message"]
        ]

    def whole_log(self):
        """Stops the server."""
        self.process.terminate()
        self._reader.join(60)
        return "".join(self.lines)

    def connect(self):
        return socket.create_connection((self.base_url.host, self.base_url.port), timeout=30)

    def grpc_address(self):
        return self.logged("gRPC is on")[0]["address"]

    def workers(self):
        return psutil.Process(self.process.pid).children()

    def megabytes(self):
        """The most memory that the server's own process has held."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def metrics(self):
        """Each sample, by its name less `textcnn_` and its labels' values."""
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = (each for family in families for each in family.samples)
        return {(each.name.removeprefix("textcnn_"), *each.labels.values()): each.value for each in samples}


@contextmanager
def serving(*arguments, command=TEXTCNN, client=None, **options):
    """`textcnn serve` on a free port. Unless told otherwise, it has one worker and stops at once."""
    command = [*command, "serve", "--port=0", "--workers=1", "--drain-seconds=0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            with Server(process, **client or {}) as server:
                yield server
            server.whole_log()
        finally:
            process.terminate()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


def answers(url):
    with suppress(httpx2.TransportError):
        return httpx2.get(url, trust_env=False).is_success


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def post_bytes(body, path="/predict", headers=""):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n{headers}\r\n".encode() + body


def read_reply(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return httpx2.Response(response.status, headers=response.getheaders(), content=response.read())


@contextmanager
def steady_load(server, body, callers=4, seconds=60):
    """Callers who keep sending until the block ends. Yields their replies, with any error in place of its reply."""
    replies, stop = [], threading.Event()

    def call():
        deadline = time.monotonic() + seconds
        with httpx2.Client(base_url=server.base_url, trust_env=False, timeout=60) as client:
            while not stop.wait(0.002) and time.monotonic() < deadline:
                try:
                    replies.append(client.post("/predict", json=body))
                except httpx2.HTTPError as error:
                    replies.append(error)

    threads = [threading.Thread(target=call) for _ in range(callers)]
    for thread in threads:
        thread.start()
    try:
        wait_until(lambda: len(replies) > 10 * callers)
        yield replies
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}
