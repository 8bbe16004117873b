"""Notice a folder that holds a data set's training and test rows. They are neither classes nor parts of one table."""

import re
from collections.abc import Sequence
from pathlib import Path

from textcnn_model.data.columns import LABEL
from textcnn_model.errors import DataError, listing

_SPLIT = re.compile(
    r"(?<![a-z])(train|test|dev|val|eval|holdout)(?:ing|id|idation|uation|elopment)?(?:set|data)?(?![a-z])"
)
_BESIDE_SPLITS = (
    LABEL.own_names | LABEL.usual_names | {"vocab", "stopwords", "unsup", "unsupervised", "unlabeled", "unlabelled"}
)


def refuse_split_classes(classes: Sequence[Path]) -> None:
    """A class may be named `test`. Splits have names that differ only in such words, and one of them is `train`."""
    names = {each: each.name.lower() for each in classes if each.stem.lower() not in _BESIDE_SPLITS}
    splits = {each: found[1] for each, name in names.items() if (found := _SPLIT.search(name))}
    rests = {re.sub(r"\d", "", _SPLIT.sub("", name)) for name in names.values()}
    if len(splits) == len(names) and len(rests) == 1 and "train" in splits.values():
        _refuse(splits)


def refuse_split_parts(folder: Path, names: Sequence[Path]) -> None:
    """A partition such as `env=test` is just a column."""
    splits = {}
    for name in names:
        for step in [*reversed(name.parents), name]:
            column, equals, _ = step.name.lower().partition("=")
            if (not equals or column in ("split", "set")) and (found := _SPLIT.search(step.name.lower())):
                splits[folder / step] = found[1]
                break
    _refuse(splits)


def _refuse(splits: dict[Path, str]) -> None:
    if len(set(splits.values())) > 1:
        training = [path for path, split in splits.items() if split == "train"] or list(splits)
        advice = f"name the one to read, such as {training[0]}"
        if len(training) > 1 and training[0].is_file() and training != list(splits):
            advice += f", or a folder that has only its {len(training)} parts"
        raise DataError(f"{listing((path.name for path in splits), 5)} seem to be the splits of a data set; {advice}")
