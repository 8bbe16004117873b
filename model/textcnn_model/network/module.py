"""An `Architecture` as a PyTorch module: the one definition behind training, export and import."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from textcnn_model.architecture import layers as spec
from textcnn_model.architecture.shapes import Step, shortest_input, trace
from textcnn_model.runtime.token_batch import TokenIds


class Network(nn.Module):
    """Its `forward` maps token ids [batch, time] to logits [batch, classes]."""

    output_activation: nn.Module  # Logits to probabilities.

    @torch.inference_mode()
    def logits(self, token_ids: TokenIds) -> NDArray[np.float32]:
        logits: NDArray[np.float32] = self(torch.from_numpy(token_ids)).numpy()
        return logits

    def probabilities(self, token_ids: TokenIds) -> NDArray[np.float32]:
        probabilities: NDArray[np.float32] = self.output_activation(torch.from_numpy(self.logits(token_ids))).numpy()
        return probabilities


class TextCNN(Network):
    def __init__(self, vocabulary_size: int, architecture: spec.Architecture, classes: int) -> None:
        super().__init__()
        self.architecture = architecture
        steps = trace(architecture, architecture.length or shortest_input(architecture))
        self.embedding = nn.Embedding(vocabulary_size, architecture.embedding_dim)
        self.layers = _stack(steps, within=())
        self.output = nn.Linear(steps[-1].output.channels, classes)
        self.bag = BagOfTokens(vocabulary_size, classes) if architecture.bag_of_tokens else None
        self.output_activation = nn.Sigmoid() if architecture.multi_label else nn.Softmax(dim=1)

    def forward(self, token_ids: Tensor) -> Tensor:
        embedded = self.embedding(token_ids).transpose(1, 2)  # [batch, embed, time]
        logits: Tensor = self.output(self.layers(embedded))
        return logits if self.bag is None else logits + self.bag(token_ids)


class BagOfTokens(nn.Module):
    """Logits for each token, summed over a text. The pad is token 0, and counts for nothing."""

    def __init__(self, vocabulary_size: int, classes: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(vocabulary_size, classes))

    def forward(self, token_ids: Tensor) -> Tensor:
        real = token_ids.clamp(max=1).float()  # [batch, time]
        total = (real.unsqueeze(1) @ functional.embedding(token_ids, self.weight)).squeeze(1)
        return total / real.sum(dim=1, keepdim=True).clamp(min=1).sqrt()


class Parallel(nn.ModuleList):
    def forward(self, inputs: Tensor) -> Tensor:
        outputs: list[Tensor] = [branch(inputs) for branch in self]
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs, dim=1)


class Conv(nn.Conv1d):
    """`nn.Conv1d`, but with its padding spelled out: onnxruntime refuses "same" beside a dilation."""

    def __init__(self, channels: int, layer: spec.Conv) -> None:
        left, right = layer.pads
        self._pads_itself = left == right and (layer.padding_mode == "zeros" or not left)
        padding = left if self._pads_itself else 0
        sizes = (layer.filters, layer.kernel_size, layer.stride, padding, layer.dilation, layer.groups)
        super().__init__(channels, *sizes, bias=layer.bias)
        self.layer = layer

    def forward(self, input: Tensor) -> Tensor:
        if not self._pads_itself:
            input = pad_time(input, *self.layer.pads, self.layer.padding_mode)
        return super().forward(input)


class MaxPool(nn.MaxPool2d):
    """`nn.MaxPool1d` would export with the example's length built in."""

    def forward(self, input: Tensor) -> Tensor:
        pooled: Tensor = super().forward(input.unsqueeze(2))
        return pooled.squeeze(2)


class OverTime(nn.Module):
    def __init__(self, layer: spec.MaxOverTime | spec.MeanOverTime, time_axis: int = 2) -> None:
        super().__init__()
        self.layer = layer
        self._axis = time_axis

    def forward(self, values: Tensor) -> Tensor:
        if isinstance(self.layer, spec.MeanOverTime):
            return values.mean(dim=self._axis)
        if self.layer.top == 1:
            return values.amax(dim=self._axis)
        return values.movedim(self._axis, 2).topk(self.layer.top).values.flatten(1)


def pad_time(values: Tensor, left: int, right: int, mode: spec.PaddingMode) -> Tensor:
    """Pad the last axis, of embeddings or of the token ids that stand for them."""
    if not (left or right):
        return values
    if mode == "zeros":
        return functional.pad(values, (left, right))
    if mode == "circular":  # torch's own exports with the example's length built in.
        return torch.cat([values[..., -left:]] * (left > 0) + [values, values[..., :right]], dim=-1)
    return functional.pad(values, (left, right), mode)


def _stack(steps: Sequence[Step], within: tuple[int, ...]) -> nn.Sequential:
    return nn.Sequential(*(_module(step, steps) for step in steps if step.place[:-1] == within))


def _module(step: Step, steps: Sequence[Step]) -> nn.Module:
    match step.layer:
        case spec.Parallel(branches):
            return Parallel(_stack(steps, (*step.place, index + 1)) for index in range(len(branches)))
        case spec.Conv() as layer:
            return Conv(step.input.channels, layer)
        case spec.MaxPool(kernel_size, stride, padding):
            return MaxPool((1, kernel_size), (1, stride or kernel_size), (0, padding))
        case spec.AvgPool(kernel_size, stride, padding):
            return nn.AvgPool1d(kernel_size, stride or kernel_size, padding)
        case spec.MaxOverTime() | spec.MeanOverTime() as layer:
            return OverTime(layer)
        case spec.Flatten():
            return nn.Flatten()
        case spec.Dense(units):
            return nn.Linear(step.input.channels, units)
        case spec.Relu():
            return nn.ReLU()
        case spec.Tanh():
            return nn.Tanh()
        case spec.Dropout(p):
            return nn.Dropout(p)
