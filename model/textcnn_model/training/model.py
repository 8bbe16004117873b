"""Everything that a bundle is made from."""

from typing import NamedTuple

from textcnn_model.config import Config
from textcnn_model.training.network import TextCNN


class Model(NamedTuple):
    network: TextCNN
    tokenizer_json: str
    config: Config
    rows: bytes | None = None  # The record of the texts that it was trained on.
