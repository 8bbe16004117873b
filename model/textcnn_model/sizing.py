"""How large a bundle's model is, known without loading it."""

from textcnn_model.architecture.footprint import Memory, memory_for
from textcnn_model.bundle import GRAPH_FILE, TOKENIZER_FILE, Bundle
from textcnn_model.encoder import compile_tokenizer


def vocabulary_size_of(bundle: Bundle) -> int:
    return compile_tokenizer(bundle.read(TOKENIZER_FILE).decode()).get_vocab_size()


def memory_to_serve(bundle: Bundle) -> Memory:
    config = bundle.config
    tables_for = config.architecture if config.graph == "lookup" and not config.quantization else None
    return memory_for(len(bundle.read(GRAPH_FILE)), vocabulary_size_of(bundle), tables_for, config.format_version < 3)
