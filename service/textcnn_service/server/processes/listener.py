"""Accept connections, for whoever will serve them."""

import asyncio
import errno
import logging
import socket
from collections.abc import Callable

from textcnn_service.server.errors import StartError

logger = logging.getLogger(__name__)

_BACKLOG = 4096


class Listener:
    """Takes the port at once, so that a clash shows before any model is loaded. Callers are refused until `open`."""

    def __init__(self, host: str, port: int, option: str = "--port") -> None:
        self._sockets: list[socket.socket] = []
        self.port = port
        try:
            # No name gives both wildcards, so "::" takes IPv4 callers too, as it does in gRPC.
            name = None if host in ("", "::") else host
            found = socket.getaddrinfo(name, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
            for family, address in dict.fromkeys((each[0], each[4]) for each in found):
                try:
                    self._bind(family, address)
                except OSError as error:  # "localhost" names an IPv6 address even where there is no IPv6.
                    if len(found) == 1 or error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                        raise
            if not self._sockets:
                raise OSError(errno.EADDRNOTAVAIL, "it is not an address of this machine")
        except (OSError, UnicodeError) as error:
            self.release()
            raise _cannot_listen(error, host, port, option) from error

    def open(self, adopt: Callable[[socket.socket], None]) -> None:
        self._adopt = adopt
        for each in self._sockets:
            try:
                each.listen(_BACKLOG)
            except OSError as error:
                raise _cannot_listen(error, *each.getsockname()[:2]) from error
            self._watch(each)

    def close(self) -> None:
        """Connections that the kernel has already accepted are still served."""
        for each in self._sockets:
            asyncio.get_running_loop().remove_reader(each.fileno())
            self._accept_waiting(each)
        self.release()

    def release(self) -> None:
        for each in self._sockets:
            each.close()

    def _bind(self, family: int, address: tuple[object, ...]) -> None:
        listening = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        try:
            listening.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if family == socket.AF_INET6:
                listening.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
            listening.bind((address[0], self.port, *address[2:]))
        except OSError:
            listening.close()
            raise
        listening.setblocking(False)
        self._sockets.append(listening)
        self.port = listening.getsockname()[1]

    def _watch(self, listening: socket.socket) -> None:
        if listening.fileno() >= 0:
            asyncio.get_running_loop().add_reader(listening.fileno(), self._accept_waiting, listening)

    def _accept_waiting(self, listening: socket.socket) -> None:
        """Accept all of them. With one for each event-loop iteration, a burst of callers could wait for seconds."""
        try:
            for _ in range(_BACKLOG):
                self._adopt(listening.accept()[0])
        except (BlockingIOError, ConnectionError):
            pass
        except OSError as error:
            logger.error("Cannot accept connections for now: %s", error.strerror)
            asyncio.get_running_loop().remove_reader(listening.fileno())
            asyncio.get_running_loop().call_later(1, self._watch, listening)


def _cannot_listen(error: Exception, host: str, port: int, option: str = "--port") -> StartError:
    return StartError(
        f"cannot listen on {host}:{port}: {getattr(error, 'strerror', error)}; choose another --host or {option}"
    )
