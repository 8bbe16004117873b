"""The rendered containers, run as processes."""

import hashlib
import http.server
import random
import shutil
import subprocess
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import islice, product
from string import ascii_lowercase
from types import SimpleNamespace

import grpc
import httpx2
import pytest
import yaml
from open_inference.grpc import protocol
from open_inference.grpc.service import GRPCInferenceServiceStub

from tests.deploy.pods import CHART, by_kind, pod_of, probe, process_for, render, running
from tests.support import (
    NEXT_WEEK,
    ROOT,
    answers,
    background,
    free_port,
    invoke,
    post_bytes,
    serving,
    steady_load,
    wait_until,
)
from textcnn_model.architecture.network_file import DEFAULT_EMBEDDING_DIM
from textcnn_model.bundle.files import Bundle
from textcnn_model.runtime.memory import memory_to_serve, vocabulary_size_of
from textcnn_model.training.recipe import Recipe
from textcnn_service.server.processes.sizing import workers_that_fit

pytestmark = pytest.mark.integration
PROBES = ("startupProbe", "livenessProbe", "readinessProbe")


def example(name):
    return yaml.safe_load((ROOT / "deploy" / "examples" / name).read_text())


def test_with_keys_the_probes_and_helms_test_pass_and_a_drain_fits_the_grace_period(tmp_path):
    objects = by_kind(render({"apiKeys": {"secretName": "keys"}, "grpc": {"enabled": True}, "drainSeconds": 2}))
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    [container], [test] = pod["containers"], objects["Pod"]["spec"]["containers"]
    assert test["args"] == [f"http://{objects['Service']['metadata']['name']}:80"]
    with running(container, tmp_path, secret="one, two\n") as server:
        assert [probe(server, container, kind) for kind in PROBES] == [True] * 3
        assert (server.post("/predict").status_code, bool(server.grpc_address())) == (401, True)
        test["args"] = [str(server.base_url)]
        assert "card_arrival" in subprocess.check_output(**process_for(test, tmp_path, secret="one, two\n"))
        assert subprocess.run(**process_for(test, tmp_path, secret="wrong"), capture_output=True).returncode == 1
        server.process.terminate()
        wait_until(lambda: not probe(server, container, "readinessProbe"))
        assert probe(server, container, "livenessProbe")
        assert server.process.wait(pod["terminationGracePeriodSeconds"]) == 0
    variables = {each["name"]: each.get("value") for each in container["env"]}
    assert pod["terminationGracePeriodSeconds"] > int(variables["TEXTCNN_DRAIN_SECONDS"]) + int(
        variables["TEXTCNN_TIMEOUT"]
    )


def test_the_default_memory_has_room_to_reload_a_model_of_the_default_size_under_load(tmp_path):
    words = ["".join(letters) for letters in islice(product(ascii_lowercase, repeat=4), 0, None, 13)]
    choose = random.Random(0).choices
    rows = [f"{' '.join(choose(words, k=60))},label-{number % 100}" for number in range(6000)]
    (tmp_path / "rows.csv").write_text("\n".join(["text,label", *rows]))
    model, options = (
        tmp_path / "model",
        ["--embeddings=random", f"--embedding-dim={DEFAULT_EMBEDDING_DIM}", "--epochs=1"],
    )
    assert invoke("train", tmp_path / "rows.csv", "--out", model, *options).exit_code == 0
    assert vocabulary_size_of(Bundle.open(model)) >= 0.99 * Recipe.vocabulary_size
    with serving(model) as server, ExitStack() as unread_replies:
        for _ in range(8):
            connection = unread_replies.enter_context(server.connect())
            connection.sendall(post_bytes({"texts": rows}))
            assert connection.recv(8) == b"HTTP/1.1"
        (model / "config.json").touch()
        wait_until(lambda: server.logged("Reloaded"))
        peak = int(server.megabytes() * 2**20)
    limit = int(pod_of({})["containers"][0]["resources"]["limits"]["memory"].removesuffix("Mi")) * 2**20
    assert peak < limit
    # The estimate that chooses the number of workers is no less than the peak, and under one and a half times it.
    assert workers_that_fit([memory_to_serve(Bundle.open(model))], 3 * peak - 1) == 2


@pytest.mark.parametrize("file", ["values.yaml", "values-gpu.yaml"])
def test_a_node_can_be_drained_and_a_pod_goes_on_serving(file):
    objects = by_kind(render({}, f"--values={CHART / file}"))
    evictions = objects["PodDisruptionBudget"]["spec"]["maxUnavailable"]
    assert 0 < evictions < objects["HorizontalPodAutoscaler"]["spec"]["minReplicas"]


