"""uvicorn's HTTP protocol, with limits on slow and oversized requests, and a quicker way to reply."""

import asyncio
import time
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, Literal, cast

import httptools
import msgspec
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from textcnn_service.server.schemas import MAX_HEAD_BYTES, ErrorReply

Phase = Literal["idle", "arriving", "working", "unread"]

_JSON_HEAD = b"%sdate: %s\r\ncontent-type: application/json\r\ncontent-length: %d\r\n%s%s\r\n"
_CLOSE = b"connection: close\r\n"
_LAST_CALL_SECONDS = 0.3
_FAREWELL_SECONDS = 1


class Connection(HttpToolsProtocol):
    """An application finds this in its scope, as `state["connection"]`."""

    timed_out = False
    _answering: RequestResponseCycle | None = None  # With pipelining, `cycle` is a later one.
    _head_bytes = 0
    _progress = 0  # Replies, and parts of replies, sent.
    _last_seen: object = None
    _unchanged_since = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.closed: asyncio.Future[None] = self.loop.create_future()
        self.app_state = {"connection": self}
        super().connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._answering:
            self._answering.disconnected = True
        self.app_state = {}
        self.scope = self.cycle = self._answering = cast(Any, None)  # They refer back here, and may hold a body.
        if not self.closed.done():
            self.closed.set_result(None)

    def data_received(self, data: bytes) -> None:
        cycle = self.cycle
        between_requests = cycle is None or not cycle.more_body
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(rest=data[upgrade.args[0] :])
            return
        except httptools.HttpParserError:
            self._hang_up(HTTPStatus.BAD_REQUEST, "the request is not valid HTTP")
        self._head_bytes = self._head_bytes + len(data) if between_requests and self.cycle is cycle else 0
        if self._head_bytes > MAX_HEAD_BYTES:
            self._hang_up(
                HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, f"headers are limited to {MAX_HEAD_BYTES:,} bytes"
            )

    async def reply(self, status: int, headers: bytes, body: bytes, more: Sequence[bytes] = ()) -> None:
        """Send JSON in one write, and any `more` of it in turns. Through ASGI it takes two, and header checks."""
        cycle = self._answering
        if cycle is None or cycle.response_started:
            return
        if self.transport.is_closing():
            cycle.disconnected = True
            return
        cycle.response_started = True
        head = self._head(status, len(body) + sum(map(len, more)), headers, cycle.keep_alive)
        if cycle.scope["method"] == "HEAD":
            body, more = b"", ()
        for part in (head + body, *more):
            if self.flow.write_paused:  # A slow reader's reply is not copied to a buffer.
                await self.flow.drain()
            if self.transport.is_closing():
                break
            self.transport.write(part)
            self._progress += 1
            if more:
                await asyncio.sleep(0)
        cycle.response_complete = True
        if not cycle.keep_alive:
            self.transport.close()
        self.on_response_complete()

    def caller_left(self) -> bool:
        self._resume()  # Or its leaving would go unseen.
        return self.transport.is_closing()

    def rest(self, seconds: float) -> None:
        """Leave the next request unread for a while."""
        if not self.transport.is_closing() and self._phase() == "idle" and time.monotonic() < self.deadline:
            self.flow.pause_reading()
            self.loop.call_later(seconds, self._resume)

    def on_response_complete(self) -> None:
        """As uvicorn's, less its keep-alive timer."""
        self._progress += 1
        if not self.transport.is_closing():
            self.flow.resume_reading()
            if self.pipeline:
                self._start_asgi_task(*self.pipeline.pop())

    def check_progress(self, now: float, timeout: float) -> None:
        """Called once a second. That costs a request nothing, where timers of its own would cost 5%."""
        phase = self._phase()
        limit = self.timeout_keep_alive if phase == "idle" else timeout
        if (phase, self._progress) != self._last_seen:
            self._last_seen, self._unchanged_since = (phase, self._progress), now
        elif phase != "working" and now - self._unchanged_since >= limit:
            self.timed_out = True
            if phase == "arriving":
                self._hang_up(HTTPStatus.REQUEST_TIMEOUT, f"the request did not finish arriving within {timeout:g} s")
            self._close()

    def shutdown(self) -> None:
        """A request may be on its way, or half read. If so it is answered, and told that it is the last."""
        self.retire(0)
        self._resume()
        self.loop.call_later(_LAST_CALL_SECONDS, self._close_if_idle)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._answering = cycle
        super()._start_asgi_task(cycle, app)

    def _should_upgrade(self) -> bool:
        """Has uvicorn leave a request that asks for another protocol to `_decline_upgrade`."""
        return True

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 with every request, and the parser then skips its body. So read it afresh."""
        headers = [b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        if len(headers) == len(self.headers):
            self._hang_up(HTTPStatus.BAD_REQUEST, "this server is not a proxy")
            return
        start = b"%s %s HTTP/1.1\r\n" % (self.parser.get_method(), self.url)
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"".join([start, *headers, b"\r\n", rest]))

    def _phase(self) -> Phase:
        answering = self._answering
        if self.flow.write_paused or self.transport.get_write_buffer_size():
            return "unread"
        if answering and not answering.response_complete and not answering.more_body:
            return "working"
        return "arriving" if self._head_bytes or (self.cycle and self.cycle.more_body) else "idle"

    def _resume(self) -> None:
        if self.flow.read_paused and not (self.pipeline or self.transport.is_closing()):
            self.flow.resume_reading()

    def _close_if_idle(self) -> None:
        if not self.closed.done() and self._phase() == "idle":
            self._close()

    def _close(self) -> None:
        self.transport.close()
        # Closing waits for the caller to read what is left or, in TLS, to say farewell. It may never.
        self.loop.call_later(_FAREWELL_SECONDS, self.transport.abort)

    def _hang_up(self, status: HTTPStatus, message: str) -> None:
        cycle = self.cycle
        answered = cycle is not None and cycle.more_body and cycle.response_started
        if not (answered or self.transport.is_closing()):
            body = msgspec.json.encode(ErrorReply(message))
            self.transport.write(self._head(status, len(body), b"", keep_alive=False) + body)
        self.transport.close()

    def _head(self, status: int, length: int, headers: bytes, keep_alive: bool) -> bytes:
        [(_, date)] = self.server_state.default_headers
        return _JSON_HEAD % (STATUS_LINE[status], date, length, headers, b"" if keep_alive else _CLOSE)
