"""A request to classify texts, as a protocol's adapter hands it to the service."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from textcnn_model.fields import Text
from textcnn_model.options import Options
from textcnn_model.results import Results
from textcnn_service.schemas import MAX_TEXTS, ReplySize
from textcnn_service.server.errors import TooLargeError

Part = list[bytes]  # The encoded results of a run of texts: one item, or one for each output tensor.

TOO_MANY_TEXTS = f"the request is over the limit of {MAX_TEXTS:,} texts; split it"


class InferenceRequest(ABC):
    texts: Sequence[Text]
    options = Options()
    way_to_a_smaller_reply = "set `top_k` to get fewer labels for each"

    def reply_bytes_per_text(self, size: ReplySize) -> int:
        return size.of_prediction(self.options.top_k)

    @abstractmethod
    def encode(self, results: Results) -> Part:
        """For a large request this runs on a thread, a slice at a time, so do the costly encoding here."""


def check_count(texts: int) -> None:
    if texts > MAX_TEXTS:
        raise TooLargeError(TOO_MANY_TEXTS)
