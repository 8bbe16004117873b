"""Read a request's body, and refuse it the moment that it passes a limit."""

import asyncio
import zlib
from collections.abc import AsyncIterator

from textcnn_service.schemas import MAX_BODY_BYTES, MAX_TEXTS, TOO_MANY_TEXTS
from textcnn_service.server import routes
from textcnn_service.server.context import HttpContext, RequestContext
from textcnn_service.server.errors import (
    MalformedRequestError,
    OverloadedError,
    TooLargeError,
    UnknownEncodingError,
)
from textcnn_service.server.http.protocol import Connection

_SMALL_BYTES = 2**14  # Too few to hold too many texts, or to count against the budget.
_BUDGET_BYTES = 192 * 2**20
_INFLATED_PER_TURN = 2**18
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_MAX_VALUES = MAX_TEXTS + 50  # With room for the request's own names and options.


class MemoryLimiter:
    """Bounds the bytes that a worker holds for requests and their replies, however many connections there are."""

    def __init__(self) -> None:
        self._reserved: dict[RequestContext, int] = {}
        self._free = _BUDGET_BYTES

    def reserve(self, exchange: RequestContext, size: int) -> None:
        """A request may grow to half of what the others leave, so large ones always leave room for smaller ones."""
        held = self._reserved.get(exchange, 0)
        if size > max(_SMALL_BYTES, held, (self._free + held) // 2):
            raise OverloadedError("too many large requests are in progress; retry shortly, or send fewer texts at once")
        self.resize(exchange, size)

    def resize(self, exchange: RequestContext, size: int) -> None:
        """Never refuses. Zero releases the reservation."""
        self._free += self._reserved.pop(exchange, 0)
        if size > _SMALL_BYTES:
            self._reserved[exchange] = size
            self._free -= size


async def read_body(exchange: HttpContext, connection: Connection, budget: MemoryLimiter, text_fields: int) -> bytes:
    """Decoding millions of tiny JSON values would take a gigabyte, so they are counted first (never over)."""
    if not (exchange.more_body or exchange.content_encoding) and len(exchange.body) <= _SMALL_BYTES:
        return bytes(exchange.body)
    _check_size(int(exchange.content_length or 0))
    max_quotes = 2 * _MAX_VALUES * _strings_in_a_text(exchange, text_fields)
    compressed = exchange.content_encoding not in (b"", b"identity")
    if compressed and exchange.content_encoding not in (b"gzip", b"x-gzip", b"deflate"):
        raise UnknownEncodingError("that Content-Encoding is not supported; use gzip, deflate or none")
    chunks: list[bytes] = []
    size = quotes = brackets = 0
    arriving = _limited(connection.body_of(exchange))
    async for chunk in _inflated(arriving) if compressed else arriving:
        json = chunk if exchange.json_length is None else chunk[: max(exchange.json_length - size, 0)]
        size += len(chunk)
        _check_size(size)
        quotes += json.count(b'"') - json.count(b'\\"') - json.startswith(b'"')
        brackets += json.count(b"{") + json.count(b"[")
        if quotes > max_quotes:
            raise TooLargeError(TOO_MANY_TEXTS)
        budget.reserve(exchange, 2 * size)  # Decoding makes a copy.
        if chunk:
            chunks.append(chunk)
    body = b"".join(chunks)
    # Empty objects have no quotes.
    if brackets > _MAX_VALUES and _commas_outside_strings(body[: exchange.json_length]) > max_quotes:
        raise TooLargeError(TOO_MANY_TEXTS)
    return body


def _strings_in_a_text(exchange: HttpContext, text_fields: int) -> int:
    """Each field has a name too. In KServe V1, so may a plain text."""
    return 2 * text_fields or (2 if exchange.route in routes.V1_PREDICT else 1)


def _commas_outside_strings(json: bytes) -> int:
    parts = json.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')
    return sum(part.count(b",") for part in parts[::2])


async def _limited(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in chunks:
        size += len(chunk)
        _check_size(size)  # A chunked body declares no length.
        yield chunk


async def _inflated(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        async for chunk in chunks:
            while chunk:
                if inflater.eof:  # A gzip stream may be several members, one after another.
                    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
                yield inflater.decompress(chunk, _INFLATED_PER_TURN)
                chunk = inflater.unused_data or inflater.unconsumed_tail
                await asyncio.sleep(0)
        yield inflater.flush()
    except zlib.error as error:
        raise MalformedRequestError(f"the body is not compressed as its Content-Encoding says ({error})") from error
    if not inflater.eof:
        raise MalformedRequestError("the compressed body is cut short")


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLargeError(f"the body is over the limit of {MAX_BODY_BYTES // 2**20} MB; split the request")
