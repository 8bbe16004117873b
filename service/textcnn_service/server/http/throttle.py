"""Keep refusals from crowding out the work.

Callers that retry at once, whatever Retry-After says, can fill a core with 429s and leave the model nothing. So when
refusals come faster than we can afford, each refused connection goes unread for a while. A few cost no one any delay.
"""

from time import monotonic

from textcnn_service.server.context import HttpContext

# About four times what a refusal takes.
_SECONDS_PER_REFUSAL = 0.0004
_SECONDS_PER_BYTE = 1e-8
_UNNOTICED_SECONDS = 0.02
_MAX_REST_SECONDS = 1  # As in Retry-After.


class Throttle:
    def __init__(self) -> None:
        self._paid_off_at = 0.0

    def seconds_after_refusal(self, exchange: HttpContext) -> float:
        now = monotonic()
        cost = _SECONDS_PER_REFUSAL + _SECONDS_PER_BYTE * int(exchange.content_length or 0)
        self._paid_off_at = min(max(self._paid_off_at, now) + cost, now + _MAX_REST_SECONDS)
        owed = self._paid_off_at - now
        return owed if owed > _UNNOTICED_SECONDS else 0
