"""How a call to a server can fail."""

from textcnn_model.errors import TextCNNError


class ClientError(TextCNNError):
    """`status` is that of the server's last reply, if there was one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class RefusedError(ClientError):
    """The server refused the request, and a retry would not help."""


class UnavailableError(ClientError):
    """The server was unreachable, overloaded or failing for all of `retry_for`."""
