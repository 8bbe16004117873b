"""What the server knows about one request, whatever its protocol."""

import asyncio
import os
import re
from itertools import count
from time import perf_counter

import msgspec

Headers = list[tuple[bytes, bytes]]

_ID_PREFIX, _id_numbers = os.urandom(8).hex().encode(), count()
_is_request_id = re.compile(rb"[\w.:=+/-]{1,128}").fullmatch


class RequestContext(msgspec.Struct, eq=False):
    """A gRPC call has a method and a path too, and its `status` is the HTTP one."""

    method: str
    scheme: str
    path: str
    headers: dict[bytes, bytes]
    id: bytes = b""
    started: float = msgspec.field(default_factory=perf_counter)
    route: str = "other"
    status: int = 500
    model: str = ""  # As the caller named it.
    wanted_version: str = ""
    # The event-loop iterations that this protocol takes to deliver a request. The batcher waits that long for more.
    loop_iterations_per_request: int = 0

    # The batcher fills these in.
    version: str = ""
    text_count: int | None = None
    queued_at: float = 0
    queue_seconds: float = 0
    tokenize_seconds: float = 0
    inference_seconds: float = 0

    def __post_init__(self) -> None:
        own_id = self.headers.get(b"x-request-id")
        self.id = own_id if own_id and _is_request_id(own_id) else b"%s-%x" % (_ID_PREFIX, next(_id_numbers))

    async def disconnected(self) -> None:
        """Wait until the caller leaves. A protocol that cancels the request's task has no need to override this."""
        await asyncio.Event().wait()
