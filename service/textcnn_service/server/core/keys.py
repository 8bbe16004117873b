"""Optional API keys."""

import base64
import hashlib
import hmac
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from textcnn_service.server import routes
from textcnn_service.server.context import RequestContext
from textcnn_service.server.errors import StartError, UnauthorizedError


class Keys:
    def __init__(self, keys: Iterable[str]) -> None:
        # Digests are all one length, so comparing them reveals neither a key's content nor its length.
        self._digests = [hashlib.sha256(key.encode()).digest() for key in keys]

    def check(self, context: RequestContext) -> None:
        if context.path not in routes.OPEN and not self.accept(context.headers):
            cause = "that API key is not valid" if list(_offered(context.headers)) else "this server needs an API key"
            raise UnauthorizedError(f"{cause}; send the header 'Authorization: Bearer KEY'")

    def accept(self, headers: Mapping[bytes, bytes]) -> bool:
        offered = [hashlib.sha256(key).digest() for key in _offered(headers)]
        return sum(hmac.compare_digest(one, other) for one in offered for other in self._digests) > 0


def read_keys(listed: str | None, file: str | None) -> tuple[str, ...]:
    """`listed` is separated by commas. `file` has one key a line, and may have comments."""
    try:
        lines = Path(file).read_text("utf-8-sig").split("\n") if file else []
    except (OSError, UnicodeError) as error:
        raise StartError(f"cannot read the file of API keys, {file}, as UTF-8 text") from error
    lines = [line for line in lines if not line.lstrip().startswith("#")]
    keys = tuple(filter(None, map(str.strip, [*re.split("[,\n]", listed or ""), *lines])))
    # A secret that failed to arrive must not leave the server open.
    if not keys and (file or listed is not None or {"TEXTCNN_API_KEYS", "TEXTCNN_API_KEY_FILE"} & os.environ.keys()):
        raise StartError("API keys were asked for, but there are none; fill in or unset the variable or file")
    return keys


def _offered(headers: Mapping[bytes, bytes]) -> Iterator[bytes]:
    if key := headers.get(b"x-api-key"):
        yield key
    scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        yield credentials.strip()
    elif scheme.lower() == b"basic":
        with suppress(ValueError):
            yield base64.b64decode(credentials).partition(b":")[2]
