"""How the server holds up under pressure, and over time: `python -m benchmarks.soak DATA`."""

import gzip
import json
import os
import random
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import httpx2
import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.load import CORES, Server, serve
from benchmarks.posts import write_posts
from benchmarks.workload import Workload, read_texts, with_workload
from textcnn_service.schemas import MAX_BODY_BYTES, MAX_TEXTS
from textcnn_service.server.settings import DEMO

_REQUESTS = 1_000_000
_RELOADS = 50
_RELOAD_TIMEOUT_SECONDS = 60


def client_for(server: Server) -> httpx2.Client:
    return httpx2.Client(base_url=f"http://127.0.0.1:{server.port}", trust_env=False, timeout=120)


def metric(server: Server, name: str) -> dict[str, float]:
    """Each sample of that name, by its labels' values."""
    with client_for(server) as client:
        samples = (
            each for family in text_string_to_metric_families(client.get("/metrics").text) for each in family.samples
        )
        return {" ".join(each.labels.values()): each.value for each in samples if each.name == f"textcnn_{name}"}


def slowest_while(server: Server, busy: Callable[[], object]) -> str:
    """The longest that a probe or a one-text request takes while something else is going on."""
    slowest = 0.0
    with ThreadPoolExecutor(1) as pool, client_for(server) as client:
        client.get("/healthz")
        work = pool.submit(busy)
        while not work.done():
            replies = (client.get("/healthz"), client.post("/predict", json={"text": "a short text"}))
            slowest = max(slowest, *(reply.raise_for_status().elapsed.total_seconds() for reply in replies))
            time.sleep(0.002)
        work.result()
    return f"{slowest * 1000:.0f} ms"


def largest_requests(model: Path, texts: list[str], folder: Path) -> Iterator[str]:
    prose = " ".join(texts).encode("ascii", "ignore").decode().replace('"', "") * 20
    size = (MAX_BODY_BYTES - 100) // MAX_TEXTS - 4
    full = json.dumps({"texts": [prose[start : start + size] for start in range(0, size * MAX_TEXTS, size)]}).encode()
    bodies = {
        "10,000 texts in 16 MB": (full, "identity"),
        "the same, gzipped": (gzip.compress(full, 1), "gzip"),
        "10,000 short texts": (json.dumps({"texts": texts[:MAX_TEXTS]}).encode(), "identity"),
        "one text of 16 MB": (json.dumps({"text": prose[: MAX_BODY_BYTES - 100]}).encode(), "identity"),
        "1,000 texts, explained": (json.dumps({"texts": texts[:1000], "explain": True}).encode(), "identity"),
    }
    with serve(model) as server:
        for name, (body, encoding) in bodies.items():
            (folder / "body").write_bytes(body)
            curl = ["curl", "-sf", "--noproxy", "*", "-o", os.devnull, "-H", f"Content-Encoding: {encoding}"]
            curl += ["--data-binary", f"@{folder / 'body'}", f"http://127.0.0.1:{server.port}/predict"]
            slowest = slowest_while(server, lambda: subprocess.run(curl, check=True))  # noqa: B023
            yield f"| Slowest probe or one-text request, beside {name} ({model.name}) | {slowest} |"


def crowd(model: Path, texts: list[str], folder: Path) -> Iterator[str]:
    for per_request in (1, 64, 1000):
        with serve(model) as server:
            before = server.megabytes("VmRSS")
            result = server.load(write_posts(folder / "crowd", texts, per_request), 2000, 10, may_refuse=True)
            statuses = {key.split()[1] for key, count in metric(server, "requests_total").items() if count}
            yield (
                f"| 2,000 connections, {per_request} a request | {result.requests:,} replies, {result.refusals:,} "
                f"refused, statuses {', '.join(sorted(statuses))}; {before:.0f} to {server.megabytes('VmRSS'):.0f} MB |"
            )


def a_million_requests(model: Path, texts: list[str], folder: Path) -> Iterator[str]:
    draw = random.Random(0)
    mixed = [
        " ".join(draw.choices(texts, k=min(int(draw.paretovariate(2)), 200)))[draw.randrange(80) :]
        for _ in range(50_000)
    ]
    bodies = write_posts(folder / "mixed", mixed, 1)
    with serve(model) as server:
        sent, megabytes = 0, []
        while sent < _REQUESTS:
            sent += server.load(bodies, 64, 20).requests
            megabytes.append(f"{server.megabytes('VmRSS'):.0f}")
        yield f"| Resident, every 20 s of {sent:,} requests of mixed lengths | {', '.join(megabytes)} MB |"


def idle(model: Path) -> Iterator[str]:
    with serve(model, "--workers=2") as server:
        processes = [psutil.Process(server.pid), *psutil.Process(server.pid).children()]
        before = sum(sum(each.cpu_times()[:2]) for each in processes)
        time.sleep(20)
        share = (sum(sum(each.cpu_times()[:2]) for each in processes) - before) / 20
        yield f"| Idle: two workers and their supervisor | {share:.2%} of a core |"


def reloads(model: Path, folder: Path) -> Iterator[str]:
    live, megabytes = Path(shutil.copytree(model, folder / "live", dirs_exist_ok=True)), []
    with serve(live) as server:

        def reload_again_and_again() -> None:
            for done in range(_RELOADS):
                (live / "config.json").touch()
                deadline = time.monotonic() + _RELOAD_TIMEOUT_SECONDS
                while metric(server, "reloads_total")["live success"] == done and time.monotonic() < deadline:
                    time.sleep(0.5)
                if done % 10 == 0 or done == _RELOADS - 1:
                    time.sleep(0.5)
                    megabytes.append(f"{server.megabytes('VmRSS'):.0f}")

        slowest = slowest_while(server, reload_again_and_again)
        count = metric(server, "reloads_total")["live success"]
        yield f"| Resident, over {count:.0f} reloads | {', '.join(megabytes)} MB |"
        yield f"| The same: peak, and slowest request | {server.megabytes('VmHWM'):.0f} MB, {slowest} |"


def drift(usual: list[str], strange: list[str]) -> Iterator[str]:
    with serve(DEMO, "--workers=2") as server:
        for name, texts in (
            ("`banking77`'s test set", usual),
            ("a third as many `mr` texts on top", strange[: len(usual) // 3]),
            ("the rest of `mr`", strange[len(usual) // 3 :]),
        ):
            with client_for(server) as client:
                for start in range(0, len(texts), 64):
                    client.post("/predict", json={"texts": texts[start : start + 64]}, headers={"connection": "close"})
            yield f"| The demo's drift score, after {name} | {metric(server, 'drift_score')['demo']:.3f} |"


@with_workload
@click.argument("only", nargs=-1)
def main(workload: Workload, only: tuple[str, ...]) -> None:
    """ONLY picks from largest, crowd, million, idle, reloads and drift."""
    model, texts, folder = workload.default, workload.texts, workload.folder
    os.sched_setaffinity(0, CORES[1:2])
    trials = {
        "largest": (line for each in (model, DEMO) for line in largest_requests(each, texts, folder)),
        "crowd": crowd(model, texts, folder),
        "million": a_million_requests(model, texts, folder),
        "idle": idle(model),
        "reloads": reloads(model, folder),
        "drift": drift(read_texts(workload.data / "banking77" / "test.jsonl.gz"), texts),
    }
    for name in only or trials:
        for line in trials[name]:
            click.echo(line)


if __name__ == "__main__":
    main()
