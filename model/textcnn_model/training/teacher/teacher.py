"""Whether to use a teacher, and the lessons that it gives."""

import random

import numpy as np
import torch
from torch import Tensor

from textcnn_model.errors import DataError, EmbeddingError
from textcnn_model.training.dataset import Dataset, Lesson
from textcnn_model.training.folds import NEVER_HELD_OUT
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.teacher.encoder import SentenceEncoder
from textcnn_model.training.teacher.features import AUTOMATIC, encoder_names, features_of
from textcnn_model.training.teacher.made_up import make_up
from textcnn_model.training.teacher.probe import Probe
from textcnn_model.training.vocabulary.build import Vocabulary

_FEW_ROWS, _FEW_CHARACTERS = 3000, 10**6
_MAX_LABELLED_ROWS = 20_000
_MAX_LABELS = 1000
_ENOUGH_TEXTS = 3000  # With fewer unlabelled texts, more are made up.
_MADE_UP_PER_ROW, _MAX_MADE_UP, _MADE_UP_TOKENS = 40, 20_000, 300_000
_MIN_LABELLED_SHARE = 0.15
_SHARPNESS = 2
_STUDENT_WEIGHT = 0.5


class NoTeacherError(Exception):
    """Training goes on without one. The message says why."""


def choose_encoders(
    dataset: Dataset, recipe: Recipe, vocabulary: Vocabulary, device: torch.device
) -> list[SentenceEncoder]:
    rows = len(dataset.examples)
    too_large = rows > _MAX_LABELLED_ROWS or len(dataset.columns) > _MAX_LABELS
    limits = f"it is for up to {_MAX_LABELLED_ROWS:,} labelled rows and {_MAX_LABELS:,} labels"
    if recipe.teacher == "none":
        raise NoTeacherError("--teacher is none")
    if recipe.teacher != "auto":
        if too_large:
            raise DataError(f"leave out --teacher: {limits}")
        return [SentenceEncoder(name, device) for name in encoder_names(recipe.teacher, ())]
    if recipe.embeddings != "auto" or vocabulary.source not in AUTOMATIC or recipe.tokenizer == "char":
        raise NoTeacherError("one is chosen only with the default embeddings and tokens; name one with --teacher")
    if too_large:
        raise NoTeacherError(limits)
    few_labels = rows <= _FEW_ROWS and sum(len(example.text) for example in dataset.examples) <= _FEW_CHARACTERS
    if not (few_labels or dataset.labels_with_no_rows) and len(dataset.unlabelled) < rows / 4:
        raise NoTeacherError("with this much labelled text, it helps only if there are also many unlabelled texts")
    try:
        return [SentenceEncoder(name, device) for name in AUTOMATIC[vocabulary.source]]
    except EmbeddingError as error:
        raise NoTeacherError(str(error).partition(";")[0]) from error


class Teacher:
    """Its texts are the labelled ones, the unlabelled ones, the labels' names, and then any that were made up."""

    def __init__(self, encoders: list[SentenceEncoder], dataset: Dataset, vocabulary: Vocabulary, seed: int) -> None:
        self._dataset, self.encoders = dataset, tuple(encoder.name for encoder in encoders)
        labelled, names = ([example.text for example in each] for each in (dataset.examples, dataset.names))
        real, folds = [*labelled, *dataset.unlabelled], [*dataset.folds, *[NEVER_HELD_OUT] * len(dataset.unlabelled)]
        sources = real if names else labelled  # Some labels may have no rows to make texts from.
        count = 0 if len(dataset.unlabelled) >= _ENOUGH_TEXTS else _how_many_to_make_up(sources, encoders[0])
        made_up, their_folds = make_up(sources, folds[: len(sources)], vocabulary, count, random.Random(seed))
        self.made_up, self.texts = len(made_up), [*real, *names, *made_up]
        self._folds = np.array([*folds, *[NEVER_HELD_OUT] * len(names), *their_folds])
        self._examples = dict(enumerate(dataset.examples)) | dict(enumerate(dataset.names, start=len(real)))
        features = features_of(encoders, real, names, made_up)
        self._probe = Probe(features, slice(len(labelled), len(real)), dataset.multi_label)

    def lesson(self, without_fold: int | None, student_logits: Tensor) -> Lesson:
        """Neither the lesson nor the head that labels it uses that fold's rows.

        `student_logits` are for all of `texts`, from a network that had no teacher. It knows what the encoders miss.
        """
        dataset, examples, usable = self._dataset, self._examples, np.flatnonzero(self._folds != without_fold).tolist()
        labelled, others = [row for row in usable if row in examples], [row for row in usable if row not in examples]
        targets = torch.from_numpy(dataset.targets([examples[row] for row in labelled]))
        logits = self._probe.logits(labelled, targets)
        if dataset.multi_label:
            guesses = ((logits + student_logits) / 2).sigmoid()
        else:
            guesses = (_SHARPNESS * logits + _STUDENT_WEIGHT * student_logits).softmax(dim=1)
        repeats = max(round(_MIN_LABELLED_SHARE * len(usable) / len(labelled)), 1)
        matrix = torch.cat([targets.repeat(repeats, 1), guesses[others]]).numpy()
        texts = [self.texts[row] for row in labelled * repeats + others]
        return Lesson(texts, matrix.__getitem__, matrix.mean(axis=0), dataset.multi_label, taught=True)


def _how_many_to_make_up(texts: list[str], encoder: SentenceEncoder) -> int:
    mean_tokens = np.mean([len(ids) for ids in encoder.token_ids(texts[:1000])])
    return min(_MADE_UP_PER_ROW * len(texts), _MAX_MADE_UP, int(_MADE_UP_TOKENS / mean_tokens))
