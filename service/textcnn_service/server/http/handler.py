"""The ASGI middleware that checks and counts every request, and answers the predict routes itself.

FastAPI's routing and validation would halve the throughput of those routes.
"""

import re
from functools import lru_cache
from http import HTTPStatus

from msgspec.json import encode
from starlette.types import ASGIApp, Receive, Scope, Send

from textcnn_model.errors import InvalidInputError
from textcnn_service.schemas import ErrorReply
from textcnn_service.server import routes
from textcnn_service.server.context import Headers
from textcnn_service.server.core.service import InferenceService
from textcnn_service.server.errors import OverloadedError, WrongMethodError
from textcnn_service.server.http.adapters.adapter import JSON, Adapter, Reply
from textcnn_service.server.http.adapters.hugging_face import HuggingFaceAdapter
from textcnn_service.server.http.adapters.kserve_v1 import V1Adapter, V1ExplainAdapter
from textcnn_service.server.http.adapters.native import NativeAdapter
from textcnn_service.server.http.adapters.open_inference import OpenInferenceAdapter
from textcnn_service.server.http.body import read_body
from textcnn_service.server.http.request import FAILURE, HttpRequest
from textcnn_service.server.http.throttle import Throttle

_ADAPTERS: dict[str, type[Adapter]] = {
    routes.PREDICT: NativeAdapter,
    routes.PREDICT_NAMED: NativeAdapter,
    routes.HUGGING_FACE: HuggingFaceAdapter,
    routes.V1_PREDICT: V1Adapter,
    routes.V1_EXPLAIN: V1ExplainAdapter,
    **dict.fromkeys(routes.V2_INFER, OpenInferenceAdapter),
}
_PATTERNS = {
    route: re.compile(route.format(name="(?P<name>[^/]+)", version="(?P<version>[^/]+)") + "/?") for route in _ADAPTERS
}
_ERROR_HEADERS: dict[int, Headers] = {
    # Basic makes a browser ask for the key, as a password.
    HTTPStatus.UNAUTHORIZED: [(b"www-authenticate", b"Bearer"), (b"www-authenticate", b'Basic realm="API key"')],
    HTTPStatus.METHOD_NOT_ALLOWED: [(b"allow", b"POST")],
    HTTPStatus.REQUEST_TIMEOUT: [(b"connection", b"close")],
    HTTPStatus.UNSUPPORTED_MEDIA_TYPE: [(b"accept-encoding", b"gzip, deflate")],
    HTTPStatus.TOO_MANY_REQUESTS: [(b"retry-after", b"1")],
}


class RequestHandler:
    def __init__(self, app: ASGIApp, service: InferenceService) -> None:
        self._app, self._service = app, service
        self._throttle = Throttle()
        # `textcnn serve` closes a stalled connection before this. Other servers would keep its reply for ever.
        self._stall_seconds = service.settings.timeout + 5

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            keys = self._service.keys
            is_refused = scope["type"] == "websocket" and keys and not keys.accept(dict(scope["headers"]))
            await (send({"type": "websocket.close"}) if is_refused else self._app(scope, receive, send))
            return
        service, request, adapter = self._service, HttpRequest.of(scope, receive, send), None
        if match := _match(request.method, request.path):
            adapter, request.route, name, request.wanted_version = match
            request.model = name or service.names[0]
        try:
            if FAILURE in scope:
                request.more_body = False
                raise scope.pop(FAILURE)
            if service.keys:
                service.keys.check(request)
            if adapter:
                headers, body = await self._predict(request, adapter)
                await request.reply(200, headers, body, self._stall_seconds)
            else:
                await self._call_app(request)
        except Exception as error:
            if request.has_replied:
                raise
            await self._refuse(request, error, adapter)
        finally:
            service.memory.release(request)
            service.reporting.finish(request)
        if request.needs_end:
            await request.end()

    async def _predict(self, request: HttpRequest, adapter_type: type[Adapter]) -> Reply:
        if request.method != "POST":
            raise WrongMethodError(f"{request.method} is not allowed here; POST a JSON body")
        service = self._service
        config = service.classifier(request.model, request.wanted_version).config
        adapter = adapter_type(await read_body(request, adapter_type, config, service), request.headers, config)
        return adapter.reply(await service.infer(adapter, request), request.model, request.version)

    async def _call_app(self, request: HttpRequest) -> None:
        try:
            await self._app(request.scope, request.receive, request.send)
        finally:
            route = getattr(request.scope.get("route"), "path", None)
            request.route = route if route in routes.ROUTES else "other"

    async def _refuse(self, request: HttpRequest, error: Exception, adapter: type[Adapter] | None) -> None:
        status, message = self._service.reporting.failure(request, error)
        if adapter and isinstance(error, InvalidInputError):
            status = adapter.invalid_input_status
        if isinstance(error, OverloadedError):
            request.hold_seconds = self._throttle.seconds_after_refusal(request.content_length)
        headers = [*JSON, *_ERROR_HEADERS.get(status, ())]
        await request.reply(status, headers, [encode(ErrorReply(message))], self._stall_seconds)


@lru_cache(maxsize=64)
def _match(method: str, path: str) -> tuple[type[Adapter], str, str, str] | None:
    """The adapter, route, model and version of a predict route."""
    for route, pattern in _PATTERNS.items():
        if (match := pattern.fullmatch(path)) and (route != routes.HUGGING_FACE or method == "POST"):
            named = match.groupdict()
            return _ADAPTERS[route], route, named.get("name", ""), named.get("version", "")
    return None
