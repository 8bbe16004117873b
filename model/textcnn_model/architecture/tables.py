"""Which of the first convolutions become lookup tables, and how large those are."""

from typing import Literal, NamedTuple

import msgspec

from textcnn_model.architecture.layers import Architecture, Conv, Count, Positive
from textcnn_model.architecture.shapes import shortest_input, trace
from textcnn_model.architecture.stem import Edges, stem_of

Precision = Literal["float32", "int8"]
Sums = Literal["int8", "int16"]  # What int8 rows are added up in, the faster first.

LEVELS = 255
_MAX_KERNEL_SIZE = 2**15 // LEVELS
_BYTES = {"float32": 4, "int8": 1}
MAX_TABLE_BYTES = 512 * 2**20
# Kernels that share a table save operator calls, but the narrower ones are filled out with zeros.
_MAX_ZEROS_A_TOKEN = 128
# Fetching a sum costs about as much as working it out from this many channels, in groups or not.
_MIN_CHANNELS = 16


class Table(NamedTuple):
    first_branch: int
    convs: tuple[Conv, ...]  # Of that branch and those that follow it.
    edges: Edges | None  # Set if each branch is a plain convolution and a maximum.

    @property
    def kernel_size(self) -> int:
        return max(conv.kernel_size for conv in self.convs)

    @property
    def branches(self) -> slice:
        return slice(self.first_branch, self.first_branch + len(self.convs))

    @property
    def pads(self) -> tuple[int, int]:
        """How many tokens its graph adds before a text, and after it."""
        if self.edges == "full":  # One window of zeros has the same maximum as many.
            return self.kernel_size - 1, self.kernel_size
        if self.edges == "none":  # The narrowest kernel must reach the end of the text too.
            return 0, self.kernel_size - min(conv.kernel_size for conv in self.convs)
        return self.convs[0].pads


class TablesRecord(msgspec.Struct, frozen=True):
    """What a bundle says about the tables that export chose. Serving sizes its calls and its memory by this."""

    bytes_per_token: Positive
    max_padding: Count  # The most tokens that the graph itself adds to a text.
    convolutions_left: Count
    copies_at_load: Count  # How many copies onnxruntime builds. There are none if the file holds the tables.


def plan_tables(
    architecture: Architecture, precision: Precision = "float32", max_zeros: float = _MAX_ZEROS_A_TOKEN
) -> list[Table]:
    """Unpadded kernels share a table only in float32, as they need an end row that is too negative for a byte."""
    tables: list[Table] = []
    if architecture.embedding_dim < _MIN_CHANNELS:
        return tables
    for index, branch in reversed(list(enumerate(stem_of(architecture).branches))):
        if (conv := branch.conv) is None:
            continue
        table = Table(index, (conv,), branch.edges)
        may_share = table.edges == "full" or (table.edges == "none" and precision == "float32")
        if may_share and tables and (tables[0].first_branch, tables[0].edges) == (index + 1, table.edges):
            shared = table._replace(convs=(conv, *tables[0].convs))
            zeros = sum((shared.kernel_size - each.kernel_size) * each.filters for each in shared.convs)
            if zeros <= max_zeros:
                tables[0] = shared
                continue
        tables.insert(0, table)
    return tables


def record_of(architecture: Architecture, tables: list[Table], precision: Precision = "float32") -> TablesRecord:
    steps = trace(architecture, architecture.length or shortest_input(architecture))
    looked_up = sum(len(table.convs) for table in tables)
    return TablesRecord(
        bytes_per_token=table_bytes(tables, 1, precision),
        max_padding=max(sum(table.pads) for table in tables),
        convolutions_left=sum(isinstance(step.layer, Conv) for step in steps) - looked_up,
        copies_at_load=int(precision == "float32"),
    )


def why_no_bytes(architecture: Architecture, vocabulary_size: int) -> str | None:
    tables = plan_tables(architecture, "int8")
    if not 0 < table_bytes(tables, vocabulary_size, "int8") <= MAX_TABLE_BYTES:
        return f"int8 is for lookup tables, and this network's would be {'too large' if tables else 'no faster'}"
    if any(table.kernel_size > _MAX_KERNEL_SIZE for table in tables):
        return f"int8 takes kernels up to {_MAX_KERNEL_SIZE} wide, as wider ones' sums would overflow"
    return None


def table_bytes(tables: list[Table], vocabulary_size: int, precision: Precision = "float32") -> int:
    return _BYTES[precision] * vocabulary_size * sum(map(_row_size, tables))


def _row_size(table: Table) -> int:
    return table.kernel_size * sum(conv.filters for conv in table.convs)
