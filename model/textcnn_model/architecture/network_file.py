"""The TOML file that `train --config` and `inspect` read."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from textcnn_model.architecture.layers import Architecture, Layer, Positive
from textcnn_model.architecture.shapes import MAX_INPUT_LENGTH, check
from textcnn_model.errors import NetworkError

TokenizerKind = Literal["subword", "word", "char"]
DEFAULT_EMBEDDING_DIM = 256

_LAYER_PATH = re.compile(r"(.*) - at `\$\.layers((?:\[\d+\]|\.branches)+)\.?(\w*)`")


class NetworkFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    layers: tuple[Layer, ...]
    embedding: Literal["learned", "one-hot"] = "learned"
    embedding_dim: Positive | None = None
    length: Annotated[int, msgspec.Meta(ge=1, le=MAX_INPUT_LENGTH)] | None = None
    tokenizer: TokenizerKind | None = None

    def architecture(self, embedding_dim: int | None = None, multi_label: bool = False) -> Architecture:
        """A network that has been checked to be possible."""
        width = embedding_dim or self.embedding_dim or DEFAULT_EMBEDDING_DIM
        architecture = Architecture(width, self.layers, self.length, self.embedding == "one-hot", multi_label)
        check(architecture)
        return architecture


def read_network_file(path: Path) -> NetworkFile:
    try:
        return msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), NetworkFile)
    except OSError as error:
        raise NetworkError(f"cannot read {path}: {error.strerror}") from error
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise NetworkError(f"{path} is not UTF-8 TOML: {error}") from error
    except msgspec.ValidationError as error:
        raise NetworkError(f"{path}: {_by_layer_number(str(error))}; docs/networks.md lists the settings") from error


def _by_layer_number(message: str) -> str:
    """msgspec counts from 0, and people and `inspect` from 1."""
    if not (found := _LAYER_PATH.fullmatch(message)):
        return message
    cause, path, setting = found.groups()
    place = ".".join(str(int(index) + 1) for index in re.findall(r"\d+", path))
    return f"layer {place}{setting and f', `{setting}`'}: {cause}"
