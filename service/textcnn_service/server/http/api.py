"""The FastAPI app: every route but the predict ones."""

from collections.abc import Mapping
from http import HTTPStatus
from importlib.metadata import version

import msgspec
from fastapi import FastAPI, Request, Response, exceptions
from fastapi.exception_handlers import http_exception_handler
from fastapi.responses import PlainTextResponse
from fastapi.telemetry import TelemetryConfig
from fastapi_offline import FastAPIOffline
from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from starlette.exceptions import HTTPException

from textcnn_model.batch_classifier import BatchClassifier
from textcnn_service.schemas import ErrorReply, Limits, ModelDescription, ModelList, Status
from textcnn_service.server.core.service import InferenceService
from textcnn_service.server.http.discovery import add_discovery
from textcnn_service.server.http.openapi import complete_schema, responses
from textcnn_service.server.http.playground import add_playground

# `RequestHandler` traces every route alike, and FastAPI's own spans would record paths and queries.
_NO_TELEMETRY = TelemetryConfig(tracing=False, metrics=False, logs=False, auto_configure=False)


def create_api(service: InferenceService) -> FastAPI:
    api = FastAPIOffline(
        title="textcnn-serve",
        version=version("textcnn-serve"),
        redoc_url=None,
        static_url="/docs/static",
        telemetry=_NO_TELEMETRY,
    )
    registry = CollectorRegistry()
    registry.register(service.collector)

    @api.get("/models", responses=responses(ModelList))
    async def list_models() -> Response:
        return _json(ModelList(list(map(_describe, service.classifiers()))))

    @api.get("/models/{name}", responses=responses(ModelDescription))
    async def describe_model(name: str) -> Response:
        return _json(_describe(service.classifier(name)))

    @api.get("/healthz", responses=responses(Status))
    async def liveness() -> Response:
        return _json(Status("alive"))

    @api.get("/readyz", responses=responses(Status) | {"503": {"description": "Shutting down"}})
    async def readiness() -> Response:
        """Models are loaded and warmed before the port opens, so a server is ready until it is told to stop."""
        if service.is_draining:
            return _json(Status("draining"), HTTPStatus.SERVICE_UNAVAILABLE)
        return _json(Status("ready"))

    @api.get("/metrics", response_class=PlainTextResponse)
    async def prometheus_metrics(request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), media_type=content_type)

    @api.exception_handler(HTTPException)
    async def no_such_route(request: Request, error: HTTPException) -> Response:
        if isinstance(error, exceptions.HTTPException):  # From a route that a user added.
            return await http_exception_handler(request, error)
        path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
        is_kserve = path.startswith(("/v1/", "/v2/"))
        hint = "only inference, metadata and health are served" if is_kserve else "the routes are listed at /docs"
        message = f"{error.detail}: {request.method} {path[:200]}; {hint}"
        return _json(ErrorReply(message), error.status_code, error.headers)

    add_discovery(api, service)
    add_playground(api, needs_key=service.keys is not None)
    complete_schema(api, needs_key=service.keys is not None)
    return api


def _describe(classifier: BatchClassifier) -> ModelDescription:
    config = classifier.config
    return ModelDescription(
        name=classifier.name,
        version=classifier.version,
        labels=classifier.labels,
        label_thresholds=config.label_thresholds,
        threshold=config.threshold,
        targets=config.targets,
        text_fields=config.text_fields,
        architecture=config.architecture,
        graph=config.graph,
        provider=classifier.provider,
        explainable=classifier.why_not_explainable() is None,
        limits=Limits(config.text_rules.max_tokens, config.text_rules.max_characters),
        training=config.training,
        imported=config.imported,
        quantization=config.quantization,
    )


def _json(body: msgspec.Struct, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(body), status, headers, media_type="application/json")
