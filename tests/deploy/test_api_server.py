"""The chart, in a real Kubernetes control plane. There is no node, so pods are admitted and never start."""

import json
import secrets
import subprocess
from contextlib import ExitStack

import pytest
import trustme
import yaml

from tests.deploy.pods import CHART, render
from tests.support import ROOT, background, free_port, run, wait_until

pytestmark = pytest.mark.integration

EVERYTHING = {
    **{name: {"enabled": True} for name in ("grpc", "networkPolicy", "serviceMonitor", "prometheusRule", "dashboard")},
    "ingress": {"enabled": True, "className": "traefik", "host": "tickets.example.com", "tlsSecretName": "tls"},
    "model": {"download": {"url": "https://example.com/model.tar.gz?a=$(b)", "sha256": "0" * 64}},
    "apiKeys": {"secretName": "keys"},
    "env": [{"name": "TEXTCNN_ACCESS_LOG", "value": "true"}],
    "volumes": [{"name": "more", "emptyDir": {}}],
    "volumeMounts": [{"name": "more", "mountPath": "/more"}],
    "podAnnotations": {"note": "a"},
    "podLabels": {"team": "support"},
    "image": {"repository": "registry.example.com/textcnn", "tag": 20270102},
}
ON_A_VOLUME = {
    "model": {"volume": {"persistentVolumeClaim": {"claimName": "models"}}, "path": "router"},
    "autoscaling": {"enabled": False},
    "ingress": {"enabled": True},
}
GPU = yaml.safe_load((CHART / "values-gpu.yaml").read_text())


def stand_in_definition(kind):
    """The Prometheus Operator's own are not to hand, and this takes any fields."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def apply(manifests, *options):
    return run("kubectl", "apply", "--warnings-as-errors", "--filename=-", *options, input=manifests)


@pytest.fixture(scope="module", autouse=True)
def control_plane(tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex()
    etcd, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    trustme.CA().private_key_pem.write_to_path(folder / "key")
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    cluster = {"server": f"https://127.0.0.1:{port}", "certificate-authority": str(folder / "apiserver.crt")}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "config").write_text(yaml.safe_dump(config))
    etcd_options = f"--listen-client-urls {etcd} --advertise-client-urls {etcd} --listen-peer-urls {peer}"
    api_options = (
        f"--etcd-servers {etcd} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port {port} "
        "--endpoint-reconciler-type none --cert-dir . --token-auth-file tokens --authorization-mode RBAC "
        "--service-account-key-file key --service-account-signing-key-file key --service-account-issuer test"
    )
    controllers = (
        "--kubeconfig config --secure-port 0 --leader-elect=false --controllers deployment,replicaset,serviceaccount"
    )
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setenv("KUBECONFIG", str(folder / "config"))
        patch.setenv("HOME", str(folder))
        stack.enter_context(background("etcd", *etcd_options.split(), cwd=folder))
        stack.enter_context(background("kube-apiserver", *api_options.split(), cwd=folder))
        wait_until(lambda: not subprocess.run(["kubectl", "get", "--raw=/readyz"], capture_output=True).returncode, 120)
        stack.enter_context(background("kube-controller-manager", *controllers.split(), cwd=folder))
        run(
            "kubectl",
            "label",
            "namespace",
            "default",
            *(f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")),
        )
        apply(yaml.safe_dump_all(map(stand_in_definition, ("ServiceMonitor", "PrometheusRule"))))
        run("kubectl", "wait", "--for=create", "serviceaccount/default", "--timeout=60s")
        yield


@pytest.mark.parametrize("values", [{}, EVERYTHING, ON_A_VOLUME, GPU], ids=["default", "everything", "volume", "gpu"])
def test_every_object_is_valid_and_restricted(values):
    assert "deployment.apps/tickets-textcnn created" in apply(render(values), "--dry-run=server")


def test_that_check_would_catch_a_pod_that_is_not_restricted():
    with pytest.raises(AssertionError, match="would violate PodSecurity"):
        apply(render({"podSecurityContext": {"seccompProfile": {"type": "Unconfined"}}}), "--dry-run=server")


def test_the_examples_are_valid_and_restricted():
    job, service = (
        (ROOT / "deploy" / "examples" / name).read_text() for name in ("score-job.yaml", "inference-service.yaml")
    )
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "a"},
        "spec": yaml.safe_load(service)["spec"]["predictor"],
    }
    assert apply(f"{job}---\n{yaml.safe_dump(pod)}", "--dry-run=server").count("created") == 2


def test_it_installs_upgrades_rolls_back_and_uninstalls_and_its_pods_are_admitted():
    def images():
        pods = json.loads(run("kubectl", "get", "pods", "--output=json"))["items"]
        return {pod["spec"]["containers"][0]["image"] for pod in pods}

    assert "Serving the demo" in run("helm", "install", "textcnn", CHART, "--set=image.repository=mine,image.tag=1")
    wait_until(lambda: images() == {"mine:1"})
    run("helm", "upgrade", "textcnn", CHART, "--values=-", input=yaml.safe_dump(EVERYTHING))
    wait_until(lambda: images() == {"mine:1", "registry.example.com/textcnn:20270102"})
    run("helm", "rollback", "textcnn")
    assert "uninstalled" in run("helm", "uninstall", "textcnn")
