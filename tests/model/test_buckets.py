import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from textcnn_model.architecture import layers
from textcnn_model.architecture.padding import Padding
from textcnn_model.architecture.tables import plan_tables, record_of
from textcnn_model.bundle.files import GRAPH_FILE, Bundle
from textcnn_model.runtime.buckets import CallSize, LengthBucketer
from textcnn_model.runtime.session import Session
from textcnn_model.runtime.token_batch import TokenBatch

SIZES = [CallSize(64, 8, margin=4), CallSize(256, 32, few_shapes=True)]
PADDINGS = [Padding(), Padding(extra=3, longest=50), Padding(shortest=4, invariant=False)]
LENGTHS = st.lists(st.integers(0, 50), min_size=1, max_size=40)


def summing(shapes):
    def network(matrix):
        shapes.append(matrix.shape)
        return np.stack([matrix.sum(axis=1), np.full(len(matrix), matrix.shape[1])], axis=1)

    return network


@given(LENGTHS, st.sampled_from(SIZES), st.sampled_from(PADDINGS), st.sampled_from([None, 3]))
def test_each_text_gets_its_own_row_from_a_call_of_an_allowed_size(lengths, size, padding, fixed_batch):
    shapes, texts = [], [np.full(length, index) for index, length in enumerate(lengths)]
    sums, widths = LengthBucketer(padding, None, fixed_batch, size).run(summing(shapes), TokenBatch.of(texts)).T
    assert sums.tolist() == [text.sum() for text in texts]
    for width, length in zip(widths, map(padding.length_of, lengths), strict=True):
        assert length <= width <= (padding.longest or 128) if padding.invariant else width == length
    assert all(
        rows == fixed_batch if fixed_batch else rows * (width + size.margin) <= size.tokens for rows, width in shapes
    )


@given(LENGTHS, st.sampled_from([*PADDINGS[:2], Padding(extra=5), Padding(shortest=50, longest=50, invariant=False)]))
def test_with_few_shapes_every_usual_call_has_that_of_the_warm_up(lengths, padding):
    bucketer, warmed, served = LengthBucketer(padding, size=CallSize(256, 32, few_shapes=True)), [], []
    bucketer.warm_up(summing(warmed))
    bucketer.run(summing(served), TokenBatch.of([np.ones(length, np.int64) for length in lengths]))
    assert set(served) == set(warmed)


def test_a_call_leaves_room_for_what_a_dilated_convolution_adds(classifier):
    stack = (layers.Conv(32, 3, padding="same", dilation=256), layers.MeanOverTime())
    architecture, shapes = layers.Architecture(16, stack), []
    config = msgspec.structs.replace(classifier.config, tables=record_of(architecture, plan_tables(architecture)))
    LengthBucketer.of(config).warm_up(summing(shapes))
    assert shapes == [(2048 // 513, 1)]


@pytest.mark.parametrize("changes", [{}, {"tables": None}], ids=["lookup", "conv"])
def test_the_sizes_for_a_gpu_change_no_probability(bundle, batch_classifier, changes):
    opened = Bundle.open(bundle)
    bucketer = LengthBucketer.of(msgspec.structs.replace(opened.config, **changes), on_gpu=True)
    session = Session(opened.read(GRAPH_FILE))
    scored = batch_classifier.run(["", "refund " * 900, "where is my parcel"] * 20)
    bucketer.warm_up(session.run)
    assert bucketer.run(session.run, scored.token_ids) == pytest.approx(scored.probabilities, abs=1e-6)
