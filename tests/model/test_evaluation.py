import re

import numpy as np
import pytest

from textcnn_model.bundle.config import Config, TextRules
from textcnn_model.data.example import Example
from textcnn_model.decisions import certainty_of, confidence_of, ranked_columns
from textcnn_model.errors import DataError
from textcnn_model.evaluation.comparison import compare
from textcnn_model.evaluation.gate import reasons_to_fail
from textcnn_model.evaluation.outcomes import Outcomes, answers_in, check_labels
from textcnn_model.evaluation.scores import ClassScores, class_scores, headline_interval, overall_scores
from textcnn_model.evaluation.threshold import threshold_for
from textcnn_model.results import Output
from textcnn_model.runtime.tokenizer import Encoded


def outcomes_of(rows, labels="ab", thresholds=None, text=None):
    examples = [Example(text or str(line), tuple(truth), line) for line, (truth, _) in enumerate(rows, start=1)]
    check_labels(examples, labels, multi_label=thresholds is not None)
    probabilities = np.array([row for _, row in rows], dtype=np.float32)
    config = Config(labels=tuple(labels), label_thresholds=thresholds, text_rules=TextRules(9), architecture=None)
    encoded = Encoded([], [], [], unreadable=[False] * len(rows))
    return Outcomes(config, examples, answers_in(Output(config, encoded, probabilities)))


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


def test_labels_are_ranked_with_ties_in_their_own_order():
    probabilities = np.random.default_rng(0).choice([0, 1e-40, 1e-9, 0.25, 0.5, 1], (50, 77)).astype(np.float32)
    ranked = ranked_columns(probabilities, probabilities.argmax(axis=1).tolist())
    assert ranked.tolist() == (-probabilities).argsort(axis=1, kind="stable").tolist()


def test_certainty_is_the_score_with_one_rival_and_less_with_many():
    probabilities = np.array([[0.8, 0.2, 0, 0, 0], [0.8, 0.05, 0.05, 0.05, 0.05], [1, 0, 0, 0, 0]], np.float32)
    assert certainty_of(probabilities, [0, 0, 0]) == pytest.approx([0.8, 2 / 3, 1])
    assert confidence_of(probabilities[:, :2], (0.5, 0.1)) == pytest.approx([0.8 * 0.2, 0.8 * 0.95, 1])


def kept_at(target, truths):
    outcomes = outcomes_of([(truth, [score, 1 - score]) for score, each in truths.items() for truth in each])
    return outcomes.kept(threshold_for(outcomes, target)).sum()


@pytest.mark.parametrize(("target", "rows"), [(1, 100), (0.95, 100), (0.9, 200), (0.8, 200), (0.7, 300)])
def test_the_threshold_keeps_the_max_rows_that_reach_the_target_beyond_luck(target, rows):
    assert kept_at(target, {0.99: "a" * 100, 0.9: "b" * 10, 0.8: "a" * 90, 0.7: "ab" * 50, 0.6: "a" * 10}) == rows


def test_new_texts_usually_reach_the_target():
    random, reached = np.random.default_rng(0), 0
    for _ in range(50):
        scores = 1 - 0.5 * random.random(1000) ** 5  # A calibrated model, so a score is the chance of being right.
        outcomes = outcomes_of([("ab"[random.random() > score], [score, 1 - score]) for score in scores.tolist()])
        reached += scores[outcomes.kept(threshold_for(outcomes, 0.97))].mean() >= 0.97
    assert reached >= 40


def test_a_model_that_meets_its_target_still_gives_up_its_least_certain_texts():
    assert kept_at(0.9, {0.6 + step / 1000: "a" for step in range(300)}) == 294
    assert kept_at(0.9, {0.9: "a" * 300}) == 300


def test_a_few_lucky_rows_make_no_threshold():
    with pytest.raises(DataError, match="needs 10 held-out texts"):
        kept_at(0.9, {0.9: "a" * 9})
    with pytest.raises(DataError, match=r"the best is 75\.0%"):
        kept_at(0.9, {0.9: "a" * 9, 0.8: "bbb"})


