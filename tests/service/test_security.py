import os
import ssl

import httpx2
import pytest
import trustme

from tests.support import invoke, serving, textcnn

BODY = {"text": "my secret refund"}
GUARDED = ["/models", "/models/tickets", "/docs", "/openapi.json", "/ui", "/ui/page.js", "/nope", "/healthz/../models/"]


def test_keys_guard_every_route_but_probes_and_metrics_and_are_never_reported(bundle, tmp_path):
    (tmp_path / "keys").write_bytes("\ufeff# Rotated monthly\r\nsecret-in-file \r\n\r\n".encode())
    variables = os.environ | {"TEXTCNN_API_KEYS": "secret-one, secret-two"}
    with serving(bundle, "--api-key-file", tmp_path / "keys", "--access-log", "--workers=2", env=variables) as server:
        assert {server.get(path).status_code for path in GUARDED} == {401}
        assert {server.get(path).status_code for path in ("/healthz", "/readyz", "/metrics")} == {200}
        for offer in ("", "Bearer", "Bearer secret", "Bearer # Rotated monthly", "Basic !!!", "secret-one", "Bearer é"):
            assert server.post("/predict", json=BODY, headers={"authorization": offer.encode()}).status_code == 401
        assert server.post("/predict", json=BODY, headers={"authorization": "bearer secret-two"}).is_success
        assert server.post("/predict?secret-one", json=BODY, headers={"x-api-key": "secret-in-file"}).is_success
        assert server.get("/ui", auth=("anyone", "secret-one")).is_success
        assert server.post("/models/secret/predict", json={"secret": 1}, auth=("", "secret-one")).status_code == 404
        assert "secret" not in server.get("/metrics").text + str([worker.cmdline() for worker in server.workers()])
        assert "secret" not in server.whole_log()
        assert [entry["texts"] for entry in server.logged("POST /predict 200")] == [1, 1]


def test_keys_that_failed_to_arrive_do_not_leave_the_server_open(tmp_path, monkeypatch):
    (tmp_path / "keys").write_text("\n")
    assert "there are none" in invoke("serve", "--api-key-file", tmp_path / "keys").stderr
    monkeypatch.setenv("TEXTCNN_API_KEYS", "")
    assert "there are none" in invoke("serve").stderr


@pytest.mark.parametrize("workers", [1, 2])
def test_tls_with_client_certificates(bundle, tmp_path, workers):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    known, stranger = (ssl.create_default_context(cafile=tmp_path / "ca.pem") for _ in range(2))
    authority.issue_cert("client.example").configure_cert(known)
    tls = ["--ssl-certfile", tmp_path / "server.pem", "--ssl-ca-certs", tmp_path / "ca.pem", "--ssl-cert-reqs=2"]
    with serving(bundle, *tls, f"--workers={workers}", client={"verify": known}) as server:
        with pytest.raises(httpx2.TransportError):
            httpx2.get(f"{server.base_url}/healthz", verify=stranger, trust_env=False)
        assert server.base_url.scheme == "https"
        assert len(server.post("/predict", json={"texts": ["refund"] * 9000}).json()["predictions"]) == 9000
        assert "Traceback" not in server.whole_log()


def test_a_bad_certificate_gives_a_clear_error(bundle):
    result = textcnn("serve", bundle, "--port=0", "--workers=2", "--ssl-certfile", bundle / "config.json", text=True)
    assert result.stderr.splitlines()[-1].startswith("Error: cannot set up TLS")
