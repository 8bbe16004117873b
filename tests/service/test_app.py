"""`textcnn.create_app`, inside other people's servers, and `textcnn serve` behind a proxy."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx2
import pytest
from fastapi import HTTPException, Request, WebSocket, WebSocketDisconnect
from fastapi.testclient import TestClient
from pydantic import BaseModel

import textcnn
from tests.support import answers, free_port, invoke, post_bytes, read_reply, serving, wait_until

BODY = {"text": "refund"}
SHOP = "https://shop.example.com"
APPS = """
import os
from fastapi import FastAPI
import textcnn

plain = textcnn.create_app([os.environ["MODEL"]], timeout=1)

@plain.middleware("http")
async def stamp(request, call_next):
    response = await call_next(request)
    response.headers["x-stamp"] = "mine"
    return response

host = FastAPI()
host.mount("/nlp", plain)

@host.get("/own")
def own():
    return "own"
"""


@contextmanager
def under_uvicorn(app, model, folder):
    (folder / "apps.py").write_text(APPS)
    url = f"http://127.0.0.1:{free_port()}"
    command = [sys.executable, "-m", "uvicorn", f"apps:{app}", "--port", url.rpartition(":")[2], "--no-access-log"]
    variables = os.environ | {"MODEL": str(model)}
    if app == "plain":  # The other imports FastAPI before us.
        (folder / "apps.py").write_text(APPS.replace("from fastapi", "from textcnn import create_app\nfrom fastapi"))
        variables["OTEL_PROPAGATORS"] = "b3"
    with subprocess.Popen(command, cwd=folder, env=variables, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: answers(f"{url}/openapi.json") or process.poll())
            with httpx2.Client(base_url=url + "/nlp" * (app == "host"), trust_env=False) as client:
                yield client
        finally:
            process.terminate()
        assert "Traceback" not in process.communicate(timeout=30)[1]


@pytest.mark.parametrize(("app", "prefix"), [("plain", ""), ("host", "/nlp")])
def test_the_app_works_under_uvicorn_with_middleware_and_mounted(bundle_copy, tmp_path, app, prefix):
    with under_uvicorn(app, bundle_copy, tmp_path) as client:
        reply = client.post("/predict", json=BODY)
        assert (reply.json()["label"], reply.headers["x-stamp"]) == ("billing", "mine")
        assert (
            len(client.post("/v1/models/copy:predict", json={"instances": ["a"] * 9000}).json()["predictions"]) == 9000
        )
        assert client.post("/predict", json=BODY | {"explain": True}).json()["explanation"]["label"] == "billing"
        assert "choose from 'copy'" in client.post("/models/no/predict", json=BODY).json()["error"]
        assert client.post("/predict", content=b" " * 17 * 2**20).status_code == 413
        assert 'textcnn_requests_total{route="/predict",status="200"} 2.0' in client.get("/metrics").text
        assert f"'{prefix}/openapi.json'" in client.get("/docs").text
        assert client.get("/", headers={"accept": "text/html"}, follow_redirects=True).url.path == f"{prefix}/ui"
        with textcnn.Client(str(client.base_url), trust_env=False) as own:
            assert own.predict(["parcel"])[0].label == "shipping"

        with socket.create_connection((client.base_url.host, client.base_url.port), timeout=30) as stalled:
            stalled.sendall(post_bytes(b" " * 10**5, f"{prefix}/predict")[:-1])
            assert read_reply(stalled).status_code == 408

        config = bundle_copy / "config.json"
        config.write_text(config.read_text().replace('"billing"', '"invoices"'))
        wait_until(lambda: client.post("/predict", json=BODY).json()["label"] == "invoices")


def test_a_test_client_needs_no_lifespan_and_own_routes_are_guarded(bundle):
    app = textcnn.create_app(bundle, api_keys="one,two")

    @app.post("/echo")
    def echo(body: dict):
        return body

    client = TestClient(app)  # Each request has an event loop of its own.
    for path in ("/predict", "/echo", "/predict"):
        assert client.post(path, json=BODY).status_code == client.post(path, auth=("", "o")).status_code == 401
        assert client.post(path, json=BODY, auth=("", "two")).status_code == 200
    with client:
        assert "textcnn_worker_restarts_total 0.0" in client.get("/metrics").text


def test_own_routes_keep_their_schema_their_errors_and_the_callers_address(bundle):
    app = textcnn.create_app(bundle)
    client = TestClient(app)
    before = client.get("/openapi.json").json()

    class Ticket(BaseModel):
        number: int

    @app.post("/tickets")
    def tickets(ticket: Ticket, request: Request):
        raise HTTPException(404, {"number": ticket.number, "caller": request.client.host})

    reply = client.post("/tickets", json={"number": 7}, headers={"x-forwarded-for": "192.0.2.1"})
    assert reply.json() == {"detail": {"number": 7, "caller": "testclient"}}
    assert all("listed at /docs" in client.get(path).json()["error"] for path in ("/tickets", "/nothing"))
    after = client.get("/openapi.json").json()
    assert after["paths"].keys() == {"/predict", "/tickets", *before["paths"]}
    assert after["components"]["schemas"].keys() >= {"PredictRequest", "Ticket", *before["components"]["schemas"]}


def test_own_websockets_need_a_key_too(bundle):
    app = textcnn.create_app(bundle, api_keys="key")

    @app.websocket("/live")
    async def live(websocket: WebSocket):
        await websocket.accept()
        await websocket.send_text("hello")

    with TestClient(app).websocket_connect("/live", headers={"x-api-key": "key"}) as connection:
        assert connection.receive_text() == "hello"
    with pytest.raises(WebSocketDisconnect), TestClient(app).websocket_connect("/live"):
        pass


def test_a_middleware_may_read_the_body_and_repeat_it(bundle):
    app, repeats = textcnn.create_app(bundle), []

    async def read_first(scope, receive, send):
        body = await Request(scope, receive).body()

        async def repeat():
            repeats.append(body)
            assert len(repeats) < 100, "the event loop would spin for ever"
            return {"type": "http.request", "body": body}

        await app(scope, repeat, send)

    assert "explanation" in TestClient(read_first).post("/predict", json=BODY | {"explain": True}).json()


@pytest.mark.parametrize("option", ["queue_texts", "timeout", "drift_window"])
def test_the_app_refuses_the_values_that_the_command_does(bundle, option):
    with pytest.raises(textcnn.TextCNNError, match=option):
        textcnn.create_app(bundle, **{option: 0})


def test_the_app_takes_keys_from_the_variable_that_the_command_does(bundle, monkeypatch):
    monkeypatch.setenv("TEXTCNN_API_KEYS", "key")
    assert TestClient(textcnn.create_app([bundle])).post("/predict", json=BODY).status_code == 401
    with pytest.raises(textcnn.TextCNNError, match="there are none"):
        textcnn.create_app([bundle], api_keys=[])


def test_every_public_name_is_there():
    assert all(callable(getattr(textcnn, name)) for name in textcnn.__all__)
    with pytest.raises(textcnn.TextCNNError, match="no model to serve"):
        textcnn.create_app([])


def test_other_origins_are_allowed_only_if_listed(server, bundle):
    preflight = {"origin": SHOP, "access-control-request-method": "POST", "access-control-request-headers": "x-api-key"}
    assert "access-control-allow-origin" not in server.options("/predict", headers=preflight).headers
    with serving(bundle, "--api-keys=key", env=os.environ | {"TEXTCNN_CORS_ORIGIN": f"http://a {SHOP}"}) as allowing:
        assert allowing.options("/predict", headers=preflight).headers["access-control-allow-origin"] == SHOP
        for key, status in (("key", 200), ("wrong", 401)):
            reply = allowing.post("/predict", json=BODY, headers={"origin": SHOP, "x-api-key": key})
            assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (status, SHOP)
        assert allowing.options("/predict", headers=preflight | {"origin": "https://example.com"}).status_code == 400


@pytest.mark.parametrize("option", ["--cors-origin=example.com", f"--cors-origin={SHOP}/app", "--root-path=nlp/"])
def test_an_origin_or_prefix_that_could_never_match_is_refused(option):
    assert "write it like" in invoke("serve", option).stderr


def test_behind_a_proxy_links_and_redirects_keep_the_prefix_and_https(bundle):
    with serving(bundle, "--root-path=/nlp", "--api-keys=key", client={"auth": ("", "key")}) as server:
        assert server.post("/predict", json=BODY).json()["label"] == "billing"
        assert [server.get(path, auth=None).status_code for path in ("/healthz", "/models")] == [200, 401]
        assert "'/nlp/openapi.json'" in server.get("/docs").text
        assert server.get("/openapi.json").json()["servers"] == [{"url": "/nlp"}]
        assert server.get("/", headers={"accept": "text/html"}).headers["location"] == "/nlp/ui"
        forwarded = {"host": "shop.example.com", "x-forwarded-proto": "https"}
        assert server.get("/docs/", headers=forwarded).headers["location"] == f"{SHOP}/nlp/docs"
        assert server.metrics()["requests_total", "/docs", "200"] == 1
