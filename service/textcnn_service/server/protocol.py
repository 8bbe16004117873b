"""uvicorn's HTTP protocol, with limits on slow and oversized requests, and a quicker way to reply."""

import asyncio
import os
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import count
from typing import Any, Literal, cast
from urllib.parse import unquote

import httptools
import msgspec
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from textcnn_service.server.errors import REFUSALS, HeadTooLargeError, MalformedRequestError, Refusal, TooSlowError
from textcnn_service.server.schemas import MAX_HEAD_BYTES, ErrorReply

Phase = Literal["idle", "arriving", "working", "unread"]

JSON = b"content-type: application/json\r\n"
_HEAD = b"%sdate: %s\r\ncontent-length: %d\r\nx-request-id: %s\r\n%s%s\r\n"
_HTTP: dict[str, Any] = {"type": "http", "asgi": {"version": "3.0", "spec_version": "2.3"}, "root_path": ""}
_CLOSE = b"connection: close\r\n"
_ID_PREFIX, _id_numbers = os.urandom(8).hex().encode(), count()
_MOST_BYTES_IN_ONE_WRITE = 2**18
_DEEPEST_PIPELINE = 256
_LAST_CALL_SECONDS = 0.3
_LINGER_SECONDS = 5
_FAREWELL_SECONDS = 1


def new_request_id() -> bytes:
    return b"%s-%x" % (_ID_PREFIX, next(_id_numbers))


@lru_cache(maxsize=64)
def _scope_of(method: bytes, target: bytes, http_version: str) -> dict[str, Any]:
    url = httptools.parse_url(target)
    parts = {"path": unquote(url.path.decode("ascii")), "raw_path": url.path, "query_string": url.query or b""}
    return {"method": method.decode("ascii"), "http_version": http_version, **parts}


