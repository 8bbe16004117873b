"""Labels as people and their tools write them."""

import datetime
import io
import json
import logging

import numpy as np
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.model.test_data import parquet, workbook
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.errors import DataError

WRITERS = {
    "csv": lambda columns: pandas.DataFrame(columns).to_csv(index=False).encode(),
    "jsonl": lambda columns: "\n".join(map(json.dumps, pa.table(columns).to_pylist())).encode(),
    "parquet": parquet,
    "xlsx": lambda columns: workbook(data=pandas.DataFrame(columns).pipe(sheet_rows)),
}
A, B, BOTH = ("a",), ("b",), ("a", "b")


def sheet_rows(frame):
    rows = frame.astype(object).to_numpy(na_value=None).tolist()
    return [list(frame), *([str(cell) if isinstance(cell, list | dict) else cell for cell in row] for row in rows)]


@pytest.fixture
def labels(tmp_path):
    """Each row's labels, or None if it was left out, once these cells have been saved in some format."""

    def labels(cells, kind="csv", known=(), content=None, **options):
        columns = cells if isinstance(cells, dict) else {"label": cells}
        texts = [f"text {row}" for row in range(len(next(iter(columns.values()))))]
        (file := tmp_path / f"a.{kind}").write_bytes(content or WRITERS[kind]({"text": texts} | columns))
        found = {each.text: each.labels for each in read_labelled(file, ReadOptions(**options), False, known).examples}
        return list(map(found.get, texts))

    return labels


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1.0, None, 0.0, -2.0, 0.5], [("1",), None, ("0",), ("-2",), ("0.5",)]),
        ([True, False], [("true",), ("false",)]),
        (["1", "1.0", "TRUE", "True", "007", "NA", "#N/A"], [*[("1",)] * 2, *[("true",)] * 2, ("007",), ("NA",), None]),
        ([["a"], ["a", "b"], [], None], [A, BOTH, (), None]),
        ([["a"], ["b"]], [A, B]),
        ([[0], [0, 1], [2]], [("0",), ("0", "1"), ("2",)]),
        ([[1, 2], [0, 2]], [("1", "2"), ("0", "2")]),
        ([[0, 1, 0], [1, 0, 1], [0, 0, 0]], [("1",), ("0", "2"), ()]),
        ([[0.0, 1.0], [1.0, 0.0]], [("1",), ("0",)]),
        ([[True, True], [True, False]], [("0", "1"), ("0",)]),
        ([[-1, 1, 1], [1, -1, -1]], [("1", "2"), ("0",)]),
        ([{"a": 1, "b": 0}, {"a": 1, "b": 1}, {"a": 0, "b": 0}], [A, BOTH, ()]),
        ([{"a": True, "b": False}, {"a": False, "b": True}], [A, B]),
        ([{"a": 0.9, "b": 0.6}, {"a": 0.1, "b": 0.7}], [BOTH, B]),
        ([{"a": 0.4, "b": 0.3, "c": 0.3}, {"a": 0.0, "b": 0.8, "c": 0.2}], [A, B]),
    ],
    ids=str,
)
def test_a_data_set_has_the_same_labels_in_every_format(labels, kind, cells, expected):
    assert labels(cells, kind) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ['["a"]', '["a","b"]', "[]"],
        ["('a',)", "('a', 'b')", "()"],
        ["{'a'}", "{'a', 'b'}", "set()"],
        [str(np.array(each)) for each in (A, BOTH, ())],
        [str(list(np.array(each))) for each in (A, BOTH, ())],
        ["[u'a']", "['a'\n 'b']", "[ ]"],
        ["a", "['a', 'b', None]", "[]"],
        ["[a]", "[a, b]", "[]"],
        ["{a}", "{a,b}", "{}"],
        ["__label__a", "__label__a __label__b", "[]"],
        ['{"a": true}', '{"a": 1.0, "b": 1}', '{"a": 0, "b": null}'],
    ],
    ids=str,
)
def test_a_list_in_a_cell_is_read_whatever_wrote_it(labels, cells):
    assert labels(cells) == [A, BOTH, ()]


