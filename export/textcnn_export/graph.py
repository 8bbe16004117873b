"""A PyTorch network to an ONNX graph: token ids in, probabilities out, at any batch size and length."""

import copy
import logging
import warnings

import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import nn

from textcnn_export.lookup import Lookups
from textcnn_model.config import Graph
from textcnn_model.session import INPUT_NAME, OUTPUT_NAME
from textcnn_model.training.network import TextCNN

logger = logging.getLogger(__name__)

MAX_TABLE_BYTES = 512 * 2**20
_OPSET = 20


def with_probabilities(network: TextCNN) -> nn.Module:
    return nn.Sequential(network, network.squash).eval()


def export_graph(network: TextCNN, graph: Graph) -> tuple[bytes, Graph]:
    """The serialized graph, and the kind that it turned out to be."""
    if graph == "lookup":
        lookups = Lookups(network.convolutions)
        if lookups.table_bytes <= MAX_TABLE_BYTES:
            network = copy.deepcopy(network)
            network.set_submodule("convolutions", lookups)
        else:
            graph = "conv"
            logger.warning(
                "Exporting the slower conv graph: lookup tables would take %d MB, and the limit is %d MB. "
                "Fewer filters or narrower kernels would fit.",
                lookups.table_bytes // 2**20,
                MAX_TABLE_BYTES // 2**20,
            )
    return _serialize(with_probabilities(network)), graph


def _serialize(module: nn.Module) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It lists torchvision operators that it lacks.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # torch's, about its own code
        program = torch.onnx.export(
            module,
            (torch.ones((2, 9), dtype=torch.int64),),
            input_names=[INPUT_NAME],
            output_names=[OUTPUT_NAME],
            dynamic_shapes=({0: "batch", 1: "time"},),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # Stack traces, with this machine's paths in them.
    serialized: bytes = program.model_proto.SerializeToString()
    return serialized
