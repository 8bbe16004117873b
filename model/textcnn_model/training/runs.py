"""The training runs behind one model: one for each fold and one on every row, without a teacher and with one."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch

from textcnn_model.bundle.config import TeacherRecord
from textcnn_model.errors import DataError
from textcnn_model.evaluation.scores import micro_f1
from textcnn_model.training.dataset import Dataset, Lesson
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.teacher.teacher import NoTeacherError, Teacher, choose_encoders
from textcnn_model.training.trainer import Trained, Trainer
from textcnn_model.training.validation import Run, validate
from textcnn_model.training.vocabulary.build import Vocabulary


class Runs(NamedTuple):
    final: Trained  # On every row.
    measured: list[Run]
    teacher: TeacherRecord | None = None
    why_no_teacher: str | None = None


def train_runs(
    dataset: Dataset, trainer: Trainer, recipe: Recipe, vocabulary: Vocabulary, device: torch.device
) -> Runs:
    """A teacher that was chosen automatically is kept only if it does no harm on the held-out rows."""
    folds = list(dict.fromkeys([*dataset.held_out, None]))  # None leaves no row out. With --dev it is measured too.

    def train(lessons: list[Lesson], title: str) -> Runs:
        trained = trainer.train(lessons, f"{title} ({len(lessons)} runs)" if len(lessons) > 1 else title)
        measured = [Run(each.network, rows) for each, rows in zip(trained, dataset.held_out.values(), strict=False)]
        return Runs(trained[-1], measured)

    def score(runs: Runs) -> float | None:
        no_targets = replace(recipe, target_precision={}, target_recall={})
        outcomes = validate(runs.measured, dataset, trainer, no_targets).outcomes
        return micro_f1(outcomes) if outcomes.examples else None

    lessons = [dataset.lesson(without_fold=fold) for fold in folds]
    try:
        encoders = choose_encoders(dataset, recipe, vocabulary, device)
    except NoTeacherError as reason:
        if not dataset.examples:
            raise DataError(f"with no labelled rows, a model needs a teacher, and there is none: {reason}") from None
        return train(lessons, "Training")._replace(why_no_teacher=str(reason))
    teacher = Teacher(encoders, dataset, vocabulary, recipe.seed)
    record = partial(TeacherRecord, teacher.encoders, len(dataset.unlabelled), teacher.made_up)
    if not dataset.examples:  # From the names alone, a network with no teacher would learn nothing.
        lesson = teacher.lesson(None, torch.zeros(len(teacher.texts), len(dataset.columns)))
        return train([lesson], "Training with the teacher")._replace(teacher=record(None))
    plain = train(lessons, "Training without the teacher")
    students = zip(folds, [*(run.network for run in plain.measured), plain.final.network], strict=False)
    lessons = [teacher.lesson(fold, trainer.logits(student, teacher.texts)) for fold, student in students]
    taught = train(lessons, "Training with the teacher")
    before, after = score(plain), score(taught)
    may_skip = recipe.teacher == "auto" and not dataset.names  # Without a teacher, names count for almost nothing.
    if may_skip and before is not None and after is not None and after < before:
        return plain._replace(why_no_teacher=f"the held-out score was {after:.1%} with one, and {before:.1%} without")
    return taught._replace(teacher=record(before))
