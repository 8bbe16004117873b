"""The convolutions as table lookups (the precomputation of Devlin et al., 2014).

They read only embedding rows, so what a token adds at offset j of a window, `E @ W[:, :, j].T`, can be
worked out ahead for the whole vocabulary. A window's score is then a sum of one table row per offset.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.onnx.ops import symbolic

from textcnn_model.encoder import PAD_ID
from textcnn_model.training.network import Convolutions

# Kernels that share a table save operator calls, but the narrower ones are filled out with zeros.
_MOST_GROWTH_FROM_SHARING = 1.65


class Lookups(nn.Module):
    """Stands in for `Convolutions` in an export. Its maps are [batch, windows, filters]."""

    window_axis = 1

    def __init__(self, convolutions: Convolutions) -> None:
        super().__init__()
        self.embedding = convolutions.embedding
        self.projections = nn.ParameterList(_projection(group) for group in _share(convolutions.weights))

    @property
    def table_bytes(self) -> int:
        row = sum(kernel * filters for _, kernel, filters in (each.shape for each in self.projections))
        return int(self.embedding.num_embeddings * row * self.embedding.weight.element_size())

    def forward(self, token_ids: Tensor) -> list[Tensor]:
        return [self._window_scores(token_ids, projection) for projection in self.projections]

    def _window_scores(self, token_ids: Tensor, projection: Tensor) -> Tensor:
        _, kernel, filters = projection.shape
        batch, windows = token_ids.shape[0], token_ids.shape[1] + kernel
        # This product of constants stays in the file, which keeps it small; onnxruntime does it once, at load.
        # A token's rows lie side by side, which the cache likes. MatMul would need a Reshape, and so two copies.
        table = torch.einsum("ve,ekf->vkf", self.embedding.weight, projection)
        padded = functional.pad(token_ids, (kernel - 1, kernel), value=PAD_ID)
        padded = _op("Unsqueeze", padded, torch.tensor([1, 3]), shape=(batch, 1, padded.shape[1], 1))
        tokens = torch.cat([padded[:, :, offset : offset + 1 - kernel or None] for offset in range(kernel)], dim=1)
        offsets = torch.arange(kernel).view(kernel, 1, 1)
        offsets = _op("Expand", offsets, _op("Shape", tokens, shape=(4,)), shape=tokens.shape)
        rows = _op("GatherND", table, torch.cat([tokens, offsets], dim=3), shape=(batch, kernel, windows, filters))
        rows = _op("Reshape", rows, torch.tensor([0, kernel, -1]), shape=(batch, kernel, windows * filters))
        # onnxruntime sums rows faster as a product with ones than with Add or ReduceSum.
        sums = torch.ones(1, kernel) @ rows
        return _op("Reshape", sums, torch.tensor([0, -1, filters]), shape=(batch, windows, filters))


def _op(name: str, *inputs: Tensor, shape: Sequence[int]) -> Tensor:
    """Exactly one ONNX operator. torch's own would export as several, and each costs 2% on a single text."""
    return symbolic(name, inputs, dtype=inputs[0].dtype, shape=shape)


def _share(weights: Sequence[Tensor]) -> list[list[Tensor]]:
    """Neighbouring kernels, in groups that will each have one table."""
    groups: list[list[Tensor]] = [[]]
    for weight in reversed(weights):
        kernels = [each.shape[2] for each in (weight, *groups[0])]
        if max(kernels) * len(kernels) > _MOST_GROWTH_FROM_SHARING * sum(kernels):
            groups.insert(0, [])
        groups[0].insert(0, weight)
    return groups


def _projection(group: Sequence[Tensor]) -> Tensor:
    """A group's weights as one [embed, kernel, filters].

    A narrower kernel loses its last few windows, which hold only pads, as the one before them does.
    """
    widest = max(weight.shape[2] for weight in group)
    filled = [functional.pad(weight.detach(), (0, widest - weight.shape[2])) for weight in group]
    return torch.cat(filled).permute(1, 2, 0).contiguous()
