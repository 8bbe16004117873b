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
_MOST_GROWTH_FROM_SHARING = 1.5


class Lookups(nn.Module):
    """Stands in for `Convolutions` in an export. Its maps are [batch, windows, filters]."""

    window_axis = 1

    def __init__(self, convolutions: Convolutions) -> None:
        super().__init__()
        self.embedding = convolutions.embedding
        self.projections = nn.ParameterList(_projection(group) for group in _share(convolutions.weights))

    @property
    def table_bytes(self) -> int:
        row = sum(kernel * filters for kernel, _, filters in (each.shape for each in self.projections))
        return int(self.embedding.num_embeddings * row * self.embedding.weight.element_size())

    def forward(self, token_ids: Tensor) -> list[Tensor]:
        return [self._window_scores(token_ids, projection) for projection in self.projections]

    def _window_scores(self, token_ids: Tensor, projection: Tensor) -> Tensor:
        kernel, _, filters = projection.shape
        batch, windows = token_ids.shape[0], token_ids.shape[1] + kernel
        # This product of constants stays in the file, which keeps it small. onnxruntime does it once, at load.
        table = self.embedding.weight @ projection  # [kernel, vocabulary, filters]
        padded = functional.pad(token_ids, (kernel - 1, kernel), value=PAD_ID)[None, :, :, None]
        shifted = torch.cat([padded[:, :, offset : offset + 1 - kernel or None] for offset in range(kernel)])
        shape = (kernel, batch, windows, filters)
        rows = symbolic("GatherND", (table, shifted), {"batch_dims": 1}, dtype=table.dtype, shape=shape)
        # onnxruntime sums rows faster as a product with ones than with Add or ReduceSum.
        return (torch.ones(1, kernel) @ rows.reshape(kernel, -1)).reshape(batch, -1, filters)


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
    """A group's weights as one [kernel, embed, filters].

    A narrower kernel loses its last few windows, which hold only pads, as the one before them does.
    """
    widest = max(weight.shape[2] for weight in group)
    filled = [functional.pad(weight.detach(), (0, widest - weight.shape[2])) for weight in group]
    return torch.cat(filled).permute(2, 1, 0).contiguous()
