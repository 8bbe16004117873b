"""Which labels are probably wrong, by the predictions of models that did not see them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from textcnn_model.data.example import Example, is_multi_label
from textcnn_model.data.hashing import text_hashes
from textcnn_model.data.labelled import Labelled
from textcnn_model.data.warnings import texts_with_two_labels
from textcnn_model.errors import DataError, listing
from textcnn_model.labelling.findings import Audit, ConfusedPair, Suspect
from textcnn_model.training.dataset import columns_of, targets_of
from textcnn_model.training.folds import even_folds
from textcnn_model.training.linear import fit_logistic
from textcnn_model.training.teacher.encoder import SentenceEncoder
from textcnn_model.training.teacher.features import encoder_names, features_of

_FOLDS = 4
_PENALTY = 0.3
_MAX_LABELS, _MAX_CELLS_TO_FIT = 1000, 2**22
# These keep the encoders' work to minutes. A large file has enough rows to do without a second encoder.
_BYTES_FOR_TWO_ENCODERS, _MAX_CHARACTERS_IN_ALL, _MIN_CHARACTERS = 400_000, 8_000_000, 80
_MIN_CONFUSED_ROWS, _MIN_CONFUSED_SHARE = 4, 0.25


def audit_labels(data: Labelled, teacher: str, device: torch.device) -> Audit:
    examples, columns, multi_label = data.examples, columns_of(data.examples), is_multi_label(data.examples)
    if not 2 <= len(columns) <= _MAX_LABELS:
        raise DataError(f"an audit takes from 2 to {_MAX_LABELS:,} labels, and there are {listing(columns, 3)}")
    limit = max(_MAX_CHARACTERS_IN_ALL // len(examples), _MIN_CHARACTERS)
    texts = [example.text[:limit] for example in examples]
    names = encoder_names(teacher, texts)
    if teacher == "auto" and sum(len(text.encode()) for text in texts) > _BYTES_FOR_TWO_ENCODERS:
        names = names[:1]
    features = features_of([SentenceEncoder(name, device) for name in names], texts).vectors
    given = torch.from_numpy(targets_of([each._replace(probabilities=None) for each in examples], columns))
    logits = _held_out_logits(features, given, _folds(examples), multi_label)

    if multi_label:  # The yes or no that the model disagrees with most.
        suspicion, chosen = torch.where(given > 0, -logits, logits).amax(dim=1).sigmoid(), logits > 0
    else:  # The best other label against the given one.
        suspicion = ((logits - 1e9 * given).amax(dim=1) - (logits * given).sum(dim=1)).sigmoid()
        chosen = torch.nn.functional.one_hot(logits.argmax(dim=1), len(columns)).bool()
    suggested: list[list[str]] = [[] for _ in examples]
    labels, row_of = list(columns), {place: row for row, place in enumerate(data.places)}
    for at, column in chosen.nonzero().tolist():
        suggested[at].append(labels[column])

    def as_cell(labels: Sequence[str]) -> str | list[str]:
        return list(labels) if multi_label else labels[0]

    suspects = {
        each.place: Suspect(
            row_of[each.place], each.place, each.text, as_cell(each.labels), as_cell(other), round(value, 6)
        )
        for each, other, value in zip(examples, suggested, suspicion.tolist(), strict=True)
    }
    return Audit(
        sorted(suspects.values(), key=lambda each: -each.suspicion),
        [[suspects[each.place] for each in rows] for rows in texts_with_two_labels(examples)],
        [] if multi_label else _confused_pairs(examples, suggested),
    )


def _folds(examples: Sequence[Example]) -> Tensor:
    hashes = text_hashes(example.text for example in examples).tolist()
    if len(fold_of := even_folds(examples, hashes, _FOLDS)) < 2 * _FOLDS:
        raise DataError(f"an audit needs {2 * _FOLDS} different labelled texts, and there are {len(fold_of)}")
    return torch.tensor([fold_of[value] for value in hashes])


def _held_out_logits(features: Tensor, targets: Tensor, folds: Tensor, multi_label: bool) -> Tensor:
    logits = torch.empty_like(targets)
    for fold in tqdm(range(_FOLDS), "Checking", unit=" folds", leave=False, disable=None):
        rows = np.random.default_rng(0).permutation((folds != fold).nonzero()[:, 0].numpy())
        rows = rows[: _MAX_CELLS_TO_FIT // targets.shape[1]]
        weights, bias = fit_logistic(features[rows].__matmul__, features.shape[1], targets[rows], multi_label, _PENALTY)
        logits[folds == fold] = features[folds == fold] @ weights + bias
    return logits


def _confused_pairs(examples: Sequence[Example], suggested: list[list[str]]) -> list[ConfusedPair]:
    counts = Counter((each.labels[0], other) for each, [other] in zip(examples, suggested, strict=True))
    pairs = []
    for one, other in {(min(pair), max(pair)) for pair in counts if pair[0] != pair[1]}:
        sizes = counts[one, one] + counts[one, other], counts[other, other] + counts[other, one]
        # The mean of the two directions, so that a small label that is lost in a large one counts as much.
        confused = (counts[one, other] / max(sizes[0], 1) + counts[other, one] / max(sizes[1], 1)) / 2
        if confused >= _MIN_CONFUSED_SHARE and counts[one, other] + counts[other, one] >= _MIN_CONFUSED_ROWS:
            pairs.append(ConfusedPair((one, other), sum(sizes), round(confused, 3)))
    return sorted(pairs, key=lambda each: (-each.confused, each.labels))
