"""Everything that a bundle is made from."""

from collections.abc import Mapping
from typing import NamedTuple

from textcnn_model.bundle.config import Config
from textcnn_model.network.module import TextCNN


class Model(NamedTuple):
    network: TextCNN
    tokenizer_json: str
    config: Config
    records: Mapping[str, bytes] = {}  # The files about the rows that it was trained on.
