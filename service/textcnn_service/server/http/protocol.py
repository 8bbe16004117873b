"""What `textcnn serve` adds to uvicorn's HTTP protocol.

That is limits on slow, oversized and deeply pipelined requests, errors as JSON, and the body of a request that offers
HTTP/2. It relies on uvicorn's private parts, so read it again before raising the cap on uvicorn's version.
"""

import asyncio
import socket
from typing import Any, Literal, cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from textcnn_service.server.errors import HeadTooLargeError, MalformedRequestError, TooSlowError
from textcnn_service.server.http.request import FAILURE, PIECE_BYTES

Phase = Literal["idle", "arriving", "working", "unread"]

_MAX_HEAD_BYTES = 2**16
_MAX_PIPELINE = 256


class HttpProtocol(HttpToolsProtocol):
    _next: asyncio.Future[RequestResponseCycle | None]  # None once the connection is lost.
    _running: RequestResponseCycle | None = None
    _held_head: Any = None
    _head_bytes = 0  # Trailers are counted too.
    _reading_stopped = False
    _last_seen: tuple[Phase | None, object] = None, None
    _unchanged_since = 0.0

    async def answer_requests(self) -> None:
        """Until the connection is lost. uvicorn starts a task for each request, which would cost a short text 3%."""
        while (self in self.connections or self._next.done()) and (cycle := await self._next):
            self._next = self.loop.create_future()
            await cycle.run_asgi(self.app)

    def phase(self) -> Phase:
        if self.flow.write_paused or self.transport.get_write_buffer_size():
            return "unread"
        if self.cycle and not self.cycle.response_complete:
            return "arriving" if self.cycle.more_body and not self.pipeline else "working"
        return "idle" if self.scope is (self.cycle and self.cycle.scope) else "arriving"

    def check_progress(self, now: float, timeout: float) -> None:
        """Time out a stalled connection. This is called once a second, as a timer for each request would cost 5%."""
        phase, (last_phase, last_scope) = self.phase(), self._last_seen
        limit = self.timeout_keep_alive if phase == "idle" else timeout
        if phase != last_phase or self.scope is not last_scope:
            self._last_seen, self._unchanged_since = (phase, self.scope), now
        elif phase != "working" and now - self._unchanged_since >= limit:
            if phase == "arriving" and not self._reading_stopped:
                self._fail(TooSlowError(timeout))
            else:
                self.close()

    def close(self) -> None:
        self.transport.close()
        # Closing waits for the caller to read what is left, or to end TLS, and it may never do so.
        self.loop.call_later(1, self.transport.abort)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._next = self.loop.create_future()
        # The kernel would otherwise take megabytes at a time, and a slow reader would look like a stalled one.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, PIECE_BYTES)

    def connection_lost(self, exc: Exception | None) -> None:
        # uvicorn tells only the last request that arrived, which in a pipeline is not the one being answered.
        self.cycle = self._running or self.cycle
        self.pipeline.clear()
        super().connection_lost(exc)
        if not self._next.done():
            self._next.set_result(None)
        self._running = self.cycle = None  # type: ignore[assignment]  # Each refers back to this connection.

    def resume_writing(self) -> None:
        super().resume_writing()
        self._last_seen = None, None  # The caller is reading.

    def data_received(self, data: bytes | memoryview) -> None:
        while data and not self._reading_stopped:
            self._head_bytes += len(data)  # Reset whenever the parser gets past the head.
            try:
                self.parser.feed_data(data)
                data = b""
            except httptools.HttpParserUpgrade as upgrade:
                data = self._head_without_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError:
                self._fail(MalformedRequestError("the request is not valid HTTP, or has no Host header"))
            if self._head_bytes > _MAX_HEAD_BYTES:
                self._fail(HeadTooLargeError(f"headers are limited to {_MAX_HEAD_BYTES:,} bytes"))

    def on_headers_complete(self) -> None:
        if self.cycle and not self.cycle.keep_alive:
            raise httptools.HttpParserError("the connection ends with the request before this one")
        HttpToolsProtocol.on_headers_complete(self)  # `super()` is slow in Python 3.11.
        self._head_bytes, self.headers = 0, []  # Trailers must not be added to the headers.
        if len(self.pipeline) >= _MAX_PIPELINE and self.cycle.scope is self.scope:
            self.cycle.keep_alive = False

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        HttpToolsProtocol.on_body(self, body)

    def on_response_complete(self) -> None:
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():  # `check_progress` takes the place of uvicorn's keep-alive timer.
            self.flow.resume_reading()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._running = cycle
        if cycle.keep_alive and cycle.scope["method"] == "POST":
            cycle.send = self._send  # type: ignore[method-assign]
        self._next.set_result(cycle)

    async def _send(self, message: Any) -> None:
        """Send a small reply in one write. uvicorn takes two, which would make a short text cost a third more."""
        cycle, head, self._held_head = self._running, self._held_head, None
        if cycle is None:
            return
        status = None if cycle.more_body else message.get("status")
        if status == 429:  # The app may keep this reply open to slow the caller down.
            self.flow.pause_reading()
        if status == 200:
            self._held_head = message
        elif head and cycle.keep_alive and not (message.get("more_body") or self.flow.write_paused):
            lines = map(b": ".join, cycle.default_headers + head["headers"])
            self.transport.write(b"\r\n".join((b"HTTP/1.1 200 OK", *lines, b"", message["body"])))
            cycle.response_started = cycle.response_complete = True
            self.on_response_complete()
        else:
            for each in filter(None, (head, message)):
                await RequestResponseCycle.send(cycle, each)

    def _should_upgrade(self) -> bool:
        """This makes uvicorn skip any request with an Upgrade header, so that `data_received` can parse it again."""
        return True

    def _head_without_upgrade(self) -> bytes:
        """Java's client offers HTTP/2 with every request, and the parser then skips the body. So parse it again."""
        headers = [b"%s: %s\r\n" % header for header in self.scope["headers"] if header[0] != b"upgrade"]
        if (method := self.parser.get_method()) == b"CONNECT":
            self._fail(MalformedRequestError("this server is not a proxy"))
            return b""
        start = b"%s %s HTTP/%s\r\n" % (method, self.url, self.parser.get_http_version().encode())
        self.parser = httptools.HttpRequestParser(self)
        return b"".join([start, *headers, b"\r\n"])

    def _fail(self, failure: Exception) -> None:
        """Stop reading. The app replies with this error, once it has answered the earlier requests."""
        if self._reading_stopped:
            return
        self._reading_stopped = True
        if not self.cycle or self.cycle.response_complete or not self.cycle.more_body:
            if self.cycle and not self.cycle.keep_alive:
                return
            # No request is in progress, so make one up for the app to refuse.
            self.parser = httptools.HttpRequestParser(self)
            self.parser.feed_data(b"GET /unreadable HTTP/1.0\r\n\r\n")
        cast(dict[str, object], self.cycle.scope)[FAILURE], self.cycle.keep_alive = failure, False
        self.cycle.message_event.set()
