"""Rows that can be read, but probably not as their author meant. Only the user knows, so they are told."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from textcnn_model.data.example import Example, where
from textcnn_model.data.table import Place, describe
from textcnn_model.errors import listing

logger = logging.getLogger(__name__)

MAX_OF_A_KIND = 10
_PLACEHOLDER = re.compile(r"(?i:nan|null|unlabell?ed|unsup)|<NA>|\\N|#NV|#N/D|#[A-Z/0]+[!?]")
_UNSEEN = re.compile(r"[\s\u200b-\u200f\ufeff]")
_SEPARATORS, _WORD_JOINERS = ("|", ";", "#", ","), ("+", "/", "&", "::", ":", " ")


def log_warnings(
    path: str, examples: Sequence[Example], unlabelled: Sequence[Place], model_labels: Collection[str]
) -> None:
    labels = [label for label, _ in Counter(label for each in examples for label in each.labels).most_common()]
    notes = [
        *([f"there is no label on {describe(unlabelled)}"] if unlabelled else []),
        *_empty_texts(examples),
        *_placeholders(examples, [label for label in labels if label not in model_labels]),
        *_lookalike_labels(examples, labels),
        *_joined_labels(examples, labels, set(model_labels)),
        *_conflicts(examples),
    ]
    for note in notes:
        logger.warning("%s: %s", path, note)
    if none := [example for example in examples if not example.labels]:
        logger.info(
            "%s: no label applies on %s; if a row was just not labelled, leave its cell empty", path, where(none)
        )


def _empty_texts(examples: Sequence[Example]) -> Iterator[str]:
    if empty := [example for example in examples if not example.text.strip()]:
        yield f"the text is empty on {where(empty)}"


def _placeholders(examples: Sequence[Example], labels: Sequence[str]) -> Iterator[str]:
    """What programs write for a missing label. Beside only 0 and 1, -1 is more often a sentiment."""
    beside_classes = {"0", "1", "2"} <= set(labels) and "-2" not in labels
    if found := [label for label in labels if _PLACEHOLDER.fullmatch(label) or (label == "-1" and beside_classes)]:
        rows = _rows_with(set(found), examples)
        yield f"{listing(found)} ({rows}) counts as a label; if it means that a row has none, leave the cell empty"


def _lookalike_labels(examples: Sequence[Example], commonest_first: Sequence[str]) -> Iterator[str]:
    firsts: dict[str, str] = {}
    twins = {label: firsts.setdefault(_looks(label), label) for label in commonest_first}
    for label in [label for label, twin in twins.items() if label != twin][:MAX_OF_A_KIND]:
        rows = _rows_with({label}, examples)
        yield f"{listing([label])} ({rows}) looks like {listing([twins[label]])}, but counts as another label"


def _looks(label: str) -> str:
    return _UNSEEN.sub("", unicodedata.normalize("NFKC", label)).casefold().strip(".,;|'\"") or label


def _joined_labels(examples: Sequence[Example], labels: Sequence[str], known: set[str]) -> Iterator[str]:
    """Names often hold a space or a slash, so there it takes every part being a label. Elsewhere one part will do."""
    for separator in _SEPARATORS + _WORD_JOINERS:
        joined, present = [], known.union(labels)
        if separator in _SEPARATORS:  # A label may never stand alone. A level of a hierarchy would keep its place.
            split = [list(map(str.strip, label.split(separator))) for label in labels]
            present |= {parts[0] for parts in split} & {parts[-1] for parts in split}
        for label in labels:
            if separator in label and label not in known:
                parts = [part.strip() for part in label.split(separator)]
                found = [part for part in parts if part in present]
                is_vector = len(parts) > 2 and set(parts) <= {"0", "1"}
                one_will_do = separator in _SEPARATORS and any(len(part) > 1 for part in found)  # Not C in C#.NET.
                if all(parts) and (found == parts or one_will_do or is_vector):
                    joined.append(label)
        if joined:
            yield (
                f"{listing(joined, 3)} ({_rows_with(set(joined), examples)}) counts as one label; "
                f"if it is several, pass --label-separator {separator!r}"
            )
            return


def texts_with_two_labels(examples: Sequence[Example]) -> list[list[Example]]:
    """For each text whose copies disagree, those rows."""
    hashes = [hash(example.text.strip().casefold()) for example in examples]
    counts, copies = Counter(hashes), defaultdict(list)
    for value, example in zip(hashes, examples, strict=True):
        if counts[value] > 1 and example.text.strip():
            copies[value].append(example)
    return [rows for rows in copies.values() if len({frozenset(each.labels) for each in rows}) > 1]


def _conflicts(examples: Sequence[Example]) -> Iterator[str]:
    conflicts = texts_with_two_labels(examples)
    for rows in conflicts[:MAX_OF_A_KIND]:
        labels = listing(dict.fromkeys(label for each in rows for label in each.labels))
        yield f"one text has different labels ({labels}) on {where(rows)}"
    if len(conflicts) > MAX_OF_A_KIND:
        yield f"so do {len(conflicts) - MAX_OF_A_KIND:,} more texts; if a text has several labels, list them in one row"


def _rows_with(labels: set[str], examples: Sequence[Example]) -> str:
    return where(example for example in examples if not labels.isdisjoint(example.labels))
