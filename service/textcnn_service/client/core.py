"""The clients' requests, replies and retries, without any I/O.

Each call is a generator. It yields a request to send or a time to wait, and is given the reply or the failure.
So `Client` and `AsyncClient` differ only in how they send and wait.
"""

import logging
import os
import random
import re
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import partial
from http import HTTPStatus
from typing import TypeVar
from urllib.parse import quote, unquote

import httpx2
import msgspec

from textcnn_model.arguments import checked_texts
from textcnn_model.errors import InvalidInputError, one_line
from textcnn_model.fields import Text
from textcnn_model.options import Options
from textcnn_service.client.errors import RefusedError, UnavailableError
from textcnn_service.schemas import BulkReply, ErrorReply, Limits, PredictRequest, ReplySize, SentText

logger = logging.getLogger(__name__)

Reply = TypeVar("Reply")
Outcome = httpx2.Response | httpx2.RequestError | None
Steps = Generator[httpx2.Request | float, Outcome, Reply]

# Large enough that a request's own cost vanishes, and under the 1 MB that proxies often allow.
_TEXTS_PER_REQUEST = 256
_CHARACTERS_PER_REQUEST = 2**17
_SHARE_OF_REPLY_LIMIT = 1 / 16  # Leaves the server room for other requests.
_MAX_BYTES_PER_CHARACTER = 6  # \u0000
_WORTH_RETRYING = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS, *range(500, 600)}
_FIRST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.1, 5
_ROUTE = re.compile(r"(?P<base>.*?)(/models/(?P<name>[^/]+))?(/predict)?/*")


class ServedModel(msgspec.Struct, frozen=True):
    name: str
    version: str
    labels: list[str]
    label_thresholds: tuple[float, ...] | None
    limits: Limits
    threshold: float | None = None
    text_fields: tuple[str, ...] = ()


class _ServedModels(msgspec.Struct):
    models: list[ServedModel]


class ClientCore:
    def __init__(
        self,
        http: httpx2.Client | httpx2.AsyncClient,
        url: str,
        model: str | None,
        api_key: str | None,
        timeout: float,
        retry_for: float,
    ) -> None:
        try:
            address = httpx2.URL(url if "://" in url else f"http://{url}")
        except httpx2.InvalidURL as error:
            raise InvalidInputError(f"the server's address is not a URL ({error})") from error
        route = _ROUTE.fullmatch(address.raw_path.decode().partition("?")[0])
        if address.scheme not in ("http", "https") or not address.host or route is None:
            raise InvalidInputError("the server's address should be like http://localhost:8000")
        self._base = f"{address.scheme}://{address.netloc.decode()}{route['base']}"  # Without any password.
        self._name = model or (route["name"] and unquote(route["name"]))
        headers = {b"content-type": b"application/json"}
        if key := (api_key or address.password or os.environ.get("TEXTCNN_API_KEY", "")).strip():
            if not key.isprintable():
                raise InvalidInputError("the API key has a line break or a control character in it")
            headers[b"authorization"] = f"Bearer {key}".encode()
        self._build = partial(http.build_request, headers=headers, timeout=httpx2.Timeout(timeout, pool=None))
        self._retry_for = retry_for
        self._model: ServedModel | None = None

    def describe(self) -> Steps[ServedModel]:
        if self._name:
            self._model = yield from self._ask("GET", f"/models/{quote(self._name, safe='')}", b"", ServedModel)
        else:
            self._model = (yield from self._ask("GET", "/models", b"", _ServedModels)).models[0]
        self._name = self._model.name  # A restart may change which model comes first.
        return self._model

    def known_model(self) -> Steps[ServedModel]:
        return self._model or (yield from self.describe())

    def predict(self, texts: list[SentText], options: Options) -> Steps[BulkReply]:
        request = PredictRequest(  # The numbers may be NumPy's, which cannot be encoded.
            texts=texts,
            top_k=options.top_k and int(options.top_k),
            explain=bool(options.explain) or None,
            threshold=None if options.threshold is None else float(options.threshold),
        )
        try:
            body = msgspec.json.encode(request)
        except UnicodeEncodeError as error:
            raise InvalidInputError("a text is not valid Unicode (it has a lone surrogate)") from error
        reply = yield from self._ask("POST", f"/models/{quote(str(self._name), safe='')}/predict", body, BulkReply)
        if len(reply.predictions) != len(texts):
            raise RefusedError(f"{self._base} gave {len(reply.predictions)} predictions for {len(texts)} texts")
        if self._model and self._model.version != reply.version:
            self._model = None  # The next call asks for the new version's labels and limits.
        return reply

    def _ask(self, method: str, path: str, body: bytes, expected: type[Reply]) -> Steps[Reply]:
        pause, give_up_at = _FIRST_PAUSE_SECONDS, None
        while True:
            outcome = yield self._build(method, self._base + path, content=body)
            assert outcome is not None
            if isinstance(outcome, httpx2.Response) and outcome.is_success:
                return self._decoded(outcome, expected)
            cause, status = _cause_of(outcome)
            if (status and status not in _WORTH_RETRYING) or "CERTIFICATE_VERIFY_FAILED" in cause:
                raise RefusedError(f"{self._base} refused: {cause}", status)
            if give_up_at is None:
                give_up_at = time.monotonic() + self._retry_for
                if status != HTTPStatus.TOO_MANY_REQUESTS:
                    logger.info("%s failed (%s); trying again for %g s", self._base, cause, self._retry_for)
            asked_to_wait, time_left = _retry_after(outcome), give_up_at - time.monotonic()
            if time_left <= asked_to_wait:
                raise UnavailableError(
                    f"{self._base} is unavailable for {self._retry_for:g} s or more: {cause}", status
                )
            # With jitter, so that callers who failed together do not retry together.
            yield min(asked_to_wait + random.uniform(pause / 2, pause), time_left)
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)

    def _decoded(self, response: httpx2.Response, expected: type[Reply]) -> Reply:
        try:
            return msgspec.json.decode(response.content, type=expected)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise RefusedError(f"{self._base} does not answer as a textcnn server does ({error})") from error


