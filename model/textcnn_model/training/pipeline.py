"""From labelled and unlabelled texts to a trained, calibrated and measured model."""

import copy
import logging
import random
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import msgspec
import torch

from textcnn_model.architecture.tables import Sums
from textcnn_model.bundle.config import Device, TrainingRecord
from textcnn_model.bundle.files import HELD_OUT_FILE, ROWS_FILE
from textcnn_model.data.example import Example
from textcnn_model.data.hashing import record_of
from textcnn_model.data.labelled import Labelled
from textcnn_model.errors import ExportError
from textcnn_model.evaluation.held_out import encode_held_out
from textcnn_model.evaluation.scores import overall_scores
from textcnn_model.evaluation.targets import check_reached
from textcnn_model.evaluation.threshold import threshold_for
from textcnn_model.network.model import Model
from textcnn_model.runtime.cgroup_limits import cpu_limit
from textcnn_model.training.dataset import Dataset, columns_of, make_dataset
from textcnn_model.training.device import torch_device
from textcnn_model.training.quantizing import quantize
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.record import commonest_share, distribution, fingerprint, suspected_noise, token_rates
from textcnn_model.training.runs import train_runs
from textcnn_model.training.teacher.made_up import make_up
from textcnn_model.training.trainer import Trainer
from textcnn_model.training.validation import validate
from textcnn_model.training.vocabulary.build import Vocabulary, build_vocabulary
from textcnn_model.training.vocabulary.markup import markup_to_ignore

logger = logging.getLogger(__name__)

_TEXTS_TO_COMPARE_ON = 2000


def train_model(data: Labelled, recipe: Recipe, dev: Sequence[Example] | None = None, device: Device = "cpu") -> Model:
    """It learns from every row of `data`. It is measured on `dev`, or else by runs that each leave some rows out."""
    recipe = recipe.spelled_as(columns_of([*data.examples, *data.names]))
    dataset = make_dataset(data, dev, recipe)
    texts, on = [example.text for example in dataset.examples], torch_device(device)
    torch.set_num_threads(min(cpu_limit(), torch.get_num_threads()))
    torch.manual_seed(recipe.seed)
    ignored = (
        () if recipe.tokenizer == "char" else markup_to_ignore(dataset.examples or _as_one_class(dataset.unlabelled))
    )
    vocabulary = build_vocabulary([*texts, *dataset.unlabelled, *(each.text for each in data.names)], recipe, ignored)
    trainer = Trainer(dataset, vocabulary, recipe, on)
    logger.info("Training on %s, from %s embeddings", on, vocabulary.source)

    runs = train_runs(dataset, trainer, recipe, vocabulary, on)
    rates = token_rates(*trainer.tokenizer.encode(texts or dataset.unlabelled))

    def model_for(sums: Sums | None) -> Model:
        calibration, outcomes = validate(runs.measured, dataset, trainer, recipe, sums)
        if recipe.target_accuracy:
            outcomes = replace(outcomes, threshold=threshold_for(outcomes, recipe.target_accuracy))
        scores = overall_scores(outcomes) if outcomes.examples else None
        if scores:
            check_reached(scores)
        network = copy.deepcopy(runs.final.network)
        calibration.fold_into(network)
        held_out_ids, _ = trainer.tokenizer.encode([example.text for example in outcomes.examples])
        record = TrainingRecord(
            date=datetime.now(UTC).replace(microsecond=0),
            data_fingerprint=fingerprint(data.examples),
            rows=len(texts),
            embeddings=vocabulary.source,
            variant=recipe.variant,
            tokenizer=recipe.tokenizer,
            epochs=runs.final.epochs,
            seed=recipe.seed,
            temperature=1 / calibration.scale,
            token_rates=rates,
            validation=scores,
            validation_distribution=distribution(outcomes, held_out_ids) if outcomes.examples else None,
            validation_folds=len(dataset.held_out) if dev is None else 0,
            data_file=data.file_name,
            target_accuracy=recipe.target_accuracy,
            teacher=runs.teacher,
            why_no_teacher=runs.why_no_teacher,
            labels_with_no_rows=tuple(sorted(dataset.labels_with_no_rows)),
            commonest_share=commonest_share(data.examples),
            suspected_noise=suspected_noise(outcomes),
        )
        config = msgspec.structs.replace(
            outcomes.config, threshold=outcomes.threshold, text_fields=data.fields, training=record
        )
        records = {ROWS_FILE: record_of(texts)} | ({HELD_OUT_FILE: encode_held_out(outcomes)} if dev is None else {})
        return Model(network, vocabulary.tokenizer_json, config, records)

    if recipe.precision == "int8":
        try:
            return quantize(runs.final.network, _texts_to_compare_on(dataset, vocabulary, recipe.seed), model_for)
        except ExportError as reason:
            logger.info("Keeping float32: %s", reason)
    return model_for(None)


def _as_one_class(texts: Sequence[str]) -> list[Example]:
    return [Example(text, (), row) for row, text in enumerate(texts)]


def _texts_to_compare_on(dataset: Dataset, vocabulary: Vocabulary, seed: int) -> list[str]:
    """A model is sure of its own training texts, so rounding would change little. Half are therefore made up."""
    draw, labelled = random.Random(seed), [example.text for example in dataset.examples]
    real = [*labelled, *dataset.unlabelled, *(example.text for example in dataset.held_out.get(None, ()))]
    real = draw.sample(real, min(len(real), _TEXTS_TO_COMPARE_ON // 2))
    return [*real, *make_up(real, [0] * len(real), vocabulary, _TEXTS_TO_COMPARE_ON - len(real), draw)[0]]
