import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support import SMALL, TICKETS, invoke, serving, wait_until
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.read_options import ReadOptions
from textcnn_service.server.telemetry.drift import divergence


def test_metrics_count_requests_and_texts_under_fixed_labels(server):
    before = server.metrics()
    for _ in range(4):  # Each on a new connection, and so on both workers.
        body = {"texts": ["refund ᚠ", "", "refund " * 20_000]}
        server.post("/models/tickets/predict", json=body, headers={"connection": "close"})
    server.post("/models/secret/predict", json={"text": "a"})
    server.get("/secret")
    # A request is counted just after its reply is sent, and the other worker may not have got that far.
    answered = "request_duration_seconds_count", "/models/{name}/predict"
    wait_until(lambda: server.metrics()[answered] - before.get(answered, 0) >= 5)
    after = server.metrics()
    expected = {
        ("requests_total", "/models/{name}/predict", "200"): 4,
        ("requests_total", "/models/{name}/predict", "404"): 1,
        ("requests_total", "other", "404"): 1,
        ("request_duration_seconds_count", "/models/{name}/predict"): 5,
        ("queue_duration_seconds_count", "tickets"): 4,
        ("batch_size_sum", "tickets"): 12,
        ("confidence_count", "tickets"): 12,
        ("text_tokens_sum", "tickets"): 4 * (2 + 16_384),
        ("text_tokens_bucket", "3.0", "tickets"): 8,
        ("unknown_tokens_total", "tickets"): 4,
        ("truncated_texts_total", "tickets"): 4,
        ("abstentions_total", "tickets"): 4,
        ("batch_size_sum", "demo"): 0,
    }
    assert {key: after[key] - before.get(key, 0) for key in expected} == expected
    stages = [after[f"{stage}_duration_seconds_sum", "tickets"] for stage in ("tokenize", "inference", "batch")]
    assert 0 < min(stages) < stages[0] + stages[1] < stages[2]
    assert "secret" not in str(after)


@pytest.mark.integration
def test_promtool_accepts_the_metrics(server):
    server.post("/models/demo/predict", json={"texts": ["my card"] * 200})
    scrape = server.get("/metrics").text
    result = subprocess.run(["promtool", "check", "metrics"], input=scrape, capture_output=True, text=True)
    assert (result.returncode, result.stderr, "textcnn_drift_score{" in scrape) == (0, "", True)


def test_drift_rises_with_strange_traffic_and_forgets_it(tmp_path):
    header, *lines = TICKETS.read_text().splitlines(keepends=True)
    training, dev, bundle = tmp_path / "training.csv", tmp_path / "dev.csv", tmp_path / "tickets"
    training.write_text("".join([header, *lines[:-15]]))
    dev.write_text("".join([header, *lines[-15:]]))
    assert invoke("train", training, "--dev", dev, "--out", bundle, *SMALL).exit_code == 0
    usual = [example.text for example in read_labelled(dev, ReadOptions()).examples]
    strange = ["the film is a slow and very long evening of nothing much at all " * 5]
    with serving(bundle, "--workers=2", "--drift-window=2", client={"headers": {"connection": "close"}}) as server:

        def drift_after(texts):
            """NaN while there is too little to compare."""
            server.post("/predict", json={"texts": texts}).raise_for_status()
            return server.metrics().get(("drift_score", "tickets"), np.nan)

        assert np.isnan(drift_after(strange * 5))
        # Texts are counted just after their reply is sent, and the other worker may be asked before that.
        wait_until(lambda: drift_after(usual * 50) < 0.02)
        wait_until(lambda: drift_after(strange * 3000) > 0.3)
        wait_until(lambda: drift_after(usual * 5) < 0.02)


def test_chance_alone_is_not_drift():
    random = np.random.default_rng(0)
    shares = random.dirichlet(np.ones(77) * 5)
    assert max(divergence(random.multinomial(1000, shares), random.multinomial(200, shares)) for _ in range(50)) < 0.05
    assert divergence([1000, 0], [0, 1000]) == pytest.approx(1, abs=0.01)


def test_the_log_is_json_and_quiet_about_requests_by_default(bundle):
    with serving(bundle) as server:
        server.post("/predict", json={"text": "refund"})
        entries = list(map(json.loads, server.whole_log().splitlines()))
    assert all(entry.keys() >= {"time", "level", "message", "pid"} for entry in entries)
    assert not any("request_id" in entry for entry in entries)


def test_traces_continue_the_callers_and_reach_a_collector(bundle):
    exports = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            exports.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()

    trace_id = "4bf92f3577b34da6a3ce929d0e0e4736"
    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        variables = {
            **{name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")},
            "OTEL_TRACES_EXPORTER": "OTLP",
            "OTEL_PROPAGATORS": "tracecontext,b3",
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}",
        }
        with serving(bundle, "--workers=2", "--access-log", env=variables) as server:
            server.get("/healthz")
            headers = {"traceparent": f"00-{trace_id}-00f067aa0ba902b7-01"}
            server.post("/predict?secret", json={"text": "secret"}, headers=headers)
        collector.shutdown()
    [resource] = [each for export in exports for each in ExportTraceServiceRequest.FromString(export).resource_spans]
    *stages, request = resource.scope_spans[0].spans
    assert [span.name for span in (request, *stages)] == ["POST /predict", "queue", "tokenize", "inference"]
    assert request.trace_id.hex() == trace_id == server.logged("POST")[0]["trace_id"]
    assert all(span.parent_span_id == request.span_id for span in stages)
    assert request.start_time_unix_nano < stages[0].start_time_unix_nano < request.end_time_unix_nano
    assert b"secret" not in b"".join(exports)
    assert [entry["message"][-2:] for entry in server.logged("OTEL_PROPAGATORS")] == ["b3"]
