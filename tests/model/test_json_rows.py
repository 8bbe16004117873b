import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from textcnn_model.decisions import rounded_off
from textcnn_model.json_rows import json_objects
from textcnn_model.options import Options
from textcnn_model.results import Results

EDGES = st.sampled_from([0, 1, 0.5, 1e-9, 1e-4, 0.99999994])


@given(st.lists(st.text(), min_size=1, max_size=5, unique=True), st.data())
def test_the_numbers_read_back_exactly_under_any_labels(labels, data):
    row = st.lists(EDGES | st.floats(0, 1, width=32), min_size=len(labels), max_size=len(labels))
    values = rounded_off(np.array(data.draw(st.lists(row, min_size=1, max_size=4)), np.float32))
    written = [json.loads(each) for each in json_objects(tuple(labels), values)]
    assert written == [dict(zip(labels, each, strict=True)) for each in values.tolist()]


def test_a_large_reply_says_what_the_predictions_do(batch_classifier):
    results = Results(batch_classifier.run(["refund me", "where is my parcel", ""] * 40), Options())
    assert [each["probabilities"] for each in json.loads(results.json())] == [
        each.probabilities for each in results.predictions()
    ]
