"""The rows of a file that models can fairly be measured on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple

import msgspec

from textcnn_model.batch_classifier import BatchClassifier
from textcnn_model.bundle.config import Device
from textcnn_model.bundle.files import HELD_OUT_FILE, ROWS_FILE, Bundle
from textcnn_model.data.example import Example
from textcnn_model.data.hashing import on_record
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.source import DataSource
from textcnn_model.data.spelling import spellings
from textcnn_model.data.table import Place
from textcnn_model.errors import DataError, listing
from textcnn_model.evaluation.caveats import Caveats
from textcnn_model.evaluation.held_out import held_out_answers
from textcnn_model.evaluation.outcomes import Outcomes, check_labels

_READ_BY = ("text_fields", "multi_label", "labels")


class FairRows(NamedTuple):
    """The same rows twice, as each model may read other columns of them."""

    for_new: list[Example]
    for_old: list[Example]
    left_out: int
    new_spelling: dict[str, str]  # Of each of the old model's labels, such as `1` for `1.0`.

    def outcomes(self, new: Bundle, old: Bundle, device: Device, threshold: float | None) -> tuple[Outcomes, Outcomes]:
        """The old model's labels are spelled as the new model spells them, so that the two can be compared."""
        outcomes_of = partial(_outcomes, device=device, threshold=threshold, held_out=not _from_one_run(new, old))
        outcomes, respell = outcomes_of(old, self.for_old), self.new_spelling.__getitem__
        answers = [
            replace(each, labels=tuple(map(respell, each.labels)), likeliest=tuple(map(respell, each.likeliest)))
            for each in outcomes.answers
        ]
        labels = tuple(dict.fromkeys(map(respell, old.config.labels)))
        targets = tuple(msgspec.structs.replace(each, label=respell(each.label)) for each in old.config.targets)
        config = msgspec.structs.replace(old.config, labels=labels, targets=targets)
        return outcomes_of(new, self.for_new), replace(outcomes, config=config, answers=answers)


def _outcomes(
    bundle: Bundle, examples: list[Example], device: Device, threshold: float | None, held_out: bool
) -> Outcomes:
    """With `held_out`, the answer for a training row is that of the run that left it out."""
    outcomes = Outcomes.of(BatchClassifier(bundle, device), examples, threshold)
    stored = held_out_answers(bundle, examples) if held_out else outcomes.answers
    return replace(outcomes, answers=[fair or own for fair, own in zip(stored, outcomes.answers, strict=True)])


def _from_one_run(new: Bundle, old: Bundle) -> bool:
    """Two exports of one model have seen the same rows. Only their own answers can show how their graphs differ."""
    return new.config.checksums.get(HELD_OUT_FILE) == old.config.checksums.get(HELD_OUT_FILE)


def rows_for(
    bundle: Bundle, source: DataSource, options: ReadOptions, threshold: float | None, caveats: Caveats
) -> list[Example]:
    config, examples = bundle.config, _read(bundle, source, options)
    # A model that can abstain may be tested on a file that has only labels it never saw.
    abstains = config.threshold_for(threshold) is not None
    check_labels(examples, config.labels, config.multi_label, all_may_be_unseen=abstains, warn=caveats.add)
    return examples


def trained_on(bundle: Bundle, examples: Sequence[Example], caveats: Caveats) -> set[Place] | None:
    """None if the bundle has no record of its rows."""
    if ROWS_FILE not in bundle.config.checksums:
        caveats.add(
            f"The model {bundle.name} has no record of its training rows. "
            "If it was trained on some of these rows, its scores are too high."
        )
        return None
    return {
        example.place
        for example in compress(examples, on_record((each.text for each in examples), bundle.read(ROWS_FILE)))
    }


def warn_of_trained_rows(rows: int, caveats: Caveats) -> None:
    if rows:
        caveats.add(f"The model was trained on {rows:,} of these rows, which makes its scores too high.")


def fair_rows(new: Bundle, old: Bundle, source: DataSource, options: ReadOptions, caveats: Caveats) -> FairRows:
    read_alike = all(getattr(new.config, name) == getattr(old.config, name) for name in _READ_BY)
    for_new = _read_own_columns(new, source, options)
    for_old = for_new if read_alike else _read_own_columns(old, source, options)
    shared = {example.place for example in for_new} & {example.place for example in for_old}
    fair, seen = set(shared), set[Place]()
    for bundle, examples in ((new, for_new), (old, for_old)):
        trained = trained_on(bundle, examples, caveats) or set()
        held_out = {example.place for example in compress(examples, held_out_answers(bundle, examples))}
        fair -= trained - held_out
        seen |= trained
    if not fair:
        raise DataError(
            f"one model or the other was trained on every row of {source.title}; compare them on other rows"
        )
    if _from_one_run(new, old):
        warn_of_trained_rows(len(seen & fair), caveats)
    for_new, for_old = ([each for each in examples if each.place in fair] for examples in (for_new, for_old))
    for bundle, examples in ((new, for_new), (old, for_old)):
        check_labels(examples, bundle.config.labels, bundle.config.multi_label, model=bundle.name, warn=caveats.add)
    spelling = _new_spelling(new, old, for_new, for_old)
    if changed := [f"{before} is now {after}" for before, after in spelling.items() if before != after]:
        caveats.add(f"Callers will notice that labels are spelled differently: {listing(changed)}.")
    for_old = [own._replace(labels=other.labels) for own, other in zip(for_old, for_new, strict=True)]
    return FairRows(for_new, for_old, len(shared) - len(fair), spelling)


def _new_spelling(new: Bundle, old: Bundle, for_new: list[Example], for_old: list[Example]) -> dict[str, str]:
    """Pair the labels that the two models read from the same cell, such as a class's number and its name."""
    spelling = spellings(old.config.labels, new.config.labels)
    for before, after in zip(for_old, for_new, strict=True):
        if len(before.labels) == len(after.labels):
            spelling.update(zip(before.labels, after.labels, strict=True))
    return {label: spelling[label] for label in old.config.labels}


def _read_own_columns(bundle: Bundle, source: DataSource, options: ReadOptions) -> list[Example]:
    """Prefer the model's own columns to `--text-column`, as only their text matches its record of training rows."""
    if options.text_columns and (fields := bundle.config.text_fields):
        with suppress(DataError):
            return _read(bundle, source, replace(options, text_columns=fields))
    try:
        return _read(bundle, source, options)
    except DataError as error:
        raise DataError(f"for {bundle.name}: {error}") from error


def _read(bundle: Bundle, source: DataSource, options: ReadOptions) -> list[Example]:
    config = bundle.config
    return read_labelled(
        source, replace(options, model_fields=config.text_fields), config.multi_label, config.labels
    ).examples
