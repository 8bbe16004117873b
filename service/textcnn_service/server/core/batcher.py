"""Gather the requests that arrive together into one call to a model."""

import asyncio
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from operator import attrgetter
from time import perf_counter
from typing import NamedTuple

import msgspec

from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.options import Options
from textcnn_model.results import Output, Results
from textcnn_service.schemas import ReplySize
from textcnn_service.server.context import RequestContext
from textcnn_service.server.core.cost_model import CostModel
from textcnn_service.server.core.request import Part
from textcnn_service.server.errors import CallerLeftError, DeadlineError, OverloadedError
from textcnn_service.server.telemetry.recording import ModelMetrics

_MAX_REQUESTS_TO_GATHER = 64
_MAX_TURN_SECONDS = 0.25
_BATCHES_IN_A_SHORT_REQUEST = 2

Encode = Callable[[Results], Part]


class _Entry(msgspec.Struct):
    """A request in the batcher."""

    texts: list[str]
    options: Options
    encode: Encode
    context: RequestContext
    cost: int
    reply: asyncio.Future[Part]
    disconnected: asyncio.Task[None] | None = None  # Done once the caller has left, or the request is cancelled.

    def is_unwanted(self) -> bool:
        return self.disconnected is not None and self.disconnected.done()


class _Batch(NamedTuple):
    output: Output
    parts: list[Part]  # One for each request.
    abstentions: int
    seconds: float


