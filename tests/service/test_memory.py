"""No request, reply or refusal can make a worker's memory run away."""

import csv
import http.client
import json
import socket
import time
from collections import Counter
from contextlib import ExitStack

import grpc
import pytest
from open_inference.grpc.service import GRPCInferenceServiceStub

from tests.service.tensors import rpc_request, tensor
from tests.support import invoke, post_bytes, read_reply, serving, wait_until
from textcnn_service import Client
from textcnn_service.server.settings import DEMO

CLASSES = 2000
TEXTS = ["a"] * 10_000


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A server for a model with many classes."""
    folder = tmp_path_factory.mktemp("wide")
    rows = [f"item {number % CLASSES} of {number},the-category-{number % CLASSES}" for number in range(2 * CLASSES)]
    (folder / "rows.csv").write_text("\n".join(["text,label", *rows]))
    options = ["--embeddings=random", "--embedding-dim=16", "--filters=8", "--epochs=1"]
    assert invoke("train", folder / "rows.csv", "--out", folder / "wide", *options).exit_code == 0
    with serving(folder / "wide", "--grpc-port=0") as server:
        yield server


def reading_little(server):
    """A connection whose kernel buffer hides little of a reply from the server."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**15)
    connection.settimeout(60)
    connection.connect((server.base_url.host, server.base_url.port))
    return connection


@pytest.mark.parametrize(
    ("path", "body", "smaller"),
    [
        ("/predict", {"texts": TEXTS}, {"top_k": 3}),
        ("/v1/models/wide:predict", {"instances": TEXTS}, {"parameters": {"top_k": 3}}),
        ("/models/wide", {"inputs": TEXTS}, {"parameters": {"top_k": 3}}),
        ("/v2/models/wide/infer", {"inputs": [tensor(TEXTS)]}, {"outputs": [{"name": "label"}]}),
        ("/predict", {"texts": ["item 1 " * 200] * 3000, "top_k": 1, "explain": True}, {"explain": False}),
    ],
    ids=["native", "v1", "hugging face", "v2", "explanations"],
)
def test_a_reply_past_the_limit_is_refused_before_any_work(wide, path, body, smaller):
    before = wide.metrics()["batch_size_sum", "wide"]
    reply = wide.post(path, json=body)
    assert (reply.status_code, "top_k" in reply.text, "limit of 64 MB" in reply.text) == (413, True, True)
    assert wide.metrics()["batch_size_sum", "wide"] == before
    assert wide.post(path, json=body | smaller).status_code == 200


def test_grpc_has_the_same_limit_on_a_reply(wide):
    with grpc.insecure_channel(wide.grpc_address()) as channel:
        stub = GRPCInferenceServiceStub(channel)
        with pytest.raises(grpc.RpcError, match=r"(?s)RESOURCE_EXHAUSTED.*top_k"):
            stub.ModelInfer(rpc_request(TEXTS, "wide"))
        assert stub.ModelInfer(rpc_request(TEXTS, "wide", outputs=[{"name": "label"}])).outputs[0].shape == [len(TEXTS)]


