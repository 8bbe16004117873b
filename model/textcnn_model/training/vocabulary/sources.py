"""What `--embeddings` names."""

from collections import Counter
from pathlib import Path

from textcnn_model.errors import EmbeddingError
from textcnn_model.training.vocabulary.model_tables import model_tokens, model_vectors
from textcnn_model.training.vocabulary.vector_files import file_vectors
from textcnn_model.training.vocabulary.vectors import Vectors

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# The English model has a whole token for nine in ten words of English prose, and far fewer of other languages.
_MIN_ENGLISH_SHARE = 0.72
_FILE_SUFFIXES = (".txt", ".vec", ".bin", ".gz")


def load_vectors(source: str, words: Counter[str]) -> Vectors | None:
    """None for `random`."""
    if source == "random":
        return None
    if source == "auto":
        return model_vectors(model_for(words))
    if Path(source).is_file():
        return file_vectors(Path(source), words)
    if not Path(source).exists() and source.endswith(_FILE_SUFFIXES):
        raise EmbeddingError(f"there is no vector file at {source}")
    return model_vectors(source)


def model_for(words: Counter[str]) -> str:
    return ENGLISH if english_share(words) >= _MIN_ENGLISH_SHARE else MULTILINGUAL


def english_share(words: Counter[str]) -> float:
    known = {token for token in model_tokens(ENGLISH) if token.isascii()}
    lettered = Counter({word: count for word, count in words.items() if word[0].isalpha()})
    return sum(count for word, count in lettered.items() if word in known) / max(lettered.total(), 1)
