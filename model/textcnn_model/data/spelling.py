"""One spelling for a label, whichever program saved it."""

import re
import unicodedata
from collections.abc import Collection
from decimal import Decimal

# In many countries, 1.000 is a thousand.
_PADDED = re.compile(r"(0|-?[1-9][0-9]*)\.(?!000$)0+|-(0)\.0+|([0-9]{4}-[0-9]{2}-[0-9]{2})[T ]00:00:00")
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]*)(\.[0-9]+)?")
_VERSION = re.compile(r"[0-9]+\.[0-9]*[1-9]0|[0-9]+(\.[0-9]+){2,}")


def spellings(labels: Collection[str], model_labels: Collection[str] = ()) -> dict[str, str]:
    """What each label is read as: a model's own spelling of it, or else the usual one."""
    known = set(model_labels)
    by_usual = {_usual(label): label for label in sorted(known, reverse=True)}
    # `0.50` is a model's `0.5`, unless the file has both, as it may have versions 1.1 and 1.10.
    unclaimed = known.difference(labels, map(by_usual.get, map(_usual, labels)))
    by_value = {Decimal(label): label for label in sorted(unclaimed) if _NUMBER.fullmatch(label)}
    has_versions = any(map(_VERSION.fullmatch, labels))

    def spelling(label: str) -> str:
        usual = _usual(label)
        if label in known or usual in by_usual:
            return label if label in known else by_usual[usual]
        if not _NUMBER.fullmatch(label):
            return usual
        return by_value.get(Decimal(label), label if has_versions and usual not in labels else usual)

    return {label: spelling(label) for label in labels}


def _usual(label: str) -> str:
    """pandas writes 1 as `1.0` in a column with a gap, Excel writes `TRUE`, and a sheet's dates have a time."""
    if shorter := _PADDED.fullmatch(label):
        return shorter[shorter.lastindex or 0]
    return label.lower() if label.lower() in ("true", "false") else unicodedata.normalize("NFC", label)