def test_our_own_callers_stay_under_the_limit(wide, tmp_path):
    with Client(str(wide.base_url), trust_env=False) as client:
        sizes = [len(batch.predictions) for batch in client.batches(TEXTS[:1500])]
        assert [len(batch.predictions) for batch in client.batches(TEXTS[:256], top_k=1)] == [256]
    assert (sum(sizes), max(sizes) < 100) == (1500, True)
    (tmp_path / "in.csv").write_text("\n".join(["text", *TEXTS[:1500]]))
    options = ["--url", wide.base_url, "--out", tmp_path / "out.csv", "--top-k", CLASSES // 4]
    assert invoke("score", tmp_path / "in.csv", *options).exit_code == 0
    with (tmp_path / "out.csv").open() as file:
        assert sum(1 for _ in csv.reader(file)) == 1501


def test_replies_that_nobody_reads_take_bounded_memory():
    with serving(DEMO) as server, ExitStack() as stack:
        before = server.megabytes()
        connections = [stack.enter_context(reading_little(server)) for _ in range(100)]
        for connection in connections:
            connection.sendall(post_bytes({"texts": TEXTS[:3000]}))
        assert Counter(connection.recv(12)[-3:] for connection in connections).keys() == {b"200", b"429"}
        assert server.megabytes() - before < 250
        assert server.post("/predict", json={"texts": TEXTS[:256]}).status_code == 200


def test_four_slow_readers_leave_room_for_another_request_of_their_size():
    with serving(DEMO) as server, ExitStack() as stack:
        for _ in range(4):
            connection = stack.enter_context(reading_little(server))
            connection.sendall(post_bytes({"texts": TEXTS}))
            assert connection.recv(12) == b"HTTP/1.1 200"
        assert server.post("/predict", json={"texts": TEXTS}).status_code == 200


def test_a_steady_reader_is_not_cut_off():
    with serving(DEMO, "--timeout=1") as server, reading_little(server) as connection:
        connection.sendall(post_bytes({"texts": TEXTS[:3000]}))
        reply = http.client.HTTPResponse(connection)
        reply.begin()
        start = [time.sleep(0.1) or reply.read(20_000) for _ in range(50)]
        assert len(json.loads(b"".join(start) + reply.read())["predictions"]) == 3000


def test_a_reply_that_is_never_read_is_dropped():
    with serving(DEMO, "--timeout=1") as server, reading_little(server) as connection:
        connection.sendall(post_bytes({"texts": TEXTS}))
        wait_until(lambda: server.metrics()["requests_total", "/predict", "200"])
        with pytest.raises(Exception, match=r"IncompleteRead|reset"):
            read_reply(connection)


def test_refused_http_requests_are_not_kept(bundle):
    text = b'"%s"' % (b"a" * 15_000_000)
    bodies = {400: b'{"text": %s' % text, 422: b'{"text": %s, "explain": true}' % text}
    with serving(bundle) as server:
        before = server.megabytes()
        for status, body in [*bodies.items()] * 20:
            assert server.post("/predict", content=body).status_code == status
        assert server.megabytes() - before < 200


def test_a_reply_that_outgrows_its_estimate_is_stopped(bundle_copy):
    """The estimate uses the mean length of the labels, and every text gets the longest."""
    config = bundle_copy / "config.json"
    config.write_text(config.read_text().replace('"billing"', f'"{"b" * 5000}"'))
    with serving(bundle_copy) as server:
        reply = server.post("/predict", json={"texts": ["refund"] * 10_000, "top_k": 1})
        assert (reply.status_code, "limit of 64 MB" in reply.text[:200]) == (413, True)
        assert 0 < server.metrics()["batch_size_sum", "copy"] < 10_000


@pytest.mark.parametrize(
    ("key", "model", "codes", "megabytes"),
    [("wrong", "tickets", {"UNAUTHENTICATED"}, 50), ("key", "nope", {"NOT_FOUND"}, 300)],
)
def test_refused_grpc_calls_are_not_kept(bundle, key, model, codes, megabytes):
    request = rpc_request(["a" * 15_000_000], model).SerializeToString()
    with serving(bundle, "--grpc-port=0", "--api-keys=key") as server:
        before = server.megabytes()
        with grpc.insecure_channel(server.grpc_address()) as channel:
            infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
            in_turn = [infer.future(request, metadata=[("x-api-key", key)]).code() for _ in range(30)]
            at_once = [infer.future(request, metadata=[("x-api-key", key)]) for _ in range(40)]
            assert {code.name for code in [*in_turn, *(call.code() for call in at_once)]} == codes
        assert server.megabytes() - before < megabytes


def test_stalled_grpc_senders_time_out_and_do_not_block_others(bundle):
    with (
        serving(bundle, "--grpc-port=0", "--timeout=4") as server,
        grpc.insecure_channel(server.grpc_address(), [("grpc.use_local_subchannel_pool", 1)]) as slow,
        grpc.insecure_channel(server.grpc_address()) as other,
    ):
        stall = slow.stream_unary("/inference.GRPCInferenceService/ModelInfer")
        stalled = [stall.future(time.sleep(10) or b"" for _ in range(1)) for _ in range(40)]
        time.sleep(0.5)
        assert GRPCInferenceServiceStub(other).ModelInfer(rpc_request()).model_name == "tickets"
        assert not any(call.done() for call in stalled)
        assert {call.code().name for call in stalled} == {"DEADLINE_EXCEEDED"}
