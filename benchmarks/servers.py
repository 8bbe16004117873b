"""Our server beside its peers, in one run: `python -m benchmarks.servers DATA`."""

import os
import shutil
import tempfile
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
from benchmarks.chart import bar_chart
from benchmarks.load import CORES, LoadResult, Server, serve, serving
from benchmarks.speed import ROUNDS, row
from benchmarks.workload import Workload, build_workload

_BULK = 64
_OURS, _INT8, _MOSEC_ON_LOOKUPS = "textcnn-serve", "textcnn-serve, int8", "mosec, given our lookup graph"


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


def start_all(workload: Workload, stack: ExitStack) -> dict[str, Server]:
    """Each with its median time to start."""
    starters: dict[str, Callable[[], AbstractContextManager[Server]]] = {
        _OURS: partial(serve, workload.lookup),
        _INT8: partial(serve, workload.int8),
        **{name: partial(serving, peer.command(workload.conv), peer.protocol) for name, peer in PEERS.items()},
        _MOSEC_ON_LOOKUPS: partial(serving, PEERS["mosec"].command(workload.lookup)),
    }
    seconds: dict[str, list[float]] = {name: [] for name in starters}
    for _ in range(ROUNDS):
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


def report(figures: Mapping[str, Figures]) -> None:
    click.echo("| | One text (requests/s) | Its p99 (ms) | 64 texts (texts/s) | Latency (ms) | Start (s) | MB |")
    for name, each in figures.items():
        click.echo("| {} | {:,.0f} | {:.1f} | {:,.0f} | {:.2f} | {:.1f} | {:.0f} |".format(name, *each))
    ours, peers = figures[_OURS], {name: figures[name] for name in PEERS}
    single, bulk = (max(peers, key=lambda name: getattr(peers[name], field)) for field in ("single", "bulk"))
    quickest = min(peers, key=lambda name: peers[name].latency_ms)
    click.echo("\n| | textcnn-serve | Peer | Ratio | Target |")
    click.echo(row(f"One text, against {single}", ours.single, peers[single].single, "4.5x"))
    click.echo(row("Its p99", ours.p99_ms, peers[single].p99_ms, "under 0.33x"))
    click.echo(row(f"One text, against {_MOSEC_ON_LOOKUPS}", ours.single, figures[_MOSEC_ON_LOOKUPS].single, "1x"))
    click.echo(row(f"64 texts, against {bulk}", ours.bulk, peers[bulk].bulk, "10x"))
    click.echo(row(f"Latency, against {quickest}", ours.latency_ms, peers[quickest].latency_ms, "at most 0.4x"))
    click.echo(row("Start, against KServe", ours.start_seconds, peers["KServe"].start_seconds, "at most 1.5x"))


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seconds", default=2, show_default=True, help="The length of each wrk run.")
@click.option("--chart", type=click.Path(path_type=Path), help="Also draw the README's chart here.")
def main(data: Path, seconds: int, chart: Path | None) -> None:
    """DATA holds mr/all.jsonl.gz. Run nothing else meanwhile."""
    if shutil.which("wrk") is None or len(CORES) < 2:
        raise click.ClickException("this needs two cores and wrk (apt-get install wrk)")
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        workload = build_workload(data / "mr" / "all.jsonl.gz", Path(scratch))
        os.sched_setaffinity(0, CORES[1:2])
        figures = measure(start_all(workload, stack), workload.texts, Path(scratch), seconds)
    report(figures)
    if chart:
        shown = {name: each for name, each in figures.items() if name != _MOSEC_ON_LOOKUPS}
        panels = {
            "One text a request (requests/s)": {name: each.single for name, each in shown.items()},
            "64 texts a request (texts/s)": {name: each.bulk for name, each in shown.items()},
        }
        chart.write_text(bar_chart(panels, highlighted=(_OURS, _INT8)))


if __name__ == "__main__":
    main()
