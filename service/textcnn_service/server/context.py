"""One request, from its arrival to its reply."""

import os
import re
from itertools import count
from time import perf_counter

from textcnn_service.server.core.batcher import Job

Headers = list[tuple[bytes, bytes]]

JSON = b"content-type: application/json\r\n"
_ID_PREFIX, _id_numbers = os.urandom(8).hex().encode(), count()
_is_request_id = re.compile(rb"[\w.:=+/-]{1,128}").fullmatch


class RequestContext:
    """Over gRPC too, it has a method and a path, and `status` is HTTP's."""

    route, status = "other", 500
    model = model_version = ""  # As they were asked for.
    job: Job | None = None
    content_encoding = content_length = b""
    json_length: int | None = None  # Where binary tensors begin.

    def __init__(self, method: str, scheme: str, path: str, headers: Headers) -> None:
        self.started, self.method, self.scheme, self.path, self.headers = perf_counter(), method, scheme, path, headers
        request_id = b""
        for name, value in headers:
            if name == b"content-length":
                self.content_length = value
            elif name == b"x-request-id" and _is_request_id(value):
                request_id = value
            elif name == b"content-encoding":
                self.content_encoding = value.lower()
            elif name == b"inference-header-content-length" and value.isdigit() and path.startswith("/v2/"):
                self.json_length = int(value[:18])
        self.id = request_id or b"%s-%x" % (_ID_PREFIX, next(_id_numbers))


class HttpContext(RequestContext):
    query = b""
    body: bytearray  # What has arrived, and is not yet read.
    more_body = True
    expects_continue = False  # To send its body.
    failure: Exception | None = None  # Why the rest of the request will never be read.
    keep_alive = answered = False
    reply_headers = JSON
