"""Gather the requests that arrive together into one call to a model."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import NamedTuple

from textcnn_model.batching import work_of
from textcnn_model.classifier import Classifier
from textcnn_model.prediction import Prediction
from textcnn_service.server.errors import OverloadedError
from textcnn_service.server.metrics import ModelMetrics

QUEUE_CAPACITY = 50_000  # texts
# About ten milliseconds, which the event loop can spare.
_WORK_PER_BATCH = 48_000
_REQUESTS_WORTH_GATHERING = 64


class _Job(NamedTuple):
    texts: list[str]
    top_k: int | None
    work: int
    reply: asyncio.Future[list[Prediction]]


class Batcher:
    """Never waits on a timer: a batch is whatever has arrived since the last one."""

    def __init__(self, classifier: Classifier, metrics: ModelMetrics, capacity: int = QUEUE_CAPACITY) -> None:
        self.classifier = classifier
        self._metrics = metrics
        self._capacity = capacity
        self._waiting: deque[_Job] = deque()
        self._texts_in_hand = 0
        self._large_jobs = ThreadPoolExecutor(max_workers=1, thread_name_prefix="large-jobs")

    async def submit(self, texts: list[str], top_k: int | None = None) -> list[Prediction]:
        if self._texts_in_hand + len(texts) > self._capacity:
            raise OverloadedError(f"{self._texts_in_hand:,} texts are already waiting; retry shortly")
        loop = asyncio.get_running_loop()
        work = work_of(texts)
        if work > _WORK_PER_BATCH:  # Off the loop, so that probes and small requests get through.
            reply = loop.run_in_executor(self._large_jobs, self._predict, texts, top_k)
        else:
            reply = loop.create_future()
            if not self._waiting:
                loop.call_soon(self._gather, 1)
            self._waiting.append(_Job(texts, top_k, work, reply))
        self._texts_in_hand += len(texts)
        try:
            return await reply
        finally:
            self._texts_in_hand -= len(texts)

    def _gather(self, seen: int) -> None:
        """Give the loop another turn for as long as each turn brings more requests."""
        if seen < len(self._waiting) < _REQUESTS_WORTH_GATHERING:
            asyncio.get_running_loop().call_soon(self._gather, len(self._waiting))
        else:
            self._run_next_batch()

    def _run_next_batch(self) -> None:
        by_top_k: dict[int | None, list[_Job]] = {}
        work = 0
        while self._waiting and work + self._waiting[0].work <= _WORK_PER_BATCH:
            job = self._waiting.popleft()
            if not job.reply.cancelled():
                by_top_k.setdefault(job.top_k, []).append(job)
                work += job.work
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._run_next_batch)
        for jobs in by_top_k.values():
            self._answer(jobs)

    def _answer(self, jobs: list[_Job]) -> None:
        try:
            predictions = self._predict([text for job in jobs for text in job.texts], jobs[0].top_k)
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].reply.set_exception(error)
            else:  # One at a time, so that only the request at fault fails.
                for job in jobs:
                    self._answer([job])
            return
        start = 0
        for job in jobs:
            end = start + len(job.texts)
            job.reply.set_result(predictions[start:end])
            start = end

    def _predict(self, texts: list[str], top_k: int | None) -> list[Prediction]:
        started = perf_counter()
        predictions = self.classifier.predict(texts, top_k)
        self._metrics.record_batch(len(texts), perf_counter() - started)
        return predictions
