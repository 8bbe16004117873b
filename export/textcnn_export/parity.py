"""Check that an exported graph computes what its network does."""

import numpy as np
import torch

from textcnn_export.graph import with_probabilities
from textcnn_model.encoder import PAD_ID
from textcnn_model.errors import ExportError
from textcnn_model.session import Session
from textcnn_model.training.network import TextCNN

TOLERANCE = 1e-5
# (batch, length): no tokens, fewer than a kernel, ordinary and long.
_SHAPES = ((1, 0), (1, 1), (3, 2), (1, 5), (64, 7), (16, 33), (2, 600))


def check_parity(network: TextCNN, graph: bytes) -> float:
    """The largest difference in a probability, which must be within `TOLERANCE`."""
    session = Session(graph)
    reference = with_probabilities(network)
    random = np.random.default_rng(0)
    largest = 0.0
    for batch, length in _SHAPES:
        token_ids = random.integers(network.convolutions.embedding.num_embeddings, size=(batch, length))
        token_ids[1::2, length // 2 :] = PAD_ID  # As in a batch of mixed lengths.
        with torch.inference_mode():
            expected = reference(torch.from_numpy(token_ids)).numpy()
        difference = float(np.abs(session.run(token_ids) - expected).max())
        if not difference <= TOLERANCE:  # Written so that NaN fails.
            raise ExportError(
                f"the graph differs from PyTorch by {difference:.1e} at batch size {batch} and length "
                f"{length}, and the limit is {TOLERANCE:.0e}; nothing was written"
            )
        largest = max(largest, difference)
    return largest