def split(texts: Iterable[Text], model: ServedModel, options: Options) -> Iterator[list[SentText]]:
    """The texts for each request."""
    limits, reply = model.limits, ReplySize(model.labels)
    reply_bytes = reply.of_prediction(options.top_k) + options.explain * reply.of_explanation(limits.max_characters)
    max_replies = max(int(_SHARE_OF_REPLY_LIMIT * limits.max_reply_bytes / reply_bytes), 1)
    max_texts = min(_TEXTS_PER_REQUEST, limits.max_texts, max_replies)
    max_characters = min(_CHARACTERS_PER_REQUEST, limits.max_body_bytes // (2 * _MAX_BYTES_PER_CHARACTER))
    batch: list[SentText] = []
    characters, read = 0, limits.max_characters
    for text in checked_texts(texts, model.text_fields):
        if isinstance(text, str):
            text = _ends(text, read)
            size = len(text)
        else:
            text = {name: value and _ends(value, read) for name, value in text.items()}
            size = sum(len(name) + len(value or "") for name, value in text.items())
        characters += size
        if batch and (len(batch) == max_texts or characters > max_characters):
            yield batch
            batch, characters = [], size
        batch.append(text)
    if batch:
        yield batch


def _ends(text: str, read: int) -> str:
    """The model reads only the start or the end of a long text, and all of it might not fit in a request.

    NumPy's strings become plain ones.
    """
    return str(text) if len(text) <= 2 * read else text[:read] + text[-read:]


def _cause_of(outcome: httpx2.Response | httpx2.RequestError) -> tuple[str, int | None]:
    if isinstance(outcome, httpx2.RequestError):
        return one_line(outcome) or type(outcome).__name__, None
    try:
        message = msgspec.json.decode(outcome.content, type=ErrorReply).error
    except (msgspec.DecodeError, UnicodeDecodeError):  # A proxy's page.
        message = outcome.reason_phrase
    return f"{message} (HTTP {outcome.status_code})", outcome.status_code


def _retry_after(outcome: Outcome) -> float:
    """In seconds. The header gives those, or a date."""
    asked = outcome.headers.get("retry-after", "") if isinstance(outcome, httpx2.Response) else ""
    with suppress(ValueError):
        return int(asked) if asked.isdecimal() else max(parsedate_to_datetime(asked).timestamp() - time.time(), 0)
    return 0
