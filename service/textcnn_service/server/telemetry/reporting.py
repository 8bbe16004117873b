"""Count, log and trace each request, whatever its protocol."""

import logging
from http import HTTPStatus
from time import perf_counter

from textcnn_service.server import routes
from textcnn_service.server.context import RequestContext
from textcnn_service.server.errors import REFUSALS, Refusal
from textcnn_service.server.telemetry.recording import Metrics
from textcnn_service.server.telemetry.tracing import Tracing

logger = logging.getLogger(__name__)


class Reporting:
    def __init__(self, metrics: Metrics, tracing: Tracing | None, access_log: bool) -> None:
        self._metrics = metrics
        self._tracing = tracing
        self._access_log = access_log

    def failure(self, exchange: RequestContext, error: Exception) -> tuple[Refusal, str]:
        """What to tell the caller. The cause of a fault of our own goes only to the log."""
        if refusal := REFUSALS.get(type(error)):
            if refusal.reason:
                self._metrics.record_refusal(refusal.reason)
            return refusal, str(error)
        request_id = exchange.id.decode()
        logger.error("Request %s failed", request_id, exc_info=error, extra={"request_id": request_id})
        return Refusal(HTTPStatus.INTERNAL_SERVER_ERROR), f"it failed; see {request_id} in the log"

    def finish(self, exchange: RequestContext) -> None:
        seconds = perf_counter() - exchange.started
        self._metrics.record_request(exchange.route, exchange.status, seconds)
        if (self._access_log or self._tracing) and exchange.path not in routes.OPEN:
            self._write(exchange, seconds)

    def _write(self, exchange: RequestContext, seconds: float) -> None:
        """Only what the server itself chose is written. A path or a query could hold a text or a key."""
        facts: dict[str, str | float] = {"request_id": exchange.id.decode()}
        if job := exchange.job:
            facts |= {"model": exchange.model, "version": job.version, "texts": len(job.texts)}
        if self._tracing:
            facts["trace_id"] = self._tracing.record(exchange, seconds, facts)
        if self._access_log:
            method, status, milliseconds = exchange.method, int(exchange.status), round(seconds * 1000, 2)
            facts |= {"method": method, "route": exchange.route, "status": status, "duration_ms": milliseconds}
            logger.info(
                "%s %s %d in %s ms (%s)", method, exchange.route, status, milliseconds, facts["request_id"], extra=facts
            )
