"""Optional API keys."""

import base64
import hashlib
import hmac
from collections.abc import Iterable, Iterator
from contextlib import suppress

from textcnn_service.server import routes
from textcnn_service.server.context import Headers, RequestContext
from textcnn_service.server.errors import UnauthorizedError


class Keys:
    def __init__(self, keys: Iterable[str]) -> None:
        # Digests are all one length, so comparing them gives away neither a key's content nor its length.
        self._digests = [hashlib.sha256(key.encode()).digest() for key in keys]

    def check(self, exchange: RequestContext) -> None:
        if exchange.path in routes.OPEN:
            return
        offered = [hashlib.sha256(key).digest() for key in _offered(exchange.headers)]
        if not sum(hmac.compare_digest(one, other) for one in offered for other in self._digests):
            cause = "that API key is not valid" if offered else "this server needs an API key"
            raise UnauthorizedError(f"{cause}; send the header 'Authorization: Bearer KEY'")


def _offered(headers: Headers) -> Iterator[bytes]:
    for name, value in headers:
        if name == b"x-api-key":
            yield value
        elif name == b"authorization":
            scheme, _, credentials = value.partition(b" ")
            if scheme.lower() == b"bearer":
                yield credentials.strip()
            elif scheme.lower() == b"basic":
                with suppress(ValueError):
                    yield base64.b64decode(credentials).partition(b":")[2]
