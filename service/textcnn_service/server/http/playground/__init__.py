"""`/ui`: a page for trying a model. It has no build step, and loads nothing from anywhere else."""

from importlib.resources import files

from fastapi import FastAPI, Response
from starlette.exceptions import HTTPException

_ASSETS = {"page.css": "text/css", "page.js": "text/javascript"}
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}


def add_playground(api: FastAPI, needs_key: bool) -> None:
    content = {name: files(__name__).joinpath(name).read_text("utf-8") for name in ("page.html", *_ASSETS)}
    page = content["page.html"].replace("<body>", "<body data-needs-key>" if needs_key else "<body>")

    @api.get("/ui", include_in_schema=False)
    async def playground() -> Response:
        return Response(page, headers=_HEADERS, media_type="text/html")

    @api.get("/ui/{file}", include_in_schema=False)
    async def asset(file: str) -> Response:
        if file not in _ASSETS:
            raise HTTPException(404)
        return Response(content[file], headers=_HEADERS, media_type=_ASSETS[file])
