"""The training runs behind one model: one for each fold, without a teacher and with one, and a last on every row."""

import torch

from textcnn_model.bundle.config import TeacherRecord
from textcnn_model.training.dataset import Dataset
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.teacher.teacher import NoTeacherError, Teacher, choose_encoders
from textcnn_model.training.trainer import Trained, Trainer
from textcnn_model.training.validation import Run, Validation, validate
from textcnn_model.training.vocabulary.build import Vocabulary


class Runs:
    """A fold of None leaves no row out. With --dev, that one run is both measured and shipped."""

    teacher_record: TeacherRecord | None = None
    why_no_teacher: str | None = None

    def __init__(self, dataset: Dataset, trainer: Trainer, recipe: Recipe) -> None:
        self._dataset, self._trainer, self._recipe = dataset, trainer, recipe
        self._trained: dict[tuple[int | None, Teacher | None], Trained] = {}
        self._teacher: Teacher | None = None

    def measure(self, vocabulary: Vocabulary, device: torch.device) -> Validation:
        """A teacher that was chosen automatically is kept only if it does no harm on the held-out rows."""
        dataset, recipe = self._dataset, self._recipe
        try:
            teacher = Teacher(choose_encoders(dataset, recipe, vocabulary, device), dataset, vocabulary, recipe.seed)
        except NoTeacherError as reason:
            self.why_no_teacher = str(reason)
            return self._validate(None)
        plain, taught = self._validate(None), self._validate(teacher)
        before, after = _accuracy(plain), _accuracy(taught)
        if recipe.teacher == "auto" and before is not None and after is not None and after < before:
            self.why_no_teacher = f"held-out accuracy was {after:.1%} with one, and {before:.1%} without"
            return plain
        self._teacher = teacher
        self.teacher_record = TeacherRecord(teacher.encoders, len(dataset.unlabelled), teacher.made_up, before)
        return taught

    def final(self) -> Trained:
        return self._train(None, self._teacher)

    def _validate(self, teacher: Teacher | None) -> Validation:
        runs = [Run(self._train(fold, teacher).network, rows) for fold, rows in self._dataset.held_out.items()]
        return validate(runs, self._dataset, self._trainer, self._recipe.balance_classes)

    def _train(self, fold: int | None, teacher: Teacher | None) -> Trained:
        if (fold, teacher) not in self._trained:
            dataset = self._dataset
            if teacher is None:
                lesson = dataset.lesson(
                    [each for each, own in zip(dataset.examples, dataset.folds, strict=True) if own != fold]
                )
            else:
                lesson = teacher.lesson(fold, self._trainer.logits(self._train(fold, None).network, teacher.texts))
            rows = "every row" if fold is None else f"fold {fold + 1} of {max(dataset.folds) + 1}"
            title = f"Training {'on' if fold is None else 'for'} {rows}{', with the teacher' * bool(teacher)}"
            self._trained[fold, teacher] = self._trainer.train(lesson, title)
        return self._trained[fold, teacher]


def _accuracy(validation: Validation) -> float | None:
    return float(validation.outcomes.correct.mean()) if validation.outcomes.examples else None
