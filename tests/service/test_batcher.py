import asyncio
import copy
import threading

import msgspec
import pytest

from textcnn_model.errors import InvalidInputError
from textcnn_model.options import Options
from textcnn_service.server.context import RequestContext
from textcnn_service.server.core.batcher import Batcher
from textcnn_service.server.core.cost_model import CostModel
from textcnn_service.server.errors import CallerLeftError, DeadlineError, OverloadedError
from textcnn_service.server.telemetry.recording import Metrics
from textcnn_service.server.telemetry.shared_metrics import private_metrics

# A batch is never over 128,000 characters, however fast the model is.
LONG_TEXT = "refund " * 100
LARGE = [LONG_TEXT] * 1000


class Caller(RequestContext):
    left: asyncio.Event = msgspec.field(default_factory=asyncio.Event)

    async def disconnected(self):
        await self.left.wait()


class Harness:
    """A batcher over a real model that notes its calls, and that waits for `gate` at the text "wait"."""

    def __init__(self, classifier, capacity=50_000, timeout=30):
        self.calls, self.gate, self._classifier = [], threading.Event(), classifier
        gated = copy.copy(classifier)
        self.batcher = Batcher(gated, Metrics(private_metrics(1), 0, drift_window=1).models[0], capacity, timeout)
        gated.run = self._run

    def _run(self, texts):
        self.calls.append(texts)
        assert "wait" not in texts or self.gate.wait(60)
        return self._classifier.run(texts)

    async def predict(self, texts, options=None, caller=None):
        caller = caller or Caller("POST", "http", "/", {})
        parts = await self.batcher.submit(texts, options or Options(), lambda results: results.predictions(), caller)
        return [prediction for part in parts for prediction in part]

    def together(self, *requests):
        """Each request's predictions or error."""

        async def submit():
            arguments = (each if isinstance(each, tuple) else (each,) for each in requests)
            return await asyncio.gather(*(self.predict(*each) for each in arguments), return_exceptions=True)

        return asyncio.run(submit())

    async def block(self, caller=None):
        """Start a large request, and wait until the model is stuck on it."""
        task = asyncio.create_task(self.predict(["wait", *LARGE], caller=caller))
        while not self.calls:
            await asyncio.sleep(0.01)
        return task


def test_requests_that_arrive_together_share_a_batch(classifier, batch_classifier):
    harness = Harness(batch_classifier)
    replies = harness.together(["refund"], [], ["parcel", "password"])
    assert [[each.label for each in reply] for reply in replies] == [["billing"], [], ["shipping", "account"]]
    assert len(harness.calls) == 1


def test_requests_with_different_options_share_one_call_to_the_model(classifier, batch_classifier):
    harness = Harness(batch_classifier)
    options = [Options(number // 2 % 4 or None, threshold=number // 2 / 16) for number in range(32)]
    requests = [([("refund", "my parcel", "my")[number % 3]], each) for number, each in enumerate(options)]
    replies = harness.together(*requests)
    assert len(harness.calls) == 1
    for [prediction], (texts, each) in zip(replies, requests, strict=True):
        [alone] = classifier.predict(texts, each.top_k, threshold=each.threshold)
        assert prediction.probabilities == pytest.approx(alone.probabilities, abs=1e-6)
        assert (prediction.label, prediction.abstained) == (alone.label, alone.abstained)
    assert {prediction.abstained for [prediction] in replies} == {True, False}


@pytest.mark.parametrize("requests", [[[LONG_TEXT]] * 1000, [LARGE]], ids=["a backlog", "a large request"])
def test_much_work_is_done_in_several_batches(classifier, batch_classifier, requests):
    harness = Harness(batch_classifier)
    assert list(map(len, harness.together(*requests))) == list(map(len, requests))
    assert len(harness.calls) > 5


def test_a_request_that_fails_does_not_fail_its_batch(classifier, batch_classifier):
    [before], failed, [after] = Harness(batch_classifier).together(["refund"], ["\ud800"], ["parcel"])
    assert isinstance(failed, InvalidInputError)
    assert (before.label, after.label) == ("billing", "shipping")


def test_a_full_queue_refuses_at_once(classifier, batch_classifier):
    first, refused, last = Harness(batch_classifier, capacity=3).together(["a", "b"], ["c", "d"], ["e"])
    assert isinstance(refused, OverloadedError)
    assert (len(first), len(last)) == (2, 1)


def test_a_small_request_that_is_late_never_reaches_the_model(classifier, batch_classifier):
    harness = Harness(batch_classifier, timeout=0)
    assert ([type(each) for each in harness.together(["a"])], harness.calls) == ([DeadlineError], [])


def test_a_small_request_behind_a_backlog_is_dropped_if_its_caller_leaves(classifier, batch_classifier):
    harness, caller = Harness(batch_classifier), Caller("POST", "http", "/", {})
    caller.left.set()
    *_, dropped = harness.together(*[[LONG_TEXT]] * 400, (["unwanted"], None, caller))
    assert isinstance(dropped, CallerLeftError)
    assert not any("unwanted" in call for call in harness.calls)


def test_while_a_large_request_runs_another_times_out_and_a_small_one_is_answered(classifier, batch_classifier):
    harness = Harness(batch_classifier, timeout=1)

    async def scenario():
        blocked = await harness.block()
        assert (await harness.predict(["refund"]))[0].label == "billing"
        with pytest.raises(DeadlineError):
            await harness.predict(["late", *LARGE])
        harness.gate.set()
        assert len(await blocked) == len(LARGE) + 1

    asyncio.run(scenario())
    assert not any("late" in call for call in harness.calls)


def test_a_large_request_stops_after_the_slice_in_which_its_caller_leaves(classifier, batch_classifier):
    harness, caller = Harness(batch_classifier), Caller("POST", "http", "/", {})

    async def scenario():
        blocked = await harness.block(caller)
        caller.left.set()
        await asyncio.sleep(0.01)
        harness.gate.set()
        with pytest.raises(CallerLeftError):
            await blocked

    asyncio.run(scenario())
    assert len(harness.calls) == 1


def test_a_slow_model_gets_smaller_batches():
    fast, slow = CostModel(classes=2), CostModel(classes=2)
    fast.learn(cost=1000, seconds=0.0003)
    slow.learn(cost=1000, seconds=0.003)
    assert fast.cost_per_batch == pytest.approx(10 * slow.cost_per_batch, rel=0.01)
