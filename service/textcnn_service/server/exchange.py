"""One HTTP request, from its arrival to its reply."""

import os
import re
from itertools import count
from time import perf_counter

import msgspec
from starlette.types import Receive, Scope, Send

from textcnn_service.server.batcher import Job

JSON = (b"content-type", b"application/json")

_is_request_id = re.compile(rb"[\w.:=+/-]{1,128}").fullmatch
_ID_PREFIX, _id_numbers = os.urandom(8).hex().encode(), count()
_BYTES_PER_WRITE = 2**20


class Exchange:
    __slots__ = (
        "content_encoding",
        "content_length",
        "id",
        "job",
        "receive",
        "route",
        "scope",
        "send",
        "started",
        "status",
    )

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.started = perf_counter()
        self.scope, self.receive, self.send = scope, receive, send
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
        self.id = self.id or b"%s-%x" % (_ID_PREFIX, next(_id_numbers))

    async def reply(self, status: int, content: object, headers: tuple[tuple[bytes, bytes], ...] = ()) -> None:
        body, self.status = msgspec.json.encode(content), status
        head = [JSON, (b"content-length", b"%d" % len(body)), (b"x-request-id", self.id), *headers]
        await self.send({"type": "http.response.start", "status": status, "headers": head})
        if len(body) > _BYTES_PER_WRITE:  # Each write waits for the one before, so a slow reader's reply is not copied.
            for start in range(0, len(body), _BYTES_PER_WRITE):
                chunk = body[start : start + _BYTES_PER_WRITE]
                await self.send({"type": "http.response.body", "body": chunk, "more_body": True})
            body = b""
        await self.send({"type": "http.response.body", "body": body})
