import asyncio
import multiprocessing
import pickle
import shutil
import socket
import time
from itertools import count, islice

import httpx2
import msgspec
import numpy as np
import pytest

from tests.support import TICKETS, serving
from textcnn_model import Classifier, Prediction
from textcnn_model.errors import InvalidInputError
from textcnn_service import AsyncClient, Client, RefusedError, UnavailableError

TEXTS = ["", "café 😀", "refund " * 3_000_000, *TICKETS.read_text().splitlines() * 100]


@pytest.fixture(params=["Client", "AsyncClient"])
def predict(request):
    """One call, on a client of its own."""

    async def asynchronously(url, *arguments, **options):
        async with AsyncClient(str(url), **options) as client:
            return await client.predict(*arguments)

    def call(url, *arguments, **options):
        if request.param == "AsyncClient":
            return asyncio.run(asynchronously(url, *arguments, trust_env=False, **options))
        with Client(str(url), trust_env=False, **options) as client:
            return client.predict(*arguments)

    return call


def test_any_number_of_texts_gets_what_the_classifier_gives(predict, server, classifier):
    remote, local = predict(server.base_url, iter(TEXTS), 2), classifier.predict(TEXTS, 2)
    assert {type(each) for each in remote} == {Prediction}
    for field in ("label", "abstained", "truncated"):
        assert [getattr(each, field) for each in remote] == [getattr(each, field) for each in local]
    np.testing.assert_allclose(
        *([list(each.probabilities.values()) for each in side] for side in (remote, local)), atol=1e-6
    )
    assert predict(server.base_url, []) == []
    assert predict(server.base_url, np.array(["refund"]), np.int64(1))[0].label == "billing"
    assert predict(server.base_url, ["refund"], None, True)[0].explanation.phrases[0].text == "refund"


def test_a_model_is_chosen_by_name_or_in_the_url(predict, server):
    for path, options in (("/", {"model": "demo"}), ("/models/demo", {}), ("/models/demo/predict", {})):
        assert predict(server.base_url.join(path), ["My card has not arrived"], **options)[0].label == "card_arrival"


def test_an_endless_stream_is_read_only_as_needed(server, classifier):
    numbers = count()
    with Client(str(server.base_url), trust_env=False) as client:
        batches = list(islice(client.batches(map(str, numbers)), 3))
    assert {batch.version for batch in batches} == {classifier.version}
    assert next(numbers) < 5000


def test_a_refusal_carries_the_servers_message(predict, bundle, monkeypatch):
    with serving(bundle, "--api-keys=right") as server:
        with pytest.raises(RefusedError, match="not valid") as refusal:
            predict(server.base_url, ["a"], api_key="wrong")
        assert (refusal.value.status, pickle.loads(pickle.dumps(refusal.value)).status) == (401, 401)
        monkeypatch.setenv("TEXTCNN_API_KEY", "right")
        with pytest.raises(RefusedError, match="choose from 'tickets'"):
            predict(server.base_url, ["a"], model="other")


@pytest.mark.parametrize("texts", ["one text", ["a", None], ["\ud800"]])
def test_bad_input_is_refused_as_the_classifier_does(predict, server, texts):
    with pytest.raises(InvalidInputError):
        predict(server.base_url, texts)


@pytest.mark.parametrize("listening", [False, True], ids=["refused", "silent"])
def test_a_server_that_stays_away_is_given_up_on(predict, listening):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if listening:
            deaf.listen()
        with pytest.raises(UnavailableError, match=r"unavailable for 0\.3 s") as failure:
            predict(f"user:secret@127.0.0.1:{deaf.getsockname()[1]}", ["a"], retry_for=0.3, timeout=0.1)
    assert "secret" not in str(failure.value)


def test_passing_failures_are_retried_no_sooner_than_asked(predict, server):
    failures = [
        httpx2.Response(429, headers={"retry-after": "1"}),
        httpx2.Response(502, text="<h1>"),
        httpx2.ReadError(""),
    ]
    times = []

    def flaky(request):
        if request.method == "POST":
            assert request.headers["x-team"] == "a"
            times.append(time.monotonic())
            if failures and isinstance(failure := failures.pop(0), Exception):
                raise failure
            if len(times) < 4:
                return failure
        return httpx2.Response(
            200, content=server.request(request.method, request.url.path, content=request.content).content
        )

    assert (
        predict(server.base_url, ["refund"], transport=httpx2.MockTransport(flaky), headers={"x-team": "a"})[0].label
        == "billing"
    )
    assert (len(times), times[1] - times[0] >= 1) == (4, True)


def test_a_pickled_classifier_needs_no_folder_and_works_in_a_pool(bundle_copy, classifier):
    pickled = pickle.dumps(Classifier.load(bundle_copy))
    shutil.rmtree(bundle_copy)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        results = pool.starmap(pickle.loads(pickled).predict, [(["refund"], 1, True), (["parcel"], 1, True)])
    expected = [classifier.predict([text], 1, True) for text in ("refund", "parcel")]
    assert msgspec.to_builtins(results) == msgspec.to_builtins(expected)
