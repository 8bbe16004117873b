from html.parser import HTMLParser

import numpy as np
import pytest

from textcnn_model.data.example import Example
from textcnn_model.errors import DataError
from textcnn_model.evaluation.outcomes import Outcomes
from textcnn_model.evaluation.report import render_report
from textcnn_model.evaluation.scores import ClassScores, class_scores, overall_scores


def outcomes_of(rows, labels="ab", thresholds=None, text="text"):
    examples = [Example(text, tuple(truth), line) for line, (truth, _) in enumerate(rows, start=1)]
    return Outcomes.of(examples, np.array([row for _, row in rows], dtype=np.float32), list(labels), thresholds)


def test_scores_match_a_sum_done_on_paper():
    outcomes = outcomes_of([("a", [0.95, 0.05]), ("a", [0.95, 0.05]), ("a", [0.25, 0.75]), ("b", [0.25, 0.75])])
    assert class_scores(outcomes) == [ClassScores("a", 3, 1, 2 / 3, 0.8), ClassScores("b", 1, 0.5, 1, 2 / 3)]
    scores = overall_scores(outcomes)
    assert (scores.rows, scores.accuracy, scores.macro_f1) == (4, 0.75, pytest.approx(11 / 15))
    assert scores.calibration_error == pytest.approx((0.05 + 0.25) / 2)
    assert scores.accuracy_interval == pytest.approx((0.3006, 0.9544), abs=1e-4)


def test_with_several_labels_a_row_is_right_only_if_all_are():
    rows = [("ab", [0.4, 0.9]), ("ab", [0.2, 0.9]), ("", [0.1, 0.4])]
    scores = overall_scores(outcomes_of(rows, thresholds=(0.3, 0.5)))
    assert (scores.accuracy, scores.macro_f1) == pytest.approx((2 / 3, (2 / 3 + 1) / 2))


def test_a_label_never_seen_is_a_mistake_reported_by_name_and_line(caplog):
    assert overall_scores(outcomes_of([("a", [1, 0]), ("z", [1, 0])])).accuracy == 0.5
    assert "'z', on line 2" in caplog.text


def test_a_single_label_model_refuses_rows_with_several():
    with pytest.raises(DataError, match="several on line 1"):
        outcomes_of([("ab", [1, 0])])


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text.append(data.strip())


@pytest.mark.parametrize("thresholds", [None, (0.5, 0.5)])
def test_the_report_is_self_contained_and_keeps_markup_as_text(thresholds):
    label, text = '"><img src=x onerror=1>', "<script>alert(1)</script>"
    outcomes = outcomes_of([([label], [0.1, 0.9]), ("b", [0.2, 0.8])], [label, "b"], thresholds, text)
    page = Page(render_report(outcomes, "<b>model", "version", "<i>file"))
    assert not page.tags & {"script", "img", "link", "i"}
    assert not page.attributes & {"src", "href", "onerror"}
    assert {
        label,
        text,
        "Calibration",
        "Confusion matrix",
        "Accuracy against coverage",
        "90.0%" if thresholds is None else "81.0%",
    } <= set(page.text)


@pytest.mark.parametrize("row", [[1, 0], [0, 1]], ids=["all right", "all wrong"])
def test_the_report_copes_with_one_row(row):
    assert f"{row[0]:.1%}" in Page(render_report(outcomes_of([("a", row)]), "model", "version", "file")).text
