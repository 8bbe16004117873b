"""Rows that can be read, but probably not as their author meant. Only the user knows, so they are told."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from textcnn_model.data.example import Example, where
from textcnn_model.data.table import Place, describe

logger = logging.getLogger(__name__)

MAX_OF_A_KIND = 5
_CELL_IN_A_TEXT = re.compile(r"(?<=[,;|\t])[^,;|\t\r\n]+|(?<=[\r\n])[^,;|\t\r\n]+(?=[,;|\t])")


def log_warnings(path: Path, examples: Sequence[Example], unlabelled: Sequence[Place]) -> None:
    labels = [label for label, _ in Counter(label for each in examples for label in each.labels).most_common()]
    notes = [
        *([f"left out for having no label: {describe(unlabelled)}"] if unlabelled else []),
        *_empty_texts(examples),
        *_lookalike_labels(examples, labels),
        *_joined_labels(examples, set(labels)),
        *_swallowed_rows(examples, set(labels)),
    ]
    for note in notes:
        logger.warning("%s: %s", path, note)


def _empty_texts(examples: Sequence[Example]) -> Iterator[str]:
    if empty := [example for example in examples if not example.text.strip()]:
        yield f"the text is empty on {where(empty)}"


def _lookalike_labels(examples: Sequence[Example], commonest_first: Sequence[str]) -> Iterator[str]:
    firsts: dict[str, str] = {}
    twins = {
        label: firsts.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        for label in commonest_first
    }
    for label in [label for label, twin in twins.items() if label != twin][:MAX_OF_A_KIND]:
        yield f"{label!r} ({_rows_with(label, examples)}) looks like {twins[label]!r}, but counts as another label"


def _joined_labels(examples: Sequence[Example], labels: Collection[str]) -> Iterator[str]:
    for separator in ",;|":
        for label in sorted(label for label in labels if separator in label):
            if all(part.strip() in labels for part in label.split(separator)):
                yield (
                    f"{label!r} ({_rows_with(label, examples)}) counts as one label; "
                    f"if it is several, pass --label-separator '{separator}'"
                )
                break


def _swallowed_rows(examples: Sequence[Example], labels: Collection[str]) -> Iterator[str]:
    """A stray quote mark in one CSV row and another further down make one valid cell of the rows between."""
    suspects = [
        example
        for example in examples
        if isinstance(example.place, int)
        and ("\n" in example.text or "\r" in example.text)
        and any(cell.strip() in labels for cell in _CELL_IN_A_TEXT.findall(example.text))
    ]
    if suspects:
        yield f"the text on {where(suspects)} seems to hold other rows; look for a stray quote mark there"


def _rows_with(label: str, examples: Sequence[Example]) -> str:
    return where(example for example in examples if label in example.labels)
