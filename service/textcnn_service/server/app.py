"""The ASGI application: the predict routes ahead of FastAPI, and every request checked, counted and identified."""

import logging
from http import HTTPStatus
from time import perf_counter

from fastapi import FastAPI
from msgspec.json import encode
from starlette.types import Message, Receive, Scope, Send

from textcnn_service.server.errors import REFUSALS, OverloadedError
from textcnn_service.server.exchange import Exchange
from textcnn_service.server.keys import OPEN_PATHS, Keys
from textcnn_service.server.metrics.ledger import ROUTES
from textcnn_service.server.metrics.recording import Metrics
from textcnn_service.server.predict import PredictRoutes
from textcnn_service.server.schemas import ErrorReply
from textcnn_service.server.settings import Settings
from textcnn_service.server.throttle import Throttle
from textcnn_service.server.tracing import Tracing

logger = logging.getLogger(__name__)


class App:
    def __init__(
        self, predict: PredictRoutes, api: FastAPI, metrics: Metrics, tracing: Tracing | None, settings: Settings
    ) -> None:
        self._predict = predict
        self._api = api
        self._metrics = metrics
        self._tracing = tracing
        self._throttle = Throttle()
        self._keys = Keys(settings.api_keys) if settings.api_keys else None
        self._access_log = settings.access_log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange, name = Exchange(scope, receive, send), None
        if match := self._predict.match(scope["path"]):
            exchange.route, name = match
        try:
            if self._keys:
                self._keys.check(scope)
            await (self._call_api(exchange) if name is None else self._predict.handle(name, exchange))
        except Exception as error:
            await self._refuse(exchange, error)
        seconds = perf_counter() - exchange.started
        self._metrics.record_request(exchange.route, exchange.status, seconds)
        if (self._access_log or self._tracing) and scope["path"] not in OPEN_PATHS:
            self._report(exchange, name, seconds)

    async def _call_api(self, exchange: Exchange) -> None:
        async def send(message: Message) -> None:
            if message["type"] == "http.response.start":
                exchange.status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", exchange.id)]
            await exchange.send(message)

        try:
            await self._api(exchange.scope, exchange.receive, send)
        finally:
            route = getattr(exchange.scope.get("route"), "path", None)
            exchange.route = route if route in ROUTES else "other"

    async def _refuse(self, exchange: Exchange, error: Exception) -> None:
        if refusal := REFUSALS.get(type(error)):
            if refusal.reason:
                self._metrics.record_refusal(refusal.reason)
            await exchange.reply(refusal.status, encode(ErrorReply(str(error))), headers=refusal.headers)
            if isinstance(error, OverloadedError):
                self._throttle.after_refusal(exchange)
        else:
            request_id = exchange.id.decode()
            logger.error("Request %s failed", request_id, exc_info=error, extra={"request_id": request_id})
            await exchange.reply(
                HTTPStatus.INTERNAL_SERVER_ERROR, encode(ErrorReply(f"it failed; see {request_id} in the log"))
            )

    def _report(self, exchange: Exchange, name: str | None, seconds: float) -> None:
        """Only what the server itself chose is reported. A path or a query could hold a text or a key."""
        facts: dict[str, str | float] = {"request_id": exchange.id.decode()}
        if name is not None and (job := exchange.job):
            facts |= {"model": name, "version": job.version, "texts": len(job.texts)}
        if self._tracing:
            facts["trace_id"] = self._tracing.record(exchange, seconds, facts)
        if self._access_log:
            method, status, milliseconds = exchange.scope["method"], int(exchange.status), round(seconds * 1000, 2)
            facts |= {"method": method, "route": exchange.route, "status": status, "duration_ms": milliseconds}
            logger.info(
                "%s %s %d in %s ms (%s)", method, exchange.route, status, milliseconds, facts["request_id"], extra=facts
            )
