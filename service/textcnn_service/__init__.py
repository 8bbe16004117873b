"""The `textcnn` command, its HTTP server, and clients for that server."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from textcnn_service.client import AsyncClient, Client, ClientError, RefusedError, UnavailableError

__all__ = ["AsyncClient", "Client", "ClientError", "RefusedError", "UnavailableError"]


def __getattr__(name: str) -> object:
    """Import the clients on first use, so that `textcnn --help` does not wait for them."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from textcnn_service import client

    return getattr(client, name)
