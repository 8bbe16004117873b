"""Start a server on one core, and load it over loopback with wrk on another."""

import http.client
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import psutil

from benchmarks.posts import Post, Protocol, native

CORES = sorted(os.sched_getaffinity(0))
_START_SECONDS = 90


class LoadResult(msgspec.Struct):
    requests_per_second: float
    median_ms: float
    p99_ms: float
    requests: int
    refusals: int
    failures: int


@dataclass(frozen=True)
class Server:
    pid: int
    port: int
    seconds_to_first_prediction: float = 0

    def load(self, posts: Path, connections: int, seconds: int, may_refuse: bool = False) -> LoadResult:
        wrk = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}", "--timeout=30", f"http://127.0.0.1:{self.port}"]
        command = [
            "taskset",
            "-c",
            str(CORES[1]),
            *wrk,
            "-s",
            str(Path(__file__).with_name("post.lua")),
            "--",
            str(posts),
        ]
        output = subprocess.run(command, check=True, capture_output=True).stdout
        result = msgspec.json.decode(output.splitlines()[-1], type=LoadResult)
        if result.failures or (result.refusals and not may_refuse):
            raise RuntimeError(f"{result.failures + result.refusals} requests failed, so the run measures nothing")
        time.sleep(0.3)  # Lets the server finish the requests that wrk left behind.
        return result

    def megabytes(self, field: str) -> float:
        """`VmRSS` is resident now, and `VmHWM` its peak."""
        status = dict(line.split(":", 1) for line in Path(f"/proc/{self.pid}/status").read_text().splitlines())
        return int(status[field].split()[0]) * 1024 / 1e6

    def megabytes_in_all(self) -> float:
        """Resident, with any processes that it started."""
        process = psutil.Process(self.pid)
        return float(sum(each.memory_info().rss for each in (process, *process.children(recursive=True))) / 1e6)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port: int = holder.getsockname()[1]
    return port


def send(connection: http.client.HTTPConnection, post: Post) -> bytes:
    connection.request("POST", post.path, post.body, post.headers)
    response = connection.getresponse()
    if response.status != http.HTTPStatus.OK:
        raise ConnectionError(f"{response.status}: {response.read()[:200]!r}")
    return response.read()


def serve(model: Path, *options: str) -> AbstractContextManager[Server]:
    command = [sys.executable, "-m", "textcnn_service", "serve", str(model), "--drain-seconds=0", *options]
    return serving(lambda port: [*command, f"--port={port}"])


@contextmanager
def serving(command_for: Callable[[int], Sequence[str]], protocol: Protocol = native) -> Iterator[Server]:
    port, started = free_port(), time.monotonic()
    command = ["taskset", "-c", str(CORES[0]), *command_for(port)]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
    ) as process:
        try:
            while not _predicts(port, protocol):
                if process.poll() is not None or time.monotonic() > started + _START_SECONDS:
                    raise RuntimeError(f"this did not start: {' '.join(command)}")
                time.sleep(0.02)
            yield Server(process.pid, port, time.monotonic() - started)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _predicts(port: int, protocol: Protocol) -> bool:
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        return bool(send(connection, protocol(["a first text"])))
    return False
