"""A real S3-compatible server, behind a relay that a test can cut."""

import json
import os
import socket
import socketserver
import threading
import uuid
from contextlib import suppress

import pyarrow.fs
import pytest

from tests.support import background, wait_until

KEY, SECRET = "the-access-key", "the-secret-key"
_PORT, _RELAY_PORT = 8333, 8334  # The namespace is ours alone.


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 128
    requests_left = float("inf")


class _Pass(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", _PORT)) as store:
            threading.Thread(target=self._copy, args=(store, self.request), daemon=True).start()
            self._copy(self.request, store)

    def _copy(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**18):
                self.server.requests_left -= data.startswith((b"GET /", b"PUT /", b"HEAD /", b"POST /"))
                if self.server.requests_left < 0:
                    break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


@pytest.fixture(scope="session")
def _running(tmp_path_factory):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these through make integration"
    folder = tmp_path_factory.mktemp("store")
    identity = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    options = [f"-dir={folder}", "-ip=127.0.0.1", "-s3", f"-s3.port={_PORT}", f"-s3.config={folder}/s3.json"]
    options += ["-master.volumeSizeLimitMB=64", "-volume.max=200", "-volume.minFreeSpace=0"]
    with background("weed", "server", *options, cwd=folder), Relay(("127.0.0.1", _RELAY_PORT), _Pass) as relay:
        os.environ.update(
            AWS_ACCESS_KEY_ID=KEY,
            AWS_SECRET_ACCESS_KEY=SECRET,
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{_RELAY_PORT}",
            AWS_EC2_METADATA_DISABLED="true",
        )
        direct = pyarrow.fs.S3FileSystem(endpoint_override=f"http://127.0.0.1:{_PORT}", allow_bucket_creation=True)

        def is_ready():
            with suppress(OSError):
                direct.create_dir("data")
                with direct.open_output_stream("data/ready") as stream:
                    stream.write(b"x" * 10_000)
                return True

        wait_until(is_ready, 120)
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield direct, relay
        relay.shutdown()


@pytest.fixture
def relay(_running):
    _running[1].requests_left = float("inf")
    return _running[1]


class Store:
    """A folder of the test's own, reached without the product's code."""

    def __init__(self, direct):
        self._direct, self._folder = direct, f"data/{uuid.uuid4().hex}"

    def __truediv__(self, name):
        return f"s3://{self._folder}/{name}"

    def put(self, name, content):
        with self._direct.open_output_stream(f"{self._folder}/{name}", compression=None) as stream:
            stream.write(content)
        return self / name

    def get(self, name):
        with self._direct.open_input_file(f"{self._folder}/{name}") as file:
            return file.read()

    def names(self):
        found = self._direct.get_file_info(pyarrow.fs.FileSelector(self._folder, True, recursive=True))
        return sorted(each.path.removeprefix(f"{self._folder}/") for each in found if each.is_file)


@pytest.fixture
def store(_running, relay):
    return Store(_running[0])
