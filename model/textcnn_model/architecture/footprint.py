"""How many parameters a network has, and about how much memory one process needs to serve it."""

from math import inf
from typing import NamedTuple

from textcnn_model.architecture.layers import Architecture
from textcnn_model.architecture.shapes import shortest_input, trace
from textcnn_model.architecture.tables import MAX_TABLE_BYTES, plan_tables, table_bytes

# Measured as the resident size of `textcnn serve`.
PROCESS_BYTES = 110 * 10**6
_BYTES_PER_TOKEN = 300


class Memory(NamedTuple):
    """Bytes for one model, beyond `PROCESS_BYTES`."""

    serving: int
    loading: int  # The peak.


class Parameters(NamedTuple):
    embedding: int
    layers: int
    output: int


def count_parameters(architecture: Architecture, vocabulary_size: int, classes: int) -> Parameters:
    steps = trace(architecture, architecture.length or shortest_input(architecture))
    embedding = 0 if architecture.one_hot else vocabulary_size * architecture.embedding_dim
    return Parameters(embedding, sum(step.parameters for step in steps), classes * (steps[-1].output.channels + 1))


def uses_tables(architecture: Architecture, vocabulary_size: int) -> bool:
    return 0 < table_bytes(plan_tables(architecture), vocabulary_size) <= MAX_TABLE_BYTES


def memory_for(
    graph_bytes: int, vocabulary_size: int, with_tables_for: Architecture | None, before_format_3: bool = False
) -> Memory:
    """onnxruntime holds several copies of the file while it loads."""
    tokenizer = _BYTES_PER_TOKEN * vocabulary_size
    if with_tables_for is None:
        return Memory(tokenizer + graph_bytes, tokenizer + 3 * graph_bytes)
    # Earlier graphs share their tables more widely, and have onnxruntime copy them.
    plan = plan_tables(with_tables_for, most_zeros=inf) if before_format_3 else plan_tables(with_tables_for)
    tables, copies = table_bytes(plan, vocabulary_size), 2 if before_format_3 else 1
    embedding = 4 * vocabulary_size * with_tables_for.embedding_dim
    return Memory(tokenizer + tables + max(graph_bytes - embedding, 0), tokenizer + copies * tables + 3 * graph_bytes)
