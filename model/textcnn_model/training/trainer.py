"""Networks of one design, each trained from the start on its own lesson."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from textcnn_model.architecture.padding import padding_for_training
from textcnn_model.bundle.config import TextRules
from textcnn_model.network.module import TextCNN
from textcnn_model.runtime.buckets import LengthBucketer
from textcnn_model.runtime.tokenizer import TextTokenizer, TokenIds, compile_tokenizer
from textcnn_model.training.bag import fit_bag
from textcnn_model.training.dataset import Dataset, Lesson
from textcnn_model.training.device import check_fits
from textcnn_model.training.fit import fit
from textcnn_model.training.loss import Loss
from textcnn_model.training.noise import Noise
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.schedule import plan_schedule
from textcnn_model.training.vocabulary.build import Vocabulary


class Trained(NamedTuple):
    network: TextCNN
    epochs: int


class Trainer:
    def __init__(self, dataset: Dataset, vocabulary: Vocabulary, recipe: Recipe, device: torch.device) -> None:
        self._vocabulary, self._recipe, self._device, self._classes = vocabulary, recipe, device, len(dataset.columns)
        tokenizer = compile_tokenizer(vocabulary.tokenizer_json)
        sample = [example.text for example in dataset.examples[:: len(dataset.examples) // 1000 + 1]]
        mean_tokens = np.mean(
            [len(ids) for ids in TextTokenizer(tokenizer, TextRules(recipe.max_tokens)).encode(sample)[0]]
        )
        self.architecture = recipe.architecture(
            vocabulary.table.shape[1], dataset.multi_label, self._classes, float(mean_tokens)
        )
        self.rules = TextRules(self.architecture.length or recipe.max_tokens, padding_for_training(self.architecture))
        self.tokenizer = TextTokenizer(tokenizer, self.rules)
        # Single characters are for codes and sequences, where a typo makes another code.
        self._noise = Noise(dataset.examples, vocabulary.tokens, recipe.seed) if recipe.tokenizer != "char" else str

    def train(self, lesson: Lesson, title: str) -> Trained:
        vocabulary, padding, texts = self._vocabulary, self.rules.padding, lesson.texts
        token_ids, _ = self.tokenizer.encode(texts)
        schedule = plan_schedule(
            list(map(len, token_ids)), self._recipe.epochs, vocabulary.source != "random", lesson.taught
        )
        check_fits(self.architecture, padding, self._classes, schedule, self._device)
        network = TextCNN(len(vocabulary.table), self.architecture, self._classes)
        network.embedding.weight.detach().copy_(vocabulary.table)

        def batch(rows: list[int]) -> list[TokenIds]:
            noisy = {row: text for row in rows if (text := self._noise(texts[row])) is not texts[row]}
            changed = dict(zip(noisy, self.tokenizer.encode(list(noisy.values()))[0], strict=True))
            return [changed.get(row, token_ids[row]) for row in rows]

        fit(
            network.to(self._device),
            padding,
            batch,
            Loss(lesson, self._device),
            schedule,
            vocabulary.frozen_columns,
            title,
        )
        network.cpu()
        if network.bag is not None:  # Fitted apart: together, the convolutions would leave it little to learn.
            table, bias = fit_bag(token_ids, lesson, len(vocabulary.table))
            network.bag.weight.detach().copy_(table)
            network.output.bias.detach().add_(bias)
        return Trained(network, schedule.epochs)

    def logits(self, network: TextCNN, texts: Sequence[str]) -> Tensor:
        return torch.from_numpy(LengthBucketer(self.rules.padding).run(network.logits, self.tokenizer.encode(texts)[0]))
