"""Read an older bundle as if it had been written today."""

from typing import Any

import msgspec

from textcnn_model.architecture.layers import Architecture, Positive, kim_layers

Array = Any  # NumPy's or PyTorch's


class _Architecture1(msgspec.Struct):
    embedding_dim: Positive
    kernels: tuple[Positive, ...]
    filters: Positive
    multi_label: bool


def migrate_config(fields: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew only Kim's network. Text rules added since then default to what it did."""
    if fields["format_version"] > 1:
        return fields
    old = msgspec.convert(fields.get("architecture"), _Architecture1)
    new = Architecture(old.embedding_dim, kim_layers(old.kernels, old.filters), multi_label=old.multi_label)
    return fields | {"architecture": msgspec.to_builtins(new)}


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
