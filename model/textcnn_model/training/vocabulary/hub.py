"""The input table of a Hugging Face model, from the hub or from a folder."""

import logging
import re
from pathlib import Path

import huggingface_hub
from safetensors import SafetensorError, safe_open
from tokenizers import CompiledTokenizer, Tokenizer

from textcnn_model.errors import EmbeddingError, one_line
from textcnn_model.training.vocabulary.tokenizer import CONTINUES
from textcnn_model.training.vocabulary.vectors import Vectors

logger = logging.getLogger(__name__)

_WEIGHTS = "model.safetensors"
# What BERT and its kin, GPT-2, T5, Llama and static embedding models call their input table.
_TABLE_NAME = re.compile(r"(^|\.)(word_embeddings|tok_embeddings|wte|shared|embed_tokens|embeddings?)(\.weight)?$")


def model_vectors(model: str) -> Vectors:
    tokens = model_tokens(model)
    try:
        with safe_open(_file(model, _WEIGHTS), "pt") as weights:
            names = [name for name in weights.keys() if _TABLE_NAME.search(name)]  # noqa: SIM118
            table = weights.get_tensor(names[0]) if names else None
    except SafetensorError as error:
        raise EmbeddingError(f"the weights of {model} are damaged ({one_line(error)})") from error
    if table is None or table.ndim != 2:
        raise EmbeddingError(f"found no input table among the weights of {model}; choose other --embeddings")
    name = Path(model).resolve().name if Path(model).is_dir() else model  # A bundle holds no local path.
    return Vectors(name, tokens[: len(table)], table.float().numpy())


def model_tokens(model: str) -> list[str]:
    """The model's tokens by id, spelled our way. Special tokens come out empty."""
    try:
        tokenizer = Tokenizer.from_file(_file(model, "tokenizer.json")).compile()
    except ValueError as error:
        raise EmbeddingError(f"cannot read the tokenizer of {model} ({one_line(error)})") from error
    anchor = tokenizer.encode("a", add_special_tokens=False, padding=None).ids[-1:]
    return [_spelling(tokenizer, anchor, token_id) for token_id in range(tokenizer.get_vocab_size())]


def _spelling(tokenizer: CompiledTokenizer, anchor: list[int], token_id: int) -> str:
    """Tokenizers mark the start of a word in many ways, but decoded after another token it is always a space."""
    raw = tokenizer.id_to_token(token_id) or ""
    if raw.startswith(CONTINUES):
        return raw
    text = tokenizer.decode([*anchor, token_id])[1:]
    return text.strip() if text[:1] in " " else CONTINUES + text


def _file(model: str, name: str) -> Path:
    if found := _cached(model, name):
        return found
    if Path(model).is_dir():
        raise EmbeddingError(f"{model} has no {name}; --embeddings needs a model's tokenizer.json and {_WEIGHTS}")
    logger.info("Downloading %s of %s, once", name, model)
    try:
        return Path(huggingface_hub.hf_hub_download(model, name))
    except Exception as error:  # The hub, its HTTP client and the disk each have their own.
        raise EmbeddingError(
            f"cannot download {name} of {model} ({type(error).__name__}); check the name and the network, "
            "or pass --embeddings random, which needs neither"
        ) from error


def _cached(model: str, name: str) -> Path | None:
    """A file that is already here. The hub is not asked for a newer one, so a seed goes on repeating its run."""
    if Path(model).is_dir():
        return Path(model, name) if Path(model, name).is_file() else None
    try:
        found = huggingface_hub.try_to_load_from_cache(model, name)
    except ValueError:  # Not a hub name at all, which the download will report.
        return None
    return Path(found) if isinstance(found, str) else None
