"""What every interface returns for a text."""

import msgspec


class Prediction(msgspec.Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True, gc=False):
    """The likeliest `label` and its `score` or, from a multi-label model, the `labels` that apply.

    `abstained` says not to rely on them, because the text has no tokens.
    `truncated` says that the text ran past the model's limit, and the rest was not read.
    """

    label: str | None = None
    score: float | None = None
    labels: list[str] | None = None
    probabilities: dict[str, float]
    abstained: bool
    truncated: bool
