import asyncio
import gzip
import resource
import sys
import zlib
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from tests.support import post_bytes, read_reply, serving, wait_until
from textcnn_service.server.settings import DEMO

BODY = b'{"text": "refund"}'
CHUNKED = b"POST /predict HTTP/1.1\r\nHost: x\r\nX-Request-ID: mine\r\nTransfer-Encoding: chunked\r\n\r\n"
LARGE = {"texts": ["wait", *["my card " * 10] * 9_998], "top_k": 1}
GATED = """
import os, time
from textcnn_model.batch_classifier import BatchClassifier
from textcnn_service.cli import main
run = BatchClassifier.run
def run_when_allowed(self, texts):
    while "wait" in texts and not os.path.exists("gate"):
        time.sleep(0.01)
    return run(self, texts)
BatchClassifier.run = run_when_allowed
main()
"""


@pytest.fixture(scope="module")
def impatient():
    with serving(DEMO, "--timeout=1") as server:
        yield server


@pytest.fixture
def stuck(tmp_path):
    """A server whose model is stuck on a large request, that request's connection, and a function to free it."""
    gate = tmp_path / "gate"
    with (
        serving(DEMO, "--queue-texts=10000", command=[sys.executable, "-c", GATED], cwd=tmp_path) as server,
        server.connect() as connection,
    ):
        connection.sendall(post_bytes(LARGE))
        wait_until(lambda: server.metrics()["queue_duration_seconds_count", "demo"])
        try:
            yield server, connection, gate.touch
        finally:
            gate.touch()


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (b"Content-Length: 99999999\r\n\r\n", "16 MB"),
        (b'Content-Length: 9999999\r\n\r\n{"texts": [' + b'"a",' * 20_000, "10,000 texts"),
    ],
    ids=["bytes", "texts"],
)
def test_a_request_past_a_limit_is_refused_before_the_rest_is_sent(server, start, cause):
    with server.connect() as connection:
        connection.sendall(b"POST /predict HTTP/1.1\r\nHost: x\r\n" + start)
        reply = read_reply(connection)
    assert (reply.status_code, cause in reply.text) == (413, True)


def test_a_body_that_declares_no_length_is_limited_too(server):
    assert server.post("/predict", content=(b" " * 2**20 for _ in range(17))).status_code == 413


def test_quote_marks_in_texts_are_not_counted_as_texts(server):
    reply = server.post("/predict", json={"texts": ['"a" \\"b\\" \\'] * 10_000, "top_k": 1})
    assert len(reply.json()["predictions"]) == 10_000


@pytest.mark.parametrize(
    ("encoding", "body", "status"),
    [
        ("gzip", gzip.compress(BODY), 200),
        ("GZIP", gzip.compress(b" " * 10**6 + BODY), 200),
        ("gzip", gzip.compress(BODY[:9]) + gzip.compress(b"") + gzip.compress(BODY[9:] + b" " * 10**6), 200),
        ("gzip", gzip.compress(b" " * 2**23) * 2 + gzip.compress(BODY), 413),
        ("gzip", gzip.compress(BODY) + b"junk", 400),
        ("deflate", zlib.compress(BODY), 200),
        ("gzip", gzip.compress(b" " * 2**24 + BODY), 413),
        ("gzip", gzip.compress(BODY)[:-9], 400),
        ("gzip", BODY, 400),
        ("br", BODY, 415),
    ],
    ids=lambda value: str(value)[:8],
)
def test_a_compressed_body(server, encoding, body, status):
    assert server.post("/predict", content=body, headers={"content-encoding": encoding}).status_code == status


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (post_bytes(BODY)[:-3], 408),
        (post_bytes(BODY)[:30], 408),
        (post_bytes(BODY, headers=f"X: {'a' * 70_000}")[:69_000], 431),
        (CHUNKED + b"0\r\n" + b"X: a\r\n" * 100_000, 431),
        (post_bytes(BODY).replace(b"Host: x\r\n", b""), 400),
        (post_bytes(BODY, headers="Host: y\r\n"), 400),
        (b"CONNECT x:1 HTTP/1.1\r\nHost: x\r\n\r\n", 400),
        (b"\0\1 nonsense\r\n\r\n", 400),
    ],
    ids=[
        "unfinished body",
        "unfinished head",
        "endless header",
        "endless trailers",
        "no host",
        "two hosts",
        "proxy",
        "not HTTP",
    ],
)
def test_a_request_that_never_makes_sense_is_answered_and_closed(impatient, sent, status):
    with impatient.connect() as connection:
        connection.sendall(post_bytes(BODY))
        assert read_reply(connection).status_code == 200
        connection.sendall(sent)
        reply = read_reply(connection)
        assert (reply.status_code, list(reply.json())) == (status, ["error"])
        with suppress(ConnectionResetError):  # If some of it was never read.
            assert connection.recv(1) == b""


@pytest.mark.parametrize(("rest", "status"), [(b"", 408), (b"no size\r\n", 400)])
def test_a_request_that_breaks_off_keeps_its_id_and_is_counted_as_it_was_answered(impatient, rest, status):
    count = ("requests_total", "/predict", str(status))
    before = impatient.metrics().get(count, 0)
    with impatient.connect() as connection:
        connection.sendall(CHUNKED + b"1\r\n{\r\n" + rest)
        reply = read_reply(connection)
    assert (reply.status_code, reply.headers["x-request-id"]) == (status, "mine")
    assert impatient.metrics()[count] == before + 1


@pytest.mark.parametrize(("path", "status"), [("/predict", 413), ("/mistyped", 404)])
@pytest.mark.parametrize("headers", ["", "Connection: close\r\n"])
def test_a_caller_who_is_refused_early_can_finish_sending_and_hear_why(impatient, headers, path, status):
    with impatient.connect() as connection:
        connection.sendall(post_bytes(b" " * 17 * 2**20, path, headers))
        assert read_reply(connection).status_code == status


