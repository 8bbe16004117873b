import asyncio

from textcnn_model.errors import InvalidInputError
from textcnn_service.server.batcher import Batcher
from textcnn_service.server.errors import OverloadedError
from textcnn_service.server.metrics import Metrics


def submit_together(classifier, requests, **options):
    """Each request's predictions or error, and how many batches they made."""
    metrics = Metrics()
    batcher = Batcher(classifier, metrics.for_model(classifier), **options)

    async def submit():
        return await asyncio.gather(*(batcher.submit(texts) for texts in requests), return_exceptions=True)

    replies = asyncio.run(submit())
    return replies, metrics.registry.get_sample_value("textcnn_batch_size_count", {"model": classifier.name})


def test_requests_that_arrive_together_share_a_batch(classifier):
    replies, batches = submit_together(classifier, [["refund"], [], ["parcel", "password"]])
    assert [[each.label for each in reply] for reply in replies] == [["billing"], [], ["shipping", "account"]]
    assert batches == 1


def test_a_backlog_is_worked_off_in_several_batches(classifier):
    replies, batches = submit_together(classifier, [["refund"] * 100] * 30)
    assert [len(reply) for reply in replies] == [100] * 30
    assert batches > 1


def test_a_request_that_fails_does_not_fail_its_batch(classifier):
    [[before], failed, [after]], _ = submit_together(classifier, [["refund"], ["\ud800"], ["parcel"]])
    assert isinstance(failed, InvalidInputError)
    assert (before.label, after.label) == ("billing", "shipping")


def test_a_full_queue_refuses_at_once(classifier):
    [first, refused, last], _ = submit_together(classifier, [["a", "b"], ["c", "d"], ["e"]], capacity=3)
    assert isinstance(refused, OverloadedError)
    assert (len(first), len(last)) == (2, 1)
