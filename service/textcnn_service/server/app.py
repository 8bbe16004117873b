"""The ASGI application: the predict routes ahead of FastAPI, and every request checked, counted and identified."""

from fastapi import FastAPI
from msgspec.json import encode
from starlette.types import Message, Receive, Scope, Send

from textcnn_service.server import routes
from textcnn_service.server.errors import OverloadedError
from textcnn_service.server.exchange import HttpExchange
from textcnn_service.server.keys import Keys
from textcnn_service.server.predict import PredictRoutes
from textcnn_service.server.protocol import JSON
from textcnn_service.server.reporting import Reporting
from textcnn_service.server.schemas import ErrorReply
from textcnn_service.server.throttle import Throttle


class App:
    def __init__(self, predict: PredictRoutes, api: FastAPI, keys: Keys | None, reporting: Reporting) -> None:
        self._predict = predict
        self._api = api
        self._keys = keys
        self._reporting = reporting
        self._throttle = Throttle()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = HttpExchange(scope, receive, send)
        adapter = self._predict.match(exchange)
        try:
            if self._keys:
                self._keys.check(scope)
            await (self._call_api(exchange) if adapter is None else self._predict.handle(adapter, exchange))
        except Exception as error:
            await self._refuse(exchange, error)
        self._reporting.finish(exchange)

    async def _call_api(self, exchange: HttpExchange) -> None:
        async def send(message: Message) -> None:
            if message["type"] == "http.response.start":
                exchange.status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", exchange.id)]
            await exchange.send(message)

        try:
            await self._api(exchange.scope, exchange.receive, send)
        finally:
            route = getattr(exchange.scope.get("route"), "path", None)
            exchange.route = route if route in routes.ROUTES else "other"

    async def _refuse(self, exchange: HttpExchange, error: Exception) -> None:
        refusal, message = self._reporting.failure(exchange, error)
        exchange.reply_headers = JSON + refusal.headers
        await exchange.reply(refusal.status, [encode(ErrorReply(message))])
        if isinstance(error, OverloadedError):
            self._throttle.after_refusal(exchange)
