"""uvicorn's HTTP protocol, with limits on slow and oversized requests, and a reply's head and body in one write."""

import asyncio
from http import HTTPStatus
from typing import Any, cast

import msgspec
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from textcnn_service.server.schemas import MAX_HEAD_BYTES, ErrorReply

_LAST_CALL_SECONDS = 0.3
_FAREWELL_SECONDS = 1


class Connection(HttpToolsProtocol):
    _head_bytes = 0
    _stuck_at: object = None
    _stuck_since = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.closed: asyncio.Future[None] = self.loop.create_future()
        self._joining = _JoiningTransport(transport)
        self.app_state = {"caller_left": self._caller_left}
        super().connection_made(cast(asyncio.Transport, self._joining))

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._unset_keepalive_if_required()
        self.app_state.clear()
        if not self.closed.done():
            self.closed.set_result(None)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.cycle is not None and self.cycle.scope is self.scope:
            self._head_bytes = 0
        else:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES and self._head_size() + self._head_bytes - len(data) > MAX_HEAD_BYTES:
                self._hang_up(
                    HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, f"headers are limited to {MAX_HEAD_BYTES:,} bytes"
                )

    def on_response_complete(self) -> None:
        self._joining.flush()  # A reply to HEAD has no body to leave with.
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        self._hang_up(HTTPStatus.BAD_REQUEST, "the request is not valid HTTP")

    def shutdown(self) -> None:
        """A request may be on its way, or half read. If so it is answered, and told that it is the last."""
        self.retire(0)
        self.loop.call_later(_LAST_CALL_SECONDS, self._close_unless_in_use)

    def check_progress(self, now: float, timeout: float) -> None:
        """Called once a second, which costs a request nothing, where a timer of its own would cost 3%."""
        cycle = self.cycle
        if self.flow.write_paused:
            state: object = (id(cycle), self.transport.get_write_buffer_size(), cycle and cycle.expected_content_length)
        elif cycle is None or cycle.scope is not self.scope or cycle.more_body:
            state = self._request_number()
        else:
            state = None
        if state != self._stuck_at:
            self._stuck_at, self._stuck_since = state, now
        elif state is not None and now - self._stuck_since >= (timeout if self.scope else self.timeout_keep_alive):
            self._give_up(timeout)

    def _request_number(self) -> object:
        """Something that is equal only for the same request."""
        return self.scope["state"].setdefault("mark", object()) if self.scope else "silent"

    def _give_up(self, timeout: float) -> None:
        answered = self.cycle is not None and self.cycle.scope is self.scope and self.cycle.response_started
        if self.flow.write_paused or answered or not self.scope:
            self.transport.abort()
        else:
            cast(dict[str, object], self.scope)["timed_out"] = True
            self._hang_up(HTTPStatus.REQUEST_TIMEOUT, f"the request did not finish arriving within {timeout:g} s")

    def _head_size(self) -> int:
        return len(self.url) + sum(len(name) + len(value) for name, value in self.headers) if self.scope else 0

    def _caller_left(self) -> bool:
        if self.flow.read_paused and not self.pipeline:  # Its leaving would go unseen.
            self.flow.resume_reading()
        return self.transport.is_closing()

    def _close_unless_in_use(self) -> None:
        if not self.scope or (self.cycle and self.cycle.scope is self.scope and self.cycle.response_complete):
            self.transport.close()
            if self.scheme == "https":  # TLS waits for a farewell, which an idle caller is not there to give.
                self.loop.call_later(_FAREWELL_SECONDS, self.transport.abort)

    def _hang_up(self, status: HTTPStatus, message: str) -> None:
        if not self.transport.is_closing():
            body = msgspec.json.encode(ErrorReply(message))
            head = b"content-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n" % len(body)
            self.transport.write(STATUS_LINE[status] + head + body)
            self.transport.close()


class _JoiningTransport:
    """Apart, a head and a body are two system calls and two packets, which costs a tenth of a one-text request."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head = b""
        self.is_closing = transport.is_closing  # Asked on every request, and `__getattr__` is slow.

    def write(self, data: bytes) -> None:
        if not self._head and data.startswith(b"HTTP/1.1 200 "):
            self._head = data
        elif not self.is_closing():
            self._transport.write(self._head + data)
            self._head = b""

    def flush(self) -> None:
        if self._head:
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
