"""What every interface returns for a text."""

import msgspec


class Prediction(msgspec.Struct, gc=False):
    """The likeliest label for a text, and the probability of each label.

    `abstained` says not to rely on the label, because the text has no tokens.
    `truncated` says that the text ran past the model's limit, and only its start was read.
    """

    label: str
    score: float
    probabilities: dict[str, float]
    abstained: bool
    truncated: bool
