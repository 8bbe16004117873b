import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import post_bytes, read_reply, serving, textcnn

TEXTS = ["I was charged twice", "", "café 你好 😀", "[PAD]", "the app crashes " * 300, "parcel"]


def test_python_the_command_line_and_http_agree(server, bundle, classifier):
    expected = [dict(zip(classifier.labels, row, strict=True)) for row in classifier.predict_proba(TEXTS).tolist()]
    interfaces = [
        server.post("/predict", json={"texts": TEXTS}).json()["predictions"],
        [server.post("/models/tickets/predict", json={"text": text}).json() for text in TEXTS],
        map(json.loads, textcnn("predict", bundle, "--json", *TEXTS).stdout.splitlines()),
        map(json.loads, textcnn("predict", bundle, "--json", input="\n".join(TEXTS).encode()).stdout.splitlines()),
    ]
    for predictions in interfaces:
        assert [each["probabilities"] for each in predictions] == [pytest.approx(row, abs=1e-6) for row in expected]


def test_replies_have_the_documented_shape(server, classifier):
    model = {"model": "tickets", "version": classifier.version}
    reply = server.post("/predict", json={"text": "refund my invoice", "top_k": 1}).json()
    score = reply["score"]
    prediction = {"label": "billing", "score": score, "probabilities": {"billing": score}}
    assert reply == prediction | {"abstained": False, "truncated": False} | model
    assert server.post("/predict", json={"texts": []}).json() == {"predictions": []} | model


def test_each_model_answers_at_its_own_route(server):
    reply = server.post("/models/demo/predict", json={"text": "My new card still has not arrived"}).json()
    assert (reply["model"], reply["label"]) == ("demo", "card_arrival")


@pytest.mark.parametrize("headers", [{}, {"content-type": "application/x-www-form-urlencoded"}])
def test_json_needs_no_content_type(server, headers):
    assert server.post("/predict", content=b'{"text": "refund"}', headers=headers).status_code == 200


MALFORMED = [
    (b"", 400, "JSON"),
    (b"text=hello", 400, "JSON"),
    (b'{"text": "caf\xe9"}', 400, "UTF-8"),
    (b'{"text": "\\ud800 alone"}', 400, "surrogate"),
    (rb'{"texts": ["\ud83d\ude00 \\ud800", "half \ud83d"]}', 400, r"\ud83d at byte 41 is half of a character"),
    (rb'{"text": "\ude00 half"}', 400, r"\ude00 at byte 10 is half of a character"),
    (b'{"text": "a\0"}', 400, "JSON"),
    (b'{"text": "a", "explain": 1}', 422, "explain"),
    (b'{"texts": ' + b"[" * 100_000, 422, "$.texts[0]"),
    (b"{}", 422, "exactly one"),
    (b'{"text": "a", "texts": ["b"]}', 422, "exactly one"),
    (b'{"text": null}', 422, "exactly one"),
    (b'{"texts": "a"}', 422, "$.texts"),
    (b'{"texts": ["a", 1]}', 422, "$.texts[1]"),
    (b'{"txt": "a"}', 422, "txt"),
    (b'{"text": "a", "top_k": 0}', 422, "top_k"),
    (b"[" * 100_000, 422, "array"),
    (json.dumps({"texts": [""] * 10_001}).encode(), 413, "10,000"),
]


@pytest.mark.parametrize(("body", "status", "cause"), MALFORMED, ids=lambda value: str(value)[:30])
def test_a_malformed_request_gets_a_4xx_that_names_the_cause(server, body, status, cause):
    response = server.post("/predict", content=body)
    assert response.status_code == status
    assert cause in response.json()["error"]


@pytest.mark.parametrize(
    ("method", "path", "status", "cause"),
    [
        ("GET", "/predict", 405, "POST"),
        ("POST", "/models/nope/predict", 404, "'tickets', 'demo'"),
        ("GET", "/models/nope", 404, "'nope'"),
        ("GET", "/nope", 404, "/docs"),
        ("POST", "/healthz", 405, "/docs"),
    ],
)
def test_a_wrong_route_gets_the_same_kind_of_error(server, method, path, status, cause):
    response = server.request(method, path)
    assert response.status_code == status
    assert cause in response.json()["error"]


def test_concurrent_callers_each_get_their_own_answer_among_malformed_requests(server, classifier):
    def call(number):
        if number % 3 == 0:
            body, status, _ = MALFORMED[number // 3 % len(MALFORMED)]
            return server.post("/predict", content=body).status_code == status
        texts, top_k = [f"{TEXTS[number % 6]} {number}"] * (1 + number % 4) * (400 if number == 7 else 1), number % 5
        reply = server.post("/predict", json={"texts": texts, "top_k": top_k or None}).json()
        expected = [pytest.approx(each.probabilities, abs=1e-6) for each in classifier.predict(texts, top_k or None)]
        return [each["probabilities"] for each in reply["predictions"]] == expected

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(call, range(300)))


