"""Whether a model answers nearly the same with int8 tables as it does in float32."""

import logging
from collections.abc import Callable, Sequence
from typing import get_args

import msgspec
import numpy as np

from textcnn_model.architecture.tables import Sums, why_no_bytes
from textcnn_model.bundle.config import QuantizationRecord
from textcnn_model.errors import ExportError
from textcnn_model.network.lookup import with_byte_lookups
from textcnn_model.network.model import Model
from textcnn_model.network.module import TextCNN
from textcnn_model.options import Options
from textcnn_model.results import Output, Results
from textcnn_model.runtime.buckets import LengthBucketer, texts_per_block
from textcnn_model.runtime.tokenizer import TextTokenizer, compile_tokenizer

logger = logging.getLogger(__name__)

MIN_AGREEMENT = 0.99
_MIN_TEXTS = 100


def quantize(network: TextCNN, texts: Sequence[str], model_for: Callable[[Sums], Model]) -> Model:
    """A model of this network, with the fastest sums that agree. `model_for` may calibrate it anew for each."""
    if reason := why_no_bytes(network.architecture, network.embedding.num_embeddings):
        raise ExportError(reason)
    if (different := len(set(texts))) < _MIN_TEXTS:
        raise ExportError(
            f"it takes {_MIN_TEXTS} different texts to show that {MIN_AGREEMENT:.0%} of answers agree, and the data "
            f"has {different}"
        )
    for sums in get_args(Sums):
        candidate = model_for(sums)
        record = _compare(candidate, sums, texts)
        if record.agreement >= MIN_AGREEMENT:
            return candidate._replace(config=msgspec.structs.replace(candidate.config, quantization=record))
        logger.info("With sums in %s, only %.2f%% of answers agree with float32", sums, 100 * record.agreement)
    raise ExportError(
        f"even with only its tables in int8, the model agrees with float32 on {record.agreement:.2%} of "
        f"{len(texts):,} texts, and {MIN_AGREEMENT:.0%} is needed"
    )


def _compare(model: Model, sums: Sums, texts: Sequence[str]) -> QuantizationRecord:
    """Two answers agree if they have the same labels, and both abstain or neither does."""
    config, networks = model.config, (model.network.eval(), with_byte_lookups(model.network, sums))
    tokenizer = TextTokenizer(compile_tokenizer(model.tokenizer_json), config.text_rules)
    bucketer, size = LengthBucketer(config.text_rules.padding), texts_per_block(len(config.labels))
    same, largest_change = 0, 0.0
    for start in range(0, len(texts), size):
        encoded = tokenizer.read(list(texts[start : start + size]))
        exact, rounded = (bucketer.run(each.probabilities, encoded.token_ids) for each in networks)
        before, after = (_answers(Results(Output(config, encoded, each), Options())) for each in (exact, rounded))
        same += sum(one == other for one, other in zip(before, after, strict=True))
        largest_change = max(largest_change, float(np.abs(rounded - exact).max()))
    return QuantizationRecord(sums, len(texts), same / len(texts), largest_change)


def _answers(results: Results) -> list[tuple[set[str], bool]]:
    labels = zip(results.label) if results.labels is None else results.labels
    return list(zip(map(set, labels), results.abstained, strict=True))
