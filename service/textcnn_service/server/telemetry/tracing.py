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
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

        named = os.environ.get("OTEL_SERVICE_NAME") or "service.name" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")
        resource = Resource.create({} if named else {"service.name": "textcnn-serve"})
        provider = TracerProvider(resource=resource)  # It flushes at exit.
        provider.add_span_processor(BatchSpanProcessor(ConsoleSpanExporter() if console else OTLPSpanExporter()))
        self._tracer = provider.get_tracer("textcnn_service")

    def record(self, context: RequestContext, seconds: float, facts: Mapping[str, str | float]) -> str:
        """Returns the trace's id."""
        epoch = time.time() - time.perf_counter()

        def nanoseconds(moment: float) -> int:
            return int((epoch + moment) * 1e9)

        parent = propagate.extract(
            {name.decode("latin-1"): value.decode("latin-1") for name, value in context.headers.items()}
        )
        attributes = {
            "http.request.method": context.method,
            "http.route": context.route,
            "http.response.status_code": int(context.status),
            "url.scheme": context.scheme,
            **{f"textcnn.{name}": value for name, value in facts.items()},
        }
        name, started = f"{context.method} {context.route}", nanoseconds(context.started)
        span = self._tracer.start_span(name, parent, trace.SpanKind.SERVER, attributes, start_time=started)
        if context.status >= 500:
            span.set_status(trace.StatusCode.ERROR)
        if context.text_count is not None and span.is_recording():
            moment, within = context.queued_at, trace.set_span_in_context(span)
            stages = {
                "queue": context.queue_seconds,
                "tokenize": context.tokenize_seconds,
                "inference": context.inference_seconds,
            }
            for stage, length in stages.items():
                self._tracer.start_span(stage, within, start_time=nanoseconds(moment)).end(nanoseconds(moment + length))
                moment += length
        span.end(nanoseconds(context.started + seconds))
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
