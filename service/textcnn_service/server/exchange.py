"""One HTTP request, from its arrival to its reply."""

import re
from collections.abc import Sequence
from time import perf_counter

from starlette.types import Receive, Scope, Send

from textcnn_service.server.batcher import Job
from textcnn_service.server.protocol import Connection, new_request_id

_is_request_id = re.compile(rb"[\w.:=+/-]{1,128}").fullmatch


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.started = perf_counter()
        self.scope, self.receive, self.send = scope, receive, send
        self.connection: Connection = scope["state"]["connection"]
        self.route, self.status = "other", 500
        self.job: Job | None = None
        self.id = self.content_encoding = self.content_length = b""
        for name, value in scope["headers"]:
            if name == b"content-length":
                self.content_length = value
            elif name == b"x-request-id" and _is_request_id(value):
                self.id = value
            elif name == b"content-encoding":
                self.content_encoding = value.lower()
        self.id = self.id or new_request_id()

    async def reply(self, status: int, body: bytes, more: Sequence[bytes] = (), headers: bytes = b"") -> None:
        self.status = status
        await self.connection.reply(status, self.id, headers, body, more)
