"""What import needs from a checkpoint or an ONNX file."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from textcnn_export.importing.settings import ImportOptions
from textcnn_export.importing.tokenizing import Tokenizing
from textcnn_model.architecture.layers import Architecture
from textcnn_model.architecture.padding import Padding
from textcnn_model.bundle.config import Config, Graph
from textcnn_model.bundle.files import Destination
from textcnn_model.runtime.buckets import Run

Change = dict[str, Any]  # Fields of `ImportOptions`, and new values for them.


class Network(NamedTuple):
    """A model, as some settings read it."""

    run: Run
    padding: Padding
    architecture: Architecture | None = None
    fixed_batch: int | None = None


class ForeignModel(Protocol):
    def network(self, settings: ImportOptions, tokenizing: Tokenizing) -> Network: ...

    def alternatives(self, settings: ImportOptions, tokenizing: Tokenizing) -> Iterator[Change]:
        """What else the weights could mean."""

    def write(
        self, settings: ImportOptions, tokenizing: Tokenizing, config: Config, destination: Destination, graph: Graph
    ) -> None: ...
