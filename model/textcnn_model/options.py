"""What a caller can ask of a prediction, through any interface."""

import msgspec

from textcnn_model.errors import InvalidInputError


class Options(msgspec.Struct, frozen=True, gc=False):
    """`top_k` keeps only that many probabilities, likeliest first. `explain` adds the phrases that decided the label.

    `threshold` is the certainty under which to abstain, in place of the model's own.
    """

    top_k: int | None = None
    explain: bool = False
    threshold: float | None = None

    def __post_init__(self) -> None:
        if self.top_k is not None and self.top_k < 1:
            raise InvalidInputError(f"top_k must be at least 1, not {self.top_k}")
        if self.threshold is not None and not 0 <= self.threshold <= 1:  # Written so that NaN fails.
            raise InvalidInputError(f"threshold must be from 0 to 1, not {self.threshold}; write 97% as 0.97")
