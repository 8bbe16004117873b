"""A PyTorch network to an ONNX graph: token ids in, probabilities out."""

import logging
import warnings
from typing import NamedTuple

import onnx_ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import nn

from textcnn_model.architecture.padding import Padding
from textcnn_model.architecture.stem import stem_of
from textcnn_model.architecture.tables import (
    MAX_TABLE_BYTES,
    Sums,
    Table,
    TablesRecord,
    plan_tables,
    record_of,
    table_bytes,
)
from textcnn_model.bundle.config import Graph
from textcnn_model.network.conv_lookup import end_id
from textcnn_model.network.lookup import simplified_network, with_byte_lookups, with_float_lookups
from textcnn_model.network.module import Network, TextCNN
from textcnn_model.runtime.session import INPUT_NAME, OUTPUT_NAME

logger = logging.getLogger(__name__)

_OPSET = 18  # CUDA kernels for later versions of an operator come years after the CPU's.
_EXAMPLE_MARGIN = 512  # The exporter takes any size of 1 in its example for a constant.


class Exported(NamedTuple):
    serialized: bytes
    reference: Network  # What the graph should compute.
    tables: TablesRecord | None = None
    end_id: int | None = None

    @property
    def graph(self) -> Graph:
        return "lookup" if self.tables else "conv"


def export_graph(network: TextCNN, padding: Padding, graph: Graph) -> Exported:
    tables = _affordable_tables(network) if graph == "lookup" else []
    if not tables:
        return Exported(_export(simplified_network(network), padding), network)
    serialized = _export(with_float_lookups(network, tables), padding)
    # Texts of unequal length can be filled out with the end row only if every branch ignores it.
    all_unpadded = all(branch.edges == "none" for branch in stem_of(network.architecture).branches)
    needs_end = all_unpadded and not padding.invariant and padding.side == "right"
    end = end_id(network.embedding.num_embeddings) if needs_end else None
    return Exported(serialized, network, record_of(network.architecture, tables), end)


def export_byte_graph(network: TextCNN, padding: Padding, sums: Sums) -> Exported:
    lookups, tables = with_byte_lookups(network, sums), plan_tables(network.architecture, "int8")
    return Exported(_export(lookups, padding), lookups, record_of(network.architecture, tables, "int8"))


def serialize(model: onnx_ir.Model) -> bytes:
    ClearMetadataAndDocStringPass()(model)  # Stack traces, with the exporting machine's paths in them.
    serialized: bytes = onnx_ir.to_proto(model).SerializeToString()
    return serialized


def _affordable_tables(network: TextCNN) -> list[Table]:
    tables = plan_tables(network.architecture)
    size = table_bytes(tables, network.embedding.num_embeddings)
    if not tables:
        logger.info("Exporting the conv graph: lookups would not make this network's first layer faster")
    elif size > MAX_TABLE_BYTES:
        logger.warning(
            "Exporting the slower conv graph: lookup tables would take %d MB, and the limit is %d MB. "
            "Fewer filters or narrower kernels would fit.",
            size // 2**20,
            MAX_TABLE_BYTES // 2**20,
        )
        return []
    return tables


def _export(network: Network, padding: Padding) -> bytes:
    fixed = padding.shortest == padding.longest
    example = torch.zeros((2, padding.shortest if fixed else 3 * padding.shortest + _EXAMPLE_MARGIN), dtype=torch.int64)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It lists torchvision operators that it lacks.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # torch's, about its own code
        program = torch.onnx.export(
            nn.Sequential(network, network.output_activation).eval(),
            (example,),
            input_names=[INPUT_NAME],
            output_names=[OUTPUT_NAME],
            dynamic_shapes=({0: "batch"} if fixed else {0: "batch", 1: "time"},),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    return serialize(program.model)
