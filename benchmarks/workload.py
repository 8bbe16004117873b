"""The reference workload: Kim's network over BERT's vocabulary, on the shuffled `mr` texts."""

import random
import re
from collections import Counter
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from textcnn_export.bundling import write_bundle
from textcnn_model.architecture.layers import Architecture, kim_layers
from textcnn_model.bundle.config import Config, TextRules
from textcnn_model.bundle.files import Destination
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.network.model import Model
from textcnn_model.network.module import TextCNN
from textcnn_model.training.recipe import Recipe

_BERTS_TOKENS = 30_522
_KIM = Architecture(embedding_dim=300, layers=kim_layers(kernels=(3, 4, 5), filters=100))


@dataclass(frozen=True)
class Workload:
    texts: list[str]
    lookup: Path
    conv: Path
    int8: Path


def read_texts(file: Path) -> list[str]:
    texts = [example.text for example in read_labelled(file, ReadOptions()).examples]
    random.Random(0).shuffle(texts)
    return texts


def _berts_vocabulary() -> dict[str, int]:
    return Tokenizer.from_pretrained("google-bert/bert-base-uncased").compile().get_vocab()


def _own_vocabulary(texts: list[str]) -> dict[str, int]:
    """As many tokens as BERT has, from the words of the texts."""
    words = Counter(re.findall(r"\w+|\S", " ".join(texts).lower()))
    tokens = chain(["[PAD]", "[UNK]"], (word for word, _ in words.most_common()), map("[unused{}]".format, count()))
    return dict(zip(tokens, range(_BERTS_TOKENS), strict=False))


def build_workload(texts_file: Path, folder: Path, offline: bool = False) -> Workload:
    """One network exported three ways. Its weights are random, which makes no difference to speed."""
    texts = read_texts(texts_file)
    vocabulary = _own_vocabulary(texts) if offline else _berts_vocabulary()
    tokenizer = Tokenizer(models.WordPiece(vocabulary))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    torch.manual_seed(0)
    config = Config(labels=("negative", "positive"), text_rules=TextRules(Recipe.max_tokens), architecture=_KIM)
    model = Model(TextCNN(len(vocabulary), _KIM, len(config.labels)), tokenizer.to_str(), config)
    model.network.embedding.weight.detach()[0] = 0  # The pad's row.
    workload = Workload(texts, *(folder / each / "model" for each in ("lookup", "conv", "int8")))
    write_bundle(model, Destination(workload.lookup, overwrite=True), "lookup")
    write_bundle(model, Destination(workload.conv, overwrite=True), "conv")
    write_bundle(model, Destination(workload.int8, overwrite=True), int8_on=workload.texts)
    return workload
