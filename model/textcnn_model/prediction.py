"""What every interface returns for a text."""

from typing import Any

import msgspec

PROBABILITY_PREFIX = "probability_"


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

    def to_dict(self) -> dict[str, Any]:
        """As the server would send it."""
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return fields


class Predictions(list[Prediction]):
    """A list with one `Prediction` for each text."""

    def to_dicts(self) -> list[dict[str, Any]]:
        """Flat rows, with a `probability_LABEL` for each label. Any library of data frames takes these."""
        rows = [prediction.to_dict() for prediction in self]
        for row in rows:
            row |= {PROBABILITY_PREFIX + label: value for label, value in row.pop("probabilities").items()}
        return rows

    def to_pandas(self, index: Any = None) -> Any:
        """A data frame of `to_dicts`. To join it to the frame that the texts came from, give that frame's `index`."""
        import pandas

        return pandas.DataFrame(self.to_dicts(), index)

    def to_json(self) -> str:
        """A JSON list, as the server would send it."""
        return msgspec.json.encode(self).decode()
