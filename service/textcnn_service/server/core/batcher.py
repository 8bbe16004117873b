"""Gather the requests that arrive together into one call to a model."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import NamedTuple, TypeVar

import msgspec

from textcnn_model.classifier import Classifier, Scored
from textcnn_model.prediction import Prediction
from textcnn_service.schemas import ReplySize
from textcnn_service.server.core.cost_model import CostModel
from textcnn_service.server.errors import CallerLeftError, DeadlineError, OverloadedError
from textcnn_service.server.telemetry.recording import ModelMetrics

_REQUESTS_WORTH_GATHERING = 64
_MAX_TURN_SECONDS = 0.25

Packed = TypeVar("Packed")


class Job(msgspec.Struct, gc=False):
    """A request's texts and wishes and, once it is done, who answered and how long each stage took."""

    texts: list[str]
    top_k: int | None = None
    explain: bool = False
    threshold: float | None = None
    caller_left: Callable[[], bool] = lambda: False
    arrived: float = msgspec.field(default_factory=perf_counter)
    work: int = 0
    version: str = ""
    queue_seconds: float = 0
    tokenize_seconds: float = 0
    inference_seconds: float = 0


class _Waiting(msgspec.Struct):
    job: Job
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
        self._is_quiet = False  # The last request came alone, and nothing has come since.
        # Long jobs take turns, and brief ones do not wait for them.
        self._long_lane, self._brief_lane = asyncio.Lock(), asyncio.Lock()
        self._threads = ThreadPoolExecutor(max_workers=2, thread_name_prefix="large-jobs")
        self.serve(classifier)

    def serve(self, classifier: Classifier) -> None:
        """Give every job that has not yet begun to this model."""
        self.classifier = classifier
        self.reply_size = ReplySize(classifier.labels)
        self._pace = CostModel.of(classifier)
        self._metrics.serve(classifier)

    async def answer(self, job: Job, pack: Callable[[list[Prediction]], Packed]) -> list[Packed]:
        """What `pack` makes of the predictions, in order: all at once or, for a large job, a slice at a time."""
        job.work = self._pace.work_of(job.texts, job.top_k)
        if self._texts_in_hand and self._texts_in_hand + len(job.texts) > self._capacity:
            raise OverloadedError(f"{self._texts_in_hand:,} texts are already waiting; retry shortly")
        self._count(len(job.texts))
        try:
            if job.explain or job.work > self._pace.work_per_batch:
                return await self._run_in_slices(job, pack)
            reply: asyncio.Future[list[Prediction]] = asyncio.Future()
            self._waiting.append(_Waiting(job, reply))
            if self._is_quiet:  # Looking for company would cost it two turns of the loop.
                self._is_quiet = False
                self._run_next_batch()
            elif len(self._waiting) == 1:
                asyncio.get_running_loop().call_soon(self._gather, 1)
            return [pack(await reply)]
        finally:
            self._count(-len(job.texts))

    def _count(self, texts: int) -> None:
        self._metrics.queue_depth[0] = self._texts_in_hand = self._texts_in_hand + texts

    def _gather(self, seen: int) -> None:
        """Give the loop another turn for as long as each turn brings more requests."""
        if seen < len(self._waiting) < _REQUESTS_WORTH_GATHERING:
            asyncio.get_running_loop().call_soon(self._gather, len(self._waiting))
        else:
            self._take_turn(last_turn=perf_counter())

    def _take_turn(self, last_turn: float) -> None:
        """Under a flood of refusals, one batch a turn would starve the model. It gets as long as all else took."""
        now = perf_counter()
        until = now + min(now - last_turn, _MAX_TURN_SECONDS)
        self._run_next_batch()
        while self._waiting and perf_counter() < until:
            self._run_next_batch()
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._take_turn, perf_counter())

    def _run_next_batch(self) -> None:
        by_wishes: dict[tuple[int | None, float | None], list[_Waiting]] = {}
        room, now = self._pace.work_per_batch, perf_counter()
        while self._waiting and (self._waiting[0].job.work <= room or not by_wishes):
            waiting = self._waiting.popleft()
            if waiting.reply.cancelled():
                continue
            try:
                self._begin(waiting.job, now)
            except (CallerLeftError, DeadlineError) as error:
                waiting.reply.set_exception(error)
            else:
                by_wishes.setdefault((waiting.job.top_k, waiting.job.threshold), []).append(waiting)
                room -= waiting.job.work
        for group in by_wishes.values():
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
        scored, predictions, _ = batch
        start = work = 0
        for waiting in group:
            job, reply = waiting.job, waiting.reply
            end = start + len(job.texts)
            job.tokenize_seconds, job.inference_seconds = scored.tokenize_seconds, scored.inference_seconds
            reply.set_result(predictions[start:end])
            start, work = end, work + job.work
        if predictions:  # Counted once the replies are on their way.
            asyncio.get_running_loop().call_soon(self._after_replies, self.classifier, batch, work, len(group))

    def _after_replies(self, classifier: Classifier, batch: _Batch, work: int, requests: int) -> None:
        self._is_quiet = requests == 1 and not self._waiting
        self._account(classifier, batch, work)

    def _account(self, classifier: Classifier, batch: _Batch, work: int | None) -> None:
        if work and classifier is self.classifier:
            self._pace.learn(work, batch.seconds)
        self._metrics.record_batch(classifier, *batch)

    async def _run_in_slices(self, job: Job, pack: Callable[[list[Prediction]], Packed]) -> list[Packed]:
        """On a thread, in steps too short to hold the interpreter, so that probes and small requests get through."""
        loop, unwanted = asyncio.get_running_loop(), threading.Event()

        def run(classifier: Classifier, pace: CostModel) -> list[Packed]:
            results = []
            for texts in pace.slices(job.texts, job.top_k, job.explain):
                if unwanted.is_set():
                    raise CallerLeftError
                batch = _predict(classifier, texts, job)
                results.append(pack(batch.predictions))
                loop.call_soon_threadsafe(note, classifier, batch)
            return results

        def note(classifier: Classifier, batch: _Batch) -> None:
            job.tokenize_seconds += batch.scored.tokenize_seconds
            job.inference_seconds += batch.scored.inference_seconds
            self._account(classifier, batch, None if job.explain else self._pace.work_of(batch.scored.texts, job.top_k))
            if job.caller_left():
                unwanted.set()

        lane = self._brief_lane if self._pace.is_brief(job.texts, job.work, job.explain) else self._long_lane
        try:
            await asyncio.wait_for(lane.acquire(), self._timeout)
        except TimeoutError:
            raise self._too_late() from None
        try:
            self._begin(job, perf_counter())
            return await loop.run_in_executor(self._threads, run, self.classifier, self._pace)
        finally:
            unwanted.set()  # If we were cancelled.
            lane.release()

    def _begin(self, job: Job, now: float) -> None:
        job.version, job.queue_seconds = self.classifier.version, now - job.arrived
        self._metrics.record_wait(job.queue_seconds)
        if job.caller_left():
            raise CallerLeftError
        if job.queue_seconds > self._timeout:
            raise self._too_late()

    def _too_late(self) -> DeadlineError:
        return DeadlineError(f"the request waited over {self._timeout:g} s for its turn; retry shortly")


def _predict(classifier: Classifier, texts: list[str], wishes: Job) -> _Batch:
    started = perf_counter()
    scored = classifier.score(texts)
    predictions = classifier.predictions(scored, wishes.top_k, wishes.explain, wishes.threshold)
    return _Batch(scored, predictions, perf_counter() - started)
