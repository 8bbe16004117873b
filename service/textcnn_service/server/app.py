"""The ASGI application: the predict routes ahead of FastAPI, and every request counted."""

from collections.abc import Sequence
from time import perf_counter

from starlette.types import Message, Receive, Scope, Send

from textcnn_model.classifier import Classifier
from textcnn_service.server.api import create_api
from textcnn_service.server.metrics import Metrics
from textcnn_service.server.models import Models
from textcnn_service.server.predict import PredictRoutes


class App:
    def __init__(self, classifiers: Sequence[Classifier]) -> None:
        self._metrics = Metrics()
        models = Models(classifiers, self._metrics)
        self._predict_routes = PredictRoutes(models)
        self._api = create_api(models, self._metrics)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._api(scope, receive, send)
            return
        started = perf_counter()
        if match := self._predict_routes.match(scope["path"]):
            route, name = match
            status = await self._predict_routes.handle(name, scope, receive, send)
        else:
            route, status = await self._call_api(scope, receive, send)
        self._metrics.record_request(route, status, perf_counter() - started)

    async def _call_api(self, scope: Scope, receive: Receive, send: Send) -> tuple[str, int]:
        status = 500

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        await self._api(scope, receive, send_noting_status)
        return scope["route"].path if "route" in scope else "other", status
