"""How long a text is when a network reads it. That depends on the text alone, never on its neighbours."""

from typing import Literal

import msgspec

from textcnn_model.architecture.layers import Architecture, Count, Positive
from textcnn_model.architecture.shapes import shortest_input
from textcnn_model.architecture.stem import stem_of

Side = Literal["right", "left"]


class Padding(msgspec.Struct, frozen=True):
    """A text gets `extra` pads, and more to reach `shortest`, but none past `longest`."""

    pad_id: Count = 0
    side: Side = "right"
    extra: Count = 0
    shortest: Positive = 1
    longest: Positive | None = None
    # Whether further pads change nothing, so that texts of different lengths can share a call.
    invariant: bool = msgspec.field(default=True, name="settled")

    def length_of(self, tokens: int) -> int:
        length = max(tokens + self.extra, self.shortest)
        return length if self.longest is None else min(length, self.longest)

    def in_full(self) -> "Padding":
        """The same rule, but padding to any fixed length even where fewer pads give the same result."""
        return msgspec.structs.replace(self, shortest=self.longest or self.shortest, invariant=False)


def padding_for_training(architecture: Architecture) -> Padding:
    """Here the pad's embedding is zero, so a convolution's own padding counts towards a window of pads."""
    if (stem := stem_of(architecture)).is_padding_invariant:
        return _invariant(architecture, max(conv.window - conv.pads[1] for conv in stem.convs))
    return _exact(architecture)


def padding_as_trained(architecture: Architecture) -> Padding:
    """What a model from elsewhere saw: its fixed length, or else no more pads than it needs to run."""
    if (stem := stem_of(architecture)).is_padding_invariant and architecture.length:
        return _invariant(architecture, max(conv.window for conv in stem.convs))
    return _exact(architecture)


def _invariant(architecture: Architecture, extra: int) -> Padding:
    """Once a text ends in a full window of pads, more of them only repeat it, which cannot change a maximum."""
    return Padding(extra=max(extra, 0), shortest=shortest_input(architecture), longest=architecture.length)


def _exact(architecture: Architecture) -> Padding:
    length = architecture.length
    return Padding(shortest=length or shortest_input(architecture), longest=length, invariant=False)
