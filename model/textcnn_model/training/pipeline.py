"""From labelled texts to a trained and measured model."""

import logging
from collections.abc import Sequence

import torch

from textcnn_model.config import Architecture, Config, TextRules, TrainingRecord
from textcnn_model.cpus import cpu_allowance
from textcnn_model.data.examples import Example, lines_of
from textcnn_model.encoder import Encoder
from textcnn_model.errors import DataError
from textcnn_model.evaluation import evaluate
from textcnn_model.training.fit import default_epochs, fit, logits_of
from textcnn_model.training.model import Model
from textcnn_model.training.network import TextCNN
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.split import split, without_copies
from textcnn_model.training.vocabulary import learn_tokenizer

logger = logging.getLogger(__name__)


def train_model(examples: Sequence[Example], recipe: Recipe, dev: Sequence[Example] | None = None) -> Model:
    """Validates on `dev`, or else on a part of `examples`."""
    labels = tuple(sorted({example.label for example in examples}))
    if len(labels) < 2:
        raise DataError(f"training needs two labels or more, and {labels[0]!r} is the only one ({lines_of(examples)})")
    training, validation = split(examples) if dev is None else (examples, without_copies(dev, examples))
    logger.info("Training on %d rows with %d labels, validating on %d", len(training), len(labels), len(validation))

    torch.manual_seed(recipe.seed)
    torch.set_num_threads(min(cpu_allowance(), torch.get_num_threads()))
    texts = [example.text for example in training]
    tokenizer = learn_tokenizer(texts, recipe.vocabulary_size)
    rules = TextRules(recipe.max_tokens)
    encoder = Encoder(tokenizer.to_str(), rules)
    architecture = Architecture(recipe.embedding_dim, recipe.kernels, recipe.filters)
    network = TextCNN(tokenizer.compile().get_vocab_size(), architecture, len(labels))
    network.convolutions.embedding.weight.detach().mul_(0.1)
    epochs = recipe.epochs or default_epochs(len(training))
    columns = {label: column for column, label in enumerate(labels)}
    targets = torch.tensor([columns[example.label] for example in training])
    fit(network, encoder.encode(texts)[0], targets, epochs, recipe.seed)

    scores = None
    if validation:
        logits = logits_of(network, encoder.encode([example.text for example in validation])[0])
        scores = evaluate(labels, logits.softmax(dim=1).numpy(), validation)
    record = TrainingRecord(len(training), epochs, recipe.seed, scores)
    return Model(
        network,
        tokenizer.to_str(),
        Config(labels=labels, text_rules=rules, architecture=architecture, training=record),
    )
