"""The choices that a user can make about training, and their defaults."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec

from textcnn_model.architecture.layers import Architecture, Positive, kim_layers
from textcnn_model.architecture.network_file import DEFAULT_EMBEDDING_DIM, NetworkFile, TokenizerKind, read_network_file
from textcnn_model.architecture.tables import Precision
from textcnn_model.bundle.config import Target
from textcnn_model.data.spelling import spellings
from textcnn_model.declared import option
from textcnn_model.errors import InvalidInputError

Aim = Annotated[float, msgspec.Meta(gt=0, le=1)]
Variant = Literal["non-static", "static", "multichannel", "rand"]

_VALUES_PER_TOKEN = 768  # Serving spends most of its time fetching them.
_MIN_FILTERS = 112
_LONG_TEXT_TOKENS = 80
_MAX_BAG_LABELS = 48


@dataclass(frozen=True)
class Recipe:
    teacher: str = option(
        "auto",
        "The sentence encoder that labels the unlabelled texts: a Hugging Face name or a folder. Separate several "
        "with commas. auto chooses for your texts.",
        metavar="auto|none|NAME",
    )
    target_accuracy: Aim | None = option(
        None, "Abstain on uncertain texts, so that the other answers reach this accuracy, such as 0.97."
    )
    target_precision: dict[str, Aim] = option({}, "How often a label must be right when the model gives it.")
    target_recall: dict[str, Aim] = option({}, "The share of a label's texts that the model must find.")
    balance_classes: bool = option(False, "Treat all labels as equally likely, to find more of the rare ones.")
    embeddings: str = option(
        "auto",
        "The pretrained token vectors: a Hugging Face model, or a word2vec, GloVe or fastText file. auto chooses for "
        "the language of your texts. random needs no download.",
        metavar="NAME|FILE|random",
    )
    embedding_dim: Positive | None = option(None, "The size of each token's vector.", shown=str(DEFAULT_EMBEDDING_DIM))
    variant: Variant = option(
        "non-static", "Whether the embeddings are tuned, frozen, both side by side, or tuned from a random start."
    )
    tokenizer: TokenizerKind = option("subword", "How to split a text into tokens. Use char for codes and sequences.")
    vocabulary_size: Annotated[int, msgspec.Meta(ge=200)] = option(
        30_000, "The maximum number of tokens in the vocabulary. A larger one needs more memory."
    )
    max_tokens: Positive = option(16_384, "How many tokens of a text are read.")
    kernels: Annotated[tuple[Positive, ...], msgspec.Meta(min_length=1)] = option((1, 2), "The kernel sizes.")
    filters: Positive | None = option(None, "The number of filters for each kernel size.", shown="automatic")
    epochs: Positive | None = option(None, "The number of passes over the data.", shown="automatic")
    seed: Annotated[int, msgspec.Meta(ge=0, le=2**32)] = option(
        0, "The random seed. The same seed gives the same result."
    )
    precision: Precision = option(
        "int8", "int8 is faster and needs less memory. It is used only if 99% of answers stay the same."
    )
    network: NetworkFile | None = None  # In place of Kim's, with those kernels and filters.

    @property
    def targets(self) -> list[Target]:
        precise = [Target(label, "precision", rate) for label, rate in self.target_precision.items()]
        return precise + [Target(label, "recall", rate) for label, rate in self.target_recall.items()]

    def spelled_as(self, labels: Collection[str]) -> Self:
        """With its targets' labels as the data spells them, such as `true` for `True`."""
        spelling = spellings([*self.target_precision, *self.target_recall], labels)
        precision, recall = (
            {spelling[label]: rate for label, rate in each.items()}
            for each in (self.target_precision, self.target_recall)
        )
        return replace(self, target_precision=precision, target_recall=recall)

    def architecture(self, embedding_dim: int, multi_label: bool, classes: int, mean_tokens: float) -> Architecture:
        if self.network:
            return self.network.architecture(embedding_dim, multi_label)
        bag = mean_tokens >= _LONG_TEXT_TOKENS and classes <= _MAX_BAG_LABELS
        filters = self.filters or max((_VALUES_PER_TOKEN - bag * _MAX_BAG_LABELS) // sum(self.kernels), _MIN_FILTERS)
        architecture = NetworkFile(kim_layers(self.kernels, filters)).architecture(embedding_dim, multi_label)
        return msgspec.structs.replace(architecture, bag_of_tokens=bag)


def recipe_with(config: Path, given: dict[str, Any]) -> Recipe:
    """An option overrides the network's file, and one that the file leaves no room for is refused."""
    network = read_network_file(config)
    settled = {"kernels", "filters"} | ({"max_tokens"} if network.length else set())
    if network.embedding == "one-hot":
        settled |= {"embeddings", "variant"}
    if clashing := sorted(given.keys() & settled):
        raise InvalidInputError(f"--{clashing[0].replace('_', '-')} does not apply to the network in {config}")
    recipe = replace(Recipe(tokenizer=network.tokenizer or Recipe.tokenizer, network=network), **given)
    if width := recipe.embedding_dim or network.embedding_dim:  # Otherwise it is known once the data is read.
        network.architecture(width * (2 if recipe.variant == "multichannel" else 1))
    return recipe
