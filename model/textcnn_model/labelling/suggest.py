"""Which unlabelled rows would teach a model the most."""

import logging
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from textcnn_model.data.example import is_multi_label
from textcnn_model.data.labelled import Labelled
from textcnn_model.errors import DataError
from textcnn_model.labelling.findings import Suggestion
from textcnn_model.training.dataset import columns_of, sample_of, targets_of
from textcnn_model.training.teacher.encoder import SentenceEncoder
from textcnn_model.training.teacher.features import encoder_names, features_of
from textcnn_model.training.teacher.probe import Probe

logger = logging.getLogger(__name__)

_MAX_LABELLED = 20_000
_ROWS_A_LABEL, _MIN_ROWS = 3, 50  # With fewer, a model does not know what it is unsure of.
_CANDIDATES_A_PICK, _MAX_UNSURE_SHARE = 8, 0.25
_NEAR_COPY = 0.93  # The cosine of two texts that differ by a word or so.
_DIMENSIONS, _ITERATIONS = 192, 10


def suggest_rows(data: Labelled, count: int, teacher: str, device: torch.device, seed: int) -> list[Suggestion]:
    """Typical rows from all over the data at first, and later from among those that a model is least sure of."""
    examples, multi_label = data.examples[:: len(data.examples) // _MAX_LABELLED + 1], is_multi_label(data.examples)
    if not (pool := sample_of(data.unlabelled, [example.text for example in data.examples])):
        advice = "; an empty list means that no label applies, so write null for an unlabelled row" * multi_label
        raise DataError(f"{data.file_name}: every text already has a label, so there is none to suggest{advice}")
    torch.manual_seed(seed)
    texts, known = [*pool.values(), *(each.text for each in examples)], [*examples, *data.names]
    encoders = [SentenceEncoder(name, device) for name in encoder_names(teacher, texts)]
    for_probe, columns = features_of(encoders, texts, [each.text for each in data.names]), columns_of(known)
    features = for_probe.vectors.clone()  # The probe blurs its own, which would make neighbours look like copies.
    meanings = features[:, for_probe.last_layers]  # The earlier layers would group texts by their wording.
    candidates, labelled = torch.arange(len(pool)), slice(len(pool), len(texts))

    logits = None
    if len(columns) > 1:
        probe, targets = Probe(for_probe, slice(len(pool)), multi_label), targets_of(known, columns)
        logits = probe.logits(list(range(len(pool), len(features))), torch.from_numpy(targets))[: len(pool)]
    if logits is not None and len(examples) >= max(_ROWS_A_LABEL * len(columns), _MIN_ROWS):
        logger.info("Picking from the rows that a model is least sure of")
        margins = logits.abs().amin(dim=1) if multi_label else -logits.topk(2).values.diff()[:, 0]
        candidates = margins.argsort()
        unsure = candidates[: min(_CANDIDATES_A_PICK * count, max(int(_MAX_UNSURE_SHARE * len(pool)), count))]
        first = _typical(meanings[unsure], meanings[:0], count)
    else:
        logger.info("Picking rows that are well spread")
        first = _typical(meanings[: len(pool)], meanings[labelled], count)
    order = list(dict.fromkeys([*candidates[first].tolist(), *candidates.tolist()]))
    labels, indices = list(columns), list(pool)

    def guess(place: int) -> str | list[str] | None:
        if logits is None:
            return None
        best = labels[int(logits[place].argmax())]
        return ([labels[at] for at in (logits[place] > 0).nonzero()[:, 0]] or [best]) if multi_label else best

    if not (picks := list(_without_near_copies(order, features, features[labelled], count))):
        raise DataError(f"{data.file_name}: every unlabelled text is a near copy of a labelled one")
    return [Suggestion(data.unlabelled_rows[indices[at]], data.unlabelled[indices[at]], guess(at)) for at in picks]


def _typical(points: Tensor, covered: Tensor, count: int) -> Tensor:
    """The points nearest to the centres of k-means. The `covered` points are centres too, which do not move."""
    if len(points) <= count:
        return torch.arange(len(points))
    axes = torch.svd_lowrank(points, min(_DIMENSIONS, *points.shape))[2]
    points, covered = (functional.normalize(each @ axes) for each in (points, covered))
    nearest = (points @ covered.T).amax(dim=1) if len(covered) else points.new_full([len(points)], -1)
    centres = points.new_empty(count, points.shape[1])
    for at in tqdm(range(count), "Picking", leave=False, disable=None):  # As in k-means++.
        centres[at] = points[torch.multinomial((1 - nearest).clamp(min=1e-9), 1)[0]]
        nearest = nearest.maximum(points @ centres[at])
    for _ in range(_ITERATIONS):
        owners = (points @ torch.cat([centres, covered]).T).argmax(dim=1)
        own = owners < count
        centres = functional.normalize((1e-3 * centres).index_add(0, owners[own], points[own]))
    return (centres @ points.T).argmax(dim=1)


def _without_near_copies(order: list[int], features: Tensor, labelled: Tensor, count: int) -> Iterator[int]:
    seen, size = torch.cat([labelled, features.new_empty(min(count, len(order)), features.shape[1])]), len(labelled)
    for place in order:
        if size < len(seen) and not (seen[:size] @ features[place] > _NEAR_COPY).any():
            seen[size], size = features[place], size + 1
            yield place
