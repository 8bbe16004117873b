"""The FastAPI app: every route but the predict ones."""

from collections.abc import Mapping
from importlib.metadata import version

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from prometheus_client.exposition import choose_encoder
from starlette.exceptions import HTTPException

from textcnn_model.errors import TextCNNError
from textcnn_service.server.errors import STATUS_BY_ERROR
from textcnn_service.server.metrics import Metrics
from textcnn_service.server.models import Models
from textcnn_service.server.openapi import complete_schema, responses
from textcnn_service.server.schemas import ErrorReply, ModelDescription, ModelList, Status


def create_api(models: Models, metrics: Metrics) -> FastAPI:
    api = FastAPI(title="textcnn-serve", version=version("textcnn-serve"), redoc_url=None)

    @api.get("/models", responses=responses(ModelList))
    async def list_models() -> Response:
        return _json(ModelList([models.describe(name) for name in models.names]))

    @api.get("/models/{name}", responses=responses(ModelDescription))
    async def describe_model(name: str) -> Response:
        return _json(models.describe(name))

    @api.get("/healthz", responses=responses(Status))
    async def liveness() -> Response:
        return _json(Status("alive"))

    @api.get("/readyz", responses=responses(Status))
    async def readiness() -> Response:
        """Models are loaded and warmed before the port opens, so a server that answers is ready."""
        return _json(Status("ready"))

    @api.get("/metrics", response_class=PlainTextResponse)
    async def prometheus_metrics(request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(metrics.registry), media_type=content_type)

    @api.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    @api.exception_handler(TextCNNError)
    async def refusal(_: Request, error: TextCNNError) -> Response:
        return _json(ErrorReply(str(error)), STATUS_BY_ERROR[type(error)])

    @api.exception_handler(HTTPException)
    async def no_such_route(request: Request, error: HTTPException) -> Response:
        message = f"{error.detail}: {request.method} {request.scope['path']}; the routes are listed at /docs"
        return _json(ErrorReply(message), error.status_code, error.headers)

    complete_schema(api)
    return api


def _json(body: msgspec.Struct, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(body), status, headers, media_type="application/json")
