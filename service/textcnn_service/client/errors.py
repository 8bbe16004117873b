"""How a call to a server can fail."""

from textcnn_model.errors import TextCNNError


class ClientError(TextCNNError):
    """`status` is that of the server's last reply, if there was one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class RefusedError(ClientError):
    """The server turned the request down, and would again."""


class UnavailableError(ClientError):
    """The server stayed away, busy or broken for as long as we kept trying."""
