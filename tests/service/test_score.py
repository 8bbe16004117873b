"""What `score` reads and writes."""

import csv
import datetime
import decimal
import gzip
import io
import json
import os
import pty
import subprocess
import termios
from contextlib import suppress

import openpyxl
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.model.test_formats import arrow, inline, sheet_of, zipped
from tests.support import TEXTCNN, TICKETS, invoke, textcnn

OURS = ["predicted_label", "predicted_score", "abstained", "model_version", "prediction_error"]


def rows_of(file):
    if file.suffix == ".parquet":
        return pq.read_table(file).to_pylist()
    text = (gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()).decode()
    if ".jsonl" in file.suffixes:
        return [json.loads(line) for line in text.split("\n")[:-1]]
    return list(csv.DictReader(io.StringIO(text, newline=""), delimiter="\t" if ".tsv" in file.suffixes else ","))


def theirs(rows):
    return [{name: value for name, value in row.items() if name not in OURS} for row in rows]


@pytest.fixture
def score(bundle, tmp_path):
    """Write these files, score them, and return the output's rows."""

    def run(files, out="out.jsonl", *options):
        for name, content in files.items():
            if content is not None:
                (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        inputs = [tmp_path / name for name in files]
        run.result = invoke("score", *inputs, "--model", bundle, "--out", tmp_path / out, *options)
        return rows_of(tmp_path / out) if run.result.exit_code == 0 else run.result.stderr

    return run


@pytest.mark.parametrize("out", ["out.csv", "out.tsv.gz", "out.jsonl", "out.jsonl.gz", "out.parquet"])
def test_every_row_and_cell_comes_out_in_order_with_its_prediction(score, classifier, tmp_path, out):
    texts = ["refund me", "", '  a "late",\r\nparcel\t', "NA", "café 😀"] * 2000
    rows = [{"id": f"{number:06}", "text": text, " note": "" if text else " x"} for number, text in enumerate(texts)]
    rows[1] = dict.fromkeys(rows[1], "")
    with (tmp_path / "in.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file).writerows([list(rows[0]), *(row.values() for row in rows)])
    scored, expected = score({"in.csv": None}, out), classifier.predict(texts)
    assert theirs(scored) == rows
    assert list(scored[0])[3:] == OURS
    assert [row["predicted_label"] for row in scored] == [each.label for each in expected]
    assert [float(row["predicted_score"]) for row in scored] == pytest.approx(
        [each.score for each in expected], abs=1e-6
    )
    assert [row["abstained"] in (True, "true") for row in scored] == [not text for text in texts]
    assert "10,000 rows" in score.result.stdout
    assert "0 errors, 2,000 abstained" in score.result.stdout
    assert sorted(each.name for each in tmp_path.iterdir()) == ["in.csv", out]


def test_a_server_gives_the_same_rows(score, server, tmp_path):
    local = score({"in.csv": TICKETS.read_text()}, "out.jsonl", "--probabilities", "--top-k=2")
    options = ["--url", server.base_url, "--out", tmp_path / "remote.jsonl", "--probabilities", "--top-k=2"]
    assert invoke("score", tmp_path / "in.csv", *options).exit_code == 0
    assert rows_of(tmp_path / "remote.jsonl") == [pytest.approx(row, abs=1e-6) for row in local]
    first = local[0]
    assert first["top_1_score"] == first["predicted_score"] == first[f"probability_{first['top_1_label']}"]
    assert first["top_2_score"] == sorted(value for name, value in first.items() if name.startswith("prob"))[-2]


JSON_LINES = [
    '{"text": "refund", "n": 1.10, "big": 123456789012345678901234567890, "tags": [{"a": 1}]}',
    '{"n": NaN, "text": "parcel"}',
    '{"text": "cut off, ',
    "[1]",
    "{}",
    '{"text": null}',
    '{"text": ["a"]}',
    '{"text": "half \\ud83d"}',
    '{"text": 42}',
]


@pytest.mark.parametrize("out", ["out.jsonl", "out.csv", "out.parquet"])
def test_a_bad_row_gets_its_reason_and_the_job_goes_on(score, out):
    scored = score({"in.jsonl": "\r\n".join(JSON_LINES).encode() + b'\n\n{"text": "caf\xc3\n'}, out)
    reasons = [None, None, "line 3 is not a JSON", "line 4", "no text", "no text", "a list", "Unicode", None, "line 11"]
    for row, reason in zip(scored, reasons, strict=True):
        assert reason in row["prediction_error"] if reason else not row["prediction_error"]
        assert bool(row["predicted_label"]) == (reason is None)
    assert "7 errors" in score.result.stdout
    assert str(scored[0]["big"]) == "123456789012345678901234567890"


def test_json_lines_keep_their_spelling(score, tmp_path):
    score({"in.jsonl": "\n".join(JSON_LINES[:2])})
    for before, after in zip(JSON_LINES, (tmp_path / "out.jsonl").read_text().splitlines(), strict=False):
        assert after.startswith(before[:-1] + ",")


def test_a_ragged_csv_row_is_marked_and_keeps_its_place(score):
    scored = score({"in.csv": "id,text\n1,late, again\n2\n3,refund\n"})
    assert ["' again'" in scored[0]["prediction_error"], scored[1]["prediction_error"]] == [True, "the row has no text"]
    assert scored[2]["predicted_label"] == "billing"


def test_a_field_or_a_type_that_comes_late_in_a_file_is_not_lost(score):
    rows = [{"text": "a", "n": 1, "mixed": 1, "nested": {"a": 1}}] * 5000
    rows += [{"text": "a", "n": 0.5, "mixed": "007", "nested": {"b": [True]}, "late": 7}]
    scored = theirs(score({"in.jsonl": "\n".join(map(json.dumps, rows))}, "out.parquet"))
    assert scored[0] == {"text": "a", "n": 1, "mixed": "1", "nested": {"a": 1, "b": None}, "late": None}
    assert scored[-1] == rows[-1] | {"nested": {"a": None, "b": [True]}}
    assert score({"in.jsonl": None}, "out.csv")[-1]["late"] == "7"


TYPED = pa.table(
    {
        "text": pa.array(["refund", None], pa.large_string()),
        "small": pa.array([-1, None], pa.int8()),
        "share": pa.array([0.1, None], pa.float32()),
        "when": pa.array([1_700_000_000_123_456_789, None], pa.timestamp("ns", "UTC")),
        "day": [datetime.date(2026, 1, 2), None],
        "price": [decimal.Decimal("-1.10"), None],
        "kind": pa.array(["=a", "b"]).dictionary_encode(),
        "list": [[1, 2], []],
        "raw": [b"\xff", None],
    },
    metadata={"note": "kept"},
)


def test_parquet_keeps_its_types(score, tmp_path):
    pq.write_table(TYPED, tmp_path / "in.parquet", row_group_size=1)
    score({"in.parquet": None}, "out.parquet")
    out = pq.read_table(tmp_path / "out.parquet")
    assert out.drop_columns(OURS).equals(pq.read_table(tmp_path / "in.parquet"))
    assert out.schema.metadata[b"note"] == b"kept"
    as_json = ["refund", -1, 0.1, "2023-11-14T22:13:20.123456789Z", "2026-01-02", -1.1, "=a", [1, 2], "/w=="]
    assert list(theirs(score({"in.parquet": None}))[0].values()) == as_json
    as_csv = ["refund", "-1", "0.1", *as_json[3:5], "-1.10", "'=a", "[1,2]", "/w=="]
    assert list(theirs(score({"in.parquet": None}, "out.csv"))[0].values()) == as_csv


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("in.csv", "id,text,channel,field\n1,a,email,topic\n2,b,chat,x\n   \n", ["a", "b"]),
        ("in.csv", ",text\n0,a\n1,b\n", ["a", "b"]),
        ("in.csv", "text\n" + "a\n" * 300 + 'b\tc\n""\n', [*"a" * 300, "b\tc", ""]),
        ("in.csv", "text\n" + "a\n" * 1000 + "text\n", [*"a" * 1000, "text"]),
        ("in.csv", 'id, text\n1, a\n2,"b, c"\n', ["a", "b, c"]),
        ("in.txt", "Email, phone or post\nlate, again\nrefund\n", ["Email, phone or post", "late, again", "refund"]),
        ("in.jsonl", '{"text": null, "items": [{"text": "a"}, {"text": "b"}]}', [None]),
    ],
    ids=[
        "cells like names",
        "pandas index",
        "one column",
        "a text like the name",
        "spaced out",
        "lines with commas",
        "one nested row",
    ],
)
def test_a_file_with_no_labels_keeps_its_rows(score, name, content, texts):
    assert [row["text"] for row in score({name: content})] == texts


