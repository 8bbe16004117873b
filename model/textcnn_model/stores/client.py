"""Calls to an object store, through `pyarrow.fs`, which finds credentials in the usual places."""

import logging
import os
import re
import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from textcnn_model.errors import StoreError, one_line

logger = logging.getLogger(__name__)

Result = TypeVar("Result")

RETRY_SECONDS = 60.0
may_retry = ContextVar("may_retry", default=True)  # A caller that will ask again anyway turns it off.
_MAX_PAUSE_SECONDS = 5
_REFUSED = re.compile(
    "ACCESS_DENIED|ACCESS_KEY|SIGNATURE|PERMISSION_DENIED|UNAUTHENTICATED|ExpiredToken|InvalidToken|HTTP status 40[13]"
    "|OAuth2|credentials",
    re.IGNORECASE,
)
_NO_BUCKET = re.compile("NO_SUCH_BUCKET|bucket .*(not found|does not exist)", re.IGNORECASE)
_PASSING = re.compile(
    "NETWORK_CONNECTION|curlCode|SLOW_DOWN|THROTTLING|UNAVAILABLE|INTERNAL|TIMEOUT|DEADLINE|RESOURCE_EXHAUSTED"
    r"|HTTP status (429|5\d\d)"
)
_VARIABLES = {"s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", "gs": "GOOGLE_APPLICATION_CREDENTIALS"}
_URI_OPTIONS = {"s3": "", "gs": "?retry_limit_seconds=5"}  # Its own default is to retry for a quarter of an hour.


def call(scheme: str, bucket: str, action: Callable[[Any], Result]) -> Result:
    """`action` gets the file system. It is tried again while the store seems only to be away, so it must bear that."""
    deadline, pause = time.monotonic() + RETRY_SECONDS, 0.25
    while True:
        try:
            return action(_file_system(scheme, bucket, os.getpid()))
        except (OSError, ValueError) as error:
            cause = one_line(error)[-300:]
            if _NO_BUCKET.search(cause):
                raise no_bucket(bucket) from None
            if isinstance(error, FileNotFoundError):
                raise
            if _REFUSED.search(cause):
                raise StoreError(f"access was refused; check {_VARIABLES[scheme]}, and what they allow") from None
            if not (_PASSING.search(cause) and may_retry.get()) or time.monotonic() + pause > deadline:
                raise StoreError(f"the store failed ({cause})") from None
            if pause < 0.5:
                logger.warning("%s://%s does not answer; trying again for up to %.0f s", scheme, bucket, RETRY_SECONDS)
            time.sleep(pause)
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)


def no_bucket(bucket: str) -> StoreError:
    return StoreError(f"there is no bucket named {bucket!r}")


@cache
def _file_system(scheme: str, bucket: str, process: int) -> Any:
    """From a URI, so that it finds the bucket's region, and reads AWS_ENDPOINT_URL. A fork must make its own."""
    import pyarrow.fs

    return pyarrow.fs.FileSystem.from_uri(f"{scheme}://{bucket}{_URI_OPTIONS[scheme]}")[0]
