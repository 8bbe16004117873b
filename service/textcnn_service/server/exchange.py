"""One HTTP request, from its arrival to its reply."""

import os
import re
from collections.abc import Sequence
from itertools import count
from time import perf_counter

from starlette.types import Receive, Scope, Send

from textcnn_service.server.batcher import Job
from textcnn_service.server.protocol import Connection

_is_request_id = re.compile(rb"[\w.:=+/-]{1,128}").fullmatch
_ID_PREFIX, _id_numbers = os.urandom(8).hex().encode(), count()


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
        self.id = self.id or b"%s-%x" % (_ID_PREFIX, next(_id_numbers))

    async def reply(self, status: int, body: bytes, more: Sequence[bytes] = (), headers: bytes = b"") -> None:
        self.status = status
        await self.connection.reply(status, b"x-request-id: %s\r\n%s" % (self.id, headers), body, more)
