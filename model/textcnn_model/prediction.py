"""What every interface returns for a text."""

import msgspec


class Phrase(msgspec.Struct, gc=False):
    """`text[start:end]`, counted in code points, and what it adds to the logit."""

    text: str
    start: int
    end: int
    weight: float


class Explanation(msgspec.Struct, gc=False):
    """The likeliest label's `logit` is `bias`, plus `padding`, plus the weights of the `phrases` (strongest first).

    `padding` is from the filters that found nothing in the text better than the blank around it.
    """

    label: str
    logit: float
    bias: float
    padding: float
    phrases: list[Phrase]


class Prediction(msgspec.Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True, gc=False):
    """The likeliest `label` and its `score` or, from a multi-label model, the `labels` that apply.

    `abstained` says not to rely on them, because the model knows none of the text's words, or because its
    `certainty` is under the threshold. There is a `certainty` only where there is a threshold.
    `truncated` says that the text ran past the model's limit, and the rest was not read.
    """

    label: str | None = None
    score: float | None = None
    labels: list[str] | None = None
    certainty: float | None = None
    probabilities: dict[str, float]
    abstained: bool
    truncated: bool
    explanation: Explanation | None = None
