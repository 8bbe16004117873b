"""uvicorn's HTTP protocol, with limits on slow and oversized requests, and a quicker way to the application."""

import asyncio
import socket
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import lru_cache
from typing import Literal
from urllib.parse import unquote

import httptools
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from textcnn_service.schemas import MAX_HEAD_BYTES
from textcnn_service.server.context import HttpContext
from textcnn_service.server.errors import CallerLeftError, HeadTooLargeError, MalformedRequestError, TooSlowError

Phase = Literal["idle", "arriving", "working", "unread"]

_HEAD = b"%sdate: %s\r\ncontent-length: %d\r\nx-request-id: %s\r\n%s%s\r\n"
_CLOSE = b"connection: close\r\n"
_MAX_BYTES_IN_ONE_WRITE = 2**18
_PIECE_BYTES = 2**16
_MAX_PIPELINE = 256
_LAST_CALL_SECONDS = 0.3
_LINGER_SECONDS = 5
_FAREWELL_SECONDS = 1


@lru_cache(maxsize=64)
def _parsed(method: bytes, target: bytes) -> tuple[str, str, bytes]:
    url = httptools.parse_url(target)
    return method.decode("ascii"), unquote((url.path or b"/").decode("ascii")), url.query or b""


class Connection(HttpToolsProtocol):
    """uvicorn gives each request a task, a timer, an event and an ASGI scope. Here it has only its `HttpContext`."""

    scheme: Literal["http", "https"]
    _unanswered: deque[HttpContext]  # The first is being answered.
    _in_a_head = False
    _in_a_body: HttpContext | None = None
    _header_bytes = 0  # Trailers are counted too.
    _reading_stopped = _lost = False
    _woken: asyncio.Future[None] | None = None
    _progress = 0  # Requests begun, and parts of replies sent.
    _last_seen: object = None
    _unchanged_since = 0.0

    # What the application and the worker call.

    async def serve(self, answer: Callable[[HttpContext, "Connection"], Awaitable[None]]) -> None:
        """Until the connection is lost. `answer` must call `reply`."""
        unanswered = self._unanswered
        while not self._lost:
            if unanswered and not self.transport.is_closing():
                await answer(unanswered[0], self)
                if unanswered:  # A deep pipeline must not keep other connections waiting.
                    await asyncio.sleep(0)
            else:
                await self._news()
        unanswered.clear()

    async def body_of(self, exchange: HttpContext) -> AsyncIterator[bytes]:
        if exchange.expects_continue and not self.transport.is_closing():
            self.transport.write(STATUS_LINE[100] + b"\r\n")
            exchange.expects_continue = False
        while exchange.body or exchange.more_body:
            if exchange.failure or self._lost:
                raise exchange.failure or CallerLeftError
            if chunk := bytes(exchange.body):
                exchange.body.clear()
                yield chunk
            else:
                self.flow.resume_reading()
                await self._news()

    async def reply(self, exchange: HttpContext, status: int, body: Sequence[bytes]) -> None:
        """In one write, or if it is large in turns."""
        exchange.status, exchange.answered = status, True
        if exchange.expects_continue and exchange.more_body:  # It may or may not send its body now.
            exchange.keep_alive = False
        length, [(_, date)] = sum(map(len, body)), self.server_state.default_headers
        ending = b"" if exchange.keep_alive else _CLOSE
        parts = [_HEAD % (STATUS_LINE[status], date, length, exchange.id, exchange.reply_headers, ending)]
        if exchange.method != "HEAD":
            parts += body
        in_turns = length > _MAX_BYTES_IN_ONE_WRITE
        pieces = (part[at : at + _PIECE_BYTES] for part in parts for at in range(0, len(part), _PIECE_BYTES))
        for part in pieces if in_turns else [b"".join(parts)]:
            if self.flow.write_paused:  # A slow reader's reply is not copied to a buffer.
                await self.flow.drain()
            if self.transport.is_closing():
                break
            self.transport.write(part)
            self._progress += 1
            if in_turns:
                await asyncio.sleep(0)
        self._unanswered.popleft()
        if self.flow.read_paused and not self.transport.is_closing():
            self.flow.resume_reading()
        if not exchange.keep_alive:
            # Closing on a caller who is still sending resets the connection, and it never sees the reply.
            if exchange is self._in_a_body:
                self.loop.call_later(_LINGER_SECONDS, self.transport.close)
            else:
                self.transport.close()

    def caller_left(self) -> bool:
        if self.flow.read_paused:  # Its leaving would go unseen.
            self._resume()
        return self.transport.is_closing()

    def rest(self, seconds: float) -> None:
        """Leave the next request unread for a while."""
        if not self.transport.is_closing() and self._phase() == "idle" and time.monotonic() < self.deadline:
            self.flow.pause_reading()
            self.loop.call_later(seconds, self._resume)

    def check_progress(self, now: float, timeout: float) -> None:
        """Called once a second. That costs a request nothing, where timers of its own would cost 5%."""
        phase = self._phase()
        limit = self.timeout_keep_alive if phase == "idle" else timeout
        if (phase, self._progress) != self._last_seen:
            self._last_seen, self._unchanged_since = (phase, self._progress), now
        elif phase != "working" and now - self._unchanged_since >= limit:
            if phase == "arriving" and not self._reading_stopped:
                self._give_up(TooSlowError(f"the request did not finish arriving within {timeout:g} s"))
            else:
                self._close()

    def retire(self, within: float) -> None:
        """The last request in hand, or else the next, is told that the connection ends with it."""
        super().retire(within)
        if self._unanswered and not self._unanswered[-1].answered:
            self._unanswered[-1].keep_alive = False

    def shutdown(self) -> None:
        """A request may be on its way, or half read. If so it is answered."""
        self.retire(0)
        self._resume()
        self.loop.call_later(_LAST_CALL_SECONDS, self._close_once_idle)

    # What the event loop and the parser call.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._unanswered = deque()
        # The kernel would otherwise take megabytes at a time, and a slow reader would look like a stalled one.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _PIECE_BYTES)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._lost, self._in_a_body = True, None
        self._wake()

    def data_received(self, data: bytes) -> None:
        while data and not self._reading_stopped:
            self._header_bytes += len(data)  # Unless the parser gets any further.
            try:
                self.parser.feed_data(data)
                data = b""
            except httptools.HttpParserUpgrade as upgrade:
                data = self._without_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError:
                self._give_up(MalformedRequestError("the request is not valid HTTP"))
            if self._header_bytes > MAX_HEAD_BYTES:
                self._give_up(HeadTooLargeError(f"headers are limited to {MAX_HEAD_BYTES:,} bytes"))
            elif len(self._unanswered) > _MAX_PIPELINE:
                self._unanswered[-1].keep_alive, self._reading_stopped = False, not self._in_a_body

    def on_message_begin(self) -> None:
        self._in_a_head, self.url, self.headers, self.expect_100_continue = True, b"", [], False
        self._progress += 1

    def on_headers_complete(self) -> None:
        parser = self.parser
        if parser.should_upgrade() or self._reading_stopped:
            return
        method, path, query = _parsed(parser.get_method(), self.url)
        exchange = HttpContext(method, self.scheme, path, self.headers)
        exchange.query, exchange.body = query, bytearray()
        if parser.get_http_version() != "1.0":
            exchange.keep_alive = parser.should_keep_alive() and time.monotonic() < self.deadline
            exchange.expects_continue = self.expect_100_continue
        # Any trailers go to a list of their own, which no one reads.
        self._in_a_head, self._in_a_body, self._header_bytes, self.headers = False, exchange, 0, []
        if self._unanswered:
            self.flow.pause_reading()
        self._unanswered.append(exchange)
        self._wake()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        if (exchange := self._in_a_body) and not exchange.answered:
            exchange.body += body
            if len(exchange.body) > HIGH_WATER_LIMIT:
                self.flow.pause_reading()
            self._wake()

    def on_message_complete(self) -> None:
        if exchange := self._in_a_body:
            exchange.more_body, self._reading_stopped = False, not exchange.keep_alive
            self._in_a_body, self._header_bytes = None, 0
            self._wake()
            if self._reading_stopped and not self._unanswered:
                self.transport.close()

    # The rest.

    def _news(self) -> Awaitable[None]:
        self._woken = self.loop.create_future()
        return self._woken

    def _wake(self) -> None:
        if woken := self._woken:
            self._woken = None
            if not woken.cancelled():
                woken.set_result(None)

    def _without_upgrade(self) -> bytes:
        """Java's client offers HTTP/2 with every request, and the parser then skips its body. So read it afresh."""
        headers = [b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        if len(headers) == len(self.headers):
            self._give_up(MalformedRequestError("this server is not a proxy"))
            return b""
        start = b"%s %s HTTP/1.1\r\n" % (self.parser.get_method(), self.url)
        self.parser, self._header_bytes = httptools.HttpRequestParser(self), 0
        return b"".join([start, *headers, b"\r\n"])

    def _give_up(self, failure: Exception) -> None:
        """Read no more. The application tells the caller why, once it has answered the requests before."""
        if self._reading_stopped:
            return
        exchange, self._in_a_body, self._reading_stopped = self._in_a_body, None, True
        if exchange is None:
            self._unanswered.append(exchange := HttpContext("OTHER", self.scheme, "", []))
        elif not self._unanswered:  # It was refused already.
            self._close()
        exchange.failure, exchange.keep_alive = failure, False
        self._wake()

    def _phase(self) -> Phase:
        if self.flow.write_paused or self.transport.get_write_buffer_size():
            return "unread"
        if self._unanswered and self._unanswered[0] is not self._in_a_body:
            return "working"
        return "arriving" if self._in_a_head or self._in_a_body else "idle"

    def _resume(self) -> None:
        if len(self._unanswered) <= 1 and not self.transport.is_closing():
            self.flow.resume_reading()

    def _close_once_idle(self) -> None:
        if self._lost:
            return
        if self._phase() == "idle":
            self._close()
        else:
            self.loop.call_later(_LAST_CALL_SECONDS, self._close_once_idle)

    def _close(self) -> None:
        self.transport.close()
        # Closing waits for the caller to read what is left or, in TLS, to say farewell. It may never.
        self.loop.call_later(_FAREWELL_SECONDS, self.transport.abort)
