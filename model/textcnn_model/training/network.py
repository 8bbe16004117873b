"""The network, as Kim (2014) describes it: embed, convolve, ReLU, max over time, dropout, linear."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from textcnn_model.config import Architecture
from textcnn_model.encoder import PAD_ID


class Convolutions(nn.Module):
    """Token ids [batch, time] to a map [batch, filters, windows] for each kernel, without the bias."""

    window_axis = 2

    def __init__(self, vocabulary_size: int, architecture: Architecture) -> None:
        super().__init__()
        width, filters = architecture.embedding_dim, architecture.filters
        self.embedding = nn.Embedding(vocabulary_size, width, padding_idx=PAD_ID)
        self.convs = nn.ModuleList(
            nn.Conv1d(width, filters, kernel, padding=kernel - 1, bias=False) for kernel in architecture.kernels
        )

    @property
    def weights(self) -> list[Tensor]:
        """Each kernel's weights [filters, embed, kernel]."""
        return list(self.convs.parameters())

    def forward(self, token_ids: Tensor) -> list[Tensor]:
        # The pad's row is zero, so one more pad completes a window of zeros. Every text then has such a
        # window, even an empty one, and a batch's padding cannot change a maximum.
        token_ids = functional.pad(token_ids, (0, 1), value=PAD_ID)
        embedded = self.embedding(token_ids).transpose(1, 2)  # [batch, embed, time]
        return [conv(embedded) for conv in self.convs]


class Head(nn.Module):
    """Each filter's maximum [batch, features] to logits [batch, classes]."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        # The convolutions' bias and ReLU commute with the maximum, and cost far less after it.
        self.bias = nn.Parameter(torch.zeros(features))
        self.dropout = nn.Dropout(0.5)
        self.linear = nn.Linear(features, classes)

    def forward(self, maxima: Tensor) -> Tensor:
        logits: Tensor = self.linear(self.dropout((maxima + self.bias).relu()))
        return logits


class TextCNN(nn.Module):
    def __init__(self, vocabulary_size: int, architecture: Architecture, classes: int) -> None:
        super().__init__()
        self.convolutions = Convolutions(vocabulary_size, architecture)
        self.head = Head(len(architecture.kernels) * architecture.filters, classes)
        self.squash = nn.Sigmoid() if architecture.multi_label else nn.Softmax(dim=1)  # Logits to probabilities.

    def forward(self, token_ids: Tensor) -> Tensor:
        """Map token ids [batch, time] to logits [batch, classes]."""
        maxima = [scores.amax(dim=self.convolutions.window_axis) for scores in self.convolutions(token_ids)]
        logits: Tensor = self.head(torch.cat(maxima, dim=1))
        return logits
