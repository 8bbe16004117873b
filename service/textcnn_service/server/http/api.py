"""The FastAPI app: every route but the predict ones."""

from collections.abc import Callable, Mapping
from http import HTTPStatus
from importlib.metadata import version

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from fastapi.telemetry import TelemetryConfig
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from starlette.exceptions import HTTPException

from textcnn_service.schemas import ErrorReply, ModelDescription, ModelList, Status
from textcnn_service.server.core.models import Models
from textcnn_service.server.http.discovery import add_discovery
from textcnn_service.server.http.openapi import complete_schema, responses
from textcnn_service.server.http.playground import add_playground
from textcnn_service.server.telemetry.collector import Collector

# `App` traces every route alike, and FastAPI's own spans would record paths and queries.
_NO_TELEMETRY = TelemetryConfig(tracing=False, metrics=False, logs=False, auto_configure=False)


def create_api(models: Models, collector: Collector, is_draining: Callable[[], bool], needs_key: bool) -> FastAPI:
    api = FastAPI(title="textcnn-serve", version=version("textcnn-serve"), redoc_url=None, telemetry=_NO_TELEMETRY)
    registry = CollectorRegistry()
    registry.register(collector)

    @api.get("/models", responses=responses(ModelList))
    async def list_models() -> Response:
        return _json(ModelList([models.describe(name) for name in models.names]))

    @api.get("/models/{name}", responses=responses(ModelDescription))
    async def describe_model(name: str) -> Response:
        return _json(models.describe(name))

    @api.get("/healthz", responses=responses(Status))
    async def liveness() -> Response:
        return _json(Status("alive"))

    @api.get("/readyz", responses=responses(Status) | {"503": {"description": "Shutting down"}})
    async def readiness() -> Response:
        """Models are loaded and warmed before the port opens, so a server is ready until it is told to stop."""
        if is_draining():
            return _json(Status("draining"), HTTPStatus.SERVICE_UNAVAILABLE)
        return _json(Status("ready"))

    @api.get("/metrics", response_class=PlainTextResponse)
    async def prometheus_metrics(request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), media_type=content_type)

    @api.exception_handler(HTTPException)
    async def no_such_route(request: Request, error: HTTPException) -> Response:
        path = request.scope["path"]
        hint = (
            "only inference, metadata and health are served"
            if path.startswith(("/v1/", "/v2/"))
            else "the routes are listed at /docs"
        )
        message = f"{error.detail}: {request.method} {path[:200]}; {hint}"
        return _json(ErrorReply(message), error.status_code, error.headers)

    add_discovery(api, models, is_draining)
    add_playground(api, needs_key)
    complete_schema(api, needs_key)
    return api


def _json(body: msgspec.Struct, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(body), status, headers, media_type="application/json")