@pytest.mark.parametrize("kind", [int, float, bool])
@pytest.mark.parametrize("write", [str, tuple, list])
def test_numpy_vectors_are_read_by_position_and_that_is_said(labels, caplog, kind, write):
    assert labels([str(write(row)) for row in np.array([[0, 1, 0], [1, 0, 1]], kind)]) == [("1",), ("0", "2")]
    assert "3 labels, named by position" in caplog.text


def test_a_label_in_a_list_keeps_its_punctuation(labels):
    names = ("it's, ok", 'say "hi"', "[x]", "😀", "a: 1")
    assert labels([str(list(names)), json.dumps(names)]) == [names, names]


@pytest.mark.parametrize(
    "names",
    [
        ["C", "C#", "C++", "F#", "#1", "C#.NET"],
        ["1.0", "1.1", "1.10", "2.0"],
        ["[urgent]", "[low]", "(1)", "{x}"],
        ["[urgent]", "[later, maybe]", "normal"],
        ["billing|refund", "billing|invoice", "shipping|refund"],
        ["(0, 10]", "[10, 20)", "[2023-01]"],
        ["Home & Garden", "Home", "Sci/Tech", "very good", "good", "Food, drink"],
        ["test", "train", "None", "N/A", "-1", "+1", "1e3", "01", "1", "1.000"],
    ],
    ids=str,
)
def test_unusual_labels_are_kept_with_no_false_alarm(labels, caplog, names):
    caplog.set_level(logging.INFO)
    assert labels(names) == [(name,) for name in names]
    assert not caplog.text


@pytest.mark.parametrize("placeholder", ["nan", "NULL", "<NA>", "\\N", "-1", "unsup", "#WERT!"])
def test_a_label_that_may_mean_none_is_reported(labels, caplog, placeholder):
    assert labels(["0", "1", "2", placeholder])[-1] == (placeholder,)
    assert "(line 5) counts as a label; if it means that a row has none" in caplog.text


def test_empty_lists_that_are_taken_as_answers_are_reported(labels, caplog):
    caplog.set_level(logging.INFO)
    assert labels([["a", "b"], [], []], "jsonl") == [BOTH, (), ()]
    assert "no label applies on lines 2, 3" in caplog.text


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([{"a": 0.4, "b": 0.3, "c": 0.3}, {"a": 0.2, "b": 0.8, "c": 0.1}], [A, B]),  # An LLM's sums are rough.
        ([{"a": 0.3, "b": 0.1}, {"b": 0.6, "c": 0.2}], [A, B]),  # Only the likeliest are listed.
        ([{"a": 0.5, "b": 0.5}, {"a": 0.1, "b": 0.9}], [None, B]),
        ([{"a": 0.1, "b": 0.1}, {"a": 0.1, "b": 0.9}], [(), B]),
        ([{"a": 0.4, "b": 0.3}, {"a": 0.5, "b": 0.9}], [(), BOTH]),
    ],
    ids=str,
)
def test_probabilities_are_multi_label_only_if_rows_have_several_or_none(labels, kind, cells, expected):
    assert labels(cells, kind) == expected


