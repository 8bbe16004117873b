"""The routes that classify, without FastAPI, whose work on each request would halve their throughput."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from textcnn_model.classifier import Classifier
from textcnn_model.errors import InvalidInputError
from textcnn_service.server import routes
from textcnn_service.server.context import HttpContext
from textcnn_service.server.core.models import Models
from textcnn_service.server.errors import MalformedRequestError, WrongMethodError
from textcnn_service.server.http.adapters.adapter import HttpCall
from textcnn_service.server.http.adapters.hugging_face import HuggingFaceCall
from textcnn_service.server.http.adapters.kserve_v1 import V1Call
from textcnn_service.server.http.adapters.native import NativeCall
from textcnn_service.server.http.adapters.open_inference import OpenInferenceCall
from textcnn_service.server.http.body import MemoryLimiter, read_body
from textcnn_service.server.http.protocol import Connection


class Adapter(NamedTuple):
    parse: Callable[[bytes, Classifier, HttpContext], HttpCall[Any]]
    invalid_is_400: bool = False  # Where we would say 422.


_ADAPTERS = {
    routes.PREDICT: Adapter(NativeCall),
    routes.PREDICT_NAMED: Adapter(NativeCall),
    routes.HUGGING_FACE: Adapter(HuggingFaceCall),
    **dict.fromkeys(routes.V2_INFER, Adapter(OpenInferenceCall, invalid_is_400=True)),
    **dict.fromkeys(routes.V1_PREDICT, Adapter(V1Call, invalid_is_400=True)),
}
_PATTERNS = {
    route: re.compile(route.format(name="(?P<name>[^/]+)", version="(?P<version>[^/]+)") + "/?") for route in _ADAPTERS
}


class PredictRoutes:
    def __init__(self, models: Models, budget: MemoryLimiter) -> None:
        self._models = models
        self._budget = budget
        self._match = lru_cache(maxsize=64)(self._match_afresh)

    def match(self, exchange: HttpContext) -> Adapter | None:
        """If the path is one of ours, this notes its route and its model on `exchange`."""
        if found := self._match(exchange.method, exchange.path):
            exchange.route, exchange.model, exchange.model_version = found
            return _ADAPTERS[exchange.route]
        return None

    def _match_afresh(self, method: str, path: str) -> tuple[str, str, str] | None:
        for route, pattern in _PATTERNS.items():
            if (match := pattern.fullmatch(path)) and (route != routes.HUGGING_FACE or method == "POST"):
                named = match.groupdict()
                return route, named.get("name") or self._models.names[0], named.get("version", "")
        return None

    async def handle(self, adapter: Adapter, exchange: HttpContext, connection: Connection) -> None:
        if exchange.method != "POST":
            raise WrongMethodError(f"{exchange.method} is not allowed here; POST a JSON body")
        batcher = self._models.batcher(exchange.model)
        try:
            body = await read_body(exchange, connection, self._budget, len(batcher.classifier.config.text_fields))
            call = adapter.parse(body, batcher.classifier, exchange)
            del body
            exchange.job = job = call.job_for(batcher.classifier, connection.caller_left)
            self._budget.reserve(exchange, call.bytes_needed(job, batcher.reply_size))
            reply = call.reply(await batcher.answer(job, call.pack), exchange.model, job.version, exchange)
            self._budget.resize(exchange, sum(map(len, job.texts)) + sum(map(len, reply)))
            await connection.reply(exchange, 200, reply)
        except InvalidInputError as error:
            if adapter.invalid_is_400:
                raise MalformedRequestError(str(error)) from error
            raise
        finally:
            self._budget.resize(exchange, 0)
