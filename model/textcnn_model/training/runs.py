"""The training runs behind one model: one for each fold, without a teacher and with one, and a last on every row."""

import logging

import torch

from textcnn_model.bundle.config import TeacherRecord
from textcnn_model.errors import EmbeddingError
from textcnn_model.network.module import TextCNN
from textcnn_model.training.dataset import Dataset
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.teacher.teacher import Teacher, why_no_teacher
from textcnn_model.training.trainer import Trainer
from textcnn_model.training.validation import Run, Validation, validate
from textcnn_model.training.vocabulary.build import Vocabulary

logger = logging.getLogger(__name__)


class Runs:
    """A fold of None leaves no row out. With --dev, that one run is both measured and shipped."""

    teacher_record: TeacherRecord | None = None
    why_no_teacher: str | None = None

    def __init__(self, dataset: Dataset, trainer: Trainer, recipe: Recipe) -> None:
        self._dataset, self._trainer, self._recipe = dataset, trainer, recipe
        self._networks: dict[tuple[int | None, Teacher | None], TextCNN] = {}
        self._teacher: Teacher | None = None
        self.validation = self._validate(None)

    def try_a_teacher(self, vocabulary: Vocabulary, device: torch.device) -> None:
        """One that was chosen automatically is kept only if it does no harm on the held-out rows."""
        dataset, automatic = self._dataset, self._recipe.teacher == "auto"
        self.why_no_teacher = why_no_teacher(dataset, self._recipe, vocabulary)
        if self.why_no_teacher:
            return
        try:
            teacher = Teacher(dataset, self._recipe, vocabulary, device)
        except EmbeddingError as error:
            if not automatic:
                raise
            self.why_no_teacher = str(error).partition(";")[0]
            return
        taught = self._validate(teacher)
        before, after = (_accuracy(each) for each in (self.validation, taught))
        if automatic and before is not None and after is not None and after < before:
            self.why_no_teacher = f"held-out accuracy was {after:.1%} with one, and {before:.1%} without"
            return
        self._teacher, self.validation = teacher, taught
        self.teacher_record = TeacherRecord(teacher.encoders, len(dataset.unlabelled), teacher.made_up, before)

    def final_network(self) -> TextCNN:
        return self._network(None, self._teacher)

    def _validate(self, teacher: Teacher | None) -> Validation:
        runs = [Run(self._network(fold, teacher), rows) for fold, rows in self._dataset.held_out.items()]
        return validate(runs, self._dataset, self._trainer, self._recipe.balance_classes)

    def _network(self, fold: int | None, teacher: Teacher | None) -> TextCNN:
        if (fold, teacher) not in self._networks:
            dataset = self._dataset
            if teacher is None:
                lesson = dataset.lesson(
                    [each for each, own in zip(dataset.examples, dataset.folds, strict=True) if own != fold]
                )
            else:
                lesson = teacher.lesson(fold, self._trainer.logits(self._network(fold, None), teacher.texts))
            rows = "every row" if fold is None else f"fold {fold + 1} of {max(dataset.folds) + 1}"
            title = f"Training {'on' if fold is None else 'for'} {rows}{', with the teacher' * bool(teacher)}"
            self._networks[fold, teacher] = self._trainer.train(lesson, title)
        return self._networks[fold, teacher]


def _accuracy(validation: Validation) -> float | None:
    return float(validation.outcomes.correct.mean()) if validation.outcomes.examples else None
