"""The reference workload: Kim's network over BERT's vocabulary, on the shuffled `mr` texts."""

import random
from dataclasses import dataclass
from pathlib import Path

import torch
from tokenizers import Tokenizer, models

from textcnn_export.bundling import write_bundle
from textcnn_model.architecture.layers import Architecture, kim_layers
from textcnn_model.bundle import Destination
from textcnn_model.config import Config, TextRules
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.layout import Layout
from textcnn_model.training.model import Model
from textcnn_model.training.network import TextCNN
from textcnn_model.training.recipe import Recipe

_KIM = Architecture(embedding_dim=300, layers=kim_layers(kernels=(3, 4, 5), filters=100))


@dataclass(frozen=True)
class Workload:
    texts: list[str]
    lookup: Path
    conv: Path
    int8: Path


def read_texts(file: Path) -> list[str]:
    texts = [example.text for example in read_labelled(file, Layout()).examples]
    random.Random(0).shuffle(texts)
    return texts


def build_workload(texts_file: Path, folder: Path) -> Workload:
    """One network exported three ways. Its weights are random, which makes no difference to speed."""
    bert = Tokenizer.from_pretrained("google-bert/bert-base-uncased")
    vocabulary = bert.compile().get_vocab()
    tokenizer = Tokenizer(models.WordPiece(vocabulary))
    tokenizer.normalizer, tokenizer.pre_tokenizer = bert.normalizer, bert.pre_tokenizer
    torch.manual_seed(0)
    config = Config(labels=("negative", "positive"), text_rules=TextRules(Recipe.max_tokens), architecture=_KIM)
    model = Model(TextCNN(len(vocabulary), _KIM, len(config.labels)), tokenizer.to_str(), config)
    model.network.embedding.weight.detach()[0] = 0  # The pad's row.
    workload = Workload(read_texts(texts_file), *(folder / each / "model" for each in ("lookup", "conv", "int8")))
    write_bundle(model, Destination(workload.lookup, overwrite=True), "lookup")
    write_bundle(model, Destination(workload.conv, overwrite=True), "conv")
    write_bundle(model, Destination(workload.int8, overwrite=True), int8_on=workload.texts)
    return workload
