"""What a supervisor and a worker tell each other, a byte at a time, over a pair of sockets.

The supervisor closing its end, or dying, tells the worker to stop.
"""

import msgspec

from textcnn_service.server.settings import Settings

# To a worker.
CONNECTION = b"c"  # It carries a file descriptor.
DRAIN = b"d"

# From a worker.
READY = b"r"
CLOSED = b"x"  # One of its connections has.
LEAVING = b"l"
FAILED = b"!"  # The rest is the reason.


class Assignment(msgspec.Struct):
    """Sent on a worker's standard input, as API keys must not show in a list of processes."""

    settings: Settings
    channel: int
    ledger: int
    row: int
    supervisor: int
