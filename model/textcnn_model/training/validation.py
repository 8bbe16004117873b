"""Calibrate and measure a trained network on its held-out rows, in memory that many labels cannot exhaust."""

import numpy as np
import torch
from torch import Tensor

from textcnn_model.architecture.padding import Padding
from textcnn_model.batching import Batching, texts_per_block
from textcnn_model.config import Config
from textcnn_model.encoder import Encoded, Encoder
from textcnn_model.evaluation.outcomes import Answer, Outcomes, answers_in
from textcnn_model.results import Output
from textcnn_model.training.calibration import calibrate, label_thresholds
from textcnn_model.training.dataset import Dataset
from textcnn_model.training.network import TextCNN

_MAX_LOGITS_TO_FIT = 2**23  # Calibration holds several copies of them.


class Validator:
    def __init__(self, network: TextCNN, encoder: Encoder, padding: Padding, dataset: Dataset) -> None:
        self._network, self._batching, self._dataset = network, Batching(padding), dataset
        self.encoded = encoder.read([example.text for example in dataset.validation])
        # A row whose label training never saw says nothing about confidence.
        rows = [
            row
            for row, example in enumerate(dataset.validation)
            if dataset.multi_label or example.labels[0] in dataset.columns
        ]
        size = min(len(rows), max(_MAX_LOGITS_TO_FIT // len(dataset.columns), 1))
        self._sample = [rows[index] for index in np.linspace(0, len(rows), size, endpoint=False, dtype=int)]
        self._targets = dataset.targets([dataset.validation[row] for row in self._sample])

    def calibrate(self, balance_classes: bool) -> float:
        """Change the network's head, and return the temperature that was folded into it."""
        head, shares, temperature = self._network.output, torch.from_numpy(self._dataset.shares()), 1.0
        if self._sample:
            targets = torch.from_numpy(self._targets)
            temperature = calibrate(head, self._sample_logits(), targets, shares, self._dataset.multi_label)
        if balance_classes:  # By Bayes' rule, this makes every class equally likely beforehand.
            head.bias.detach().sub_(shares.log())
        return temperature

    def label_thresholds(self) -> tuple[float, ...]:
        return label_thresholds(self._sample_logits().sigmoid().numpy(), self._targets > 0)

    def outcomes(self, config: Config) -> Outcomes:
        answers: list[Answer] = []
        size = texts_per_block(len(config.labels))
        for start in range(0, len(self._dataset.validation), size):
            block = Encoded._make(column[start : start + size] for column in self.encoded)
            answers += answers_in(
                Output(config, block, self._batching.run(self._network.probabilities, block.token_ids))
            )
        return Outcomes(config, self._dataset.validation, answers)

    def _sample_logits(self) -> Tensor:
        if not self._sample:
            return torch.empty(self._targets.shape)
        token_ids = [self.encoded.token_ids[row] for row in self._sample]
        return torch.from_numpy(self._batching.run(self._network.logits, token_ids))
