"""One HTTP request's ASGI messages, in and out."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from starlette.types import Message, Receive, Scope, Send

from textcnn_model.errors import TextCNNError
from textcnn_service.server.context import Headers, RequestContext
from textcnn_service.server.errors import CallerLeftError

# The key in an ASGI scope under which `HttpProtocol` says why it has stopped reading the request.
FAILURE = "textcnn.failure"
PIECE_BYTES = 2**16
_LINGER_SECONDS = 5


class HttpRequest(RequestContext, kw_only=True):
    scope: Scope
    _receive: Receive
    _send: Send
    content_length: int
    more_body: bool
    has_read: bool = False
    has_replied: bool = False
    needs_end: bool = False
    hold_seconds: float = 0  # How long after the reply to keep the connection's next request waiting.

    @classmethod
    def of(cls, scope: Scope, receive: Receive, send: Send) -> Self:
        path, prefix, headers = scope["path"], scope.get("root_path"), dict(scope["headers"])
        if prefix and path.startswith(f"{prefix}/"):
            path = path.removeprefix(prefix)
        length = int(headers.get(b"content-length", 0))
        return cls(
            scope["method"],
            scope.get("scheme", "http"),
            path,
            headers,
            scope=scope,
            _receive=receive,
            _send=send,
            content_length=length,
            more_body=length > 0 or b"transfer-encoding" in headers,
        )

    async def read(self) -> bytes:
        """The next chunk of the body."""
        message = await self._receive()
        self.has_read, self.more_body = True, message.get("more_body", False)
        if FAILURE in self.scope:
            self.more_body = False
            raise self.scope.pop(FAILURE)
        if message["type"] == "http.disconnect":
            raise CallerLeftError
        chunk: bytes = message.get("body", b"")
        return chunk

    async def receive(self) -> Message:
        """For FastAPI's routes."""
        message = await self._receive()
        self.has_read, self.more_body = True, message.get("more_body", False)
        return message

    async def disconnected(self) -> None:
        # Only once: a middleware that has read the body may repeat it for ever, without yielding to the event loop.
        if (await self._receive())["type"] != "http.disconnect":
            await super().disconnected()

    async def send(self, message: Message) -> None:
        """For FastAPI's routes."""
        if message["type"] == "http.response.start":
            message = self._start(message["status"], list(message.get("headers", ())))
        elif message["type"] == "http.response.body" and self.more_body and not message.get("more_body"):
            message, self.needs_end = {**message, "more_body": True}, True
        await self._send(message)

    async def reply(self, status: int, headers: Headers, body: Sequence[bytes], stall_seconds: float) -> None:
        """A large body goes in pieces, and is dropped if one of them is not read within `stall_seconds`."""
        length, keep_open = sum(map(len, body)), self.more_body or self.hold_seconds > 0
        await self._send(self._start(status, [*headers, (b"content-length", b"%d" % length)]))
        if length <= PIECE_BYTES:
            await self._send({"type": "http.response.body", "body": b"".join(body), "more_body": keep_open})
            self.needs_end = keep_open
            return
        loop = asyncio.get_running_loop()
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as stall:
                for piece in (part[at : at + PIECE_BYTES] for part in body for at in range(0, len(part), PIECE_BYTES)):
                    stall.reschedule(loop.time() + stall_seconds)
                    await self._send({"type": "http.response.body", "body": piece, "more_body": True})
                await self._send({"type": "http.response.body"})

    async def end(self) -> None:
        """Complete a reply that was sent but left open. The connection's next request waits until then."""
        # Closing while the caller is still sending would reset the connection, and it would never see the reply.
        with suppress(TimeoutError, TextCNNError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while self.more_body:
                    await self.read()
        await asyncio.sleep(self.hold_seconds)
        await self._send({"type": "http.response.body"})

    def _start(self, status: int, headers: Headers) -> Message:
        self.status, self.has_replied = status, True
        headers.append((b"x-request-id", self.id))
        # A caller that was waiting for "100 Continue" may or may not send its body now.
        if self.more_body and not self.has_read and b"expect" in self.headers:
            headers.append((b"connection", b"close"))
        return {"type": "http.response.start", "status": status, "headers": headers}