def test_a_download_is_served_only_if_its_checksum_is_right(bundle, classifier, tmp_path):
    with tarfile.open(tmp_path / "model.tar.gz", "w:gz") as archive:
        archive.add(bundle, "any/folder")
    checksum = hashlib.sha256((tmp_path / "model.tar.gz").read_bytes()).hexdigest()
    (tmp_path / "models").mkdir()
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as host:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{host.server_port}/model.tar.gz"
        wrong, right = (
            pod_of({"model": {"download": {"url": url, "sha256": each, "name": "tickets"}}})
            for each in ("0" * 64, checksum)
        )
        refusal = subprocess.run(**process_for(wrong["initContainers"][0], tmp_path), capture_output=True)
        assert (refusal.returncode, checksum in refusal.stderr, list((tmp_path / "models").iterdir())) == (1, True, [])
        subprocess.check_call(**process_for(right["initContainers"][0], tmp_path))
        host.shutdown()
    with running(right["containers"][0], tmp_path) as server:
        assert server.get("/models/tickets").json()["version"] == classifier.version


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"replicas": 3}, "replicas"),
        ({"model": {"download": {"url": "https://example.com/model.tar"}}}, "needs model.download.sha256"),
        ({"model": {"volume": {"emptyDir": {}}}}, "needs model.path"),
        ({"model": {"path": "/a", "download": {"url": "https://example.com/a", "sha256": "0" * 64}}}, "not both"),
    ],
)
def test_a_slip_in_the_values_is_refused(values, cause):
    result = subprocess.run(
        ["helm", "template", CHART, "--values=-"], input=yaml.safe_dump(values), capture_output=True, text=True
    )
    assert (result.returncode, cause in result.stderr) == (1, True)


def test_a_rolling_update_behind_a_proxy_fails_no_request(bundle, tmp_path):
    """The test plays the controllers. As on a cluster, the proxy hears late that a pod is leaving."""
    shutil.copytree(bundle, tmp_path / "models" / "tickets")
    on_a_volume = {"model": {"volume": {"emptyDir": {}}, "path": "tickets"}}
    [old_container], [new_container] = (
        pod_of(each | {"grpc": {"enabled": True}})["containers"] for each in ({}, on_a_volume)
    )
    routes, port, grpc_port = tmp_path / "routes.yaml", free_port(), free_port()

    def set_endpoints(*servers):
        service = {"loadBalancer": {"servers": [{"url": str(each.base_url)} for each in servers]}}
        router = {"rule": "PathPrefix(`/`)", "service": "pods", "entryPoints": ["web"]}
        # gRPC is balanced by the connection, as a Service does it.
        tcp_service = {"loadBalancer": {"servers": [{"address": each.grpc_address()} for each in servers]}}
        tcp_router = {"rule": "HostSNI(`*`)", "service": "pods", "entryPoints": ["grpc"]}
        config = {
            "http": {"routers": {"all": router}, "services": {"pods": service}},
            "tcp": {"routers": {"all": tcp_router}, "services": {"pods": tcp_service}},
        }
        routes.with_name("next").write_text(yaml.safe_dump(config))
        routes.with_name("next").replace(routes)

    def call_over_grpc():
        """Fails if any call does."""
        with grpc.insecure_channel(f"127.0.0.1:{grpc_port}") as channel:
            while old.process.poll() is None:
                GRPCInferenceServiceStub(channel).ServerLive(protocol.ServerLiveRequest())
            return GRPCInferenceServiceStub(channel).ModelReady(protocol.ModelReadyRequest(name="tickets")).ready

    def last_models():
        return {reply.json()["model"] for reply in replies[-50:]}

    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        old = stack.enter_context(running(old_container, tmp_path))
        set_endpoints(old)
        options = [f"--entrypoints.web.address=127.0.0.1:{port}", f"--providers.file.filename={routes}"]
        stack.enter_context(
            background(
                "traefik",
                *options,
                f"--entrypoints.grpc.address=127.0.0.1:{grpc_port}",
                "--global.checknewversion=false",
            )
        )
        proxy = SimpleNamespace(base_url=f"http://127.0.0.1:{port}")
        wait_until(lambda: answers(f"{proxy.base_url}/readyz"))
        with steady_load(proxy, {"texts": ["I was charged twice"] * 20, "top_k": 1}, callers=8) as replies:
            over_grpc = pool.submit(call_over_grpc)
            new = stack.enter_context(running(new_container, tmp_path))
            assert probe(new, new_container, "readinessProbe")
            set_endpoints(old, new)
            wait_until(lambda: last_models() == {"demo", "tickets"})
            old.process.terminate()
            time.sleep(2)
            set_endpoints(new)
            assert old.process.wait(60) == 0
            assert over_grpc.result()
            count = len(replies)
            wait_until(lambda: len(replies) > count + 100)
    assert {reply.status_code if isinstance(reply, httpx2.Response) else reply for reply in replies} == {200}
    assert last_models() == {"tickets"}


def test_the_job_example_scores_a_file(router, tmp_path):
    shutil.copytree(router, tmp_path / "data" / "models" / "router")
    shutil.copy(NEXT_WEEK, tmp_path / "data" / "tickets.csv")
    [container] = example("score-job.yaml")["spec"]["template"]["spec"]["containers"]
    assert "Wrote 120 rows" in subprocess.check_output(**process_for(container, tmp_path))


def test_the_inference_service_example_serves_under_its_own_name(router, tmp_path):
    shutil.copytree(router, tmp_path / "mnt" / "models" / "router")
    service = example("inference-service.yaml")
    [container] = service["spec"]["predictor"]["containers"]
    with running(container, tmp_path) as server:
        assert probe(server, container, "readinessProbe")
        assert server.post(f"/v1/models/{service['metadata']['name']}:predict", json={"instances": ["a"]}).is_success
