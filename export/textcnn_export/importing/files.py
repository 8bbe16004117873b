"""Read the vocabulary, labels and references that come with a model."""

import io
import pickle
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple, NoReturn

import msgspec

from textcnn_model.errors import ForeignModelError, listing, one_line

_COUNTED = re.compile(r"(.*)\t\d+")
_RESERVED_BEFORE_COUNTED = ("\0pad", "\0unknown", "\0learned pad")  # Tencent's first three ids are in no file.


class Vocabulary(NamedTuple):
    ids: dict[str, int]
    size: int


class Reference(msgspec.Struct, frozen=True):
    text: str
    probabilities: list[float]
    line: int = 0


def read_vocabulary(path: Path, counted: bool) -> Vocabulary:
    entries = _entries(path)
    if isinstance(entries, dict):
        return Vocabulary(entries, max(entries.values()) + 1)
    if (tokens := _without_counts(path, entries, counted)) != entries:
        tokens = [*_RESERVED_BEFORE_COUNTED, *tokens]
    return Vocabulary({token: index for index, token in enumerate(tokens)}, len(tokens))


def read_labels(path: Path, counted: bool) -> tuple[str, ...]:
    entries = _entries(path)
    if isinstance(entries, dict):
        entries = sorted(entries, key=entries.__getitem__)
    labels = [label.strip() for label in _without_counts(path, [each for each in entries if each.strip()], counted)]
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise ForeignModelError(f"{path} has {listing(repeated)} more than once; each output needs its own label")
    if len(labels) < 2:
        raise ForeignModelError(f"{path} needs two labels or more, one a line; for a single output, 'no' then 'yes'")
    return tuple(labels)


def read_references(path: Path, classes: int) -> list[Reference]:
    references = []
    for number, line in enumerate(_text(path).split("\n"), start=1):
        if not line.strip():
            continue
        try:
            reference = msgspec.json.decode(line, type=Reference)
        except msgspec.DecodeError as error:
            raise ForeignModelError(
                f'{path}, line {number}: {error}; each line should be {{"text": "...", "probabilities": [...]}}'
            ) from error
        given = reference.probabilities
        if not all(-1e-6 <= value <= 1 + 1e-6 for value in given):
            raise ForeignModelError(f"{path}, line {number}: these are not probabilities; apply softmax or sigmoid")
        if len(given) == 1 and classes == 2:
            given = [1 - given[0], given[0]]
        if len(given) != classes:
            raise ForeignModelError(f"{path}, line {number}: {len(given)} probabilities, for {classes} labels")
        references.append(Reference(reference.text, given, number))
    if not references:
        raise ForeignModelError(f"{path} holds no references")
    return references


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ForeignModelError(f"cannot read {path}: {error.strerror}") from error


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, and no class is ever loaded")


def _entries(path: Path) -> dict[str, int] | list[str]:
    """A map to ids, or a list in order of id."""
    content: object
    try:
        match path.suffix.lower():
            case ".json":
                content = msgspec.json.decode(_text(path))
            case ".pkl" | ".pickle":
                content = _PlainData(io.BytesIO(read_bytes(path))).load()
            case _:  # Spaces are kept, as one may be a token.
                content = _text(path).rstrip("\n").split("\n")
        entries: dict[str, int] | list[str] = msgspec.convert(content, dict[str, int] | list[str])
    except ForeignModelError:
        raise
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise ForeignModelError(
            f"{path} is not a plain list of strings, or a map from strings to ids ({one_line(error)}); "
            "docs/importing.md shows how to write one"
        ) from error
    if not any(entries) or (
        isinstance(entries, dict) and not 0 <= min(entries.values()) <= max(entries.values()) < 2**31
    ):
        raise ForeignModelError(f"{path} is empty, or has ids that no embedding can have")
    return entries


def _without_counts(path: Path, lines: list[str], counted: bool) -> list[str]:
    matches = [_COUNTED.fullmatch(line) for line in lines]
    if not all(matches):
        return lines
    if not counted:
        raise ForeignModelError(
            f"{path} has a second column, which may hold ids or counts; "
            "give a JSON map for ids, one entry a line, or --preset tencent for its .dict files"
        )
    return [match[1] for match in matches if match]


def _text(path: Path) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(read_bytes(path)), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise ForeignModelError(f"{path} is not UTF-8 text; save it so or, if it is a pickle, name it .pkl") from error
