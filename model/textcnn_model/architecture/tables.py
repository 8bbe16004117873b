"""Which of the first convolutions become lookup tables, and how large those are."""

from typing import Literal, NamedTuple

from textcnn_model.architecture.front import Edges, front_of, plain_edges
from textcnn_model.architecture.layers import Architecture, Conv
from textcnn_model.architecture.shapes import shortest_input, trace

Precision = Literal["float32", "int8"]

_BYTES = {"float32": 4, "int8": 1}
MAX_TABLE_BYTES = 512 * 2**20
# Kernels that share a table save operator calls, but the narrower ones are filled out with zeros.
_MOST_ZERO_BYTES_A_TOKEN = 1024
# Fetching a sum costs about as much as working it out from this many channels, in groups or not.
_LEAST_CHANNELS = 16


class Table(NamedTuple):
    first_branch: int
    convs: tuple[Conv, ...]  # Of that branch and those that follow it.
    edges: Edges | None  # Set if each branch is a plain convolution and a maximum.

    @property
    def kernel_size(self) -> int:
        return max(conv.kernel_size for conv in self.convs)

    @property
    def most_padding(self) -> int:
        """How many tokens its graph may add to a text: the convolution's own, and those that close the ring."""
        conv = self.convs[0]
        return (self.kernel_size if self.edges else sum(conv.margins)) + self.kernel_size * conv.dilation - 1


def plan_tables(
    architecture: Architecture, precision: Precision = "float32", most_zeros: float = _MOST_ZERO_BYTES_A_TOKEN
) -> list[Table]:
    """Kernels with no padding can share a table only if it has an end row, and no byte could stand for one."""
    tables: list[Table] = []
    if architecture.embedding_dim < _LEAST_CHANNELS:
        return tables
    for index, branch in reversed(list(enumerate(front_of(architecture).branches))):
        conv = branch[0] if branch else None
        if not isinstance(conv, Conv):
            continue
        table = Table(index, (conv,), plain_edges(branch))
        may_share = table.edges == "full" or (table.edges == "none" and precision == "float32")
        if may_share and tables and (tables[0].first_branch, tables[0].edges) == (index + 1, table.edges):
            shared = table._replace(convs=(conv, *tables[0].convs))
            zeros = sum((shared.kernel_size - each.kernel_size) * each.filters for each in shared.convs)
            if zeros * _BYTES[precision] <= most_zeros:
                tables[0] = shared
                continue
        tables.insert(0, table)
    return tables


def only_looks_up(architecture: Architecture) -> bool:
    """Whether its lookup graph has no convolution left."""
    steps = trace(architecture, architecture.length or shortest_input(architecture))
    looked_up = sum(len(table.convs) for table in plan_tables(architecture))
    return looked_up == sum(isinstance(step.layer, Conv) for step in steps)


def table_bytes(tables: list[Table], vocabulary_size: int, precision: Precision = "float32") -> int:
    return _BYTES[precision] * vocabulary_size * sum(map(_row_size, tables))


def _row_size(table: Table) -> int:
    return table.kernel_size * sum(conv.filters for conv in table.convs)
