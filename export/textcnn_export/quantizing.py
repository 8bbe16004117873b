"""An int8 graph, if one answers nearly as the float32 graph does."""

import logging
from collections.abc import Sequence
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from textcnn_export.graph import Exported, byte_tables, export_byte_graph
from textcnn_model.bundle.config import QuantizationRecord, Sums
from textcnn_model.decisions import chosen_labels
from textcnn_model.errors import ExportError
from textcnn_model.network.model import Model
from textcnn_model.runtime.buckets import LengthBucketer
from textcnn_model.runtime.session import Session
from textcnn_model.runtime.tokenizer import TextTokenizer, compile_tokenizer

logger = logging.getLogger(__name__)

MIN_AGREEMENT = 0.99
_MIN_TEXTS = 100


def check_quantizable(model: Model, texts: Sequence[str]) -> None:
    byte_tables(model.network)
    if (different := len(set(texts))) < _MIN_TEXTS:
        raise ExportError(
            f"it takes {_MIN_TEXTS} different texts to show that {MIN_AGREEMENT:.0%} of labels agree, and --data "
            f"has {different}; a few thousand are better"
        )


def quantize(model: Model, exact: Exported, texts: Sequence[str]) -> tuple[Exported, QuantizationRecord]:
    config = model.config
    token_ids, _ = TextTokenizer(compile_tokenizer(model.tokenizer_json), config.text_rules).encode(texts)

    def probabilities(exported: Exported) -> NDArray[np.float32]:
        return LengthBucketer(config.text_rules.padding, exported.end_id).run(
            Session(exported.serialized).run, token_ids
        )

    expected = probabilities(exact)
    for sums in get_args(Sums):
        exported = export_byte_graph(model.network, config.text_rules.padding, sums)
        actual = probabilities(exported)
        same = chosen_labels(actual, config.label_thresholds) == chosen_labels(expected, config.label_thresholds)
        agreement = float(same.all(axis=1).mean())
        if agreement >= MIN_AGREEMENT:
            return exported, QuantizationRecord(sums, len(texts), agreement, float(np.abs(actual - expected).max()))
        logger.info("With sums in %s, only %.2f%% of labels agree with float32", sums, 100 * agreement)
    raise ExportError(
        f"even with only its tables in int8, the model agrees with float32 on {agreement:.2%} of {len(texts):,} texts, "
        f"and {MIN_AGREEMENT:.0%} is needed; nothing was written, so keep float32"
    )
