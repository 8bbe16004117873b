"""Lookups from tables of bytes, which are a quarter of the memory to hold and to fetch."""

from functools import reduce

import torch
from torch import Tensor, nn

from textcnn_export.conv_lookup import ConvLookup
from textcnn_model.architecture.tables import Table
from textcnn_model.bundle.config import Sums

_LEVELS = 255
MAX_KERNEL_SIZE = 2**15 // _LEVELS


class ByteLookup(ConvLookup):
    """Each filter has one scale, so that a window's bytes can simply be added.

    For `int8` sums it is so coarse that no window can pass 255. For `int16` sums, each offset can use all 255.
    """

    def __init__(self, embedding: nn.Parameter, table: Table, projection: Tensor, sums: Sums) -> None:
        super().__init__(table, projection.shape[2], zero=len(embedding) - 2, end=None)
        exact = torch.einsum("ve,ekf->vkf", embedding.detach()[:-1], projection)  # No byte could stand for the end row.
        bias = exact[-1].clone()
        exact -= bias  # Now the zero row, which pads every text, is rounded without error.
        spans = exact.amax(dim=0) - exact.amin(dim=0)
        # Rounding can add a level at each offset.
        scale = spans.sum(dim=0) / (_LEVELS - len(spans)) if sums == "int8" else spans.amax(dim=0) / (_LEVELS - 1)
        scale = scale.clamp(min=1e-30)
        levels = exact.div_(scale).round_()
        lowest = levels.amin(dim=0)
        self.levels = nn.Buffer(levels.sub_(lowest).to(torch.uint8).flatten(1))
        self._scale, self._shift = scale, (lowest * scale + bias).sum(dim=0)
        self._sum_type = torch.uint8 if sums == "int8" else torch.int16

    def rescaling(self) -> list[nn.Module]:
        return [_Rescale(self._scale, self._shift)]

    def rows(self) -> Tensor:
        return self.levels

    def add_up(self, blocks: Tensor) -> Tensor:
        total = reduce(torch.add, [each.to(self._sum_type) for each in torch.split(blocks, 1, dim=1)])
        return total.float()  # onnxruntime finds the maximum of floats faster than that of bytes.


class _Rescale(nn.Module):
    def __init__(self, scale: Tensor, shift: Tensor) -> None:
        super().__init__()
        self.scale, self.shift = nn.Buffer(scale), nn.Buffer(shift)

    def forward(self, levels: Tensor) -> Tensor:
        return levels * self.scale + self.shift
