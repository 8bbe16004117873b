"""The chart's address, on networks that have one IP family or both. Each is a namespace with only loopback."""

import os
import sys

import pytest

from tests.deploy.pods import pod_of
from tests.support import ROOT, run

pytestmark = pytest.mark.integration

NETWORKS = {
    "ipv4": ("echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6", ["127.0.0.1"]),
    "ipv6": ("ip address delete 127.0.0.1/8 dev lo", ["[::1]"]),
    "both": ("true", ["127.0.0.1", "[::1]"]),
    "no ipv6 in the kernel": ("true", ["127.0.0.1"]),
}
CALLER = """
import sys, grpc
from open_inference.grpc import protocol, service
from tests.support import serving
with serving("--port=8000", "--grpc-port=8001", "--workers=2") as server:
    for host in sys.argv[1:]:
        with grpc.insecure_channel(f"{host}:8001", [("grpc.enable_http_proxy", 0)]) as channel:
            live = service.GRPCInferenceServiceStub(channel).ServerLive(protocol.ServerLiveRequest(), timeout=10).live
        print(host, server.post(f"http://{host}:8000/predict", json={"text": "a"}).status_code, live)
"""
# As after booting with ipv6.disable=1: a seccomp filter makes socket(AF_INET6, ...) fail, in child processes too.
WITHOUT_IPV6 = """
import ctypes, errno, platform, socket, struct
LOAD, SKIP_UNLESS, RETURN, FAIL, ALLOW = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
call = {"x86_64": 41, "aarch64": 198}[platform.machine()]
steps = [(LOAD, 0, 0, 0), (SKIP_UNLESS, 0, 3, call), (LOAD, 0, 0, 16), (SKIP_UNLESS, 0, 1, socket.AF_INET6)]
steps += [(RETURN, 0, 0, FAIL | errno.EAFNOSUPPORT), (RETURN, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)))  # PR_SET_SECCOMP
assert not socket.has_dualstack_ipv6()
"""


@pytest.mark.parametrize("network", NETWORKS)
def test_http_and_grpc_answer_on_every_family_that_the_pod_has(network):
    variables = {each["name"]: each["value"] for each in pod_of({})["containers"][0]["env"]}
    set_up, hosts = NETWORKS[network]
    inside = ["unshare", "--net", "sh", "-c", f'ip link set lo up && {set_up} && exec "$@"', "sh"]
    environment = os.environ | {"TEXTCNN_HOST": variables["TEXTCNN_HOST"]}
    program = WITHOUT_IPV6 * (network == "no ipv6 in the kernel") + CALLER
    answers = run(*inside, sys.executable, "-c", program, *hosts, env=environment, cwd=ROOT)
    assert answers.splitlines() == [f"{host} 200 True" for host in hosts]
