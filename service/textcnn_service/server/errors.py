"""The ways a request can fail, and what each one is answered and counted as."""

from http import HTTPStatus
from typing import NamedTuple

from textcnn_model.errors import InvalidInputError, TextCNNError


class StartError(TextCNNError):
    """The server cannot start, or cannot go on."""


class MalformedRequestError(TextCNNError):
    """The body is not JSON."""


class UnauthorizedError(TextCNNError):
    """The request has no valid API key."""


class UnknownModelError(TextCNNError):
    """No model is served under that name."""


class WrongMethodError(TextCNNError):
    """The route exists, for another HTTP method."""


class TooSlowError(TextCNNError):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"the request did not finish arriving within {seconds:g} s")


class TooLargeError(TextCNNError):
    """The request is past a stated limit."""


class HeadTooLargeError(TextCNNError):
    """The request's headers are past their limit."""


class UnknownEncodingError(TextCNNError):
    """The body is compressed in a way that we cannot undo."""


class OverloadedError(TextCNNError):
    """The queue, or the memory for requests, is full."""


class DeadlineError(TextCNNError):
    """The request waited in the queue for too long."""


class CallerLeftError(TextCNNError):
    """There is no one to answer."""


class Refusal(NamedTuple):
    status: int
    reason: str | None = None  # Its label in `textcnn_refusals_total`.


_CALLER_LEFT = 499  # nginx's convention. It is only counted, never sent.

REFUSALS: dict[type[Exception], Refusal] = {
    MalformedRequestError: Refusal(HTTPStatus.BAD_REQUEST),
    UnauthorizedError: Refusal(HTTPStatus.UNAUTHORIZED, "unauthorized"),
    UnknownModelError: Refusal(HTTPStatus.NOT_FOUND),
    WrongMethodError: Refusal(HTTPStatus.METHOD_NOT_ALLOWED),
    TooSlowError: Refusal(HTTPStatus.REQUEST_TIMEOUT, "too_slow"),
    TooLargeError: Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "too_large"),
    UnknownEncodingError: Refusal(HTTPStatus.UNSUPPORTED_MEDIA_TYPE),
    InvalidInputError: Refusal(HTTPStatus.UNPROCESSABLE_ENTITY),
    OverloadedError: Refusal(HTTPStatus.TOO_MANY_REQUESTS, "queue_full"),
    DeadlineError: Refusal(HTTPStatus.TOO_MANY_REQUESTS, "deadline"),
    HeadTooLargeError: Refusal(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, "too_large"),
    CallerLeftError: Refusal(_CALLER_LEFT, "caller_left"),
}