def test_models_are_described(server, classifier):
    tickets, demo = server.get("/models").json()["models"]
    assert tickets == server.get("/models/tickets").json()
    assert (tickets["labels"], tickets["version"]) == (classifier.labels, classifier.version)
    assert (tickets["provider"], tickets["limits"]["max_tokens"]) == (classifier.provider, 16_384)
    assert demo["training"]["validation"]["accuracy"] > 0.8


def test_a_model_without_its_weights_says_that_it_cannot_explain(bundle_copy):
    (bundle_copy / "weights.safetensors").unlink()
    with serving(bundle_copy) as server:
        assert server.get("/models/copy").json()["explainable"] is False
        refusal = server.post("/predict", json={"text": "refund", "explain": True})
        assert (refusal.status_code, "retry-after" in refusal.headers) == (422, False)
        assert "weights.safetensors is missing" in refusal.json()["error"]
        assert server.post("/predict", json={"text": "refund"}).json()["label"] == "billing"


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/docs"])
def test_probes_and_docs_answer(server, path):
    assert server.get(path).status_code == 200


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_a_reply_with_no_body_is_still_sent(server, connection):
    assert server.head("/docs", headers={"connection": connection}).status_code == 200


def test_a_client_that_waits_for_leave_to_send_its_body_gets_it(server):
    head = b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n"
    with server.connect() as connection:
        connection.sendall(head)
        assert connection.recv(4096).startswith(b"HTTP/1.1 100")


def test_a_client_that_asks_leave_and_does_not_wait_keeps_its_connection(server):
    with server.connect() as connection:
        for _ in range(2):
            connection.sendall(post_bytes({"text": "refund"}, headers="Expect: 100-continue\r\n"))
            assert read_reply(connection).json()["label"] == "billing"


def test_a_fault_of_our_own_is_logged_and_fails_only_its_request(bundle):
    broken = "import textcnn_model.batch_classifier as m, textcnn_service.cli as cli"
    broken += "; del m.BatchClassifier.why_not_explainable"
    with serving(bundle, command=[sys.executable, "-c", f"{broken}; cli.main()"]) as server:
        with server.connect() as connection:
            last = post_bytes({"text": "refund"}, headers="Connection: close\r\n")
            connection.sendall(b"GET /models HTTP/1.1\r\nHost: x\r\nX-Request-ID: mine\r\n\r\n" + last)
            _, failed, answered = b"".join(iter(lambda: connection.recv(2**16), b"")).split(b"HTTP/1.1 ")
        assert (failed[:3], answered[:3]) == (b"500", b"200")
        assert failed.endswith(b'{"error":"it failed; see mine in the log"}')
        assert "AttributeError" in server.whole_log()


def test_the_schema_is_whole_and_its_examples_work(server):
    response = server.get("/openapi.json")
    schema = response.json()
    referenced = {part.split('"')[0] for part in response.text.split("#/components/schemas/")[1:]}
    assert referenced == set(schema["components"]["schemas"])
    for example in schema["paths"]["/predict"]["post"]["requestBody"]["content"]["application/json"][
        "examples"
    ].values():
        assert server.post("/predict", json=example["value"]).status_code == 200


def test_a_request_id_is_echoed_if_it_is_tame_and_otherwise_made(server):
    for path in ("/predict", "/models", "/nope"):
        assert server.post(path, headers={"x-request-id": "abc-1"}).headers["x-request-id"] == "abc-1"
    made = {server.get("/models", headers={"x-request-id": "<a b>"}).headers["x-request-id"] for _ in range(5)}
    assert len(made) == 5
    assert all(re.fullmatch("[0-9a-f-]+", each) for each in made)


def test_schemathesis_finds_no_fault(server, tmp_path):
    conformance = [f"{part}_conformance" for part in ("status_code", "content_type", "response_schema")]
    checks = ",".join(["not_a_server_error", "negative_data_rejection", *conformance])
    options = ["--checks", checks, "--seed=1", "--max-examples=60", "--generation-database=none", "--no-color"]
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.base_url}/openapi.json", *options]
    (tmp_path / "schemathesis.toml").write_text('[checks.negative_data_rejection]\nexpected-statuses = ["4xx"]')
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout


def test_a_deep_pipeline_of_offers_of_http_2_is_answered_up_to_the_limit(server):
    with server.connect() as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n" * 1100)
        replies = b"".join(iter(lambda: connection.recv(2**16), b"")).split(b"HTTP/1.1 200")
    assert len(replies) > 256
    assert b"connection: close" in replies[-1]


def test_pipelined_requests_are_answered_in_order_even_if_they_offer_http_2(server):
    offer = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
    with server.connect() as connection:
        connection.sendall(
            post_bytes({"texts": ["refund"] * 3000}, headers=offer)
            + b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\nHEAD /predict HTTP/1.1\r\nHost: x\r\n\r\n"
            + post_bytes({"text": "parcel"}, headers="Connection: close\r\n")
        )
        _, *replies = b"".join(iter(lambda: connection.recv(2**16), b"")).split(b"HTTP/1.1 ")
    assert [int(reply[:3]) for reply in replies] == [200, 200, 405, 200]
    assert (replies[0].count(b'"label":"billing"'), replies[2][-4:]) == (3000, b"\r\n\r\n")
    assert b'"label":"shipping"' in replies[3]
