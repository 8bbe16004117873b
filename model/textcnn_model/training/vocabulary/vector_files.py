"""word2vec, GloVe and fastText vector files: text, or word2vec's binary form, gzipped or not."""

import zlib
from collections.abc import Collection, Iterator
from io import BufferedIOBase
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from textcnn_model.data.lines import open_bytes, plain_name
from textcnn_model.errors import EmbeddingError
from textcnn_model.training.vocabulary.tokenizer import fold
from textcnn_model.training.vocabulary.vectors import Vectors

_Entries = Iterator[tuple[bytes, bytes]]  # A word, and its vector still unparsed.

# Files list millions of words, commonest first. Past these, only the words of the training texts are kept.
_COMMON_WORDS = 200_000


def file_vectors(path: Path, wanted: Collection[str]) -> Vectors:
    binary = plain_name(path).suffix.lower() == ".bin"
    words: list[str] = []
    rows: list[NDArray[np.float32]] = []
    try:
        with open_bytes(path) as stream:
            for number, (raw_word, raw_vector) in enumerate((_binary if binary else _text)(stream), start=1):
                word = raw_word.decode("utf-8-sig", errors="replace")  # word2vec cuts long words mid-character.
                if number <= _COMMON_WORDS or fold(word) in wanted:
                    words.append(word)
                    rows.append(_parse(raw_vector, binary, number))
        if not rows:
            raise ValueError("it holds no vectors")
    except (OSError, EOFError, zlib.error, ValueError) as error:
        raise EmbeddingError(f"cannot read {path} as word2vec, GloVe or fastText vectors: {error}") from error
    return Vectors(path.name, words, np.stack(rows))


def _parse(raw: bytes, binary: bool, number: int) -> NDArray[np.float32]:
    vector = np.frombuffer(raw, "<f4") if binary else np.array(raw.split(), dtype=np.float32)
    if not np.isfinite(vector).all():
        raise ValueError(f"entry {number:,} has a value that is not a finite number")
    return vector


def _text(stream: BufferedIOBase) -> _Entries:
    first = stream.readline()
    header = _header(first)
    width = header[1] if header else len(first.split()) - 1
    count = 0
    for number, line in enumerate(chain([b"" if header else first], stream), start=1):
        if parts := line.split():
            if width < 2 or len(parts) <= width:
                raise ValueError(f"line {number:,} is not a word followed by {max(width, 2)} numbers")
            count += 1
            yield b" ".join(parts[:-width]), b" ".join(parts[-width:])  # Some of GloVe's words hold spaces.
    if header and count < header[0]:
        raise ValueError(f"it ends after {count:,} of its {header[0]:,} words")


def _binary(stream: BufferedIOBase) -> _Entries:
    header = _header(stream.readline(64))
    if header is None:
        raise ValueError("it has no word2vec header; of a fastText model, use the .vec file")
    count, width = header
    for number in range(count):
        word = b"".join(iter(lambda: stream.read(1).strip(b" "), b"")).lstrip(b"\n")
        vector = stream.read(4 * width)
        if len(vector) < 4 * width:
            raise ValueError(f"it ends after {number:,} of its {count:,} words")
        yield word, vector


def _header(line: bytes) -> tuple[int, int] | None:
    """word2vec and fastText open with the number of words and their width. GloVe does not."""
    match line.removeprefix(b"\xef\xbb\xbf").split():
        case [count, width] if count.isdigit() and width.isdigit():
            return int(count), int(width)
    return None
