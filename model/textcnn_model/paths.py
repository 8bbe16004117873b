"""Paths that users give."""

import os
import re
from pathlib import Path

from textcnn_model.errors import InvalidInputError

# `Path` turns the two slashes into one, so one is enough to make a URL.
_URL_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+-]+):/")


def local_path(path: str | os.PathLike[str]) -> Path:
    """Refuses a URL, which would otherwise name a local folder such as `s3:`."""
    if scheme := _URL_SCHEME.match(os.fspath(path)):
        # The rest of a URL may hold a password or a signature, so it is not repeated.
        raise InvalidInputError(f"{scheme[1]}:// addresses cannot be read or written; use a path on this machine")
    return Path(os.path.expanduser(path))  # noqa: PTH111  `Path`'s own fails on a name such as ~draft.csv.
