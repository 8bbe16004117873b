"""One request, from its arrival to its reply."""

import re
from collections.abc import Awaitable
from time import perf_counter

from starlette.types import Receive, Scope, Send

from textcnn_service.server.batcher import Job
from textcnn_service.server.protocol import JSON, Connection, new_request_id

_is_request_id = re.compile(rb"[\w.:=+/-]{1,128}").fullmatch


class Exchange:
    """Over gRPC too, `scope` has a method, a scheme, a path and headers, and `status` is HTTP's."""

    route, status = "other", 500
    model = model_version = ""  # As they were asked for.
    job: Job | None = None
    content_encoding = content_length = b""
    json_length: int | None = None  # Where binary tensors begin.

    def __init__(self, scope: Scope) -> None:
        self.started, self.scope = perf_counter(), scope
        request_id = b""
        for name, value in scope["headers"]:
            if name == b"content-length":
                self.content_length = value
            elif name == b"x-request-id" and _is_request_id(value):
                request_id = value
            elif name == b"content-encoding":
                self.content_encoding = value.lower()
            elif name == b"inference-header-content-length" and value.isdigit() and scope["path"].startswith("/v2/"):
                self.json_length = int(value[:18])
        self.id = request_id or new_request_id()


class HttpExchange(Exchange):
    reply_headers = JSON

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        super().__init__(scope)
        self.receive, self.send = receive, send
        self.connection: Connection = scope["connection"]

    def reply(self, status: int, body: list[bytes]) -> Awaitable[None]:
        self.status = status
        return self.connection.reply(status, self.id, self.reply_headers, body)