def test_one_labels_probabilities_are_scaled_to_add_up_to_one(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(WRITERS["jsonl"]({"text": ["x"], "label": [{"a": 0.6, "b": 0.2}]}))
    [example] = read_labelled(tmp_path / "a.jsonl", ReadOptions()).examples
    assert example.probabilities == pytest.approx({"a": 0.75, "b": 0.25})


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(("prefix", "given"), [("probability_", ()), ("new_probability_", ()), ("is_", ("is_*",))])
def test_columns_with_a_prefix_are_named_without_it(labels, kind, prefix, given):
    columns = {f"{prefix}a": [0.9, None, 0.2], f"{prefix}b": [0.1, None, 0.8]}
    assert labels(columns, kind, label_columns=given) == [A, None, B]


def test_labels_are_found_after_many_rows_that_have_none(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "x"}\n' * 5000 + '{"text": "y", "label": "a"}')
    data = read_labelled(tmp_path / "a.jsonl", ReadOptions())
    assert ([each.labels for each in data.examples], len(data.unlabelled)) == ([A], 5000)


def test_dates_are_the_same_labels_in_a_sheet(labels):
    days = [datetime.date(2026, 1, day) for day in (1, 2)]
    assert labels(days, "xlsx") == labels(days, "parquet") == labels(days) == [("2026-01-01",), ("2026-01-02",)]


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize(("yes", "no"), [(1, 0), (1.0, 0.0), ("0,9", "0,1"), (True, False), ("Yes", "no")])
def test_each_label_may_have_a_column(labels, kind, yes, no):
    columns = {"a": [yes, no, yes, no, None, yes], "b": [no, yes, yes, no, None, None]}
    assert labels(columns, kind, label_columns=("A", "3")) == [A, B, BOTH, (), None, A]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ({"a": [1, 0], "b": [0, 4]}, {"label_columns": BOTH}, "line 3 has '4' for 'b'; give 0 or 1"),
        ({"a": [1, 0], "b": [0, 1]}, {}, "repeat it if there is a 0/1 column for each label"),
        (["[0, 1, 0]", "[1, 0, 0]", "[0, 1]"], {}, "line 4 does not have a list of 3 numbers"),
        (["[0, 1]", "[1, 0]", "[1, 1]", "[1]"], {}, "line 5 does not have a list of 2 numbers"),
        (["[0, 2, 0]", "[3, 0, 0]"], {}, "line 2 has '2' for '1'"),
        (["['a']", "['a', 'b"], {}, "line 3 has .* not a whole, flat list"),
        (["[['a', 0.9]]", "[{'b': 1}]"], {}, "line 2 has .* not a whole, flat list"),
        ([[{"label": "a", "score": 0.9}]], {"kind": "jsonl"}, "line 1 has lists or objects inside"),
        ({"label": ["a", "a"], "answer": ["accept", "reject"]}, {}, "Prodigy's layout.* not accepted on line 3"),
        ({f"{at}probability_{each}": [0.5] for at in ("", "new_") for each in "ab"}, {}, "one of 'probability_\\*'"),
        *(
            (["a", cell], {}, "line 3 has .* not a whole, flat list")
            for cell in ('{"choices": ["a", "b"]}', 'c("a", "b")', "tensor([0., 1.])", str(np.zeros(2000, int)))
        ),
        (["{'id': 1, 'name': 'a'}"], {}, "line 2 has 'a' for 'name'"),
    ],
)
def test_labels_that_cannot_be_read_are_named_by_line(labels, cells, options, message):
    with pytest.raises(DataError, match=message):
        labels(cells, **options)


@pytest.mark.parametrize("joined", ["a#b", "a|b", "a; b", "a,b", "a+b", "a/b", "a b"])
def test_labels_that_seem_joined_are_named_with_the_way_out(labels, caplog, joined):
    labels(["a", "b", joined, joined])
    assert f"(lines 4, 5) counts as one label; if it is several, pass --label-separator '{joined[1]}'" in caplog.text
    assert labels(["a", joined], label_separator=joined[1]) == [A, ("a", joined[-1])]


@pytest.mark.parametrize("cells", [["billing", "billing|urgent"], ["billing|late", "late|urgent"]], ids=str)
def test_a_label_that_never_stands_alone_is_noticed_too(labels, caplog, cells):
    labels(cells)
    assert "--label-separator '|'" in caplog.text


@pytest.mark.parametrize("twin", ["late  fee", "late fee\u200b"])
def test_labels_that_differ_invisibly_are_reported(labels, caplog, twin):
    labels(["late fee", twin])
    assert "(line 3) looks like 'late fee'" in caplog.text


