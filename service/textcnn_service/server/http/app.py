"""The ASGI app, which `textcnn serve` runs and `create_app` gives to any other server."""

import asyncio
import contextvars
import os
from collections.abc import Iterable, Sequence
from typing import NoReturn

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from textcnn_model.bundle.config import Device
from textcnn_service.server.core.keys import read_keys
from textcnn_service.server.core.reloading import ModelFolder, keep_current, open_all
from textcnn_service.server.core.service import InferenceService
from textcnn_service.server.core.tasks import BackgroundTasks
from textcnn_service.server.errors import StartError
from textcnn_service.server.http.api import create_api
from textcnn_service.server.http.handler import RequestHandler
from textcnn_service.server.settings import DEFAULTS, ServerSettings
from textcnn_service.server.telemetry.shared_metrics import private_metrics

Folder = str | os.PathLike[str]

_REPLY_HEADERS = ("X-Request-ID", "X-Model-Version", "Retry-After", "Inference-Header-Content-Length")


def create_app(
    models: Folder | Iterable[Folder],
    *,
    device: Device = DEFAULTS.device,
    api_keys: str | Iterable[str] | None = None,
    cors_origins: str | Iterable[str] = DEFAULTS.cors_origins,
    reload: bool = DEFAULTS.reload,
    queue_texts: int = DEFAULTS.queue_texts,
    timeout: float = DEFAULTS.timeout,
    drift_window: float = DEFAULTS.drift_window,
    access_log: bool = DEFAULTS.access_log,
) -> FastAPI:
    """Load these model folders, and return an app with every HTTP route of `textcnn serve`.

    The options are those of that command. Without `api_keys`, they come from TEXTCNN_API_KEYS and TEXTCNN_API_KEY_FILE.
    """
    if api_keys is None:
        keys = read_keys(os.environ.get("TEXTCNN_API_KEYS"), os.environ.get("TEXTCNN_API_KEY_FILE"))
    else:
        keys = read_keys(api_keys if isinstance(api_keys, str) else ",".join(api_keys), None)
    settings = ServerSettings(
        models=tuple(os.fspath(each) for each in ([models] if isinstance(models, str | os.PathLike) else models)),
        device=device,
        api_keys=keys,
        cors_origins=(cors_origins,) if isinstance(cors_origins, str) else tuple(cors_origins),
        queue_texts=queue_texts,
        timeout=timeout,
        drift_window=drift_window,
        access_log=access_log,
    )
    if not settings.models:
        raise StartError("there is no model to serve; give at least one folder")
    folders = [ModelFolder(path) for path in settings.models]
    service = InferenceService(settings, open_all(folders), private_metrics(len(folders)))
    app = create_api(service)
    app.add_middleware(_with_handler, service)
    app.add_middleware(_StartOnFirstUse, service, folders if reload else [])
    return app


def app_to_serve(service: InferenceService) -> ASGIApp:
    """The same app, with the predict routes outside FastAPI's own middleware, which would cost a short text 5%."""

    async def pass_on(_: object, error: Exception) -> NoReturn:
        raise error

    api = create_api(service)
    api.add_exception_handler(Exception, pass_on)  # To `RequestHandler`, in place of FastAPI's own 500.
    # Any caller is trusted: our routes use these headers only for the scheme of a redirect back to that caller.
    api.add_middleware(ProxyHeadersMiddleware, trusted_hosts="*")
    return _with_handler(api, service)


def _with_handler(app: ASGIApp, service: InferenceService) -> ASGIApp:
    app = RequestHandler(app, service)
    if origins := service.settings.cors_origins:
        return CORSMiddleware(
            app, origins, ("GET", "POST"), ("*",), allow_private_network=True, expose_headers=_REPLY_HEADERS
        )
    return app


class _StartOnFirstUse:
    """Runs the background tasks. A mounted app gets no lifespan events, so any request starts them too."""

    def __init__(self, app: ASGIApp, service: InferenceService, folders: Sequence[ModelFolder]) -> None:
        self._app, self._service, self._folders = app, service, folders
        self._tasks = BackgroundTasks()
        self._task: asyncio.Task[None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._task is None or self._task.done():  # A test client starts a new event loop for each request.
            self._service.metrics.mark_serving()
            self._task = contextvars.Context().run(self._tasks.start, self._run())  # Not in this request's trace.
        await self._app(scope, receive, send)
        if scope["type"] == "lifespan":
            self._task.cancel()

    async def _run(self) -> None:
        service = self._service
        reloading = keep_current(self._folders, service.reload, service.shared_metrics)
        await asyncio.gather(service.housekeeping(), reloading)
