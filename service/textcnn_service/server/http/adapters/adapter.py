"""What every adapter has in common."""

import codecs
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import msgspec

from textcnn_model.architecture.layers import Positive
from textcnn_model.classifier import Classifier
from textcnn_model.config import Rate
from textcnn_model.errors import InvalidInputError
from textcnn_model.fields import Text, joined_texts
from textcnn_model.prediction import Prediction
from textcnn_service.schemas import MAX_REPLY_BYTES, ReplySize, check_count
from textcnn_service.server.context import HttpContext
from textcnn_service.server.core.batcher import Job
from textcnn_service.server.errors import MalformedRequestError, TooLargeError

Part = TypeVar("Part")
Decoded = TypeVar("Decoded")

_HIGH, _LOW = rb"\\u[dD][89abAB][0-9a-fA-F]{2}", rb"\\u[dD][c-fC-F][0-9a-fA-F]{2}"
_LONE_SURROGATE = re.compile(rb"%s(?!%s)|%s(?<!%s.{6})" % (_HIGH, _LOW, _LOW, _HIGH))


class Parameters(msgspec.Struct, frozen=True):
    """Our options, for protocols that have a place for a server's own."""

    top_k: Positive | None = None
    threshold: Rate | None = None


class Call(ABC, Generic[Part]):
    """One request: its texts and wishes, and how to word the answer."""

    texts: Sequence[Text]
    top_k: int | None = None
    explain = False
    threshold: float | None = None
    smaller_reply = "set `top_k` to get fewer labels for each"

    def job_for(self, classifier: Classifier, caller_left: Callable[[], bool]) -> Job:
        check_count(len(self.texts))
        texts = joined_texts(self.texts, classifier.config.text_fields)
        return Job(texts, self.top_k, self.explain, self.threshold, caller_left)

    def bytes_per_text(self, size: ReplySize) -> int:
        return size.of_prediction(self.top_k)

    def bytes_needed(self, job: Job, size: ReplySize) -> int:
        """For the texts and the reply."""
        reply = len(job.texts) * self.bytes_per_text(size)
        if job.explain:
            reply += sum(size.of_explanation(len(text)) for text in job.texts)
        if reply > MAX_REPLY_BYTES:
            raise TooLargeError(
                f"the reply would be about {reply >> 20:,} MB, over the limit of {MAX_REPLY_BYTES >> 20} MB; "
                f"send fewer texts at once, or {self.smaller_reply}"
            )
        return reply + 2 * sum(map(len, job.texts))  # A character takes one to four bytes.

    @abstractmethod
    def pack(self, predictions: list[Prediction]) -> Part:
        """A large request's come a slice at a time, off the event loop, so do the costly part of encoding here."""


class HttpCall(Call[Part]):
    @abstractmethod
    def reply(self, parts: list[Part], model: str, version: str, exchange: HttpContext) -> list[bytes]:
        """The body, in pieces. Any headers go on `exchange`."""


def decoded(body: bytes, decoder: msgspec.json.Decoder[Decoded], expected: str) -> Decoded:
    """Content-Type is not consulted: `curl -d` calls JSON a form, and some clients send none."""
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


def json_items(items: Sequence[object]) -> bytes:
    """The inside of a JSON list."""
    return msgspec.json.encode(items)[1:-1]


def json_list(parts: Sequence[bytes], before: bytes = b"", after: bytes = b"") -> list[bytes]:
    """The list of all the parts' items. Joining a large one at once would hold up every other request."""
    pieces = [piece for part in parts for piece in (b",", part)]
    return [before + b"[", *pieces[1:], b"]" + after]