def test_what_pandas_and_spark_write_survives(score, tmp_path):
    (tmp_path / "set").mkdir()
    for part in range(3):
        columns = {"kind": pandas.Categorical([f"{part} {row}" for row in range(100)]), "text": "a"}
        frame = pandas.DataFrame(columns, pandas.RangeIndex(100 * part, 100 * part + 100, name="id"))
        frame.to_parquet(tmp_path / "set" / f"{part}.parquet")
    assert [(row["id"], row["kind"]) for row in score({"set": None}, "out.parquet")][-1] == (299, "2 99")
    assert "overlaps the input" in score({"set": None}, "set/out.parquet")
    forever = pa.table({"text": ["a"], "until": [datetime.datetime(9999, 12, 31)]})
    pq.write_table(forever, tmp_path / "spark.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert score({"spark.parquet": None})[0]["until"] == "9999-12-31T00:00:00"
    pq.write_table(
        pa.table({"text": ["a"], "at": pa.array([[1000]], pa.list_(pa.timestamp("ns")))}), tmp_path / "ns.parquet"
    )
    assert score({"ns.parquet": None}, "ns.jsonl")[0]["at"] == ["1970-01-01T00:00:00.000001"]


def test_a_workbook_keeps_its_types(score, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Report"], ["n", "Message", "when"], [1, "refund", datetime.datetime(2026, 1, 2)], [2.5, None, None]):
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    scored = score({"in.xlsx": None}, "out.parquet")
    assert theirs(scored)[0] == {"n": 1, "Message": "refund", "when": datetime.datetime(2026, 1, 2)}
    assert [row["abstained"] for row in scored] == [False, True]


def test_several_files_of_any_kind_make_one_output(score, tmp_path):
    (tmp_path / "classes" / "bug").mkdir(parents=True)
    (tmp_path / "classes" / "bug" / "1.txt").write_text("e")
    (tmp_path / "set" / "day=2").mkdir(parents=True)
    pq.write_table(pa.table({"text": ["f"]}), tmp_path / "set" / "day=2" / "0.parquet")
    files = {"a.txt": "a\n\n", "b.json": '[{"text": "b", "id": 1}]', "c.txt": "__label__x c", "empty.jsonl": ""}
    files |= {"d.csv.gz": gzip.compress(b"id;text\n2;d\n"), "classes": None, "set": None}
    assert [list(row.values()) for row in theirs(score(files, "out.csv"))] == [
        ["a", "", "", ""],
        ["", "", "", ""],
        ["b", "1", "", ""],
        ["c", "", "x", ""],
        ["d", "2", "", ""],
        ["e", "", "bug", ""],
        ["f", "", "", "2"],
    ]


@pytest.mark.parametrize("out", ["out.csv", "out.jsonl", "out.parquet"])
@pytest.mark.parametrize("content", ["", "id,text\n"])
def test_a_file_with_no_rows_gives_one_with_none(score, out, content):
    assert score({"in.csv": content}, out) == []


@pytest.mark.parametrize(
    "piped",
    [
        b"id,text\n1,refund\n",
        b'{"text": "refund"}\n',
        b"refund",
        gzip.compress(b'[ {"text": "refund"} ]'),
        arrow({"text": ["refund"]}, pa.ipc.new_stream),
        zipped({"a.csv": "text\nrefund"}),
        sheet_of([(inline("refund"), "")]),
    ],
    ids=range(7),
)
def test_standard_input(bundle, tmp_path, piped):
    result = textcnn("score", "-", "--model", bundle, "--out", tmp_path / "out.csv", input=piped)
    assert [row["predicted_label"] for row in rows_of(tmp_path / "out.csv")] == ["billing"], result.stderr
    assert b"Scoring" not in result.stderr


def test_a_terminal_gets_a_progress_bar_with_a_total(bundle, tmp_path):
    ours, its = pty.openpty()
    termios.tcsetwinsize(its, (24, 100))
    subprocess.run([*TEXTCNN, "score", TICKETS, "--model", bundle, "--out", tmp_path / "o.csv"], stderr=its, check=True)
    os.close(its)
    shown = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while block := terminal.read(4096):
            shown += block
    assert b"/121 [00:00<" in shown


def test_formulas_stay_text_and_numbers_stay_numbers(score):
    risky, safe = ["=1+1", "+cmd", "-2+3", "@sum", "\t=1", "  =1"], ["-5", "+1.5e-3", "-1,234.5%", "-", "a=b", "'x"]
    lines = "\n".join(json.dumps({"text": cell, "=name": cell}) for cell in risky + safe)
    scored = score({"in.jsonl": lines}, "out.csv")
    assert [row["'=name"] for row in scored] == [f"'{cell}" for cell in risky] + safe
    assert "13 cells got a ' in front" in score.result.stdout
    for out, *options in (["out.jsonl"], ["raw.csv", "--no-escape-formulas"]):
        assert [row["=name"] for row in score({"in.jsonl": None}, out, *options)] == risky + safe
        assert "cells got" not in score.result.stdout


PHONES = "text,@phone\n- refund,+44 20 7946 0958\n"


@pytest.mark.parametrize("link", [None, "symlink_to", "hardlink_to"])
@pytest.mark.parametrize(("source", "out"), [("in.csv", "link.csv"), ("link.csv", "in.csv")])
def test_the_only_copy_of_an_input_keeps_its_cells(score, tmp_path, link, source, out):
    (tmp_path / "in.csv").write_text(PHONES)
    if link:
        getattr(tmp_path / "link.csv", link)(tmp_path / "in.csv")
    files = {source if link else "in.csv": None, "other.csv": "text\n=1+1\n"}
    own, other = theirs(score(files, out if link else "in.csv", "--overwrite"))
    assert (own, other["text"]) == ({"text": "- refund", "@phone": "+44 20 7946 0958"}, "'=1+1")


@pytest.mark.parametrize(("name", "pack"), [("in.csv", bytes), ("in.csv.gz", gzip.compress)])
def test_an_input_that_is_piped_over_itself_keeps_its_cells(bundle, tmp_path, name, pack):
    (out := tmp_path / name).write_bytes(pack(PHONES.encode()))
    textcnn("score", "-", "--model", bundle, "--out", out, "--overwrite", input=PHONES.encode(), check=True)
    assert theirs(rows_of(out)) == [{"text": "- refund", "@phone": "+44 20 7946 0958"}]


def test_a_private_output_is_private_while_it_is_written(score, tmp_path):
    (tmp_path / "out.csv").touch(0o600)
    assert "quote mark" in score(
        {"in.csv": "id,text\n" + "1,a\n" * 9000 + '2,"open'}, "out.csv", "--overwrite", "--jobs=1"
    )
    assert (tmp_path / ".out.csv.partial").stat().st_mode & 0o077 == 0


def test_a_workbooks_escapes_errors_and_formulas(score):
    texts = [inline("a_x000D_b"), '<c t="e"><v>#NAME?</v></c>', "<c><f>A2</f></c>"]
    scored = score({"in.xlsx": sheet_of([(text, '<c t="e"><v>#N/A</v></c>') for text in texts])}, "out.parquet")
    assert theirs(scored) == [{"Text": text, "Label": "#N/A"} for text in ("a\rb", "#NAME?", "=A2")]
    assert [str(row["prediction_error"])[:21] for row in scored] == [
        "None",
        "the row has no text",
        "the row has a formula",
    ]


def test_rows_that_stray_quote_marks_joined_are_reported(score, caplog):
    score({"in.csv": 'id,text\n1,"Hi,\nall"\n2,"opens\n3,between\n4,closes"\n'})
    assert "The text on line 4 seems to hold other rows" in caplog.text


@pytest.mark.parametrize("out", ["out.jsonl", "out.csv", "out.parquet"])
def test_deep_json_is_kept_or_marked(score, out):
    nested = {depth: '{"a":[' * (depth // 2) + "]}" * (depth // 2) for depth in (200, 900, 100_000)}
    lines = "\n".join(f'{{"text": "refund", "deep": {each}}}' for each in nested.values())
    first, *deeper = score({"in.jsonl": lines}, out, "--jobs=2")
    assert (first["predicted_label"], first["deep"] in (nested[200], json.loads(nested[200]))) == ("billing", True)
    assert [row["prediction_error"][:6] for row in deeper] == ["line 2", "line 3"]


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_our_own_columns_are_never_duplicated_or_silently_replaced(score, kind):
    once = score({"in.csv": "text\nrefund\n"}, f"once.{kind}")
    assert "--replace-columns" in score({f"once.{kind}": None}, f"twice.{kind}")
    assert score({f"once.{kind}": None}, f"twice.{kind}", "--replace-columns") == once
    [both] = score({f"once.{kind}": None}, f"both.{kind}", "--prefix", "new_")
    assert list(both) == ["text", *OURS, *(f"new_{name}" for name in OURS)]


def test_columns_with_one_name_are_all_kept(score, tmp_path):
    assert theirs(score({"in.csv": "a,text,a\n1,x,2\n"})) == [{"a": "1", "text": "x", "a_2": "2"}]
    score({"in.csv": None}, "out.csv")
    assert (tmp_path / "out.csv").read_text().startswith('"a","text","a",')


def test_nothing_is_overwritten_without_being_asked(score, tmp_path):
    assert "--overwrite" in score({"in.csv": "text\nrefund\n"}, "in.csv")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["text\nrefund\n"]
    assert score({"in.csv": None}, "in.csv", "--overwrite")[0]["predicted_label"] == "billing"


@pytest.mark.parametrize(
    ("files", "out", "cause"),
    [
        ({"in.csv": "a,b\n1,2\n"}, "out.csv", "--text-column"),
        ({"in.csv": "text\na\n"}, "out.xlsx", "should end in"),
        ({"missing.csv": None}, "out.csv", "No such file"),
        ({"in.parquet": "text"}, "out.csv", "not a whole Parquet"),
        ({"a.csv": "text,n\na,1\n", "b.jsonl": '{"text": "a", "n": 1}'}, "out.parquet", "'n' is int64 and string"),
    ],
)
def test_a_job_that_cannot_run_says_why_and_leaves_nothing(score, tmp_path, files, out, cause):
    assert cause in score(files, out).splitlines()[-1]
    assert {each.name for each in tmp_path.iterdir()} <= set(files)
