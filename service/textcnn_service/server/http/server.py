"""Serve the app with uvicorn, on connections that have already been accepted."""

import asyncio
import logging
import socket
import ssl
import time
from contextlib import suppress
from email.utils import formatdate
from typing import Any, cast

import msgspec
import uvicorn
from starlette.types import ASGIApp
from uvicorn.server import ServerState

from textcnn_service.server.errors import StartError
from textcnn_service.server.http.protocol import HttpProtocol
from textcnn_service.server.settings import CONNECTION_MAX_AGE, ServerSettings

logger = logging.getLogger(__name__)

_CLOSE_IDLE_SECONDS = 0.3


class HttpServer:
    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self._timeout = settings.timeout
        self._state = ServerState()
        self._config = uvicorn.Config(
            app,
            http=HttpProtocol,
            ws="none",
            lifespan="off",
            root_path=settings.root_path,
            proxy_headers=False,  # The app reads them, on the routes that need them.
            log_config=None,
            log_level="error",  # Its warnings are about callers' mistakes, and they would let a caller fill the log.
            access_log=False,
            timeout_keep_alive=settings.keep_alive,
            limit_connection_max_age=CONNECTION_MAX_AGE,
            **{name: value for name, value in msgspec.structs.asdict(settings).items() if name.startswith("ssl_")},
        )
        try:
            self._config.load()
        except (OSError, ssl.SSLError) as error:
            raise StartError(f"cannot set up TLS ({error}); check the certificate, the key and its password") from error

    async def serve(self, accepted: socket.socket) -> None:
        """Returns when the connection closes."""
        connection, context = HttpProtocol(self._config, self._state, {}), self._config.ssl
        tls: dict[str, Any] = {"ssl": context, "ssl_handshake_timeout": self._timeout} if context else {}
        try:
            await asyncio.get_running_loop().connect_accepted_socket(lambda: connection, accepted, **tls)
        except OSError:  # It hung up, or failed the TLS handshake.
            accepted.close()
        else:
            await connection.answer_requests()

    async def keep_time(self) -> None:
        """Update the Date header and time connections out, for ever."""
        while True:
            self._state.default_headers = [(b"date", formatdate(usegmt=True).encode())]
            now = time.monotonic()
            for connection in self._connections():
                try:
                    connection.check_progress(now, self._timeout)
                except Exception:  # Otherwise this connection would never time out.
                    logger.exception("A connection failed")
                    connection.transport.abort()
            await asyncio.sleep(1)

    def drain(self) -> None:
        """Have each connection's next reply close it."""
        self._state.lame_duck = True
        for connection in self._connections():
            connection.retire(within=0)

    async def stop(self, grace_seconds: float) -> None:
        """uvicorn's own shutdown would close a connection whose request is on its way, or half read."""
        with suppress(TimeoutError):
            async with asyncio.timeout(grace_seconds):
                await asyncio.sleep(0.05)  # For the connections just accepted to appear.
                while self._state.connections:
                    await asyncio.sleep(_CLOSE_IDLE_SECONDS)
                    for connection in self._connections():
                        if connection.phase() == "idle":
                            connection.close()
                    await asyncio.sleep(0.01)
        for connection in self._connections():
            connection.transport.abort()

    def _connections(self) -> list[HttpProtocol]:
        return cast(list[HttpProtocol], list(self._state.connections))
