"""Read an older bundle as if it had been written today."""

from math import inf
from typing import Any

import msgspec

from textcnn_model.architecture.layers import Architecture, Positive, kim_layers
from textcnn_model.architecture.tables import Precision, TablesRecord, plan_tables, record_of

Array = Any  # NumPy's or PyTorch's


class _Architecture1(msgspec.Struct):
    embedding_dim: Positive
    kernels: tuple[Positive, ...]
    filters: Positive
    multi_label: bool


def migrate_config(fields: dict[str, Any]) -> dict[str, Any]:
    """Fields that a format lacks, and that are not filled in here, default to what that format did."""
    if fields["format_version"] < 2:  # It knew only Kim's network.
        old = msgspec.convert(fields.get("architecture"), _Architecture1)
        new = Architecture(old.embedding_dim, kim_layers(old.kernels, old.filters), multi_label=old.multi_label)
        fields = fields | {"architecture": msgspec.to_builtins(new)}
    if fields["format_version"] < 4 and fields.get("graph") == "lookup":
        fields = fields | {"tables": msgspec.to_builtins(_tables_before_format_4(fields))}
    return fields


def _tables_before_format_4(fields: dict[str, Any]) -> TablesRecord | None:
    """Until format 3, kernels shared a table however many zeros that added, and onnxruntime copied it once."""
    architecture, early = msgspec.convert(fields.get("architecture"), Architecture), fields["format_version"] < 3
    precision: Precision = "int8" if fields.get("quantization") else "float32"
    if fields["format_version"] == 1:  # It looked up embeddings of any width.
        architecture = msgspec.structs.replace(architecture, embedding_dim=max(architecture.embedding_dim, 16))
    max_zeros = inf if early else {"float32": 256, "int8": 1024}[precision]
    if not (tables := plan_tables(architecture, precision, max_zeros)):
        return None
    record = record_of(architecture, tables, precision)
    return msgspec.structs.replace(record, copies_at_load=2) if early else record


def migrate_weights(weights: dict[str, Array], format_version: int) -> dict[str, Array]:
    """Format 1 kept all the convolutions' biases in one vector."""
    if format_version > 1:
        return weights
    migrated = {
        "embedding.weight": weights["convolutions.embedding.weight"],
        "output.weight": weights["head.linear.weight"],
        "output.bias": weights["head.linear.bias"],
    }
    kernels = sum(name.startswith("convolutions.convs.") for name in weights)
    for index, bias in enumerate(weights["head.bias"].reshape(kernels, -1)):
        migrated[f"layers.0.{index}.0.weight"] = weights[f"convolutions.convs.{index}.weight"]
        migrated[f"layers.0.{index}.0.bias"] = bias
    return migrated
