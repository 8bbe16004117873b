"""The application: the predict routes ahead of FastAPI, and every request checked and counted."""

from fastapi import FastAPI
from msgspec.json import encode
from starlette.types import Message, Scope

from textcnn_service.schemas import ErrorReply
from textcnn_service.server import routes
from textcnn_service.server.context import JSON, HttpContext
from textcnn_service.server.core.keys import Keys
from textcnn_service.server.errors import OverloadedError
from textcnn_service.server.http.predict import PredictRoutes
from textcnn_service.server.http.protocol import Connection
from textcnn_service.server.http.throttle import Throttle
from textcnn_service.server.telemetry.reporting import Reporting


class App:
    def __init__(self, predict: PredictRoutes, api: FastAPI, keys: Keys | None, reporting: Reporting) -> None:
        self._predict = predict
        self._api = api
        self._keys = keys
        self._reporting = reporting
        self._throttle = Throttle()

    async def answer(self, exchange: HttpContext, connection: Connection) -> None:
        adapter = self._predict.match(exchange)
        try:
            if exchange.failure:
                raise exchange.failure
            if self._keys:
                self._keys.check(exchange)
            if adapter is None:
                await self._call_api(exchange, connection)
            else:
                await self._predict.handle(adapter, exchange, connection)
        except Exception as error:
            await self._refuse(exchange, connection, error)
        self._reporting.finish(exchange)

    async def _call_api(self, exchange: HttpContext, connection: Connection) -> None:
        """Its replies are small, so each is gathered and sent like any other."""
        messages: list[Message] = []

        async def receive() -> Message:
            return {"type": "http.request"}  # None of its routes reads a body.

        async def send(message: Message) -> None:
            messages.append(message)

        scope = _asgi_scope(exchange, connection)
        try:
            await self._api(scope, receive, send)
        finally:
            route = getattr(scope.get("route"), "path", None)
            exchange.route = route if route in routes.ROUTES else "other"
        start, *parts = messages
        headers = [(name, value) for name, value in start["headers"] if name != b"content-length"]
        exchange.reply_headers = b"".join(b"%s: %s\r\n" % header for header in headers)
        await connection.reply(exchange, start["status"], [part["body"] for part in parts])

    async def _refuse(self, exchange: HttpContext, connection: Connection, error: Exception) -> None:
        if exchange.answered:
            raise error
        refusal, message = self._reporting.failure(exchange, error)
        exchange.reply_headers, exchange.failure = JSON + refusal.headers, None  # Its traceback would make a cycle.
        await connection.reply(exchange, refusal.status, [encode(ErrorReply(message))])
        if isinstance(error, OverloadedError) and (seconds := self._throttle.seconds_after_refusal(exchange)):
            connection.rest(seconds)


def _asgi_scope(exchange: HttpContext, connection: Connection) -> Scope:
    return {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.4"},
        "http_version": "1.1",
        "method": exchange.method,
        "scheme": exchange.scheme,
        "path": exchange.path,
        "query_string": exchange.query,
        "headers": exchange.headers,
        "server": connection.server,
    }
