"""What every adapter has in common."""

import codecs
import re
from abc import abstractmethod
from collections.abc import Mapping
from http import HTTPStatus
from typing import TypeVar

import msgspec

from textcnn_model.bundle.config import Config
from textcnn_model.errors import InvalidInputError
from textcnn_service.server.context import Headers
from textcnn_service.server.core.request import InferenceRequest, Part
from textcnn_service.server.errors import MalformedRequestError

Decoded = TypeVar("Decoded")
Reply = tuple[Headers, list[bytes]]  # The body is in pieces, as joining a large one would hold up other requests.

JSON: Headers = [(b"content-type", b"application/json")]
_HIGH, _LOW = rb"\\u[dD][89abAB][0-9a-fA-F]{2}", rb"\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_LONE_SURROGATE = re.compile(rb"%s(?!%s)|%s(?<!%s.{6})" % (_HIGH, _LOW, _LOW, _HIGH))


class Adapter(InferenceRequest):
    """One request in one protocol."""

    invalid_input_status = HTTPStatus.UNPROCESSABLE_ENTITY
    strings_per_text = 1  # At most, in the JSON of a text that has no fields.

    @staticmethod
    def json_length(headers: Mapping[bytes, bytes]) -> int | None:
        """Where the JSON ends, if other data follows it."""
        return None

    @abstractmethod
    def __init__(self, body: bytes, headers: Mapping[bytes, bytes], config: Config) -> None: ...

    @abstractmethod
    def reply(self, parts: list[Part], model: str, version: str) -> Reply: ...


class Parameters(msgspec.Struct, frozen=True):
    """Our options, for protocols that have a place for a server's own."""

    top_k: int | None = None
    threshold: float | None = None


def decoded(body: bytes, decoder: msgspec.json.Decoder[Decoded], expected: str) -> Decoded:
    """Content-Type is ignored: `curl -d` calls JSON a form, and some clients send none."""
    try:
        return decoder.decode(body.removeprefix(codecs.BOM_UTF8))
    except msgspec.ValidationError as error:
        raise InvalidInputError(f"{str(error)[:200]}; {expected}") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        if half := _LONE_SURROGATE.search(body.replace(b"\\\\", b"..")):  # An escaped backslash starts no escape.
            raise MalformedRequestError(
                f"{half[0].decode()} at byte {half.start():,} is half of a character (a lone surrogate), "
                "as when a text is cut in the middle of an emoji; cut texts between whole characters"
            ) from error
        raise MalformedRequestError(f"the body is not valid UTF-8 JSON ({error}); {expected}") from error


def json_list(parts: list[Part], column: int = 0, before: bytes = b"", after: bytes = b"") -> list[bytes]:
    """Join that column of every part, where each is a JSON list without its brackets, into one list."""
    pieces = [piece for part in parts for piece in (b",", part[column])]
    return [before + b"[", *pieces[1:], b"]" + after]