@pytest.mark.parametrize("path", ["/models/no/predict", "/mistyped"])
def test_a_caller_who_is_refused_leave_to_send_is_told_to_close(server, path):
    with server.connect() as connection:
        connection.sendall(post_bytes(BODY, path, "Expect: 100-continue\r\n").removesuffix(BODY))
        assert read_reply(connection).headers["connection"] == "close"


@pytest.mark.parametrize(
    ("after", "last"), [(b"nonsense\0", b"400"), (post_bytes(BODY) * 20_000, b"200")], ids=["junk", "flood"]
)
def test_what_is_pipelined_behind_a_request_does_not_cost_it_its_reply(server, after, last):
    with server.connect() as connection:
        connection.sendall(post_bytes(BODY) + after)
        _, *replies = b"".join(iter(lambda: connection.recv(2**16), b"")).split(b"HTTP/1.1 ")
    assert ({reply[:3] for reply in replies[:-1]}, replies[-1][:3]) == ({b"200"}, last)
    assert (len(replies) <= 10_000, b"connection: close" in replies[-1]) == (True, True)


@pytest.mark.parametrize(("body", "status"), [(BODY, 200), (b" " * 17 * 2**20, 413)], ids=["served", "refused early"])
def test_an_idle_connection_outlasts_the_timeout_for_requests(impatient, body, status):
    with impatient.connect() as idle, impatient.connect() as stalled:
        idle.sendall(post_bytes(body))
        assert read_reply(idle).status_code == status
        stalled.sendall(b"POST")
        assert read_reply(stalled).status_code == 408
        idle.sendall(post_bytes(BODY))
        assert read_reply(idle).status_code == 200


def test_an_idle_connection_is_closed_in_the_end(bundle):
    with serving(bundle, "--keep-alive=1") as server, server.connect() as silent, server.connect() as used:
        used.sendall(post_bytes(BODY))
        assert read_reply(used).status_code == 200
        assert used.recv(1) == silent.recv(1) == b""


def test_work_stops_when_its_caller_leaves(stuck):
    server, connection, free = stuck
    connection.close()
    wait_until(lambda: len(psutil.Process(server.process.pid).net_connections()) == 2)  # The port, and our client.
    free()
    wait_until(lambda: not server.metrics()["queue_depth", "demo"])
    metrics = server.metrics()
    assert (metrics["batch_size_count", "demo"], metrics["refusals_total", "caller_left"]) == (1, 1)


def test_a_caller_who_leaves_in_the_middle_of_a_pipeline_causes_no_error():
    with serving(DEMO) as server:
        for headers in ("", "Expect: 100-continue\r\n"):
            with server.connect() as connection:
                connection.sendall(
                    post_bytes({"texts": ["a"] * 3000}, headers=headers) * 3 + b"GET /docs HTTP/1.0\r\n\r\n"
                )
                assert connection.recv(8) == b"HTTP/1.1"
        wait_until(lambda: server.metrics()["request_duration_seconds_count", "/predict"] >= 2)
        assert '"error"' not in server.whole_log()


def test_a_key_in_a_trailer_is_not_a_header(bundle):
    with serving(bundle, "--api-keys=key") as server, server.connect() as connection:
        connection.sendall(CHUNKED + b"%x\r\n%s\r\n0\r\nX-API-Key: key\r\n\r\n" % (len(BODY), BODY))
        assert read_reply(connection).status_code == 401


def test_probes_and_small_requests_are_answered_during_the_largest_request(stuck):
    server, connection, free = stuck
    assert server.get("/healthz").status_code == server.post("/predict", content=BODY).status_code == 200
    assert server.post("/predict", json={"text": "my card", "explain": True}).status_code == 200
    full = server.post("/predict", json={"texts": ["a", "b"]})
    assert (full.status_code, full.headers["retry-after"]) == (429, "1")
    assert server.metrics()["queue_depth", "demo"] == 9_999
    free()
    assert len(read_reply(connection).json()["predictions"]) == 9_999


def test_large_uploads_share_a_budget_that_small_requests_ignore(bundle):
    nearly_whole = post_bytes(b" " * 15 * 2**20 + BODY)[:-1]
    with serving(bundle) as server:
        connections = [server.connect() for _ in range(7)]
        for connection in connections:
            connection.sendall(nearly_whole)
        assert server.post("/predict", content=BODY).status_code == 200
        statuses = Counter()
        for connection in connections:
            with connection:
                connection.sendall(b"}")
                statuses[read_reply(connection).status_code] += 1
        assert statuses == {200: 5, 429: 2}


def statuses_of_a_flood(url):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    request = post_bytes({"texts": ["late parcel"] * 8}, headers="Connection: close\r\n")

    async def flood():
        streams = await asyncio.gather(*(asyncio.open_connection(url.host, url.port) for _ in range(2000)))
        for _, writer in streams:
            writer.write(request)
        replies = await asyncio.wait_for(asyncio.gather(*(reader.read() for reader, _ in streams)), 60)
        for _, writer in streams:
            writer.close()
        return Counter(int(reply[9:12]) for reply in replies)

    return asyncio.run(flood())


def test_two_workers_answer_two_thousand_connections(bundle):
    with serving(bundle, "--workers=2") as server:
        assert statuses_of_a_flood(server.base_url) == {200: 2000}


def test_with_a_full_queue_each_of_two_thousand_connections_gets_a_429(stuck):
    server, _, _ = stuck
    assert statuses_of_a_flood(server.base_url) == {429: 2000}
    assert server.metrics()["refusals_total", "queue_full"] == 2000
