"""Check that an exported graph computes what its network does."""

import numpy as np

from textcnn_export.graph import Exported
from textcnn_model.architecture.padding import Padding
from textcnn_model.errors import ExportError
from textcnn_model.runtime.buckets import LengthBucketer
from textcnn_model.runtime.session import Session
from textcnn_model.runtime.token_batch import TokenBatch

TOLERANCE = 1e-5
IMPORT_TOLERANCE = 1e-4  # Nothing kept their logits small, and float32 errs in proportion.
_LENGTHS = (*range(12), *[7] * 32, 33, 34, 35, 600)


def check_parity(exported: Exported, padding: Padding, vocabulary_size: int, tolerance: float = TOLERANCE) -> float:
    """The largest difference in a probability, which must be within `tolerance`.

    PyTorch reads each text alone, and at its full fixed length if it has one. The graph is run as it is served.
    """
    random = np.random.default_rng(0)
    lengths = [*_LENGTHS, *range(padding.shortest - 1, padding.shortest + 8)]
    texts = [random.integers(vocabulary_size, size=length)[: padding.longest] for length in lengths]
    each_alone = [TokenBatch.of([text]) for text in texts]
    plain = LengthBucketer(padding.in_full())
    expected = np.concatenate([plain.run(exported.reference.eval().probabilities, text) for text in each_alone])
    session, served = Session(exported.serialized), LengthBucketer(padding, exported.end_id)
    alone = np.concatenate([served.run(session.run, text) for text in each_alone])
    together = served.run(session.run, TokenBatch.of(texts))
    differences = np.abs(np.stack([alone, together]) - expected).max(axis=(0, 2))
    if not differences.max() <= tolerance:  # Written so that NaN fails.
        raise ExportError(
            f"the graph differs from PyTorch by {differences.max():.1e} on a text of "
            f"{len(texts[differences.argmax()])} tokens, and the limit is {tolerance:.0e}; nothing was written"
        )
    return float(differences.max())
