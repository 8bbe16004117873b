"""How many parameters a network has, and about how much memory one process needs to serve it."""

from typing import NamedTuple

from textcnn_model.architecture.layers import Architecture
from textcnn_model.architecture.shapes import shortest_input, trace
from textcnn_model.architecture.tables import TablesRecord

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
    bag: int


def count_parameters(architecture: Architecture, vocabulary_size: int, classes: int) -> Parameters:
    steps = trace(architecture, architecture.length or shortest_input(architecture))
    embedding = 0 if architecture.one_hot else vocabulary_size * architecture.embedding_dim
    output, bag = classes * (steps[-1].output.channels + 1), architecture.bag_of_tokens * vocabulary_size * classes
    return Parameters(embedding, sum(step.parameters for step in steps), output, bag)


def memory_for(graph_bytes: int, vocabulary_size: int, embedding_dim: int, tables: TablesRecord | None) -> Memory:
    """onnxruntime holds several copies of the file while it loads."""
    tokenizer = _BYTES_PER_TOKEN * vocabulary_size
    if not (tables and tables.copies_at_load):
        return Memory(tokenizer + graph_bytes, tokenizer + 3 * graph_bytes)
    built, embedding = tables.bytes_per_token * vocabulary_size, 4 * vocabulary_size * embedding_dim
    serving = tokenizer + built + max(graph_bytes - embedding, 0)
    return Memory(serving, tokenizer + tables.copies_at_load * built + 3 * graph_bytes)