def test_the_threshold_goes_no_lower_just_to_keep_a_mistake():
    assert kept_at(0.5, {0.9: "a" * 40, 0.7: "b", 0.6: "a"}) == 40


def answering(right, text=None):
    return outcomes_of([("a", [each, 1 - each]) for each in map(int, right)], text=text)


def test_the_paired_interval_is_agresti_and_mins():
    new, old = answering("1" * 80 + "0" * 20), answering("1" * 78 + "00" + "1" * 12 + "0" * 8)
    reach = 1.96 * (15 - 10**2 / 102) ** 0.5 / 102
    comparison = compare(new, old)
    assert comparison.difference_interval == pytest.approx((-10 / 102 - reach, -10 / 102 + reach))
    assert (comparison.difference, comparison.worse, compare(old, new).worse) == (pytest.approx(-0.1), True, False)


def test_copies_of_one_text_are_not_many_witnesses():
    new, old = answering("0" * 10 + "1" * 90), answering("1" * 100)
    assert compare(new, old).worse
    new.examples[:10] = [each._replace(text="again") for each in new.examples[:10]]
    assert not compare(new, old).worse


def test_equally_good_models_seldom_fail_the_gate():
    draws = np.random.default_rng(0).random((400, 2, 200)) < 0.9
    assert sum(bool(failures(answering(new), answering(old))) for new, old in draws) <= 16


def failures(new, old):
    return " ".join(reasons_to_fail(new.config, old.config, overall_scores(new), compare(new, old)))


def spam_filter(caught, spam=15, false_alarms=0):
    rows = [("b", [row >= caught, row < caught]) for row in range(spam)]
    return outcomes_of(rows + [("a", [row >= false_alarms, row < false_alarms]) for row in range(10_000)])


@pytest.mark.parametrize(
    ("old", "new", "collapsed"),
    [
        ((14,), (4,), True),
        ((3, 3), (0, 3), True),
        ((90, 100), (55, 100), True),
        ((14,), (14, 15, 25), True),
        ((14,), (11,), False),
        ((2, 3), (1, 3), False),
    ],
)
def test_a_rare_label_that_collapses_fails_the_gate(old, new, collapsed):
    new, old = spam_filter(*new), spam_filter(*old)
    assert not compare(new, old).worse
    assert ("label 'b' has collapsed" in failures(new, old)) is collapsed


def test_a_lower_score_on_too_few_rows_fails_and_says_how_many_would_do():
    assert not failures(answering("11111"), answering("11111"))
    reason = failures(answering("11110"), answering("11111"))
    enough = int(re.search(r"5 rows are too few.* about (\d+) rows", reason)[1])
    assert "beyond noise" in failures(answering("11110" * (enough // 5)), answering("11111" * (enough // 5)))


def test_a_change_in_the_kind_of_model_fails_the_gate():
    single, multi = (outcomes_of([("a", [0.9, 0.1])] * 50, thresholds=each) for each in (None, (0.5, 0.5)))
    assert "It is multi-label" in failures(multi, single)
    assert "the old one is multi-label" in failures(single, multi)


def test_a_rate_with_nothing_to_count_is_none():
    assert class_scores(outcomes_of([("a", [0, 1])])) == [
        ClassScores("a", 1, None, 0, 0),
        ClassScores("b", 0, 0, None, 0),
    ]


@pytest.mark.parametrize("right", ["1", "0000", "1111", "1101101"])
def test_with_one_label_a_row_the_headline_interval_is_that_of_accuracy(right):
    outcomes = answering(right)
    assert headline_interval(outcomes) == pytest.approx(overall_scores(outcomes).accuracy_interval)


def test_the_interval_of_micro_f1_usually_holds_the_true_value():
    random, held = np.random.default_rng(0), 0
    for _ in range(200):
        actual = random.random((60, 4)) < 0.5
        given = actual ^ (random.random((60, 4)) < 0.2)  # So the true micro-F1 is 0.8.
        rows = [(np.array(list("abcd"))[truth].tolist(), said) for truth, said in zip(actual, given, strict=True)]
        low, high = headline_interval(outcomes_of(rows, "abcd", (0.5,) * 4))
        held += low < 0.8 < high
    assert 180 <= held <= 198
