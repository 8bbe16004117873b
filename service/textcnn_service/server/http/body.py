"""Read a request's body, and refuse it as soon as it passes a limit."""

import asyncio
import zlib
from collections.abc import AsyncIterator

from textcnn_model.bundle.config import Config
from textcnn_service.schemas import MAX_BODY_BYTES, MAX_TEXTS
from textcnn_service.server.core.memory_limiter import SMALL_BYTES
from textcnn_service.server.core.request import TOO_MANY_TEXTS
from textcnn_service.server.core.service import InferenceService
from textcnn_service.server.errors import MalformedRequestError, TooLargeError, TooSlowError, UnknownEncodingError
from textcnn_service.server.http.adapters.adapter import Adapter
from textcnn_service.server.http.request import HttpRequest

_INFLATED_BYTES_PER_STEP = 2**18
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_MAX_VALUES = MAX_TEXTS + 50  # With room for the request's own names and options.


async def read_body(request: HttpRequest, adapter: type[Adapter], config: Config, service: InferenceService) -> bytes:
    """Decoding millions of tiny JSON values would take a gigabyte, so they are counted as they arrive."""
    _check_size(request.content_length)
    encoding = request.headers.get(b"content-encoding", b"").lower()
    compressed = encoding not in (b"", b"identity")
    if compressed and encoding not in (b"gzip", b"x-gzip", b"deflate"):
        raise UnknownEncodingError("that Content-Encoding is not supported; use gzip, deflate or none")
    first = await request.read()
    if not (request.more_body or compressed) and len(first) <= SMALL_BYTES:
        return first
    json_length = adapter.json_length(request.headers)
    max_quotes = 2 * _MAX_VALUES * (2 * len(config.text_fields) or adapter.strings_per_text)  # A field has a name too.
    body, quotes, brackets = bytearray(), 0, 0
    arriving = _chunks(first, request)
    try:
        async with asyncio.timeout(service.settings.timeout):
            async for chunk in _inflated(arriving) if compressed else arriving:
                json = chunk if json_length is None else chunk[: max(json_length - len(body), 0)]
                body += chunk
                _check_size(len(body))
                quotes += json.count(b'"') - json.count(b'\\"') - json.startswith(b'"')  # This can only undercount.
                brackets += json.count(b"{") + json.count(b"[")
                if quotes > max_quotes:
                    raise TooLargeError(TOO_MANY_TEXTS)
                service.memory.reserve(request, 2 * len(body))  # Decoding makes a copy.
    except TimeoutError:
        request.more_body = False
        raise TooSlowError(service.settings.timeout) from None
    whole = bytes(body)
    # A list of empty objects has no quotes, so count its commas.
    if brackets > _MAX_VALUES and _commas_outside_strings(whole[:json_length]) > max_quotes:
        raise TooLargeError(TOO_MANY_TEXTS)
    return whole


def _commas_outside_strings(json: bytes) -> int:
    parts = json.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')
    return sum(part.count(b",") for part in parts[::2])


async def _chunks(first: bytes, request: HttpRequest) -> AsyncIterator[bytes]:
    yield first
    size = len(first)
    while request.more_body:
        chunk = await request.read()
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
                yield inflater.decompress(chunk, _INFLATED_BYTES_PER_STEP)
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
