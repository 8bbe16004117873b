"""Group texts of similar length, and pad each group into a matrix.

A network appends a full window of pads to whatever it is given, so the pads added here change no result.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from textcnn_model.encoder import PAD_ID, TokenIds

# Beyond this, the rows that a call looks up no longer stay in the processor's cache.
_TOKENS_PER_CALL = 768
# Starting another call costs about as much as this many pads.
_PADS_PER_CALL = 64
_WORK_PER_TEXT = 50


def work_of(texts: Sequence[str]) -> int:
    """A measure of the time that texts will take, known before tokenizing. A character counts as one."""
    return sum(map(len, texts)) + _WORK_PER_TEXT * len(texts)


def plan_calls(token_ids: Sequence[TokenIds]) -> Iterator[list[int]]:
    """The indices of the texts for each call to a graph, shortest first."""
    lengths = [len(ids) for ids in token_ids]
    call: list[int] = []
    tokens = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        length = lengths[index] + 1  # An empty text is work too.
        tokens += length
        if call and (tokens > _TOKENS_PER_CALL or (len(call) + 1) * length - tokens > _PADS_PER_CALL):
            yield call
            call, tokens = [], length
        call.append(index)
    if call:
        yield call


def pad(token_ids: Sequence[TokenIds]) -> TokenIds:
    """One row a text, filled on the right to the longest."""
    matrix = np.full((len(token_ids), max(map(len, token_ids))), PAD_ID, dtype=np.int64)
    for row, ids in enumerate(token_ids):
        matrix[row, : len(ids)] = ids
    return matrix
