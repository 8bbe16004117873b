"""The ASGI app, and the server that runs it."""

from textcnn_service.server.telemetry.propagators import drop_missing_propagators

drop_missing_propagators()
