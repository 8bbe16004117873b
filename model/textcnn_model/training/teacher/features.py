"""Which sentence encoders to use, and one vector from them for each text."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from textcnn_model.errors import DataError
from textcnn_model.training.teacher.encoder import DEPTHS, SentenceEncoder
from textcnn_model.training.teacher.vector_cache import cached_vectors
from textcnn_model.training.vocabulary.sources import ENGLISH, MULTILINGUAL, model_for
from textcnn_model.training.vocabulary.tokenizer import count_words

logger = logging.getLogger(__name__)

# MiniLM is the better judge of topics and intents, and E5 of sentiment and of the form of a question.
AUTOMATIC = {ENGLISH: (ENGLISH, "intfloat/e5-small-v2"), MULTILINGUAL: (MULTILINGUAL,)}
_DEPTH_WEIGHTS = torch.tensor([[0.5], [1], [1]])
_TEXTS_TO_TELL_THE_LANGUAGE = 2000


class Features(NamedTuple):
    vectors: Tensor  # One of unit length for each text.
    last_layers: Tensor  # Which of their columns are from an encoder's last layer.
    names: range  # Which of their rows are labels' names.


def encoder_names(teacher: str, texts: Sequence[str]) -> Sequence[str]:
    """What `--teacher` stands for."""
    if teacher == "none":
        raise DataError("this needs a sentence encoder, so --teacher cannot be none")
    if teacher != "auto":
        return [name.strip() for name in teacher.split(",")]
    return AUTOMATIC[model_for(count_words(texts[:: len(texts) // _TEXTS_TO_TELL_THE_LANGUAGE + 1]).occurrences)]


def features_of(
    encoders: Sequence[SentenceEncoder], real: Sequence[str], names: Sequence[str] = (), made_up: Sequence[str] = ()
) -> Features:
    """In the order of the arguments, centred on the real texts.

    Labels' names are centred by themselves: they are all alike in being short, which says nothing about a label.
    """
    count, named = len(real) + len(names) + len(made_up), slice(len(real), len(real) + len(names))
    logger.info("Reading %s texts with %s", f"{count:,}", " and ".join(encoder.name for encoder in encoders))
    features = torch.empty(count, DEPTHS * sum(encoder.width for encoder in encoders))
    parts = features.split([DEPTHS * encoder.width for encoder in encoders], dim=1)  # type: ignore[no-untyped-call]
    with tqdm(None, "Reading", count * len(encoders), unit=" texts", leave=False, disable=None) as bar:
        for encoder, part in zip(encoders, parts, strict=True):
            each = cached_vectors(encoder, real, bar.update)
            if others := [*names, *made_up]:
                each = torch.cat([each, encoder.encode(others, bar.update)])
            functional.normalize(each, dim=2, out=each)
            each -= each[: len(real) or None].mean(dim=0)
            each[named] -= each[named].mean(dim=0)
            part.copy_(functional.normalize(each, dim=2, out=each).mul_(_DEPTH_WEIGHTS).flatten(1))
    last = torch.cat([torch.arange(DEPTHS * each.width) >= (DEPTHS - 1) * each.width for each in encoders])
    return Features(functional.normalize(features, dim=1, out=features), last, range(named.start, named.stop))
