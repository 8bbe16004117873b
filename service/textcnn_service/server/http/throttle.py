"""Keep refusals from crowding out the work.

Callers that retry at once, whatever Retry-After says, can fill a core with 429s and leave no time for the model. So
when refusals come too fast, each refused connection waits before its next request is read. A few cause no wait.
"""

from time import monotonic

# About four times what a refusal takes.
_SECONDS_PER_REFUSAL = 0.0004
_SECONDS_PER_BYTE = 1e-8
_MIN_WAIT_SECONDS = 0.02
_MAX_WAIT_SECONDS = 1  # As in Retry-After.


class Throttle:
    """A leaky bucket."""

    def __init__(self) -> None:
        self._empty_at = 0.0

    def seconds_after_refusal(self, body_bytes: int) -> float:
        now, cost = monotonic(), _SECONDS_PER_REFUSAL + _SECONDS_PER_BYTE * body_bytes
        self._empty_at = min(max(self._empty_at, now) + cost, now + _MAX_WAIT_SECONDS)
        wait = self._empty_at - now
        return wait if wait > _MIN_WAIT_SECONDS else 0
