"""The two clients. Their requests and retries are in `core`."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Iterator
from typing import Any, Self, cast

import httpx2

from textcnn_model.fields import Text
from textcnn_model.options import Options
from textcnn_model.prediction import Predictions
from textcnn_service.client.core import ClientCore, Outcome, Reply, ServedModel, Steps, split
from textcnn_service.client.errors import ClientError
from textcnn_service.ordered import map_on_threads
from textcnn_service.schemas import BulkReply

_CLOSING_SECONDS = 2


class _BaseClient:
    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        model: str | None = None,
        api_key: str | None = None,
        timeout: float = 60,
        retry_for: float = 30,
        concurrency: int = 4,
        **http_options: Any,
    ) -> None:
        """`model` defaults to the server's first, and `api_key` to the variable TEXTCNN_API_KEY.

        An attempt may stall for `timeout` seconds, and a failed request is retried for `retry_for` seconds.
        `concurrency` requests are kept in flight. Other options, such as `verify` and `transport`, go to httpx2.
        """
        self._core = ClientCore(self._connect(http_options), url, model, api_key, timeout, retry_for)
        self._concurrency = max(concurrency, 1)

    def _connect(self, options: dict[str, Any]) -> httpx2.Client | httpx2.AsyncClient:
        raise NotImplementedError


class Client(_BaseClient):
    """Calls a server's model, with the same `predict` as `Classifier`. Safe to share between threads."""

    def _connect(self, options: dict[str, Any]) -> httpx2.Client:
        self._http, self._closed = httpx2.Client(**options), threading.Event()
        self._running, self._idle = 0, threading.Condition()
        return self._http

    def predict(
        self, texts: Iterable[Text], top_k: int | None = None, explain: bool = False, threshold: float | None = None
    ) -> Predictions:
        """A prediction for each text, however many there are."""
        batches = self.batches(texts, top_k, explain, threshold)
        return Predictions(each for batch in batches for each in batch.predictions)

    def batches(
        self, texts: Iterable[Text], top_k: int | None = None, explain: bool = False, threshold: float | None = None
    ) -> Iterator[BulkReply]:
        """Runs of predictions, in order, each with the version that made it. `texts` is read only as it is needed."""
        options = Options(top_k, explain, threshold)
        requests = split(texts, self._run(self._core.known_model()), options)
        threads = 1 if isinstance(texts, list) and len(texts) == 1 else self._concurrency
        return map_on_threads(lambda batch: self._run(self._core.predict(batch, options)), requests, threads)

    def describe(self) -> ServedModel:
        """The model's name, version, labels and limits, as they are now."""
        return self._run(self._core.describe())

    def close(self) -> None:
        self._closed.set()
        with self._idle:  # Closing while a request is connecting would leave its socket open.
            self._idle.wait_for(lambda: not self._running, _CLOSING_SECONDS)
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, steps: Steps[Reply]) -> Reply:
        self._count_running(1)
        try:
            return self._drive(steps)
        finally:
            self._count_running(-1)

    def _count_running(self, change: int) -> None:
        with self._idle:
            self._running += change
            self._idle.notify_all()

    def _drive(self, steps: Steps[Reply]) -> Reply:
        outcome: Outcome = None
        while not self._closed.is_set():
            try:
                step = steps.send(outcome)
                outcome = self._http.send(step) if isinstance(step, httpx2.Request) else self._wait(step)
            except httpx2.RequestError as error:
                outcome = error
            except StopIteration as finished:
                return cast(Reply, finished.value)
        raise ClientError("the client has been closed")

    def _wait(self, seconds: float) -> Outcome:
        self._closed.wait(seconds)
        return None


class AsyncClient(_BaseClient):
    """`Client`, for asyncio."""

    def _connect(self, options: dict[str, Any]) -> httpx2.AsyncClient:
        self._http = httpx2.AsyncClient(**options)
        return self._http

    async def predict(
        self, texts: Iterable[Text], top_k: int | None = None, explain: bool = False, threshold: float | None = None
    ) -> Predictions:
        batches = self.batches(texts, top_k, explain, threshold)
        return Predictions([each async for batch in batches for each in batch.predictions])

    async def batches(
        self, texts: Iterable[Text], top_k: int | None = None, explain: bool = False, threshold: float | None = None
    ) -> AsyncGenerator[BulkReply, None]:
        options = Options(top_k, explain, threshold)
        pending: deque[asyncio.Task[BulkReply]] = deque()
        try:
            for batch in split(texts, await self._run(self._core.known_model()), options):
                pending.append(asyncio.create_task(self._run(self._core.predict(batch, options))))
                if len(pending) >= self._concurrency:
                    yield await pending.popleft()
            while pending:
                yield await pending.popleft()
        finally:
            for task in pending:
                task.cancel()
            await asyncio.gather(*pending, return_exceptions=True)

    async def describe(self) -> ServedModel:
        return await self._run(self._core.describe())

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _run(self, steps: Steps[Reply]) -> Reply:
        outcome: Outcome = None
        while not self._http.is_closed:
            try:
                step = steps.send(outcome)
                outcome = await (self._http.send(step) if isinstance(step, httpx2.Request) else asyncio.sleep(step))
            except httpx2.RequestError as error:
                outcome = error
            except StopIteration as finished:
                return cast(Reply, finished.value)
        raise ClientError("the client has been closed")
