"""What a supervisor and a worker tell each other, over a SOCK_SEQPACKET socket pair.

A message's first byte is its kind. The supervisor closing its end, or dying, tells the worker to stop.
"""

import msgspec

from textcnn_service.server.settings import ServerSettings

MAX_MESSAGE_BYTES = 4096
HEARTBEAT_SECONDS = 1

# To a worker.
CONNECTION = b"c"  # It carries the connection's descriptor.
RELOAD = b"n"  # It carries a snapshot's descriptor.
DRAIN = b"d"

# From a worker.
LOADING = b"b"  # It has begun a reload.
LOADED = b"r"  # It has started, or finished a reload.
FAILED = b"!"  # Starting or reloading failed. The rest of the message is the reason.
HEARTBEAT = b"h"
CLOSED = b"x"  # One of its connections has closed.
LEAVING = b"l"  # It was sent SIGTERM, and asks to be stopped.


class Assignment(msgspec.Struct):
    """Sent on a worker's standard input, as API keys must not show in a list of processes."""

    settings: ServerSettings
    snapshots: list[int]
    channel: int
    shared_metrics: int
    row: int
    supervisor: int
