"""The labels that a user lists before there are rows for them. Each becomes an example of itself."""

import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from textcnn_model.data.example import Example, where
from textcnn_model.data.labelled import Labelled
from textcnn_model.data.lines import naming_the_file, read_whole
from textcnn_model.errors import DataError, listing

logger = logging.getLogger(__name__)

_BETWEEN_WORDS = re.compile(r"[\s_/-]+|(?<=[a-z])(?=[A-Z])")


def read_label_names(path: Path, encoding: str) -> list[Example]:
    """A label on each line and, optionally, a tab and a description."""
    with naming_the_file(path):
        lines = [line.strip().partition("\t") for line in read_whole(path, encoding).splitlines() if line.strip()]
        return as_examples((name, description) for name, _, description in lines)


def as_examples(described: Iterable[tuple[str, str]]) -> list[Example]:
    examples: dict[str, Example] = {}
    for name, description in ((name.strip(), " ".join(description.split())) for name, description in described):
        if name in examples:
            raise DataError(f"the label {listing([name])} is listed twice")
        words = _BETWEEN_WORDS.sub(" ", name).strip() if any(map(str.isalpha, name)) else ""
        examples[name] = Example(": ".join(filter(None, [words, description])), (name,), f"the name {name}")
    if len(examples) < 2:
        raise DataError("list two labels or more, one on each line; a tab and a description may follow a label")
    return list(examples.values())


def with_names(data: Labelled, names: Sequence[Example]) -> Labelled:
    listed, used = {each.labels[0] for each in names}, {label for each in data.examples for label in each.labels}
    if mute := [each.labels[0] for each in names if not each.text and each.labels[0] not in used]:
        raise DataError(f"{listing(mute)} has no rows, and its name has no words; add a tab and a description to it")
    if names and (unlisted := used - listed):
        rows = where(each for each in data.examples if not unlisted.isdisjoint(each.labels))
        if unlisted == used:
            raise DataError(
                f"none of the rows' labels ({listing(sorted(used), 5)}) is among the listed ones "
                f"({listing(sorted(listed), 5)}); only a tab may stand between a label and its description"
            )
        logger.warning("%s (%s) is not among the listed labels, and is added to them", listing(sorted(unlisted)), rows)
    return data._replace(names=[each for each in names if each.text])
