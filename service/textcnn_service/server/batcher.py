"""Gather the requests that arrive together into one call to a model."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import NamedTuple

import msgspec

from textcnn_model.classifier import Classifier, Scored
from textcnn_model.prediction import Prediction
from textcnn_service.server.errors import CallerLeftError, DeadlineError, OverloadedError
from textcnn_service.server.metrics.recording import ModelMetrics
from textcnn_service.server.pace import Pace

_REQUESTS_WORTH_GATHERING = 64


class Job(msgspec.Struct, gc=False):
    """A request's texts and wishes and, once it is done, who answered and how long each stage took."""

    texts: list[str]
    top_k: int | None = None
    explain: bool = False
    caller_left: Callable[[], bool] = bool
    arrived: float = msgspec.field(default_factory=perf_counter)
    version: str = ""
    queue_seconds: float = 0
    tokenize_seconds: float = 0
    inference_seconds: float = 0


# A large job's predictions are handed over a slice at a time, on its thread, to be kept in some smaller form.
Pack = Callable[[list[Prediction]], object]


class _Waiting(NamedTuple):
    job: Job
    work: int
    reply: asyncio.Future[list[Prediction]]


class _Batch(NamedTuple):
    scored: Scored
    predictions: list[Prediction]
    seconds: float


class Batcher:
    """Never waits on a timer: a batch is whatever has arrived since the last one."""

    def __init__(self, classifier: Classifier, metrics: ModelMetrics, capacity: int, timeout: float) -> None:
        self._metrics = metrics
        self._capacity = capacity
        self._timeout = timeout
        self._waiting: deque[_Waiting] = deque()
        self._texts_in_hand = 0
        self._large_jobs = ThreadPoolExecutor(max_workers=1, thread_name_prefix="large-jobs")
        self._one_large_job = asyncio.Lock()
        self.serve(classifier)

    def serve(self, classifier: Classifier) -> None:
        """Give every job that has not yet begun to this model."""
        self.classifier = classifier
        self._pace = Pace(len(classifier.labels))
        self._metrics.serve(classifier)

    async def submit(self, job: Job, pack: Pack | None = None) -> list[Prediction]:
        """The predictions, in order. For a large job, `pack`'s result for each slice stands in their place."""
        if self._texts_in_hand and self._texts_in_hand + len(job.texts) > self._capacity:
            raise OverloadedError(f"{self._texts_in_hand:,} texts are already waiting; retry shortly")
        work = self._pace.work_of(job.texts, job.top_k)
        self._texts_in_hand += len(job.texts)
        self._metrics.set_queue_depth(self._texts_in_hand)
        try:
            if job.explain or work > self._pace.work_per_batch:
                return await self._run_in_slices(job, pack)
            loop = asyncio.get_running_loop()
            reply: asyncio.Future[list[Prediction]] = loop.create_future()
            if not self._waiting:
                loop.call_soon(self._gather, 1)
            self._waiting.append(_Waiting(job, work, reply))
            return await reply
        finally:
            self._texts_in_hand -= len(job.texts)
            self._metrics.set_queue_depth(self._texts_in_hand)

    def _gather(self, seen: int) -> None:
        """Give the loop another turn for as long as each turn brings more requests."""
        if seen < len(self._waiting) < _REQUESTS_WORTH_GATHERING:
            asyncio.get_running_loop().call_soon(self._gather, len(self._waiting))
        else:
            self._run_next_batch()

    def _run_next_batch(self) -> None:
        by_top_k: dict[int | None, list[_Waiting]] = {}
        room, now = self._pace.work_per_batch, perf_counter()
        while self._waiting and (self._waiting[0].work <= room or not by_top_k):
            waiting = self._waiting.popleft()
            if waiting.reply.cancelled():
                continue
            try:
                self._begin(waiting.job, now)
            except (CallerLeftError, DeadlineError) as error:
                waiting.reply.set_exception(error)
            else:
                by_top_k.setdefault(waiting.job.top_k, []).append(waiting)
                room -= waiting.work
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._run_next_batch)
        for group in by_top_k.values():
            self._answer(group)

    def _answer(self, group: list[_Waiting]) -> None:
        try:
            batch = _predict(self.classifier, [text for each in group for text in each.job.texts], group[0].job)
        except Exception as error:
            if len(group) == 1:
                group[0].reply.set_exception(error)
            else:  # One at a time, so that only the request at fault fails.
                for each in group:
                    self._answer([each])
            return
        scored, predictions, seconds = batch
        start = work = 0
        for job, own_work, reply in group:
            end = start + len(job.texts)
            job.tokenize_seconds, job.inference_seconds = scored.tokenize_seconds, scored.inference_seconds
            reply.set_result(predictions[start:end])
            start, work = end, work + own_work
        if predictions:
            self._pace.learn(work, seconds)
            self._metrics.record_batch(self.classifier, *batch)

    async def _run_in_slices(self, job: Job, pack: Pack | None) -> list[Prediction]:
        """Off the loop, and never long without a pause, so that probes and small requests get through."""

        def run(texts: list[str]) -> tuple[_Batch, list[Prediction]]:
            batch = _predict(classifier, texts, job)
            return batch, [pack(batch.predictions)] if pack else batch.predictions  # type: ignore[list-item]

        async with self._one_large_job:
            self._begin(job, perf_counter())
            classifier, pace, results = self.classifier, self._pace, []
            for texts in pace.slices(job.texts, job.top_k, job.explain):
                batch, kept = await asyncio.get_running_loop().run_in_executor(self._large_jobs, run, texts)
                results += kept
                job.tokenize_seconds += batch.scored.tokenize_seconds
                job.inference_seconds += batch.scored.inference_seconds
                self._metrics.record_batch(classifier, *batch)
                if not job.explain:
                    pace.learn(pace.work_of(texts, job.top_k), batch.seconds)
                if job.caller_left():
                    raise CallerLeftError
            return results

    def _begin(self, job: Job, now: float) -> None:
        job.version, job.queue_seconds = self.classifier.version, now - job.arrived
        self._metrics.record_wait(job.queue_seconds)
        if job.caller_left():
            raise CallerLeftError
        if job.queue_seconds > self._timeout:
            raise DeadlineError(f"the request waited over {self._timeout:g} s for its turn; retry shortly")


def _predict(classifier: Classifier, texts: list[str], wishes: Job) -> _Batch:
    started = perf_counter()
    scored = classifier.score(texts)
    return _Batch(scored, classifier.predictions(scored, wishes.top_k, wishes.explain), perf_counter() - started)
