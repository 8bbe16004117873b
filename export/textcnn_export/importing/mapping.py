"""Tell a one-layer TextCNN's tensors apart by their shapes. Names only pair and order those that look alike."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from textcnn_export.importing.tensors import Tensors
from textcnn_model.errors import ForeignModelError

_WAY_OUT = "a checkpoint must be a one-layer TextCNN; export any other network to ONNX, and import that"


class Affine(NamedTuple):
    name: str
    weight: Tensor  # [outputs, inputs] or [filters, embed, kernel]
    bias: Tensor | None


class Parts(NamedTuple):
    table_names: tuple[str, ...]
    embedding: Tensor
    convs: list[Affine]
    top: int  # How many values of each filter the head reads.
    head: list[Affine]


def map_tensors(
    tensors: Tensors, vocabulary_size: int, classes: int, embedding: Sequence[str], convolutions: Sequence[str]
) -> Parts:
    """`embedding` and `convolutions` are the user's choice of names, in order, and may be empty."""
    shapes = _Shapes(tensors)
    conv_names = shapes.resolve(convolutions, "--convolutions", ranks=(3, 4)) or shapes.convolutions()
    table_names = shapes.resolve(embedding, "--embedding", ranks=(2,)) or shapes.tables(vocabulary_size, conv_names[0])
    tables = [tensors.by_name[name] for name in table_names]
    if len({len(table) for table in tables}) > 1:
        raise ForeignModelError(f"{shapes.describe(table_names)} cannot stand side by side; check --embedding")
    table = torch.cat(tables, dim=1).float()
    kernels = {name: shapes.as_conv1d(name, table.shape[1]) for name in conv_names}
    features = sum(map(len, kernels.values()))
    head_names = shapes.head(features, classes, set(table_names))
    biases = shapes.biases([*conv_names, *head_names])

    left = set(tensors.by_name) - {*table_names, *conv_names, *head_names, *biases.values()}
    if embedding:  # Choosing a table leaves out the others.
        left = {name for name in left if tensors.by_name[name].shape[1:] != tables[0].shape[1:]}
    if left:
        raise ForeignModelError(f"nothing explains {shapes.describe(sorted(left))}; {_WAY_OUT}")

    def affine(name: str, weight: Tensor) -> Affine:
        return Affine(name, weight.float(), tensors.by_name[biases[name]].float() if name in biases else None)

    head = [affine(name, tensors.by_name[name]) for name in head_names]
    convs = [affine(name, weight) for name, weight in kernels.items()]
    return Parts(tuple(table_names), table, convs, head[0].weight.shape[1] // features, head)


class _Shapes:
    def __init__(self, tensors: Tensors) -> None:
        self._tensors, self._ordered = tensors

    def describe(self, names: Iterable[str]) -> str:
        return ", ".join(f"{name!r} {list(self._tensors[name].shape)}" for name in names)

    def resolve(self, chosen: Sequence[str], option: str, ranks: tuple[int, ...]) -> list[str]:
        """A name may leave out the prefix that a wrapping module gave it."""
        candidates, names = self._of_rank(*ranks), []
        for name in chosen:
            found = [name] if name in candidates else [each for each in candidates if each.endswith(f".{name}")]
            if len(found) != 1:
                raise ForeignModelError(f"{option} names {name!r}; choose from {self.describe(candidates)}")
            names += found
        return names

    def convolutions(self) -> list[str]:
        """In the order of the head's columns."""
        names = self._of_rank(3, 4)
        if len(names) == 1:
            return names
        if len({re.sub(r"\d+", "", name) for name in names}) == 1:
            by_number = sorted(names, key=_numbers)
            places = zip(*map(_numbers, by_number), strict=False)
            counted = any(list(each) in (list(range(len(names))), list(range(1, len(names) + 1))) for each in places)
            if counted or not self._ordered or by_number == names:
                return by_number
        elif self._ordered:
            return names
        raise ForeignModelError(
            f"the order in which the head reads {self.describe(names)} is ambiguous; list them in --convolutions"
        )

    def tables(self, vocabulary_size: int, conv: str) -> list[str]:
        matrices = self._of_rank(2)
        if not matrices:
            raise ForeignModelError(f"there is no embedding table or head; {_WAY_OUT}")
        heights = {len(self._tensors[name]) for name in matrices}
        height = vocabulary_size if vocabulary_size in heights else max(heights)
        names = [name for name in matrices if len(self._tensors[name]) == height]
        width = sum(self._tensors[name].shape[1] for name in names)
        if len(names) > 1 and not (self._ordered and _conv1d(self._tensors[conv], width) is not None):
            raise ForeignModelError(
                f"the embedding could be any of {self.describe(names)}; name it in --embedding, or several in order"
            )
        return names

    def as_conv1d(self, name: str, width: int) -> Tensor:
        weight = _conv1d(self._tensors[name], width)
        if weight is None:
            raise ForeignModelError(f"{self.describe([name])} does not read an embedding {width} wide; {_WAY_OUT}")
        return weight

    def head(self, features: int, classes: int, taken: set[str]) -> list[str]:
        """The dense layers from the features to the labels, found from the labels back."""
        free = [name for name in self._of_rank(2) if name not in taken]
        heights = (classes, 1) if classes == 2 else (classes,)
        chain: list[str] = []
        while fitting := [name for name in free if len(self._tensors[name]) in heights and name not in chain]:
            if len(fitting) > 1:
                raise ForeignModelError(f"a dense layer could be any of {self.describe(fitting)}; {_WAY_OUT}")
            chain.insert(0, *fitting)
            heights = (self._tensors[chain[0]].shape[1],)
        if not chain:
            raise ForeignModelError(
                f"there are {classes} labels, and no head has that many rows: {self.describe(free)}"
            )
        if heights[0] % features:
            raise ForeignModelError(f"{self.describe(chain[:1])} does not read the {features} filters; {_WAY_OUT}")
        return chain

    def biases(self, weights: Sequence[str]) -> dict[str, str]:
        """Each weight's bias, where it has one: by the surest sign that singles one out."""
        order = list(self._tensors)
        signs: tuple[Callable[[str, str], bool], ...] = (
            lambda weight, bias: "." in bias and weight.rpartition(".")[0] == bias.rpartition(".")[0],
            lambda weight, bias: _without_role(weight) == _without_role(bias) != "",
            lambda weight, bias: _numbers(weight) == _numbers(bias) != [],
            lambda weight, bias: self._ordered and order.index(bias) == order.index(weight) + 1,
            lambda weight, bias: True,
        )
        paired: dict[str, str] = {}
        for sign in signs:
            pairs = [
                (weight, bias)
                for weight in weights
                for bias in self._of_rank(1)
                if weight not in paired and bias not in paired.values()
                if len(self._tensors[weight]) == len(self._tensors[bias]) and sign(weight, bias)
            ]
            names = [name for pair in pairs for name in pair]
            paired |= {weight: bias for weight, bias in pairs if names.count(weight) == names.count(bias) == 1}
        return paired

    def _of_rank(self, *ranks: int) -> list[str]:
        return [name for name, each in self._tensors.items() if each.dim() in ranks and each.is_floating_point()]


def _conv1d(weight: Tensor, width: int) -> Tensor | None:
    """As [filters, embed, kernel]. Channels of embeddings count as one wide embedding."""
    filters, channels = weight.shape[:2]
    if weight.dim() == 3 and channels == width:
        return weight
    if weight.dim() == 4 and channels * weight.shape[3] != width:
        return None
    if width % channels or weight[0, 0].numel() % (width // channels):
        return None
    if weight.dim() == 3 and channels > 2:  # Some slide a Conv1d over a flattened text, in steps of a whole token.
        return None
    return weight.reshape(filters, channels, -1, width // channels).transpose(2, 3).flatten(1, 2)


def _numbers(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", name)]


def _without_role(name: str) -> str:
    return re.sub(r"weights?|kernel|bias(es)?|(?<![a-z])[wb](?![a-z])", "", name.lower())
