"""When a model disagrees with its references, search for the settings under which it would agree."""

from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np

from textcnn_export.importing.files import Reference
from textcnn_export.importing.reading import Reading
from textcnn_export.importing.settings import NO_TOKEN, Strip, as_options
from textcnn_export.importing.source import Change
from textcnn_export.importing.tokenizing import SPLITTERS, lowercases

TOLERANCE = 1e-4

_REFERENCES_TO_SEARCH_WITH = 24
_MOST_CHANGES = 3
_LEADS_TO_FOLLOW = 2
_LENGTHS = (*range(1, 161), 200, 250, 256, 300, 350, 384, 400, 450, 500, 512, 600, 800, 1000, 1014, 1024, 2000, 2048)


def likely_cause(reading: Reading, references: Sequence[Reference]) -> str:
    worst_first = [references[index] for index in np.argsort(-reading.differences(references))]
    sample = worst_first[:: -(-len(references) // _REFERENCES_TO_SEARCH_WITH)]
    leads: list[Change] = [{}]
    closest: list[tuple[float, Change]] = [(_error(reading, {}, sample), {})]
    for _ in range(_MOST_CHANGES):
        changes = [lead | each for lead in leads for each in _changes(reading.changed(**lead), sample, set(lead))]
        ranked = _ranked(reading, changes, sample)
        promising = [each for error, each in ranked if error <= TOLERANCE]
        if cures := [each for each in promising if reading.changed(**each).differences(references).max() <= TOLERANCE]:
            return _cure(cures)
        closest += ranked[:1]
        leads = [each for _, each in ranked[:_LEADS_TO_FOLLOW]]
    error, change = min(closest, key=lambda pair: (round(pair[0], 5), len(pair[1])))
    nearer = f", though {as_options(change)} comes closer" if error < closest[0][0] / 2 else ""
    return (
        f"No setting explains it{nearer}. Check that the vocabulary is the one that it was trained with, "
        "and that the references were made one text at a time, after model.eval()"
    )


def _cure(cures: list[Change]) -> str:
    first = cures[0]
    cure = f"The likely cause: it needs {as_options(first)}, with which every reference agrees"
    if others := [each for each in cures[1:] if each.keys() == first.keys()]:
        return f"{cure} (as they do with {as_options(others[0])}, so check which it was trained with)"
    return cure


def _changes(reading: Reading, sample: Sequence[Reference], settled: set[str]) -> Iterator[Change]:
    settings, tokenizing = reading.settings, reading.tokenizing
    ids = dict.fromkeys([0, 1, tokenizing.size - 2, tokenizing.size - 1, tokenizing.pad_id, tokenizing.unknown_id or 0])
    changes: list[Change] = [
        *reading.source.other_readings(settings, tokenizing),
        {"lowercase": not lowercases(settings)},
        *({"strip": each} for each in get_args(Strip)),
        *({"padding_side": each} for each in ("left", "right")),
        *({"truncation_side": each} for each in ("left", "right")),
        {"padding_side": "left", "truncation_side": "left"},
        *({"pad_token": each} for each in ids),
        {"length": None},
        {"max_tokens": None},
    ]
    if settings.tokenizer in SPLITTERS:
        changes += [*({"tokenizer": each} for each in SPLITTERS), *({"unk_token": each} for each in (*ids, NO_TOKEN))]
    else:
        changes.append({"special_tokens": not settings.special_tokens})
    if settled.isdisjoint({"length", "max_tokens"}):
        changes += _best_lengths(reading, sample)
    for change in changes:
        if settled.isdisjoint(change) and all(getattr(settings, name) != value for name, value in change.items()):
            yield change


def _best_lengths(reading: Reading, sample: Sequence[Reference]) -> Iterator[Change]:
    """There are too many to try on every reference, so they are first sifted on two: the worst, and the longest."""
    longest = max(sample, key=lambda each: len(each.text))
    unfixed: Change = {"length": None} if reading.settings.length else {}
    fixed: list[Change] = [{"length": length} for length in _LENGTHS]
    cut = [{"max_tokens": length} | unfixed for length in _LENGTHS if length < len(longest.text)]
    for changes in (fixed, cut):
        ranked = _ranked(reading, changes, [sample[0], longest])
        sifted = [each for place, (error, each) in enumerate(ranked) if error <= TOLERANCE or place < _LEADS_TO_FOLLOW]
        yield from (each for _, each in _ranked(reading, sifted, sample)[:_LEADS_TO_FOLLOW])


def _ranked(reading: Reading, changes: Sequence[Change], references: Sequence[Reference]) -> list[tuple[float, Change]]:
    """Best first, with their errors. Rounding keeps equals in the order given."""
    return sorted(((round(_error(reading, each, references), 6), each) for each in changes), key=lambda pair: pair[0])


def _error(reading: Reading, change: Change, references: Sequence[Reference]) -> float:
    try:
        return float(reading.changed(**change).differences(references).mean())
    except Exception:  # The model cannot run like that, whether we or onnxruntime find out.
        return np.inf
