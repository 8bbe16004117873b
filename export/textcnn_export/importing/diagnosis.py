"""When a model disagrees with its references, search for the settings under which it would agree."""

from collections.abc import Iterator, Sequence
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from textcnn_export.importing.candidate import Candidate
from textcnn_export.importing.files import Reference
from textcnn_export.importing.settings import NO_TOKEN, Strip, as_options
from textcnn_export.importing.source import Change
from textcnn_export.importing.tokenizing import SPLITTERS, lowercases

TOLERANCE = 1e-4

_REFERENCES_TO_SEARCH_WITH = 24
_MAX_SEARCHES = 4
_MAX_STEPS = 5
_MIN_PROGRESS = 0.9
_MAX_TO_CONFIRM = 4
_BEAM_WIDTH = 2
_LENGTHS = (*range(1, 161), 200, 250, 256, 300, 350, 384, 400, 450, 500, 512, 600, 800, 1000, 1014, 1024, 2000, 2048)


def likely_cause(candidate: Candidate, references: Sequence[Reference]) -> str:
    differences = candidate.differences(references)
    sample = _worst_first(references, differences)[:: -(-len(references) // _REFERENCES_TO_SEARCH_WITH)]
    for _ in range(_MAX_SEARCHES):
        found = _search(candidate, sample)
        if length := found[0].get("length"):  # References that are all short cannot tell one length from the next.
            longer = found[0] | {"length": length + 1}
            found = [found[0], longer, *(each for each in found[1:] if each != longer)]
        remaining = [_differences(candidate, each, references) for each in found]
        if fixes := [each for each, left in zip(found, remaining, strict=True) if left.max() <= TOLERANCE]:
            return _describe_fix(fixes)
        if _error(candidate, found[0], sample) > 0:
            break
        sample = [
            *_worst_first(references, remaining[0])[:3],
            *sample,
        ]  # It fooled the sample, so add what it got wrong.
    if (limit := _longest_that_agrees(candidate, references, differences)) is not None:
        return (
            f"Only texts over {limit:,} tokens differ, so the model may have that length built in. Export it again "
            "with pooling over the whole text, or make the references at its own length and give that as --length"
        )
    nearer = f", though {as_options(found[0])} comes closer" if remaining[0].mean() < differences.mean() / 2 else ""
    length = candidate.rules.padding.longest
    return (
        f"No setting explains it{nearer}. Check that the vocabulary is the one that it was trained with, and that the "
        f"references were made one text at a time, {f'cut or padded to {length} tokens, ' if length else ''}"
        "after model.eval()"
    )


def _longest_that_agrees(
    candidate: Candidate, references: Sequence[Reference], differences: NDArray[np.float64]
) -> int | None:
    """In tokens, if every reference that differs is longer than several that agree."""
    lengths = np.array(list(map(len, candidate.tokenizer.encode([reference.text for reference in references])[0])))
    shortest_differing = lengths[differences > TOLERANCE].min()
    shorter = np.unique(lengths[lengths < shortest_differing])
    # A longer text agrees by luck if its best windows come early, but most must differ.
    most_differ = (differences[lengths >= shortest_differing] > TOLERANCE).mean() > 0.5
    return int(shorter[-1]) if len(shorter) > 1 and most_differ else None


def _search(candidate: Candidate, sample: Sequence[Reference]) -> list[Change]:
    """The fewest changes that make the sample agree or, if there are none, the ones that come closest."""
    beam: list[Change] = [{}]
    closest: tuple[float, Change] = (_error(candidate, {}, sample), {})
    for _ in range(_MAX_STEPS):
        changes = [base | each for base in beam for each in _changes(candidate.changed(**base), sample, set(base))]
        ranked = _ranked(candidate, changes, sample)
        if agreeing := [each for error, each in ranked if error == 0]:
            return agreeing[:_MAX_TO_CONFIRM]
        if not ranked or ranked[0][0] > _MIN_PROGRESS * closest[0]:
            break
        closest = ranked[0]
        # The beam keeps different kinds of change, or two lengths that fit by chance would push out the real cause.
        kinds = {
            frozenset(each.keys() - {"length", "max_tokens"}): each for error, each in ranked[::-1] if error < np.inf
        }
        beam = [each for _, each in ranked if each in kinds.values()][:_BEAM_WIDTH]
    return [closest[1]]


def _worst_first(references: Sequence[Reference], differences: NDArray[np.float64]) -> list[Reference]:
    return [references[index] for index in np.argsort(-differences)]


def _describe_fix(fixes: list[Change]) -> str:
    first = fixes[0]
    fix = f"The likely cause: it needs {as_options(first)}, with which every reference agrees"
    if others := [each for each in fixes[1:] if each.keys() == first.keys()]:
        return f"{fix} (as they do with {as_options(others[0])}, so check which it was trained with)"
    return fix


def _changes(candidate: Candidate, sample: Sequence[Reference], settled: set[str]) -> Iterator[Change]:
    settings, tokenizing = candidate.settings, candidate.tokenizing
    ids = dict.fromkeys([0, 1, tokenizing.size - 2, tokenizing.size - 1, tokenizing.pad_id, tokenizing.unknown_id or 0])
    changes: list[Change] = [
        *candidate.source.alternatives(settings, tokenizing),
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
    # The best length is chosen afresh each time, as other changes move it.
    for change in [*(each for each in changes if settled.isdisjoint(each)), *_best_lengths(candidate, sample)]:
        if all(getattr(settings, name) != value for name, value in change.items()):
            yield change


def _best_lengths(candidate: Candidate, sample: Sequence[Reference]) -> Iterator[Change]:
    """There are too many to try on every reference, so they are first sifted on two: the worst, and the longest."""
    longest = max(sample, key=lambda each: len(each.text))
    unfixed: Change = {"length": None} if candidate.settings.length else {}
    fixed: list[Change] = [{"length": length} for length in _LENGTHS]
    cut = [{"max_tokens": length} | unfixed for length in _LENGTHS if length < len(longest.text)]
    for changes in (fixed, cut):
        ranked = _ranked(candidate, changes, [sample[0], longest])
        sifted = [each for place, (error, each) in enumerate(ranked) if error == 0 or place < _BEAM_WIDTH]
        yield from (each for _, each in _ranked(candidate, sifted, sample)[:_BEAM_WIDTH])


def _ranked(
    candidate: Candidate, changes: Sequence[Change], references: Sequence[Reference]
) -> list[tuple[float, Change]]:
    """Best first, with their errors."""
    return sorted(((_error(candidate, each, references), each) for each in changes), key=lambda pair: pair[0])


def _error(candidate: Candidate, change: Change, references: Sequence[Reference]) -> float:
    """Zero if every reference agrees."""
    differences = _differences(candidate, change, references)
    return float(differences[differences > TOLERANCE].sum())


def _differences(candidate: Candidate, change: Change, references: Sequence[Reference]) -> NDArray[np.float64]:
    try:
        return candidate.changed(**change).differences(references)
    except Exception:  # The model cannot run like that, whether we or onnxruntime find out.
        return np.full(len(references), np.inf)