class Connection(HttpToolsProtocol):
    """An application finds this in its scope, as `connection`."""

    count_refusal: Callable[[Refusal], None]  # For those that never reach the application.
    timed_out = False
    _answering: RequestResponseCycle | None = None  # With pipelining, `cycle` is a later one.
    _begun = _lost = False
    _woken: asyncio.Future[None] | None = None
    _reading: Literal["head", "body"] | None = None
    _head_bytes = 0
    _lingering = False  # Answered for the last time, and waiting for the rest of a body.
    _deaf = False
    _progress = 0  # Requests begun, and parts of replies sent.
    _last_seen: object = None
    _unchanged_since = 0.0

    # What the application and the worker call.

    async def serve(self) -> None:
        """Answer each request in turn, until the connection is lost. uvicorn would make a task for every one."""
        while True:
            while self._begun:
                self._begun, cycle = False, self._answering
                if cycle:
                    await self.app(cycle.scope, cycle.receive, cycle.send)
                    if not cycle.response_complete:  # It failed halfway, or the caller has gone.
                        self.transport.close()
                if self._begun:  # A deep pipeline must not keep other connections waiting.
                    await asyncio.sleep(0)
            cycle = None  # It may hold a body.
            if self._lost:
                return
            self._woken = self.loop.create_future()
            await self._woken

    def whole_body(self, at_most: int) -> bytes | None:
        """If it is that small, and has all arrived."""
        cycle = self._answering
        return None if cycle is None or cycle.more_body or len(cycle.body) > at_most else bytes(cycle.body)

    async def reply(self, status: int, request_id: bytes, headers: bytes, body: Sequence[bytes]) -> None:
        """Send a reply in one write, or a large one in turns. Through ASGI it takes two, and header checks."""
        cycle = self._answering
        if cycle is None or cycle.response_started:
            return
        cycle.response_started = True
        if cycle.waiting_for_100_continue:  # It may or may not send its body now, so what follows is ambiguous.
            cycle.keep_alive = False
        length = sum(map(len, body))
        parts = [self._head(status, length, request_id, headers, cycle.keep_alive)]
        if cycle.scope["method"] != "HEAD":
            parts += body
        in_turns = length > _MOST_BYTES_IN_ONE_WRITE
        for part in parts if in_turns else [b"".join(parts)]:
            if self.flow.write_paused:  # A slow reader's reply is not copied to a buffer.
                await self.flow.drain()
            if self.transport.is_closing():
                break
            self.transport.write(part)
            self._progress += 1
            if in_turns:
                await asyncio.sleep(0)
        cycle.response_complete = True
        if not cycle.keep_alive:
            self._close_once_heard(cycle)
        self.on_response_complete()

    def caller_left(self) -> bool:
        self._resume()  # Or its leaving would go unseen.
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
            self.timed_out = True
            if phase == "arriving":
                self._hang_up(TooSlowError(f"the request did not finish arriving within {timeout:g} s"))
            self._close()

    def shutdown(self) -> None:
        """A request may be on its way, or half read. If so it is answered, and told that it is the last."""
        self.retire(0)
        self._resume()
        self.loop.call_later(_LAST_CALL_SECONDS, self._close_if_idle)

    # What the event loop, the parser and uvicorn call.

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._scope = _HTTP | {"server": self.server, "client": self.client, "scheme": self.scheme, "connection": self}

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._answering:
            self._answering.disconnected = True
        # These refer back here, and may hold bodies.
        self._scope = {}
        self.pipeline.clear()
        self.cycle = self._answering = cast(Any, None)
        self._lost = True
        self._wake()

    def data_received(self, data: bytes) -> None:
        if self._deaf:
            return
        cycle, in_a_body = self.cycle, self._reading == "body"
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(rest=data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self._hang_up(MalformedRequestError("the request is not valid HTTP"))
        else:
            if self._reading == "head" and self.cycle is cycle and not in_a_body:
                self._head_bytes += len(data)
                if self._head_bytes > MAX_HEAD_BYTES:
                    self._hang_up(HeadTooLargeError(f"headers are limited to {MAX_HEAD_BYTES:,} bytes"))
            elif len(self.pipeline) > _DEEPEST_PIPELINE:
                self._stop_after_whole_requests()

    # These four do what uvicorn's do, less what this server never uses, in two thirds of the time.

    def on_message_begin(self) -> None:
        self._reading, self._head_bytes, self.url, self.headers, self.expect_100_continue = "head", 0, b"", [], False
        self._progress += 1

    def on_headers_complete(self) -> None:
        parser, earlier = self.parser, self.cycle
        if parser.should_upgrade():  # Left to `_decline_upgrade`.
            return
        scope: Any = self._scope | _scope_of(parser.get_method(), self.url, parser.get_http_version())
        scope["headers"] = self.headers
        keep_alive = scope["http_version"] != "1.0" and parser.should_keep_alive() and time.monotonic() < self.deadline
        self._reading = "body"
        self.cycle = RequestResponseCycle(
            scope,
            self.transport,
            self.flow,
            self.logger,
            self.access_logger,
            access_log=False,
            default_headers=self.server_state.default_headers,
            message_event=asyncio.Event(),
            expect_100_continue=self.expect_100_continue,
            keep_alive=keep_alive,
            on_response=self.on_response_complete,
        )
        if earlier is None or earlier.response_complete:
            self._begin(self.cycle)
        else:
            self.flow.pause_reading()
            self.pipeline.appendleft((self.cycle, self.app))

    def on_message_complete(self) -> None:
        if self._reading == "body":
            self.cycle.more_body = False
            self.cycle.message_event.set()
        self._reading = None
        if self._lingering:
            self.transport.close()

    def on_response_complete(self) -> None:
        if not self.transport.is_closing():
            self.flow.resume_reading()
            if self.pipeline:
                self._begin(self.pipeline.pop()[0])

    def _should_upgrade(self) -> bool:
        """Has uvicorn drop the body of a request that asks for another protocol."""
        return True

    # The rest.

    def _begin(self, cycle: RequestResponseCycle) -> None:
        self._answering, self._begun = cycle, True
        self._wake()

    def _wake(self) -> None:
        if self._woken and not self._woken.done():
            self._woken.set_result(None)

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 with every request, and the parser then skips its body. So read it afresh."""
        headers = [b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        if len(headers) == len(self.headers):
            self._hang_up(MalformedRequestError("this server is not a proxy"))
            return
        start = b"%s %s HTTP/1.1\r\n" % (self.parser.get_method(), self.url)
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"".join([start, *headers, b"\r\n", rest]))

    def _phase(self) -> Phase:
        if self.flow.write_paused or self.transport.get_write_buffer_size():
            return "unread"
        if self._is_working():
            return "working"
        return "arriving" if self._reading else "idle"

    def _is_working(self) -> bool:
        return bool(self._answering and not self._answering.response_complete and not self._answering.more_body)

    def _resume(self) -> None:
        if self.flow.read_paused and not (self.pipeline or self.transport.is_closing()):
            self.flow.resume_reading()

    def _stop_after_whole_requests(self) -> None:
        if self.pipeline and self.pipeline[0][0].more_body:
            self.pipeline.popleft()
        last = self.pipeline[0][0] if self.pipeline else self._answering
        assert last is not None
        last.keep_alive, self._deaf, self._reading = False, True, None

    def _close_once_heard(self, cycle: RequestResponseCycle) -> None:
        """Closing on a caller who is still sending resets the connection, and it never sees the reply."""
        if cycle is self.cycle and self._reading == "body":
            self._lingering = True
            self.loop.call_later(_LINGER_SECONDS, self.transport.close)
        else:
            self.transport.close()

    def _close_if_idle(self) -> None:
        if not self._lost and self._phase() == "idle":
            self._close()

    def _close(self) -> None:
        self.transport.close()
        # Closing waits for the caller to read what is left or, in TLS, to say farewell. It may never.
        self.loop.call_later(_FAREWELL_SECONDS, self.transport.abort)

    def _hang_up(self, error: Exception) -> None:
        if self._is_working():  # Its next reply belongs to an earlier request.
            self._stop_after_whole_requests()
            return
        refusal = REFUSALS[type(error)]
        in_application = self._reading == "body"
        if not in_application:
            self.count_refusal(refusal)
        if not (self.transport.is_closing() or (in_application and self.cycle.response_started)):
            body = msgspec.json.encode(ErrorReply(str(error)))
            self.transport.write(self._head(refusal.status, len(body), new_request_id(), JSON, keep_alive=False) + body)
        self.transport.close()

    def _head(self, status: int, length: int, request_id: bytes, headers: bytes, keep_alive: bool) -> bytes:
        [(_, date)] = self.server_state.default_headers
        return _HEAD % (STATUS_LINE[status], date, length, request_id, headers, b"" if keep_alive else _CLOSE)
