"""Read an older bundle's config as if it had been written today."""

from typing import Any

import msgspec

from textcnn_model.architecture.layers import Architecture, Positive, kim_layers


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
