"""The ways a request can fail, and the status that each one gets."""

from http import HTTPStatus

from textcnn_model.errors import InvalidInputError, TextCNNError


class MalformedRequestError(TextCNNError):
    """The body is not JSON."""


class UnknownModelError(TextCNNError):
    """No model is served under that name."""


class WrongMethodError(TextCNNError):
    """The route exists, for another HTTP method."""


class TooLargeError(TextCNNError):
    """The request is past a stated limit."""


class OverloadedError(TextCNNError):
    """The queue is full."""


STATUS_BY_ERROR: dict[type[Exception], HTTPStatus] = {
    MalformedRequestError: HTTPStatus.BAD_REQUEST,
    UnknownModelError: HTTPStatus.NOT_FOUND,
    WrongMethodError: HTTPStatus.METHOD_NOT_ALLOWED,
    TooLargeError: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    InvalidInputError: HTTPStatus.UNPROCESSABLE_ENTITY,
    OverloadedError: HTTPStatus.TOO_MANY_REQUESTS,
}

HEADERS_BY_ERROR: dict[type[Exception], list[tuple[bytes, bytes]]] = {
    WrongMethodError: [(b"allow", b"POST")],
    OverloadedError: [(b"retry-after", b"1")],
}
