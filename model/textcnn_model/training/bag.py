"""A linear model of a text's tokens. Long texts have many weak clues, and a maximum keeps only the strongest."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from textcnn_model.runtime.token_batch import TokenIds
from textcnn_model.training.dataset import Lesson
from textcnn_model.training.linear import fit_logistic

_PENALTY = 0.1
_WEIGHT = 1.0


def fit_bag(token_ids: Sequence[TokenIds], lesson: Lesson, vocabulary_size: int) -> tuple[Tensor, Tensor]:
    """The table [vocabulary, labels] of `TextCNN.bag`, and a bias."""
    distinct, counts = zip(*(np.unique(ids, return_counts=True) for ids in token_ids), strict=True)
    sizes = torch.tensor([len(each) for each in distinct])
    tokens, repeats = torch.from_numpy(np.concatenate(distinct)), torch.from_numpy(np.concatenate(counts)).float()
    rows, starts = torch.repeat_interleave(sizes), sizes.cumsum(0) - sizes
    targets = torch.from_numpy(lesson.targets(list(range(len(token_ids)))))

    # As in NB-SVM (Wang and Manning, 2012), a token counts for more if its rate differs between labels.
    # One that repeats within texts counts for less, as a repeat says little that is new.
    rates = torch.stack([tokens.bincount(column[rows], vocabulary_size) + 1 for column in targets.T], dim=1)
    contrast = (rates / rates.sum(dim=0)).log().std(dim=1).sqrt()
    scales = (
        contrast * (tokens.bincount(minlength=vocabulary_size) + 1) / (tokens.bincount(repeats, vocabulary_size) + 1)
    )
    values = repeats * scales[tokens] / rows.bincount(repeats)[rows].sqrt()
    norm = (values.square().sum() / len(token_ids)).sqrt().clamp(min=1e-6)
    values /= norm

    def apply(weights: Tensor) -> Tensor:
        return functional.embedding_bag(tokens, weights, starts, mode="sum", per_sample_weights=values)

    weights, bias = fit_logistic(apply, vocabulary_size, targets, lesson.multi_label, _PENALTY)
    return _WEIGHT * weights * (scales / norm)[:, None], _WEIGHT * bias
