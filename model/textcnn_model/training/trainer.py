"""Networks of one design, each trained from the start on its own lesson."""

import copy
import logging
import random
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from textcnn_model.architecture.padding import padding_for_training
from textcnn_model.bundle.config import TextRules
from textcnn_model.network.module import Network, TextCNN
from textcnn_model.runtime.buckets import LengthBucketer
from textcnn_model.runtime.token_batch import TokenIds
from textcnn_model.runtime.tokenizer import TextTokenizer, compile_tokenizer
from textcnn_model.training.bag import fit_bag
from textcnn_model.training.dataset import Dataset, Lesson
from textcnn_model.training.device import runs_that_fit
from textcnn_model.training.fit import fit
from textcnn_model.training.loss import Loss
from textcnn_model.training.noise import Noise
from textcnn_model.training.recipe import Recipe
from textcnn_model.training.schedule import Schedule, plan_schedule
from textcnn_model.training.vocabulary.build import Vocabulary
from textcnn_model.training.vocabulary.tokenizer import is_joinable

logger = logging.getLogger(__name__)


class Trained(NamedTuple):
    network: TextCNN
    epochs: int


class Trainer:
    def __init__(self, dataset: Dataset, vocabulary: Vocabulary, recipe: Recipe, device: torch.device) -> None:
        self._vocabulary, self._recipe, self._device, self._classes = vocabulary, recipe, device, len(dataset.columns)
        tokenizer = compile_tokenizer(vocabulary.tokenizer_json)
        texts = [example.text for example in dataset.examples] or dataset.unlabelled
        sample = texts[:: len(texts) // 1000 + 1]
        mean_tokens = np.mean(TextTokenizer(tokenizer, TextRules(recipe.max_tokens)).encode(sample)[0].lengths)
        self.architecture = recipe.architecture(
            vocabulary.table.shape[1], dataset.multi_label, self._classes, float(mean_tokens)
        )
        self.rules = TextRules(
            self.architecture.length or recipe.max_tokens,
            padding_for_training(self.architecture),
            joinable=is_joinable(recipe.tokenizer),
        )
        self.tokenizer, self.bucketer = TextTokenizer(tokenizer, self.rules), LengthBucketer(self.rules.padding)
        # Single characters are for codes and sequences, where a typo makes another code.
        self._noise = (
            Noise([*dataset.examples, *dataset.names], vocabulary.tokens) if recipe.tokenizer != "char" else None
        )

    def train(self, lessons: Sequence[Lesson], title: str) -> list[Trained]:
        """A network for each lesson. They run side by side, as one run's steps are too small to share between cores."""
        recipe, pretrained = self._recipe, self._vocabulary.source != "random"
        texts = list(dict.fromkeys(text for lesson in lessons for text in lesson.texts))
        token_ids = dict(zip(texts, self.tokenizer.encode(texts)[0], strict=True))
        tags = self._classes * self.architecture.multi_label
        schedules = [
            plan_schedule(
                [len(token_ids[text]) for text in lesson.texts], recipe.epochs, pretrained, lesson.taught, tags
            )
            for lesson in lessons
        ]
        cores = torch.get_num_threads()
        room = (
            runs_that_fit(self.architecture, self.rules.padding, self._classes, each, self._device)
            for each in schedules
        )
        at_once = min(cores, len(lessons), *room)
        untrained = TextCNN(len(self._vocabulary.table), self.architecture, self._classes)
        untrained.embedding.weight.detach().copy_(self._vocabulary.table)
        if not sys.stderr.isatty():  # A log has no progress bar.
            logger.info("%s", title)
        bar = tqdm(None, title, sum(each.steps for each in schedules), unit="batch", leave=False, disable=None)
        stop = threading.Event()

        def after_step() -> None:
            if stop.is_set():
                raise InterruptedError
            bar.update()

        def run(lesson: Lesson, schedule: Schedule) -> Trained:
            network = copy.deepcopy(untrained)
            self._fit(network, lesson, [token_ids[text] for text in lesson.texts], schedule, after_step)
            return Trained(network, schedule.epochs)

        with bar, ThreadPoolExecutor(at_once, initializer=torch.set_num_threads, initargs=(cores // at_once,)) as pool:
            try:
                return list(pool.map(run, lessons, schedules))
            finally:  # After Ctrl-C or an error, the other runs end at their next step.
                stop.set()
                torch.set_num_threads(cores)

    def _fit(
        self,
        network: TextCNN,
        lesson: Lesson,
        token_ids: list[TokenIds],
        schedule: Schedule,
        after_step: Callable[[], None],
    ) -> None:
        vocabulary, texts, noise, seed = self._vocabulary, lesson.texts, self._noise, self._recipe.seed
        draw = random.Random(seed)

        def batch(rows: list[int]) -> list[TokenIds]:
            noisy = {row: text for row in rows if noise and (text := noise(texts[row], draw)) is not texts[row]}
            changed = dict(zip(noisy, self.tokenizer.encode(list(noisy.values()))[0], strict=True))
            return [changed.get(row, token_ids[row]) for row in rows]

        loss, chance = Loss(lesson, self._device), np.random.default_rng(seed)
        network.to(self._device)
        for _ in fit(network, self.rules.padding, batch, loss, schedule, vocabulary.frozen_columns, chance):
            after_step()
        network.cpu()
        if network.bag is not None:  # Fitted apart: together, the convolutions would leave it little to learn.
            table, bias = fit_bag(token_ids, lesson, len(vocabulary.table))
            network.bag.weight.detach().copy_(table)
            network.output.bias.detach().add_(bias)

    def logits(self, network: Network, texts: Sequence[str]) -> Tensor:
        return torch.from_numpy(self.bucketer.run(network.logits, self.tokenizer.encode(texts)[0]))
