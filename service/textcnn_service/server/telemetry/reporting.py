"""Count, log and trace each request, whatever its protocol."""

import logging
import traceback
from http import HTTPStatus
from time import perf_counter

from textcnn_service.server import routes
from textcnn_service.server.context import RequestContext
from textcnn_service.server.errors import REFUSALS
from textcnn_service.server.telemetry.recording import Metrics
from textcnn_service.server.telemetry.tracing import Tracing

logger = logging.getLogger(__name__)


class Reporting:
    def __init__(self, metrics: Metrics, tracing: Tracing | None, access_log: bool) -> None:
        self._metrics = metrics
        self._tracing = tracing
        self._access_log = access_log

    def failure(self, context: RequestContext, error: Exception) -> tuple[int, str]:
        """The status and message for the caller. The cause of an internal error goes only to the log."""
        traceback.clear_frames(error.__traceback__)  # Or a reference cycle through them could keep a large request.
        if refusal := REFUSALS.get(type(error)):
            if refusal.reason:
                self._metrics.record_refusal(refusal.reason)
            return refusal.status, str(error)
        request_id = context.id.decode()
        logger.error("Request %s failed", request_id, exc_info=error, extra={"request_id": request_id})
        return HTTPStatus.INTERNAL_SERVER_ERROR, f"it failed; see {request_id} in the log"

    def finish(self, context: RequestContext) -> None:
        seconds = perf_counter() - context.started
        self._metrics.record_request(context.route, context.status, seconds)
        if (self._access_log or self._tracing) and context.path not in routes.OPEN:
            self._write(context, seconds)

    def _write(self, context: RequestContext, seconds: float) -> None:
        """The route is written, and not the path or the query, which could hold a text or a key."""
        facts: dict[str, str | float] = {"request_id": context.id.decode()}
        if context.text_count is not None:
            facts |= {"model": context.model, "version": context.version, "texts": context.text_count}
        if self._tracing:
            facts["trace_id"] = self._tracing.record(context, seconds, facts)
        if self._access_log:
            method, status, milliseconds = context.method, int(context.status), round(seconds * 1000, 2)
            facts |= {"method": method, "route": context.route, "status": status, "duration_ms": milliseconds}
            logger.info(
                "%s %s %d in %s ms (%s)", method, context.route, status, milliseconds, facts["request_id"], extra=facts
            )
