"""From labelled texts to a trained, calibrated and measured model."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import torch

from textcnn_model.allowance import cpu_allowance
from textcnn_model.architecture.padding import Padding, padding_for_training
from textcnn_model.batching import Batching
from textcnn_model.config import Config, Device, TextRules, TrainingRecord
from textcnn_model.data.example import Example, is_multi_label, where
from textcnn_model.data.hashing import record_of
from textcnn_model.data.labelled import Labelled
from textcnn_model.encoder import Encoder, TokenIds, compile_tokenizer
from textcnn_model.errors import DataError, DeviceError, listing
from textcnn_model.evaluation.outcomes import Outcomes, check_labels, label_matrix
from textcnn_model.evaluation.scores import overall_scores
from textcnn_model.evaluation.threshold import LEAST_ROWS, cutoff_for
from textcnn_model.training.calibration import calibrate, label_thresholds
from textcnn_model.training.fit import fit
from textcnn_model.training.loss import Loss
from textcnn_model.training.model import Model
from textcnn_model.training.network import TextCNN
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.record import distribution, fingerprint, token_rates
from textcnn_model.training.schedule import plan_schedule
from textcnn_model.training.split import split, without_copies
from textcnn_model.training.vocabulary.build import build_vocabulary

logger = logging.getLogger(__name__)

_MOST_LABELS_OF_ONE_ROW = 100


def train_model(data: Labelled, recipe: Recipe, dev: Sequence[Example] | None = None, device: Device = "cpu") -> Model:
    """Validates on `dev`, or else on a part of `data`."""
    examples = data.examples
    labels = _labels_of(examples)
    multi_label = is_multi_label(examples)
    if multi_label and recipe.balance_classes:
        raise DataError("--balance-classes needs one label a row; with several, each label gets its own threshold")
    training, validation = split(examples) if dev is None else (examples, without_copies(dev, examples))
    check_labels(validation, labels, multi_label)
    torch_device = _torch_device(device)
    torch.set_num_threads(min(cpu_allowance(), torch.get_num_threads()))
    torch.manual_seed(recipe.seed)

    vocabulary = build_vocabulary([example.text for example in training], recipe)
    architecture = recipe.design.architecture(vocabulary.table.shape[1], multi_label)
    padding = padding_for_training(architecture)
    rules = TextRules(architecture.length or recipe.max_tokens, padding)
    encoder = Encoder(compile_tokenizer(vocabulary.tokenizer_json), rules)
    token_ids, truncated = encoder.encode([example.text for example in training])
    held_out_ids, held_out_truncated = encoder.encode([example.text for example in validation])

    network = TextCNN(len(vocabulary.table), architecture, len(labels))
    network.embedding.weight.detach().copy_(vocabulary.table)
    loss = Loss(torch.from_numpy(label_matrix(training, labels)).to(torch_device), multi_label)
    schedule = plan_schedule([len(ids) for ids in token_ids], recipe.epochs, pretrained=vocabulary.source != "random")
    logger.info("Training on %s, from %s embeddings, for %d epochs", torch_device, vocabulary.source, schedule.epochs)
    fit(network.to(torch_device), padding, token_ids, loss, schedule, vocabulary.frozen_columns)
    network.cpu()

    actual = label_matrix(validation, labels)
    temperature = 1.0
    # A row whose label training never saw says nothing about confidence.
    if usable := np.flatnonzero(actual.any(axis=1) | multi_label).tolist():
        logits, truth = _logits(network, padding, held_out_ids)[usable], torch.from_numpy(actual[usable]).float()
        temperature = calibrate(network.output, logits, truth, loss.shares.cpu(), multi_label)
    if recipe.balance_classes:  # By Bayes' rule, this makes every class equally likely beforehand.
        network.output.bias.detach().sub_(loss.shares.log().cpu())
    probabilities = network.squash(_logits(network, padding, held_out_ids)).numpy()
    thresholds = label_thresholds(probabilities, actual) if multi_label else None
    empty = np.array([len(ids) == encoder.empty_length for ids in held_out_ids], dtype=np.bool_)
    outcomes = Outcomes(validation, probabilities, empty, labels, thresholds)
    if recipe.target_accuracy:
        outcomes = replace(outcomes, threshold=_threshold(outcomes, recipe.target_accuracy))

    record = TrainingRecord(
        date=datetime.now(UTC).replace(microsecond=0),
        data_fingerprint=fingerprint(examples),
        rows=len(training),
        embeddings=vocabulary.source,
        variant=recipe.variant,
        tokenizer=recipe.tokenizer,
        epochs=schedule.epochs,
        seed=recipe.seed,
        temperature=temperature,
        token_rates=token_rates([*token_ids, *held_out_ids], [*truncated, *held_out_truncated]),
        validation=overall_scores(outcomes) if validation else None,
        validation_distribution=distribution(outcomes, held_out_ids) if validation else None,
        data_file=data.file_name,
        target_accuracy=recipe.target_accuracy,
    )
    config = Config(
        labels=labels,
        label_thresholds=thresholds,
        threshold=outcomes.threshold,
        text_fields=data.fields,
        text_rules=rules,
        architecture=architecture,
        training=record,
    )
    return Model(network, vocabulary.tokenizer_json, config, record_of(training))


def _threshold(outcomes: Outcomes, target: float) -> float | None:
    cutoff = cutoff_for(outcomes, target)
    if cutoff and cutoff.accuracy >= target:
        return cutoff.threshold
    if cutoff is None:
        cause = f"choosing one takes {LEAST_ROWS} held-out texts; add rows, or give a --dev file"
    else:
        cause = (
            f"the best is {cutoff.accuracy:.1%}, keeping {cutoff.rows:,} of {len(outcomes.examples):,} held-out rows"
        )
    logger.warning("No threshold reaches --target-accuracy %g: %s", target, cause)
    return None


def _labels_of(examples: Sequence[Example]) -> tuple[str, ...]:
    counts = Counter(label for example in examples for label in example.labels)
    if len(counts) < 2:
        raise DataError(f"training needs two labels or more, and {listing(counts)} is the only one ({where(examples)})")
    lonely = {label for label, count in counts.items() if count == 1}
    if len(lonely) > max(_MOST_LABELS_OF_ONE_ROW, 0.9 * len(examples)):
        raise DataError(f"nearly every row has a label of its own ({listing(counts, 3)}); check --label-column")
    if lonely:
        rows = where(example for example in examples if not lonely.isdisjoint(example.labels))
        logger.warning("One example is too few to learn much from: %s, on %s", listing(sorted(lonely)), rows)
    return tuple(sorted(counts))


def _torch_device(device: Device) -> torch.device:
    if device == "cuda" and not torch.cuda.is_available():
        cause = "it finds no GPU; check the driver" if torch.version.cuda else "this build of it has no CUDA support"
        raise DeviceError(f"PyTorch cannot train on CUDA: {cause}")
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


def _logits(network: TextCNN, padding: Padding, token_ids: Sequence[TokenIds]) -> torch.Tensor:
    if not token_ids:
        return torch.empty(0, network.output.out_features)
    return torch.from_numpy(Batching(padding).run(network.logits, token_ids))
