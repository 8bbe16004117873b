"""A foreign model under one choice of settings: from texts to probabilities, by the parts that will serve it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from textcnn_export.importing.files import Reference, Vocabulary
from textcnn_export.importing.settings import NO_TOKEN, ImportOptions
from textcnn_export.importing.source import ForeignModel
from textcnn_export.importing.tokenizing import SPLITTERS, Tokenizing, build_tokenizing
from textcnn_model.bundle.config import TextRules
from textcnn_model.runtime.buckets import LengthBucketer
from textcnn_model.runtime.tokenizer import TextTokenizer
from textcnn_model.training.recipe import Recipe


def tokenizing_with(vocabulary: Vocabulary | None) -> Callable[[ImportOptions], Tokenizing]:
    """Builds each tokenizer once, however many other settings are tried with it."""
    build = cache(lambda settings: build_tokenizing(settings, vocabulary))
    return lambda each: build(
        ImportOptions(each.tokenizer, each.lowercase, each.strip, pad_token=each.pad_token, unk_token=each.unk_token)
    )


class Candidate:
    def __init__(
        self, source: ForeignModel, settings: ImportOptions, tokenize: Callable[[ImportOptions], Tokenizing]
    ) -> None:
        self.source, self.settings, self._tokenize = source, settings, tokenize
        self.tokenizing = tokenize(settings)
        self.network = source.network(settings, self.tokenizing)
        limits = [each for each in (self.network.padding.longest, settings.max_tokens) if each]
        self.rules = TextRules(
            max_tokens=min(limits, default=Recipe.max_tokens),
            padding=self.network.padding,
            truncation_side=settings.truncation_side,
            unknown_id=self.tokenizing.unknown_id,
            drop_unknown=settings.unk_token == NO_TOKEN,
            special_tokens=settings.special_tokens and settings.tokenizer not in SPLITTERS,
        )
        self.tokenizer = TextTokenizer(self.tokenizing.compiled, self.rules)

    def changed(self, **changes: object) -> "Candidate":
        return Candidate(self.source, replace(self.settings, **changes), self._tokenize)  # type: ignore[arg-type]

    def differences(self, references: Sequence[Reference]) -> NDArray[np.float64]:
        """The largest difference in a probability, for each reference."""
        token_ids, _ = self.tokenizer.encode([reference.text for reference in references])
        ours = LengthBucketer(self.rules.padding, fixed_batch=self.network.fixed_batch).run(self.network.run, token_ids)
        differences: NDArray[np.float64] = np.abs(ours - [each.probabilities for each in references]).max(axis=1)
        return np.nan_to_num(differences, nan=1)
