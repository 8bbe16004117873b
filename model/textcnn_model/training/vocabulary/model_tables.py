"""The input table of a Hugging Face model, from the hub or from a folder."""

import re

from safetensors import SafetensorError, safe_open
from tokenizers import CompiledTokenizer, Tokenizer

from textcnn_model.errors import EmbeddingError, one_line
from textcnn_model.training.hub import TOKENIZER, WEIGHTS, model_file, public_name
from textcnn_model.training.vocabulary.tokenizer import CONTINUES
from textcnn_model.training.vocabulary.vectors import Vectors

# What BERT and its kin, GPT-2, T5, Llama and static embedding models call their input table.
_TABLE_NAME = re.compile(r"(^|\.)(word_embeddings|tok_embeddings|wte|shared|embed_tokens|embeddings?)(\.weight)?$")


def model_vectors(model: str) -> Vectors:
    tokens = model_tokens(model)
    try:
        with safe_open(model_file(model, WEIGHTS), "pt") as weights:
            names = [name for name in weights.keys() if _TABLE_NAME.search(name)]  # noqa: SIM118
            table = weights.get_tensor(names[0]) if names else None
    except SafetensorError as error:
        raise EmbeddingError(f"the weights of {model} are damaged ({one_line(error)})") from error
    if table is None or table.ndim != 2:
        raise EmbeddingError(f"found no input table among the weights of {model}; choose other --embeddings")
    return Vectors(public_name(model), tokens[: len(table)], table.float().numpy())


def model_tokens(model: str) -> list[str]:
    """The model's tokens by id, spelled our way. Special tokens come out empty."""
    try:
        tokenizer = Tokenizer.from_file(model_file(model, TOKENIZER)).compile()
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
