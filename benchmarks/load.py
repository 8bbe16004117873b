"""Start a server on one core, and load it over loopback with wrk on another."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

CORES = sorted(os.sched_getaffinity(0))
_START_SECONDS = 60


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

    def load(self, bodies: Path, connections: int, seconds: int, may_refuse: bool = False) -> LoadResult:
        command = [
            *(
                "taskset",
                "-c",
                str(CORES[1]),
                "wrk",
                "-t1",
                f"-c{connections}",
                f"-d{seconds}",
                "--timeout=30",
            ),
            *("-s", str(Path(__file__).with_name("post.lua")), f"http://127.0.0.1:{self.port}/predict"),
            *("--", str(bodies)),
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


@contextmanager
def serving(module_and_arguments: Sequence[str], variables: Mapping[str, str]) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        "taskset",
        "-c",
        str(CORES[0]),
        sys.executable,
        "-m",
        *module_and_arguments,
        "--port",
        str(port),
    ]
    with subprocess.Popen(
        command, env={**os.environ, "TEXTCNN_DRAIN_SECONDS": "0", **variables}, stderr=subprocess.DEVNULL
    ) as process:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _is_listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"this did not start: {' '.join(command)}")
                time.sleep(0.05)
            yield Server(process.pid, port)
        finally:
            process.terminate()


def write_bodies(file: Path, texts: list[str], per_request: int) -> Path:
    starts = range(0, len(texts) - per_request + 1, per_request)
    bodies = ({"text": texts[at]} if per_request == 1 else {"texts": texts[at : at + per_request]} for at in starts)
    file.write_text("".join(json.dumps(body) + "\n" for body in bodies))
    return file


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
