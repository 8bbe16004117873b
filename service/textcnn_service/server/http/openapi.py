"""The parts of the OpenAPI schema that FastAPI cannot derive: our msgspec types and the predict routes."""

from typing import Any

import msgspec
from fastapi import FastAPI

from textcnn_service import schemas
from textcnn_service.server import routes

_REFERENCE = "#/components/schemas/{name}"
_TYPES = (
    schemas.PredictRequest,
    schemas.SingleReply,
    schemas.BulkReply,
    schemas.ModelList,
    schemas.Status,
    schemas.ErrorReply,
)
_EXAMPLES = {
    "One text": {"value": {"text": "My card has not arrived yet", "top_k": 3}},
    "Several texts": {"value": {"texts": ["How do I top up?", "I was charged twice"], "top_k": 1}},
}


def responses(*reply_types: type[msgspec.Struct]) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`: one of these types, or an error."""
    return {
        "200": {"description": "Success", "content": {"application/json": _any_of(*reply_types)}},
        "4XX": {"description": "Refused", "content": {"application/json": _any_of(schemas.ErrorReply)}},
    }


def complete_schema(api: FastAPI, needs_key: bool) -> None:
    """FastAPI derives the schema again whenever a route is added, so our parts are added each time that it is read."""
    derived = api.openapi
    api.openapi = lambda: _completed(derived(), needs_key)  # type: ignore[method-assign]


def _completed(schema: dict[str, Any], needs_key: bool) -> dict[str, Any]:
    if routes.PREDICT in schema["paths"]:  # FastAPI has cached it, with our changes.
        return schema
    _, components = msgspec.json.schema_components(_TYPES, ref_template=_REFERENCE)
    components["PredictRequest"]["oneOf"] = [
        {"required": [name], "properties": {name: {"not": {"type": "null"}}}} for name in ("text", "texts")
    ]
    schema.setdefault("components", {}).setdefault("schemas", {}).update(components)
    if needs_key:
        schema["components"].setdefault("securitySchemes", {})["key"] = {"type": "http", "scheme": "bearer"}
        schema["security"] = [{"key": []}]
        for path in routes.OPEN & schema["paths"].keys():
            schema["paths"][path]["get"]["security"] = []
    predict = {
        "requestBody": {
            "required": True,
            "content": {"application/json": _any_of(schemas.PredictRequest) | {"examples": _EXAMPLES}},
        },
        "responses": responses(schemas.SingleReply, schemas.BulkReply),
    }
    name = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
    schema["paths"] = {
        routes.PREDICT: {"post": {"summary": "Classify with the first model", **predict}},
        routes.PREDICT_NAMED: {"post": {"summary": "Classify with a named model", "parameters": [name], **predict}},
        **schema["paths"],
    }
    return schema


def _any_of(*types: type[msgspec.Struct]) -> dict[str, Any]:
    references = [{"$ref": _REFERENCE.format(name=struct.__name__)} for struct in types]
    return {"schema": references[0] if len(references) == 1 else {"anyOf": references}}
