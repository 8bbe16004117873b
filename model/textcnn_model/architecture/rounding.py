"""A convolution's lookup tables, rounded to bytes. Export, training's measurements and explanations all use these."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from textcnn_model.architecture.tables import LEVELS, Sums

Floats = NDArray[np.float32]

_FILTERS_AT_ONCE = 64  # All of them, in floats, would take four times the memory of the result.


class ByteTables(NamedTuple):
    """A window's score is the sum of its tokens' levels, times `scale`, plus `shift`."""

    levels: NDArray[np.uint8]  # [kernel, vocabulary + 1, filters]. The extra token is the convolution's own padding.
    scale: Floats
    shift: Floats


def taps_of(weight: Floats, groups: int) -> Floats:
    """A convolution's weight as [kernel, embed, filters], with zeros between its groups."""
    filters, width, kernel = weight.shape
    taps = np.zeros((kernel, groups, width, groups, filters // groups), np.float32)
    for group, own in enumerate(np.split(weight, groups)):
        taps[:, group, :, group] = own.T
    return taps.reshape(kernel, groups * width, filters)


def round_to_bytes(embedding: Floats, taps: Floats, bias: Floats, sums: Sums) -> ByteTables:
    """Each filter has one scale, so that a window's bytes can simply be added.

    For `int8` sums it is so coarse that no window can pass 255. For `int16` sums, each offset can use all 255.
    """
    kernel, _, filters = taps.shape
    levels = np.empty((kernel, len(embedding) + 1, filters), np.uint8)
    scale, shift = np.empty((2, filters), np.float32)
    for some in (slice(start, start + _FILTERS_AT_ONCE) for start in range(0, filters, _FILTERS_AT_ONCE)):
        exact = embedding @ taps[:, :, some]
        low, high = exact.min(axis=1, initial=0), exact.max(axis=1, initial=0)
        spans = high - low
        # Rounding can add a level at each offset.
        step = spans.sum(axis=0) / (LEVELS - kernel) if sums == "int8" else spans.max(axis=0) / (LEVELS - 1)
        step[step < 1e-20] = 1
        zero = -np.rint(low / step)
        np.rint(np.divide(exact, step, out=exact), out=exact)
        levels[:, :-1, some], levels[:, -1, some] = np.add(exact, zero[:, None], out=exact), zero
        scale[some], shift[some] = step, bias[some] - step * zero.sum(axis=0)
    return ByteTables(levels, scale, shift)
