"""From labelled texts to a trained, calibrated and measured model."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import msgspec
import torch

from textcnn_model.allowance import cpu_allowance
from textcnn_model.architecture.padding import padding_for_training
from textcnn_model.config import Config, Device, TextRules, TrainingRecord
from textcnn_model.data.example import Example
from textcnn_model.data.hashing import record_of
from textcnn_model.data.labelled import Labelled
from textcnn_model.encoder import Encoder, compile_tokenizer
from textcnn_model.evaluation.scores import overall_scores
from textcnn_model.evaluation.threshold import threshold_for
from textcnn_model.training.dataset import make_dataset
from textcnn_model.training.device import check_fits, torch_device
from textcnn_model.training.fit import fit
from textcnn_model.training.loss import Loss
from textcnn_model.training.model import Model
from textcnn_model.training.network import TextCNN
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.record import distribution, fingerprint, token_rates
from textcnn_model.training.schedule import plan_schedule
from textcnn_model.training.validation import Validator
from textcnn_model.training.vocabulary.build import build_vocabulary

logger = logging.getLogger(__name__)


def train_model(data: Labelled, recipe: Recipe, dev: Sequence[Example] | None = None, device: Device = "cpu") -> Model:
    """Validates on `dev`, or else on a part of `data`."""
    dataset = make_dataset(data.examples, dev, recipe)
    texts, classes = [example.text for example in dataset.training], len(dataset.columns)
    on = torch_device(device)
    torch.set_num_threads(min(cpu_allowance(), torch.get_num_threads()))
    torch.manual_seed(recipe.seed)

    vocabulary = build_vocabulary(texts, recipe)
    architecture = recipe.design.architecture(vocabulary.table.shape[1], dataset.multi_label)
    rules = TextRules(architecture.length or recipe.max_tokens, padding_for_training(architecture))
    encoder = Encoder(compile_tokenizer(vocabulary.tokenizer_json), rules)
    token_ids, truncated = encoder.encode(texts)

    schedule = plan_schedule([len(ids) for ids in token_ids], recipe.epochs, pretrained=vocabulary.source != "random")
    check_fits(architecture, rules.padding, classes, schedule, on)
    network = TextCNN(len(vocabulary.table), architecture, classes)
    network.embedding.weight.detach().copy_(vocabulary.table)
    logger.info("Training on %s, from %s embeddings, for %d epochs", on, vocabulary.source, schedule.epochs)
    fit(network.to(on), rules.padding, token_ids, Loss(dataset, on), schedule, vocabulary.frozen_columns)

    validator = Validator(network.cpu(), encoder, rules.padding, dataset)
    temperature = validator.calibrate(recipe.balance_classes)
    config = Config(
        labels=tuple(dataset.columns),
        label_thresholds=validator.label_thresholds() if dataset.multi_label else None,
        text_fields=data.fields,
        text_rules=rules,
        architecture=architecture,
    )
    outcomes, held_out = validator.outcomes(config), validator.encoded
    if recipe.target_accuracy:
        outcomes = replace(outcomes, threshold=threshold_for(outcomes, recipe.target_accuracy))

    record = TrainingRecord(
        date=datetime.now(UTC).replace(microsecond=0),
        data_fingerprint=fingerprint(data.examples),
        rows=len(texts),
        embeddings=vocabulary.source,
        variant=recipe.variant,
        tokenizer=recipe.tokenizer,
        epochs=schedule.epochs,
        seed=recipe.seed,
        temperature=temperature,
        token_rates=token_rates([*token_ids, *held_out.token_ids], [*truncated, *held_out.truncated]),
        validation=overall_scores(outcomes) if dataset.validation else None,
        validation_distribution=distribution(outcomes, held_out.token_ids) if dataset.validation else None,
        data_file=data.file_name,
        target_accuracy=recipe.target_accuracy,
    )
    config = msgspec.structs.replace(config, threshold=outcomes.threshold, training=record)
    return Model(network, vocabulary.tokenizer_json, config, record_of(dataset.training))
