"""The predict routes, in bare ASGI: FastAPI's work on each request would halve their throughput."""

import re

import msgspec
from msgspec import UNSET
from msgspec.json import encode

from textcnn_model.fields import joined_texts
from textcnn_model.prediction import Prediction
from textcnn_service.server.batcher import Job
from textcnn_service.server.body import Budget, read_body
from textcnn_service.server.errors import WrongMethodError
from textcnn_service.server.exchange import Exchange
from textcnn_service.server.models import Models
from textcnn_service.server.schemas import BulkReply, SingleReply, parse_request

DEFAULT_ROUTE = "/predict"
NAMED_ROUTE = "/models/{name}/predict"

_match_named_route = re.compile(NAMED_ROUTE.format(name="([^/]+)")).fullmatch


class PredictRoutes:
    def __init__(self, models: Models) -> None:
        self._models = models
        self._budget = Budget()

    def match(self, path: str) -> tuple[str, str] | None:
        """The route and the model's name, if the path is one of ours."""
        path = path.removesuffix("/")
        if path == DEFAULT_ROUTE:
            return DEFAULT_ROUTE, self._models.names[0]
        named = _match_named_route(path)
        return (NAMED_ROUTE, named[1]) if named else None

    async def handle(self, name: str, exchange: Exchange) -> None:
        scope = exchange.scope
        if scope["method"] != "POST":
            raise WrongMethodError(f"{scope['method']} is not allowed here; POST a JSON body")
        batcher = self._models.batcher(name)
        try:
            # Content-Type is not consulted: `curl -d` calls JSON a form, and some clients send none.
            request = parse_request(await read_body(exchange, self._budget, len(batcher.classifier.config.text_fields)))
            sent = request.texts or [] if request.text is UNSET else [request.text]
            texts = joined_texts(sent, batcher.classifier.config.text_fields)
            job = Job(texts, request.top_k, request.explain, request.threshold, exchange.connection.caller_left)
            exchange.job = job
            if request.text is not UNSET:
                [one] = await batcher.submit(job)
                reply = SingleReply(**msgspec.structs.asdict(one), model=name, version=job.version)
                await exchange.reply(200, encode(reply))
            elif batcher.is_large(job):
                await self._reply_in_parts(exchange, await batcher.submit_packed(job, _as_json_items), name, job)
            else:
                await exchange.reply(200, encode(BulkReply(await batcher.submit(job), name, job.version)))
        finally:
            self._budget.release(exchange)

    async def _reply_in_parts(self, exchange: Exchange, parts: list[bytes], name: str, job: Job) -> None:
        """Encoding or even joining all of a large reply at once would hold up every other request."""
        self._budget.hold(exchange, sum(map(len, parts)), refuse=False)
        before, bracket, after = encode(BulkReply([], name, job.version)).partition(b"[")
        await exchange.reply(200, before + bracket + b"".join(parts[:1])[1:], [*parts[1:], after])


def _as_json_items(predictions: list[Prediction]) -> bytes:
    """Each with a comma before it."""
    return b"," + encode(predictions)[1:-1]