def test_many_rows_of_zeros_are_answers_and_a_stray_one_is_not(labels):
    assert labels(["[1, 0]", "[0, 1]", "[0, 0]"]) == [("0",), ("1",), ()]
    assert labels(["[1, 0]", "[0, 1]", "[0, 0]"], known=("0", "1"))[-1] is None
    assert labels(["[1, 0]", "[0, 1]"] * 20 + ["[0, 0]"])[-1] is None


@pytest.mark.parametrize("between", [", ", ",", ";", "|", ""])
def test_punctuation_between_fasttext_labels_is_not_part_of_them(labels, caplog, between):
    content = f"__label__a text 0\n__label__a{between}__label__b text 1\n__label__C# text 2\n".encode()
    assert labels([None] * 3, "txt", content=content) == [A, BOTH, ("C#",)]
    assert "on line 2; put only a space between labels" in caplog.text


def test_a_text_with_two_labels_is_reported_by_line(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("text,label\nlate,a\nfine,b\nLate,b\nfine,b\n")
    assert len(read_labelled(tmp_path / "a.csv", ReadOptions()).examples) == 4
    assert [each.partition(": ")[2] for each in caplog.messages] == [
        "one text has different labels ('a', 'b') on lines 2, 4"
    ]


def test_a_parquet_map_is_an_object(labels):
    cells = pa.array([[("a", 1.0)], [("a", 1.0), ("b", 1.0)]], pa.map_(pa.string(), pa.float32()))
    assert labels(cells, "parquet") == [A, BOTH]


def with_class_names(cells, feature, texts=None):
    table, file = (
        pa.table({"text": texts or [f"text {row}" for row in range(len(cells))], "label": cells}),
        io.BytesIO(),
    )
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": feature}}})}
    pq.write_table(table.replace_schema_metadata(metadata), file)
    return file.getvalue()


NAMES = {"names": ["a", "b"], "_type": "ClassLabel"}


@pytest.mark.parametrize(
    ("cells", "feature", "known", "expected"),
    [
        ([1, 0, -1], NAMES, (), [B, A, None]),
        ([1, 0, -1], NAMES, BOTH, [B, A, None]),
        ([1, 0, -1], NAMES, ("-1", "0", "1"), [("1",), ("0",), None]),
        ([1, 0], {"names": ["1", "2"]}, ("1", "2"), [("2",), ("1",)]),
        ([1, 0], {"dtype": "int64", "_type": "Value"}, (), [("1",), ("0",)]),
        ([[0, 1], [1], []], {"feature": NAMES, "_type": "Sequence"}, (), [BOTH, B, ()]),
        ([[0, 1], [0, 1]], [NAMES], (), [BOTH, BOTH]),
        ([[0, 1], [0, 1]], [NAMES], ("0", "1"), [("0", "1")] * 2),
        ([[1, 1], [0, 1]], {"feature": NAMES, "_type": "List"}, (), [BOTH, B]),
    ],
)
def test_hugging_face_class_names_are_used_unless_the_model_has_the_numbers(labels, cells, feature, known, expected):
    assert labels(cells, "parquet", known, with_class_names(cells, feature)) == expected


@pytest.mark.parametrize(
    ("known", "cells", "expected"),
    [
        (("1.0", "0.0"), [1, 0, 2.0], ["1.0", "0.0", "2"]),
        (("TRUE", "FALSE"), [True, False], ["TRUE", "FALSE"]),
        (("0", "0.0"), ["0.0", "0"], ["0.0", "0"]),
        (("0.5", "1"), ["0.50", "1.00"], ["0.5", "1"]),
        (("1.1", "1.2"), ["1.1", "1.10"], ["1.1", "1.10"]),
        (("['a']", "['a', 'b']"), ["['a']", "['a', 'b']"], ["['a']", "['a', 'b']"]),
        (BOTH, ["[a]", "[b]"], ["a", "b"]),
    ],
)
def test_a_models_own_spelling_is_matched(labels, known, cells, expected):
    assert labels(cells, known=known) == [(each,) for each in expected]
