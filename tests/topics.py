"""Texts on made-up topics, and a tiny encoder that knows which word is on which."""

import csv
import json
import random

import numpy as np
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

from textcnn_model import Classifier

WIDTH = 16
# Made-up words on two topics. Only the teacher knows which is which.
WORDS = ["".join(random.Random(number).choices("bcdfghklmnprstvz", k=6)) for number in range(80)]
TOPICS = {"fruit": WORDS[:40], "tools": WORDS[40:]}
TRAIN = ["--embeddings=random", "--embedding-dim=16", "--filters=16", "--epochs=20"]


def write_encoder(folder):
    """A BERT of one layer, which leaves its word vectors nearly as they are."""
    random_of = torch.Generator().manual_seed(0)
    folder.mkdir()
    tokenizer = Tokenizer(models.WordLevel({word: row for row, word in enumerate([*WORDS, "[UNK]"])}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(folder / "tokenizer.json")
    sizes = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "num_attention_heads": 2, "num_hidden_layers": 1}
    (folder / "config.json").write_text(json.dumps({"model_type": "bert", **sizes}))
    words = torch.randn(81, WIDTH, generator=random_of) / 3
    words[:40, 0] += 2
    words[40:80, 1] += 2
    tables = {"word": words, "position": torch.zeros(128, WIDTH), "token_type": torch.zeros(2, WIDTH)}
    weights = {f"embeddings.{name}_embeddings.weight": table for name, table in tables.items()}
    dense = [*(f"attention.self.{each}" for each in ("query", "key", "value")), "attention.output.dense"]
    for name in (*dense, "intermediate.dense", "output.dense"):
        weights[f"encoder.layer.0.{name}.weight"] = torch.randn(WIDTH, WIDTH, generator=random_of) / 50
        weights[f"encoder.layer.0.{name}.bias"] = torch.zeros(WIDTH)
    for name in ("embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"):
        weights |= {f"{name}.LayerNorm.weight": torch.ones(WIDTH), f"{name}.LayerNorm.bias": torch.zeros(WIDTH)}
    save_file({f"bert.{name}": each for name, each in weights.items()}, folder / "model.safetensors")
    return folder


def texts_on(words, count, seed=0):
    draw = random.Random(seed)
    return [" ".join(draw.sample(words, 3)) for _ in range(count)]


def labelled_rows():
    return [(text, topic) for topic, words in TOPICS.items() for text in texts_on(words[:6], 10)]


def write_csv(file, rows, header=("text", "label")):
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])
    return file


def accuracy_on_other_words(model):
    rows = [(text, topic) for topic, words in TOPICS.items() for text in texts_on(words[6:], 50, seed=1)]
    predictions = Classifier.load(model).predict(text for text, _ in rows)
    return np.mean([each.label == topic for each, (_, topic) in zip(predictions, rows, strict=True)])
