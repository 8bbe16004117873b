"""Calibrate and measure networks on the rows that they did not see, in memory that many labels cannot exhaust."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from textcnn_model.architecture.tables import Sums
from textcnn_model.bundle.config import Config
from textcnn_model.data.example import Example
from textcnn_model.evaluation.outcomes import Answer, Outcomes, answers_in
from textcnn_model.evaluation.targets import with_threshold
from textcnn_model.network.lookup import with_byte_lookups
from textcnn_model.network.module import Network, TextCNN
from textcnn_model.results import Output
from textcnn_model.runtime.buckets import texts_per_block
from textcnn_model.training.calibration import Calibration, calibrate, label_thresholds
from textcnn_model.training.dataset import Dataset
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.trainer import Trainer

_MAX_LOGITS_TO_FIT = 2**23  # Calibration holds several copies of them.


class Run(NamedTuple):
    network: TextCNN
    held_out: Sequence[Example]


class Validation(NamedTuple):
    calibration: Calibration
    outcomes: Outcomes  # Of every held-out row, once it is calibrated.


def validate(
    runs: Sequence[Run], dataset: Dataset, trainer: Trainer, recipe: Recipe, sums: Sums | None = None
) -> Validation:
    """With `sums`, each network is measured with int8 tables, as it would be served."""
    served = [(with_byte_lookups(network, sums) if sums else network, held_out) for network, held_out in runs]
    logits, targets = _sample(served, dataset, trainer)
    shares = torch.from_numpy(dataset.shares(dataset.examples))
    calibration = calibrate(logits, targets, shares, dataset.multi_label)
    if recipe.balance_classes:  # By Bayes' rule, this makes every class equally likely beforehand.
        calibration = calibration._replace(shift=calibration.shift - shares.log())
    calibrated = calibration(logits)
    actual = (targets >= 0.5 if dataset.multi_label else targets == targets.amax(dim=1, keepdim=True)).numpy()
    probabilities = (calibrated.sigmoid() if dataset.multi_label else calibrated.softmax(dim=1)).numpy()
    by_column = {dataset.columns[target.label]: target for target in recipe.targets}
    by_column = {at: with_threshold(target, probabilities[:, at], actual[:, at]) for at, target in by_column.items()}
    thresholds = enumerate(label_thresholds(probabilities, actual) if dataset.multi_label else ())
    config = Config(
        labels=tuple(dataset.columns),
        label_thresholds=tuple(by_column[at].threshold if at in by_column else own for at, own in thresholds) or None,
        targets=tuple(by_column.values()),
        text_rules=trainer.rules,
        architecture=trainer.architecture,
    )
    answers = [answer for run in served for answer in _answers(*run, config, calibration, trainer)]
    return Validation(calibration, Outcomes(config, [example for run in runs for example in run.held_out], answers))


def _sample(
    runs: Sequence[tuple[Network, Sequence[Example]]], dataset: Dataset, trainer: Trainer
) -> tuple[Tensor, Tensor]:
    """The logits and targets of as many held-out rows as fit."""
    classes = len(dataset.columns)
    step = sum(len(held_out) for _, held_out in runs) * classes // _MAX_LOGITS_TO_FIT + 1
    logits, examples = [torch.empty(0, classes)], []
    for network, held_out in runs:
        # A row whose label training never saw says nothing about confidence.
        if rows := [each for each in held_out if dataset.multi_label or each.labels[0] in dataset.columns][::step]:
            logits.append(trainer.logits(network, [example.text for example in rows]))
            examples += rows
    return torch.cat(logits), torch.from_numpy(dataset.targets(examples))


def _answers(
    network: Network, held_out: Sequence[Example], config: Config, calibration: Calibration, trainer: Trainer
) -> Iterator[Answer]:
    size = texts_per_block(len(config.labels))
    for start in range(0, len(held_out), size):
        encoded = trainer.tokenizer.read([example.text for example in held_out[start : start + size]])
        logits = torch.from_numpy(trainer.bucketer.run(network.logits, encoded.token_ids))
        yield from answers_in(Output(config, encoded, network.output_activation(calibration(logits)).numpy()))
