"""OpenTelemetry traces, set up by the standard `OTEL_*` variables. Without those, none of it runs."""

import logging
import os
import time
from collections.abc import Mapping

from opentelemetry import propagate, trace

from textcnn_service.server.context import RequestContext

logger = logging.getLogger(__name__)


class Tracing:
    """Spans are written after the reply, from times already taken, as one batch serves many requests."""

    def __init__(self, console: bool) -> None:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

        if "service.name" not in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", ""):
            os.environ.setdefault("OTEL_SERVICE_NAME", "textcnn-serve")
        provider = TracerProvider()  # It flushes at exit.
        provider.add_span_processor(BatchSpanProcessor(ConsoleSpanExporter() if console else OTLPSpanExporter()))
        self._tracer = provider.get_tracer("textcnn_service")

    def record(self, exchange: RequestContext, seconds: float, facts: Mapping[str, str | float]) -> str:
        """Returns the trace's id."""
        epoch = time.time() - time.perf_counter()

        def nanoseconds(moment: float) -> int:
            return int((epoch + moment) * 1e9)

        parent = propagate.extract(
            {name.decode("latin-1"): value.decode("latin-1") for name, value in exchange.headers}
        )
        attributes = {
            "http.request.method": exchange.method,
            "http.route": exchange.route,
            "http.response.status_code": int(exchange.status),
            "url.scheme": exchange.scheme,
            **{f"textcnn.{name}": value for name, value in facts.items()},
        }
        name, started = f"{exchange.method} {exchange.route}", nanoseconds(exchange.started)
        span = self._tracer.start_span(name, parent, trace.SpanKind.SERVER, attributes, start_time=started)
        if exchange.status >= 500:
            span.set_status(trace.StatusCode.ERROR)
        if (job := exchange.job) and span.is_recording():
            moment, within = job.arrived, trace.set_span_in_context(span)
            stages = {"queue": job.queue_seconds, "tokenize": job.tokenize_seconds, "inference": job.inference_seconds}
            for stage, length in stages.items():
                self._tracer.start_span(stage, within, start_time=nanoseconds(moment)).end(nanoseconds(moment + length))
                moment += length
        span.end(nanoseconds(exchange.started + seconds))
        return trace.format_trace_id(span.get_span_context().trace_id)


def tracing_from_environment() -> Tracing | None:
    """A set-up that cannot work only logs a warning, as platforms inject these variables into every service."""

    def variable(name: str) -> str:
        return os.environ.get(f"OTEL_{name}", "").strip().lower()

    def otlp(setting: str) -> str:
        return variable(f"EXPORTER_OTLP_TRACES_{setting}") or variable(f"EXPORTER_OTLP_{setting}")

    exporter = variable("TRACES_EXPORTER") or ("otlp" if otlp("ENDPOINT") else "none")
    if exporter == "none" or variable("SDK_DISABLED") == "true":
        return None
    if exporter != "console" and (exporter, otlp("PROTOCOL") or "http/protobuf") != ("otlp", "http/protobuf"):
        logger.warning("No traces will be sent: the exporter must be console, or otlp over http/protobuf")
        return None
    try:
        return Tracing(console=exporter == "console")
    except ImportError:
        logger.warning("No traces will be sent: in a clone of textcnn-serve, run: pip install '.[otel]'")
        return None