class Batcher:
    """Never waits on a timer: a batch is whatever has arrived since the last one."""

    def __init__(self, classifier: BatchClassifier, metrics: ModelMetrics, capacity: int, timeout: float) -> None:
        self._metrics = metrics
        self._capacity = capacity
        self._timeout = timeout
        self._waiting: deque[_Entry] = deque()
        self._waiting_cost = self._depth = 0
        self._is_quiet = False  # The last request came alone, and nothing has come since.
        # Long requests take turns on one thread. Short ones, such as an explanation, have the other.
        self._long_lane, self._short_lane = asyncio.Lock(), asyncio.Lock()
        self._threads = ThreadPoolExecutor(max_workers=2, thread_name_prefix="large-requests")
        self.serve(classifier)

    def serve(self, classifier: BatchClassifier) -> None:
        """Give every request that has not yet begun to this model."""
        self._costs = CostModel.of(classifier)
        self.classifier, self.reply_size = classifier, ReplySize(classifier.labels)
        self._metrics.serve(classifier)

    async def submit(self, texts: list[str], options: Options, encode: Encode, context: RequestContext) -> list[Part]:
        """The encoded results, in order: one part or, for a large request, one for each slice."""
        count, costs = len(texts), self._costs
        context.text_count, context.queued_at = count, perf_counter()
        if self._depth and self._depth + count > self._capacity:
            raise OverloadedError(f"{self._depth:,} texts are already waiting; retry shortly")
        entry = _Entry(texts, options, encode, context, costs.cost_of(texts, options), asyncio.Future())
        # Watching for a disconnect costs a task, so it is skipped for a request that the next batch will answer.
        if options.explain or self._waiting_cost + entry.cost > costs.cost_per_batch:
            entry.disconnected = asyncio.create_task(context.disconnected())
        self._metrics.queue_depth[0] = self._depth = self._depth + count
        try:
            if options.explain or entry.cost > costs.cost_per_batch:
                return await self._run_in_slices(entry)
            self._enqueue(entry)
            return [await entry.reply]
        finally:
            self._metrics.queue_depth[0] = self._depth = self._depth - count
            if entry.disconnected:
                entry.disconnected.cancel()

    def _enqueue(self, entry: _Entry) -> None:
        self._waiting.append(entry)
        self._waiting_cost += entry.cost
        run_now, self._is_quiet = self._is_quiet and not entry.context.loop_iterations_per_request, False
        if run_now:  # Waiting for more requests would add two event-loop iterations of latency.
            self._run_next_batch()
        elif len(self._waiting) == 1:
            asyncio.get_running_loop().call_soon(self._gather, 1, 0)

    def _gather(self, seen: int, idle_iterations: int) -> None:
        """Let the event loop run for as long as it brings more requests."""
        waiting, loop = self._waiting, asyncio.get_running_loop()
        if seen < len(waiting) < _MAX_REQUESTS_TO_GATHER:
            loop.call_soon(self._gather, len(waiting), 0)
        elif seen == len(waiting) and idle_iterations < waiting[-1].context.loop_iterations_per_request:
            os.sched_yield()  # gRPC receives on a thread of its own, which may share our core.
            loop.call_soon(self._gather, seen, idle_iterations + 1)
        else:
            self._take_turn(last_turn=perf_counter())

    def _take_turn(self, last_turn: float) -> None:
        """Run batches for as long as other work took since the last turn, so that refusals cannot starve the model."""
        now = perf_counter()
        until = now + min(now - last_turn, _MAX_TURN_SECONDS)
        self._run_next_batch()
        while self._waiting and perf_counter() < until:
            self._run_next_batch()
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._take_turn, perf_counter())

    def _run_next_batch(self) -> None:
        group: list[_Entry] = []
        cost, now = 0, perf_counter()
        while self._waiting and (not group or cost + self._waiting[0].cost <= self._costs.cost_per_batch):
            entry = self._waiting.popleft()
            self._waiting_cost -= entry.cost
            if entry.reply.cancelled():
                continue
            if error := self._begin(entry, now):
                entry.reply.set_exception(error)
            else:
                group.append(entry)
                cost += entry.cost
        if group:
            self._answer(group, cost)

    def _answer(self, group: list[_Entry], cost: int) -> None:
        try:
            batch = _run(self.classifier, group)
        except Exception as error:
            if len(group) == 1:
                group[0].reply.set_exception(error)
            else:  # One at a time, so that only the request at fault fails.
                for each in group:
                    self._answer([each], each.cost)
            return
        for entry, part in zip(group, batch.parts, strict=True):
            entry.reply.set_result(part)
        asyncio.get_running_loop().call_soon(self._after_replies, self.classifier, batch, cost)

    def _after_replies(self, classifier: BatchClassifier, batch: _Batch, cost: int) -> None:
        self._is_quiet = len(batch.parts) == 1 and not self._waiting
        self._record(classifier, batch, cost)

    def _record(self, classifier: BatchClassifier, batch: _Batch, cost: int | None) -> None:
        if cost and classifier is self.classifier:
            self._costs.learn(cost, batch.seconds)
        if batch.output.texts:
            self._metrics.record_batch(classifier, batch.output, batch.abstentions, batch.seconds)

    async def _run_in_slices(self, entry: _Entry) -> list[Part]:
        """On a thread, in steps too short to hold the GIL for long, so that probes and small requests get through."""
        loop, options = asyncio.get_running_loop(), entry.options

        def run_slices(classifier: BatchClassifier, costs: CostModel) -> list[Part]:
            parts = []
            for texts in costs.slices(entry.texts, options):
                if entry.is_unwanted():
                    raise CallerLeftError
                batch = _run(classifier, [msgspec.structs.replace(entry, texts=texts)])
                cost = None if options.explain else costs.cost_of(texts, options)
                loop.call_soon_threadsafe(self._record, classifier, batch, cost)
                parts += batch.parts
            return parts

        is_short = len(entry.texts) == 1 or entry.cost <= _BATCHES_IN_A_SHORT_REQUEST * self._costs.cost_per_batch
        lane = self._short_lane if is_short else self._long_lane
        try:
            await asyncio.wait_for(lane.acquire(), self._timeout)
        except TimeoutError:
            raise self._too_late() from None
        try:
            if refusal := self._begin(entry, perf_counter()):
                raise refusal
            return await loop.run_in_executor(self._threads, run_slices, self.classifier, self._costs)
        finally:
            lane.release()

    def _begin(self, entry: _Entry, now: float) -> Exception | None:
        """Record the request's wait. Returns an error if its caller has left or it has waited too long."""
        context = entry.context
        context.version, context.queue_seconds = self.classifier.version, now - context.queued_at
        self._metrics.record_wait(context.queue_seconds)
        if entry.is_unwanted():
            return CallerLeftError()
        return self._too_late() if context.queue_seconds > self._timeout else None

    def _too_late(self) -> DeadlineError:
        return DeadlineError(f"the request waited over {self._timeout:g} s for its turn; retry shortly")


def _run(classifier: BatchClassifier, entries: Sequence[_Entry]) -> _Batch:
    """One call to the model. Each request then reads its own rows, under its own options."""
    started = perf_counter()
    output = classifier.run([text for entry in entries for text in entry.texts])
    parts, start, abstentions = [], 0, 0
    for options, run in groupby(entries, attrgetter("options")):
        alike = list(run)
        sizes = [len(entry.texts) for entry in alike]
        results = Results(output, options, slice(start, start := start + sum(sizes)))
        abstentions += sum(results.abstained)
        for entry, own in zip(alike, results.split(sizes), strict=True):
            parts.append(entry.encode(own))
            entry.context.tokenize_seconds += output.tokenize_seconds
            entry.context.inference_seconds += output.inference_seconds
    return _Batch(output, parts, abstentions, perf_counter() - started)
