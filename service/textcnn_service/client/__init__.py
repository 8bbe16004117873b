"""Call a running server from Python."""

from textcnn_service.client.clients import AsyncClient, Client
from textcnn_service.client.errors import ClientError, RefusedError, UnavailableError

__all__ = ["AsyncClient", "Client", "ClientError", "RefusedError", "UnavailableError"]
