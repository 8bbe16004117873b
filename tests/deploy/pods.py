"""Render the chart, and do on this machine what a kubelet would do with a pod."""

import signal
import subprocess
from contextlib import contextmanager

import httpx2
import yaml

from tests.support import ROOT, USER_ENVIRONMENT, Server, free_port, run

CHART = ROOT / "deploy" / "chart"
_MOUNTS = ("/models", "/mnt/models", "/data")


def render(values, *options):
    return run("helm", "template", "tickets", CHART, "--values=-", *options, input=yaml.safe_dump(values))


def by_kind(manifests):
    return {each["kind"]: each for each in yaml.safe_load_all(manifests) if each}


def pod_of(values):
    return by_kind(render(values))["Deployment"]["spec"]["template"]["spec"]


def process_for(container, root, secret=None):
    """Its own command and variables, with its volumes under `root`, and its ports swapped for free ones on loopback."""
    arguments = [f"{root}{each}" if each.startswith(_MOUNTS) else each for each in container["args"]]
    variables = {each["name"]: each.get("value", secret) for each in container.get("env", [])}
    ports = {str(each["containerPort"]): str(free_port()) for each in container.get("ports", [])}
    variables.setdefault("TEXTCNN_PORT", "8000")
    variables |= {name: ports.get(value, value) for name, value in variables.items() if name.endswith("_PORT")}
    environment = USER_ENVIRONMENT | variables | {"TEXTCNN_HOST": "127.0.0.1"}
    return {"args": [*container.get("command", ["textcnn"]), *arguments], "env": environment, "text": True}


@contextmanager
def running(container, root, secret=None):
    with subprocess.Popen(**process_for(container, root, secret), stderr=subprocess.PIPE) as process:
        try:
            with Server(process) as server:
                yield server
        finally:
            process.send_signal(signal.SIGINT)
        server.whole_log()


def probe(server, container, kind):
    """Whether it passes, by Kubernetes' rule."""
    target = container[kind]["httpGet"]
    http_port = container["ports"][0]
    assert target["port"] in (http_port.get("name"), http_port["containerPort"])
    return 200 <= httpx2.get(f"{server.base_url}{target['path']}", trust_env=False).status_code < 400
