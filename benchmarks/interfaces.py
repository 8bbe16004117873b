"""Every interface, on every kind of model and text: `python -m benchmarks.interfaces DATA`."""

import asyncio
import http.client
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median
from time import perf_counter

import click
import grpc
import msgspec
from open_inference.grpc.protocol import ModelInferRequest

from benchmarks import posts
from benchmarks.cases import Case, build_cases
from benchmarks.load import CORES, Server, free_port, send, serve
from benchmarks.speed import ROUNDS
from benchmarks.workload import Workload, with_workload
from textcnn_model import Classifier
from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.bundle.files import Bundle
from textcnn_service import AsyncClient, Client
from textcnn_service.server.routes import GRPC

Caller = Callable[[list[str]], Callable[[], object]]  # Prepares a call, which alone is timed.

_SIZES = (1, 64, 10_000)
_SECONDS_PER_CELL = 0.25
_IN_FLIGHT = 8
_PROTOCOLS: dict[str, posts.Protocol] = {
    "`/predict`": posts.native,
    "V2, JSON": posts.open_inference,
    "V2, binary": posts.open_inference_binary,
    "V1": posts.kserve_v1,
    "Hugging Face": posts.hugging_face,
}


def milliseconds(caller: Caller, runs: list[list[str]]) -> float:
    """The median call of one caller, over different texts for as long as there are any."""
    times: list[float] = []
    for texts in cycle(runs):
        call, started = caller(texts), perf_counter()
        call()
        times.append(perf_counter() - started)
        if sum(times) > _SECONDS_PER_CELL:
            break
    return 1000 * median(times)


def rpc_request(texts: list[str]) -> bytes:
    request = ModelInferRequest(
        model_name="model", inputs=[posts.tensor(texts)], raw_input_contents=[posts.framed(texts)]
    )
    serialized: bytes = request.SerializeToString()
    return serialized


@contextmanager
def callers(case: Case, server: Server, grpc_port: int, folder: Path) -> Iterator[dict[str, Caller]]:
    classifier, explain = Classifier.load(case.model, "cpu", threads=1), case.explain
    url = f"http://127.0.0.1:{server.port}"
    with (
        closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection,
        grpc.insecure_channel(f"127.0.0.1:{grpc_port}", [("grpc.max_receive_message_length", -1)]) as channel,
        Client(url) as client,
        asyncio.Runner() as runner,
    ):
        async_client, infer = AsyncClient(url), channel.unary_unary(GRPC["ModelInfer"])

        def over_http(protocol: posts.Protocol) -> Caller:
            return lambda texts: partial(send, connection, protocol(texts))

        def command(*arguments: object, lines: bool) -> Caller:
            def prepare(texts: list[str]) -> Callable[[], object]:
                (folder / "in.jsonl").write_bytes(
                    msgspec.json.Encoder().encode_lines([{"text": each} for each in texts])
                )
                typed = "".join(f"{' '.join(each.split())}\n" for each in texts).encode() if lines else b""
                whole = [sys.executable, "-m", "textcnn_service", *map(str, arguments)]
                return partial(subprocess.run, whole, input=typed, capture_output=True, check=True)

            return prepare

        every: dict[str, Caller] = {
            "`predict`": lambda texts: partial(classifier.predict, texts, explain=explain),
            "`/predict`": over_http(partial(posts.native, explain=explain)),
            "`Client`": lambda texts: partial(client.predict, texts, explain=explain),
            "`AsyncClient`": lambda texts: lambda: runner.run(async_client.predict(texts, explain=explain)),
            "`textcnn predict`": command("predict", case.model, *["--explain"] * explain, lines=True),
        }
        if not explain:
            score = ("score", folder / "in.jsonl", "--model", case.model, "--out", folder / "out.csv", "--overwrite")
            every["`textcnn score`"] = command(*score, lines=False)
            every["`predict_proba`"] = lambda texts: partial(classifier.predict_proba, texts)
            every["gRPC"] = lambda texts: partial(infer, rpc_request(texts))
            every |= {name: over_http(protocol) for name, protocol in _PROTOCOLS.items()}
        yield every
        runner.run(async_client.aclose())


def each_interface(case: Case, folder: Path) -> Iterator[str]:
    grpc_port, sizes = free_port(), [min(size, len(case.texts)) for size in _SIZES]
    tokens = BatchClassifier(Bundle.open(case.model)).in_blocks(case.texts, lambda each: sum(each.token_ids.lengths))
    yield f"\n| {case.name}, {sum(tokens) / len(case.texts):.0f} tokens (ms) | {' | '.join(map(str, sizes))} |"
    with serve(case.model, f"--grpc-port={grpc_port}") as server, callers(case, server, grpc_port, folder) as every:
        for name, caller in every.items():
            cells = [milliseconds(caller, posts.in_runs(case.texts, size)) for size in sizes]
            yield f"| {name} | {' | '.join(f'{each:,.{2 if each < 10 else 0}f}' for each in cells)} |"


async def grpc_rate(port: int, requests: list[bytes], seconds: int) -> float:
    async with grpc.aio.insecure_channel(f"127.0.0.1:{port}") as channel:
        infer, supply, started, done = channel.unary_unary(GRPC["ModelInfer"]), cycle(requests), perf_counter(), 0

        async def keep_calling() -> None:
            nonlocal done
            while perf_counter() < started + seconds:
                await infer(next(supply))
                done += 1

        await asyncio.gather(*(keep_calling() for _ in range(_IN_FLIGHT)))
        return done / (perf_counter() - started)


def adapters_in_bulk(case: Case, folder: Path, seconds: int = 1) -> str:
    """Each one's rate at 64 texts a request, against that of `/predict` in the same round."""
    grpc_port, requests = free_port(), list(map(rpc_request, posts.in_runs(case.texts, 64)))
    files = [posts.write_posts(folder / each.__name__, case.texts, 64, each) for each in _PROTOCOLS.values()]
    rounds = []
    with serve(case.model, f"--grpc-port={grpc_port}") as server:
        for _ in range(ROUNDS):
            native, *others = (server.load(file, _IN_FLIGHT, seconds).requests_per_second for file in files)
            rounds.append([rate / native for rate in (*others, asyncio.run(grpc_rate(grpc_port, requests, seconds)))])
    return f"| {case.name} | {' | '.join(f'{median(each):.2f}x' for each in zip(*rounds, strict=True))} |"


@with_workload
@click.argument("only", nargs=-1)
def main(workload: Workload, only: tuple[str, ...]) -> None:
    """ONLY picks cases by name."""
    cases = build_cases(workload)
    os.sched_setaffinity(0, CORES[1:2])
    for case in (each for each in cases if each.name in only or not only):
        for line in each_interface(case, workload.folder):
            click.echo(line)
    click.echo(f"\n| | {' | '.join([*_PROTOCOLS][1:])} | gRPC |")
    for case in () if only else cases[:2]:
        click.echo(adapters_in_bulk(case, workload.folder))


if __name__ == "__main__":
    main()
