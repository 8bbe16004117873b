"""How large a bundle's model is, known without loading it."""

from textcnn_model.architecture.footprint import Memory, memory_for
from textcnn_model.bundle.files import GRAPH_FILE, TOKENIZER_FILE, Bundle
from textcnn_model.runtime.tokenizer import compile_tokenizer


def vocabulary_size_of(bundle: Bundle) -> int:
    return compile_tokenizer(bundle.read(TOKENIZER_FILE).decode()).get_vocab_size()


def memory_to_serve(bundle: Bundle) -> Memory:
    config, graph_bytes = bundle.config, len(bundle.read(GRAPH_FILE))
    embedding_dim = config.architecture.embedding_dim if config.architecture else 0
    return memory_for(graph_bytes, vocabulary_size_of(bundle), embedding_dim, config.tables)
