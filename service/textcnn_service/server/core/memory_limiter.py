"""Bound the memory that a worker holds for requests and their replies, however many connections there are."""

from textcnn_service.server.context import RequestContext
from textcnn_service.server.errors import OverloadedError

CAPACITY_BYTES = 192 * 2**20
SMALL_BYTES = 2**14  # A request that needs no more is not counted, and never refused.


class MemoryLimiter:
    def __init__(self) -> None:
        self._reserved: dict[RequestContext, int] = {}
        self._free = CAPACITY_BYTES

    def reserve(self, context: RequestContext, size: int) -> None:
        """Replace the request's reservation.

        It may grow to half of what other requests leave free, so large requests always leave room for smaller ones.
        """
        if size <= SMALL_BYTES and not self._reserved:
            return
        held = self._reserved.get(context, 0)
        if size > max(SMALL_BYTES, held, (self._free + held) // 2):
            raise OverloadedError("too many large requests are in progress; retry shortly, or send fewer texts at once")
        self.release(context)
        if size > SMALL_BYTES:
            self._reserved[context] = size
            self._free -= size

    def release(self, context: RequestContext) -> None:
        self._free += self._reserved.pop(context, 0)
