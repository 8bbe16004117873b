"""What clients of KServe's two protocols ask about a server and its models."""

from collections.abc import Callable
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from textcnn_model.batch_classifier import BatchClassifier
from textcnn_service.server import routes
from textcnn_service.server.core.service import InferenceService
from textcnn_service.server.tensors import model_metadata, server_metadata


def add_discovery(api: FastAPI, service: InferenceService) -> None:
    def model_of(request: Request) -> BatchClassifier:
        return service.classifier(**request.path_params)

    def readiness(**more: object) -> Response:
        status = HTTPStatus.SERVICE_UNAVAILABLE if service.is_draining else HTTPStatus.OK
        return JSONResponse({**more, "ready": not service.is_draining}, status)

    def home(request: Request) -> Response:
        if "text/html" not in request.headers.get("accept", ""):
            return JSONResponse({"status": "alive"})
        prefix = request.scope.get("root_path")
        return RedirectResponse(f"{prefix}/ui" if prefix else "ui")  # A proxy may have a prefix that we do not know.

    answers: dict[tuple[str, ...], Callable[[Request], Response]] = {
        ("/",): home,
        ("/v1/models",): lambda _: JSONResponse({"models": service.names}),
        ("/v2", "/v2/"): lambda _: JSONResponse(server_metadata()),
        ("/v2/health/live",): lambda _: JSONResponse({"live": True}),
        ("/v2/health/ready",): lambda _: readiness(live=True),
        routes.V2_MODEL: lambda request: JSONResponse(model_metadata(model_of(request))),
        (routes.V1_MODEL, *routes.V2_READY): lambda request: readiness(name=model_of(request).name),
    }
    for paths, answer in answers.items():
        for path in paths:
            _add(api, path, answer)


def _add(api: FastAPI, path: str, answer: Callable[[Request], Response]) -> None:
    @api.get(path, include_in_schema=False)
    async def on_the_event_loop(request: Request) -> Response:
        return answer(request)
