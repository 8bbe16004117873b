"""Keep OTEL_PROPAGATORS from stopping the server. Platforms set it for every service, whatever each has installed."""

import logging
import os
from importlib.metadata import entry_points

logger = logging.getLogger(__name__)


def drop_missing_propagators() -> None:
    """Call before importing FastAPI. It imports OpenTelemetry, which raises an error at a name that it cannot load."""
    if not (setting := os.environ.get("OTEL_PROPAGATORS")):
        return
    names = setting.lower().replace(",", " ").split()
    known = {"none", *entry_points(group="opentelemetry_propagator").names}
    if missing := [name for name in names if name not in known]:
        logger.warning("These OTEL_PROPAGATORS are not installed, and are ignored: %s", ", ".join(missing))
    os.environ["OTEL_PROPAGATORS"] = ",".join(name for name in names if name in known)
