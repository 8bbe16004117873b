"""Whether to use a teacher, and the lessons that it gives."""

import logging
import random

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from textcnn_model.errors import DataError, EmbeddingError
from textcnn_model.training.dataset import Dataset, Lesson
from textcnn_model.training.folds import NEVER_HELD_OUT
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.teacher.encoder import SentenceEncoder
from textcnn_model.training.teacher.made_up import make_up
from textcnn_model.training.teacher.probe import Probe, features_of
from textcnn_model.training.vocabulary.build import Vocabulary
from textcnn_model.training.vocabulary.sources import ENGLISH, MULTILINGUAL

logger = logging.getLogger(__name__)

# MiniLM is the better judge of topics and intents, and E5 of sentiment and of the form of a question.
_ENGLISH_ENCODERS = (ENGLISH, "intfloat/e5-small-v2")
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
        return [SentenceEncoder(name.strip(), device) for name in recipe.teacher.split(",")]
    if recipe.embeddings != "auto" or vocabulary.source not in (ENGLISH, MULTILINGUAL) or recipe.tokenizer == "char":
        raise NoTeacherError("one is chosen only with the default embeddings and tokens; name one with --teacher")
    if too_large:
        raise NoTeacherError(limits)
    few_labels = rows <= _FEW_ROWS and sum(len(example.text) for example in dataset.examples) <= _FEW_CHARACTERS
    if not few_labels and len(dataset.unlabelled) < rows / 4:
        raise NoTeacherError("with this much labelled text, it helps only if there are also many unlabelled texts")
    names = _ENGLISH_ENCODERS if vocabulary.source == ENGLISH else (MULTILINGUAL,)
    try:
        return [SentenceEncoder(name, device) for name in names]
    except EmbeddingError as error:
        raise NoTeacherError(str(error).partition(";")[0]) from error


class Teacher:
    """Its texts are the labelled ones, then the unlabelled ones, then any that were made up."""

    def __init__(self, encoders: list[SentenceEncoder], dataset: Dataset, vocabulary: Vocabulary, seed: int) -> None:
        self._dataset, self.encoders = dataset, tuple(encoder.name for encoder in encoders)
        labelled, folds = [example.text for example in dataset.examples], dataset.folds
        made_up, their_folds = make_up(
            labelled, folds, vocabulary, _how_many_to_make_up(dataset, encoders[0]), random.Random(seed)
        )
        self.made_up = len(made_up)
        self.texts = [*labelled, *dataset.unlabelled, *made_up]
        self._folds = np.array([*folds, *[NEVER_HELD_OUT] * len(dataset.unlabelled), *their_folds])
        real = len(labelled) + len(dataset.unlabelled)
        logger.info("Reading %s texts with the teacher, %s", f"{len(self.texts):,}", " and ".join(self.encoders))
        with tqdm(None, "Teacher", len(self.texts) * len(encoders), unit=" texts", leave=False, disable=None) as bar:
            features = features_of([encoder.encode(self.texts, bar.update) for encoder in encoders], real)
        self._probe = Probe(features, slice(len(labelled), real), dataset.multi_label)

    def lesson(self, without_fold: int | None, student_logits: Tensor) -> Lesson:
        """Neither the lesson nor the head that labels it uses that fold's rows.

        `student_logits` are for all of `texts`, from a network that had no teacher. It knows what the encoders miss.
        """
        dataset, count = self._dataset, len(self._dataset.examples)
        usable = np.flatnonzero(self._folds != without_fold).tolist()
        labelled, others = [row for row in usable if row < count], [row for row in usable if row >= count]
        targets = torch.from_numpy(dataset.targets([dataset.examples[row] for row in labelled]))
        logits = self._probe.logits(labelled, targets)
        if dataset.multi_label:
            guesses = ((logits + student_logits) / 2).sigmoid()
        else:
            guesses = (_SHARPNESS * logits + _STUDENT_WEIGHT * student_logits).softmax(dim=1)
        repeats = max(round(_MIN_LABELLED_SHARE * len(usable) / len(labelled)), 1)
        matrix = torch.cat([targets.repeat(repeats, 1), guesses[others]]).numpy()
        texts = [self.texts[row] for row in labelled * repeats + others]
        return Lesson(texts, matrix.__getitem__, matrix.mean(axis=0), dataset.multi_label, taught=True)


def _how_many_to_make_up(dataset: Dataset, encoder: SentenceEncoder) -> int:
    if len(dataset.unlabelled) >= _ENOUGH_TEXTS:
        return 0
    mean_tokens = np.mean([len(ids) for ids in encoder.token_ids([each.text for each in dataset.examples[:1000]])])
    return min(_MADE_UP_PER_ROW * len(dataset.examples), _MAX_MADE_UP, int(_MADE_UP_TOKENS / mean_tokens))
