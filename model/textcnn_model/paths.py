"""Paths and addresses that users give. No error repeats an address, which may hold a password or a signature."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from textcnn_model.errors import InvalidInputError
from textcnn_model.stores.hub import HubPath
from textcnn_model.stores.path import StorePath

STORES = ("s3", "gs")
STORES_AND_HUB = (*STORES, "hf")

# `Path` turns the two slashes into one, so one is enough to make a URL.
_URL_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+-]+):/+")
_BUCKET_AND_KEY = re.compile(r"[\w.-]+(/[^?]*)?")
_REPOSITORY = re.compile(r"[\w.-]+/[\w.-]+(@[\w.-]+)?(/[^?]*)?")


def location(path: str | os.PathLike[str], schemes: Collection[str] = STORES) -> Path:
    """Refuses any other URL, which would otherwise name a local folder such as `ftp:`."""
    if not (found := _URL_SCHEME.match(text := os.fspath(path))):
        return Path(os.path.expanduser(text))  # noqa: PTH111  `Path`'s own fails on a name such as ~draft.csv.
    scheme, rest = found[1].lower(), text[found.end() :]
    if scheme not in schemes:
        others = "".join(f", or {each}://" for each in schemes)
        raise InvalidInputError(f"{scheme}:// addresses cannot be used here; give a path on this machine{others}")
    if scheme == "hf":
        if not _REPOSITORY.fullmatch(rest):
            raise InvalidInputError("write it as hf://owner/name, with an optional @revision; a token goes in HF_TOKEN")
        return HubPath("hf:", rest)
    if not _BUCKET_AND_KEY.fullmatch(rest):
        raise InvalidInputError(f"write it as {scheme}://bucket/key; credentials and options go in the usual variables")
    return StorePath(f"{scheme}:", rest)


def local_path(path: str | os.PathLike[str]) -> Path:
    return location(path, schemes=())
