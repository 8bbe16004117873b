"""The files of a Hugging Face model, from the hub or from a folder."""

import logging
from pathlib import Path

import huggingface_hub

from textcnn_model.errors import EmbeddingError

logger = logging.getLogger(__name__)

WEIGHTS, TOKENIZER = "model.safetensors", "tokenizer.json"


def model_file(model: str, name: str) -> Path:
    """The hub is not asked again for a file that is already here, so a seed goes on repeating its run."""
    if Path(model).is_dir():
        if not Path(model, name).is_file():
            raise EmbeddingError(f"{model} has no {name}")
        return Path(model, name)
    try:
        if isinstance(cached := huggingface_hub.try_to_load_from_cache(model, name), str):
            return Path(cached)
        logger.info("Downloading %s of %s, once", name, model)
        return Path(huggingface_hub.hf_hub_download(model, name))
    except Exception as error:  # The hub, its HTTP client and the disk each have their own.
        raise EmbeddingError(
            f"cannot download {name} of {model} ({type(error).__name__}); check the name and the network, "
            "or pass --embeddings random, which needs neither"
        ) from error


def public_name(model: str) -> str:
    """A bundle holds no local path."""
    return Path(model).resolve().name if Path(model).is_dir() else model
