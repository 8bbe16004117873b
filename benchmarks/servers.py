"""Our server beside its peers, in one run: `python -m benchmarks.servers DATA`."""

import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click

from benchmarks import posts
from benchmarks.load import CORES, LoadResult, Server, serve, serving
from benchmarks.speed import ROUNDS
from benchmarks.workload import Workload, with_workload

Starters = dict[str, Callable[[], AbstractContextManager[Server]]]

_BULK = 64
_STARTS = 3


class Peer(NamedTuple):
    module: str  # It runs in the environment .venv-MODULE, which `make benchmark` builds.
    protocol: posts.Protocol = posts.native

    def command(self, bundle: Path) -> Callable[[int], list[str]]:
        python = f".venv-{self.module}/bin/python"
        return lambda port: [python, "-m", f"benchmarks.peers.with_{self.module}", str(bundle), str(port)]


PEERS = {
    "mosec": Peer("mosec"),
    "FastAPI": Peer("fastapi"),
    "KServe": Peer("kserve", posts.kserve_v1),
    "Triton": Peer("pytriton", posts.open_inference),
}


class Figures(NamedTuple):
    single: float
    p99_ms: float
    bulk: float
    latency_ms: float
    start_seconds: float
    megabytes: float


def beside_fasttext(workload: Workload) -> Starters:
    return {
        "textcnn-serve": partial(serve, workload.default),
        "fastText behind mosec": partial(serving, PEERS["mosec"].command(workload.fasttext)),
    }


def beside_general_servers(workload: Workload) -> Starters:
    return {
        "textcnn-serve, int8": partial(serve, workload.kim_int8),
        "textcnn-serve, float32": partial(serve, workload.kim),
        **{name: partial(serving, peer.command(workload.kim_conv), peer.protocol) for name, peer in PEERS.items()},
        "mosec, given our float32 graph": partial(serving, PEERS["mosec"].command(workload.kim)),
    }


def start_all(starters: Starters, stack: ExitStack) -> dict[str, Server]:
    """Each with its median time to start."""
    seconds: dict[str, list[float]] = {name: [] for name in starters}
    for _ in range(_STARTS):
        for name, start in starters.items():
            with start() as server:
                seconds[name].append(server.seconds_to_first_prediction)
    return {
        name: replace(stack.enter_context(start()), seconds_to_first_prediction=median(seconds[name]))
        for name, start in starters.items()
    }


def measure(servers: Mapping[str, Server], texts: list[str], folder: Path, seconds: int) -> dict[str, Figures]:
    def in_turns(per_request: int, connections: int) -> dict[str, Callable[[str], float]]:
        """The servers take turns, so that a noisy neighbour slows them all."""
        runs: dict[str, list[LoadResult]] = {name: [] for name in servers}
        for _ in range(ROUNDS):
            for name, server in servers.items():
                protocol = PEERS[name].protocol if name in PEERS else posts.native
                file = posts.write_posts(folder / "posts", texts, per_request, protocol)
                runs[name].append(server.load(file, connections, seconds))
        return {name: partial(_median_of, each) for name, each in runs.items()}

    busy, bulk, alone = in_turns(1, 64), in_turns(_BULK, 8), in_turns(1, 1)
    return {
        name: Figures(
            busy[name]("requests_per_second"),
            busy[name]("p99_ms"),
            bulk[name]("requests_per_second") * _BULK,
            alone[name]("median_ms"),
            server.seconds_to_first_prediction,
            server.megabytes_in_all(),
        )
        for name, server in servers.items()
    }


def _median_of(runs: list[LoadResult], field: str) -> float:
    return float(median(map(attrgetter(field), runs)))


_TABLES = {"fasttext": beside_fasttext, "general": beside_general_servers}


@with_workload
@click.argument("tables", nargs=-1, type=click.Choice(list(_TABLES)))
@click.option("--seconds", default=1, show_default=True, help="The length of each wrk run.")
def main(workload: Workload, tables: tuple[str, ...], seconds: int) -> None:
    if shutil.which("wrk") is None or len(CORES) < 2:
        raise click.ClickException("this needs two cores and wrk (apt-get install wrk)")
    every = [_TABLES[name](workload) for name in tables or _TABLES]
    os.sched_setaffinity(0, CORES[1:2])
    for starters in every:
        with ExitStack() as stack:
            figures = measure(start_all(starters, stack), workload.texts, workload.folder, seconds)
        click.echo("| | One text (requests/s) | Its p99 (ms) | 64 texts (texts/s) | Latency (ms) | Start (s) | MB |")
        for name, each in figures.items():
            click.echo("| {} | {:,.0f} | {:.1f} | {:,.0f} | {:.2f} | {:.1f} | {:.0f} |".format(name, *each))


if __name__ == "__main__":
    main()
