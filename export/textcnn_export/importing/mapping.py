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
    tensors: Tensors,
    vocabulary_size: int,
    classes: int,
    embedding: Sequence[str] = (),
    convolutions: Sequence[str] = (),
    may_guess: bool = False,
) -> Parts:
    """`embedding` and `convolutions` are the user's choice of names, in order.

    `may_guess` allows the likeliest reading of an ambiguous file, because references will test it.
    """
    shapes = _Shapes(tensors)
    conv_names = shapes.resolve(convolutions, "--convolutions", ranks=(3, 4)) or shapes.convolutions(may_guess)
    table_names = shapes.resolve(embedding, "--embedding", ranks=(2,)) or shapes.tables(vocabulary_size, conv_names[0])
    tables = [tensors.by_name[name] for name in table_names]
    if len({len(table) for table in tables}) > 1:
        raise ForeignModelError(f"{shapes.describe(table_names)} cannot stand side by side; check --embedding")
    table = torch.cat(tables, dim=1).float()
    kernels = {name: shapes.as_conv1d(name, table.shape[1]) for name in conv_names}
    features = sum(map(len, kernels.values()))
    other_tables = shapes.other_tables(table_names) if embedding else []
    head_names = shapes.head(features, classes, {*table_names, *other_tables})
    biases = shapes.biases([*conv_names, *head_names])

    left = set(tensors.by_name) - {*table_names, *conv_names, *other_tables, *head_names, *biases.values()}
    if left:
        raise ForeignModelError(f"nothing explains {shapes.describe(sorted(left))}; {_WAY_OUT}")

    def affine(name: str, weight: Tensor) -> Affine:
        return Affine(name, weight.float(), tensors.by_name[biases[name]].float() if name in biases else None)

    head = [affine(name, tensors.by_name[name]) for name in head_names]
    convs = [affine(name, weight) for name, weight in kernels.items()]
    top = head[0].weight.shape[1] // features
    if top > 1 and not may_guess:
        raise ForeignModelError(
            f"{shapes.describe(head_names[:1])} reads {top} values of each filter. If those are its {top} largest, "
            f"give --reference to show it; otherwise, {_WAY_OUT}"
        )
    return Parts(tuple(table_names), table, convs, top, head)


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

    def convolutions(self, may_guess: bool) -> list[str]:
        """In the order of the head's columns: by their index if they have one, and otherwise as they were declared."""
        names = self._of_rank(3, 4)
        by_number = sorted(names, key=_numbers)
        indices = (tuple(range(len(names))), tuple(range(1, len(names) + 1)))
        if len(names) == 1 or any(each in indices for each in zip(*map(_numbers, by_number), strict=False)):
            return by_number
        # Other numbers are kernel widths, which a head may or may not follow.
        if (self._ordered and names == by_number) or may_guess:
            return names if self._ordered else by_number
        raise ForeignModelError(
            f"the order in which the head reads {self.describe(names)} is ambiguous; "
            "list them in --convolutions, or give --reference"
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

    def other_tables(self, chosen: Sequence[str]) -> list[str]:
        """Those that choosing a table leaves out. A table of positions would still be in use."""
        return [
            name for name in self._of_rank(2) if name not in chosen and re.fullmatch(r"(?!.*pos).*emb.*", name.lower())
        ]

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
        vectors = [name for name in self._of_rank(1) if not name.endswith(("weight", "running_mean", "running_var"))]
        paired: dict[str, str] = {}
        for sign in signs:
            pairs = [
                (weight, bias)
                for weight in weights
                for bias in vectors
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
    match weight.shape:
        case (_, embed, _) if embed == width:
            return weight
        case (_, channels, _, embed) if channels * embed == width:
            return weight.transpose(2, 3).flatten(1, 2)
        # A Conv1d that slides over a flattened text, a whole token at a step.
        case (filters, 1 | 2 as channels, flat) if width % channels == 0 and flat * channels % width == 0:
            return _conv1d(weight.reshape(filters, channels, -1, width // channels), width)
    return None


def _numbers(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", name)]


def _without_role(name: str) -> str:
    return re.sub(r"weights?|kernel|bias(es)?|(?<![a-z])[wb](?![a-z])", "", name.lower())
