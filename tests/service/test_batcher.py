import asyncio
from time import perf_counter

import pytest

from textcnn_model.errors import InvalidInputError
from textcnn_service.server.core.batcher import Batcher, Job
from textcnn_service.server.core.cost_model import CostModel
from textcnn_service.server.errors import CallerLeftError, DeadlineError, OverloadedError
from textcnn_service.server.telemetry.recording import Metrics
from textcnn_service.server.telemetry.shared_metrics import private_metrics

LARGE = ["refund"] * 5000


def submit_together(classifier, jobs, capacity=50_000):
    """Each job's predictions or error, how many batches they made, and how many texts those held."""
    shared_metrics = private_metrics(models=1)
    batcher = Batcher(classifier, Metrics(shared_metrics, 0, drift_window=1).models[0], capacity, timeout=30)

    async def answer(job):
        return [prediction for part in await batcher.answer(job, list) for prediction in part]

    async def submit():
        each = (job if isinstance(job, Job) else Job(job) for job in jobs)
        return await asyncio.gather(*map(answer, each), return_exceptions=True)

    replies = asyncio.run(submit())
    *batches, texts = shared_metrics["models"]["batch_size"][0, 0]
    return replies, sum(batches), texts


def test_requests_that_arrive_together_share_a_batch(classifier):
    replies, batches, _ = submit_together(classifier, [["refund"], [], ["parcel", "password"]])
    assert [[each.label for each in reply] for reply in replies] == [["billing"], [], ["shipping", "account"]]
    assert batches == 1


@pytest.mark.parametrize("jobs", [[["refund"] * 10] * 600, [LARGE]], ids=["a backlog", "a large job"])
def test_much_work_is_done_in_several_batches(classifier, jobs):
    replies, batches, _ = submit_together(classifier, jobs)
    assert list(map(len, replies)) == list(map(len, jobs))
    assert batches > 2


def test_a_request_that_fails_does_not_fail_its_batch(classifier):
    [[before], failed, [after]], *_ = submit_together(classifier, [["refund"], ["\ud800"], ["parcel"]])
    assert isinstance(failed, InvalidInputError)
    assert (before.label, after.label) == ("billing", "shipping")


def test_a_full_queue_refuses_at_once(classifier):
    [first, refused, last], *_ = submit_together(classifier, [["a", "b"], ["c", "d"], ["e"]], capacity=3)
    assert isinstance(refused, OverloadedError)
    assert (len(first), len(last)) == (2, 1)


@pytest.mark.parametrize("texts", [["a"], LARGE], ids=["small", "large"])
def test_work_that_is_late_or_unwanted_never_reaches_the_model(classifier, texts):
    jobs = [Job(texts, arrived=perf_counter() - 31), Job(texts, caller_left=lambda: True), ["refund"]]
    [late, left, [answered]], _, classified = submit_together(classifier, jobs)
    assert (type(late), type(left), answered.label, classified) == (DeadlineError, CallerLeftError, "billing", 1)


def test_a_slow_model_gets_smaller_batches():
    fast, slow = CostModel(classes=2), CostModel(classes=2)
    fast.learn(work=1000, seconds=0.0003)
    slow.learn(work=1000, seconds=0.003)
    assert fast.work_per_batch == pytest.approx(10 * slow.work_per_batch, rel=0.01)
