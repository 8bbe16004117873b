"""`/ui`: a page for trying a model. It has no build step, and loads nothing from anywhere else."""

from functools import cache
from importlib.resources import files
from pathlib import PurePath

from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from textcnn_model.bundle.files import Bundle
from textcnn_model.errors import BundleError
from textcnn_service.server.settings import DEMO

_ASSET_TYPES = {".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def add_playground(api: FastAPI, needs_key: bool) -> None:
    folder = files(__name__)
    page = folder.joinpath("page.html").read_bytes()
    assets = {file.name: file.read_bytes() for file in folder.iterdir() if file.name.endswith(tuple(_ASSET_TYPES))}

    @api.get("/ui", include_in_schema=False)
    async def playground() -> Response:
        return Response(page, headers=_HEADERS, media_type="text/html")

    @api.get("/ui/{file}", include_in_schema=False)
    async def asset(file: str) -> Response:
        if file == "server.json":  # Not written into the page, which stays open while the server restarts.
            return JSONResponse({"needs_key": needs_key, "demo_version": _demo_version()}, headers=_HEADERS)
        if file not in assets:
            raise HTTPException(404)
        return Response(assets[file], headers=_HEADERS, media_type=_ASSET_TYPES[PurePath(file).suffix])


@cache
def _demo_version() -> str | None:
    """A version is a hash of a model's files, so it identifies the demo. Any model could have its name or labels."""
    try:
        return Bundle.open(DEMO).version
    except BundleError:  # The demo may have been removed to save space.
        return None
