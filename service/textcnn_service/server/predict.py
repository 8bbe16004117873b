"""The predict routes, in bare ASGI: FastAPI's work on each request would halve their throughput."""

import logging
import re
from http import HTTPStatus

import msgspec
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from textcnn_service.server.errors import HEADERS_BY_ERROR, STATUS_BY_ERROR, TooLargeError, WrongMethodError
from textcnn_service.server.models import Models
from textcnn_service.server.schemas import MAX_BODY_BYTES, BulkReply, ErrorReply, SingleReply, parse_request

logger = logging.getLogger(__name__)

DEFAULT_ROUTE = "/predict"
NAMED_ROUTE = "/models/{name}/predict"

_match_named_route = re.compile(NAMED_ROUTE.format(name="([^/]+)")).fullmatch
_CLIENT_LEFT = 499  # nginx's convention. It is only counted, never sent.


class PredictRoutes:
    def __init__(self, models: Models) -> None:
        self._models = models

    def match(self, path: str) -> tuple[str, str] | None:
        """The route and the model's name, if the path is one of ours."""
        path = path.removesuffix("/")
        if path == DEFAULT_ROUTE:
            return DEFAULT_ROUTE, self._models.names[0]
        named = _match_named_route(path)
        return (NAMED_ROUTE, named[1]) if named else None

    async def handle(self, name: str, scope: Scope, receive: Receive, send: Send) -> int:
        """Answer a request, and return the status that it got."""
        headers = [(b"content-type", b"application/json")]
        try:
            status, reply = 200, await self._predict(name, scope, receive)
        except ClientDisconnect:
            return _CLIENT_LEFT
        except tuple(STATUS_BY_ERROR) as error:
            status, reply = STATUS_BY_ERROR[type(error)].value, ErrorReply(str(error))
            headers += HEADERS_BY_ERROR.get(type(error), [])
        except Exception:
            logger.exception("Prediction failed")
            status, reply = (
                HTTPStatus.INTERNAL_SERVER_ERROR.value,
                ErrorReply("the model failed; see the log"),
            )
        body = msgspec.json.encode(reply)
        headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})
        return status

    async def _predict(self, name: str, scope: Scope, receive: Receive) -> msgspec.Struct:
        if scope["method"] != "POST":
            raise WrongMethodError(f"{scope['method']} is not allowed here; POST a JSON body")
        batcher = self._models.batcher(name)
        # Content-Type is not consulted: `curl -d` calls JSON a form, and some clients send none.
        request = parse_request(await _read_body(scope, receive))
        version = batcher.classifier.version
        if isinstance(request.text, str):
            [one] = await batcher.submit([request.text], request.top_k)
            return SingleReply(**msgspec.structs.asdict(one), model=name, version=version)
        return BulkReply(await batcher.submit(request.texts or [], request.top_k), name, version)


async def _read_body(scope: Scope, receive: Receive) -> bytes:
    for header, value in scope["headers"]:
        if header == b"content-length":
            _check_size(int(value))
    chunks: list[bytes] = []
    size = 0
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message["body"])
        size += len(message["body"])
        _check_size(size)  # A chunked body declares no length.
        if not message.get("more_body"):
            return b"".join(chunks)


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLargeError(f"the body is over the limit of {MAX_BODY_BYTES // 2**20} MB; split the request")
