"""The layers that a network is made of. Settings are named, and behave, as in PyTorch."""

from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec

Positive = Annotated[int, msgspec.Meta(ge=1)]
Count = Annotated[int, msgspec.Meta(ge=0)]
PaddingMode = Literal["zeros", "reflect", "replicate", "circular"]


class _Layer(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, tag_field="type"):
    def __str__(self) -> str:
        settings = msgspec.to_builtins(self)
        kind = settings.pop("type")
        return " ".join([kind, *(f"{name}={str(value).lower()}" for name, value in settings.items())])


class Conv(_Layer, frozen=True, tag="conv"):
    filters: Positive
    kernel_size: Positive
    stride: Positive = 1
    padding: Count | Literal["same", "valid"] = 0
    padding_mode: PaddingMode = "zeros"
    dilation: Positive = 1
    groups: Positive = 1
    bias: bool = True

    @property
    def window(self) -> int:
        """How many positions lie between the first and last that a filter reads, both included."""
        return self.dilation * (self.kernel_size - 1) + 1

    @property
    def pads(self) -> tuple[int, int]:
        """The padding on the left and on the right."""
        if self.padding == "same":
            return (self.window - 1) // 2, self.window // 2
        return (0, 0) if self.padding == "valid" else (self.padding, self.padding)


class LocalPool(_Layer, frozen=True):
    kernel_size: Positive
    stride: Positive | None = None  # None is the kernel size.
    padding: Count = 0


class MaxPool(LocalPool, frozen=True, tag="max_pool"):
    pass


class AvgPool(LocalPool, frozen=True, tag="avg_pool"):
    pass


class MaxOverTime(_Layer, frozen=True, tag="max_over_time"):
    top: Positive = 1  # How many of each channel's values to keep, largest first.


class MeanOverTime(_Layer, frozen=True, tag="mean_over_time"):
    pass


class Flatten(_Layer, frozen=True, tag="flatten"):
    pass


class Dense(_Layer, frozen=True, tag="dense"):
    units: Positive


class Relu(_Layer, frozen=True, tag="relu"):
    pass


class Tanh(_Layer, frozen=True, tag="tanh"):
    pass


class Dropout(_Layer, frozen=True, tag="dropout"):
    p: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.5


Activation = Relu | Tanh
BranchLayer = Conv | MaxPool | AvgPool | MaxOverTime | MeanOverTime | Flatten | Dense | Relu | Tanh | Dropout
Branch = tuple[BranchLayer, ...]


class Parallel(_Layer, frozen=True, tag="parallel"):
    """Every branch reads the same input, and their channels or features are joined in order."""

    branches: Annotated[tuple[Branch, ...], msgspec.Meta(min_length=1)]

    def __str__(self) -> str:
        return "parallel"


Layer = BranchLayer | Parallel


class Architecture(msgspec.Struct, frozen=True):
    """An embedding, then `layers`, then a dense layer with an output for each label."""

    embedding_dim: Positive
    layers: tuple[Layer, ...]
    length: Positive | None = None  # If set, every text is cut or padded to this many tokens.
    one_hot: bool = False
    multi_label: bool = False  # A sigmoid for each label, in place of a softmax over them.
    bag_of_tokens: bool = False  # Each token also adds its own logits, divided by the root of the text's length.


def kim_layers(kernels: Sequence[int], filters: int) -> tuple[Layer, ...]:
    """Kim's (2014) network. Each convolution is padded by a whole window, so that it can read even an empty text."""
    branches = tuple((Conv(filters, kernel, padding=kernel), MaxOverTime()) for kernel in kernels)
    return Parallel(branches), Relu(), Dropout()
