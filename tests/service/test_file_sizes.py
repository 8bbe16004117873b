"""A small file cannot take much memory or time: it is read in proportion to its rows, or refused."""

import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.model.test_formats import arrow, inline, sheet_of, write, zipped
from tests.service.test_score import rows_of
from tests.support import measured

pytestmark = pytest.mark.slow

MB = 10**6
UNPACKS, TOO_LONG = "more than 250 times its size", "over the limit of 16,000,000 characters"


def gzipped(start, repeated, megabytes):
    return gzip.compress(start.encode()) + gzip.compress(repeated.encode() * (MB // len(repeated))) * megabytes


def copies(text, rows):
    return pa.DictionaryArray.from_arrays(pa.repeat(pa.scalar(0, pa.int8()), rows), [text])


def labelled(texts):
    return {"text": texts, "label": copies("a", len(texts))}


def parquet(texts, **options):
    file = io.BytesIO()
    pq.write_table(pa.table(labelled(texts)), file, compression="zstd", store_schema=False, **options)
    return file.getvalue()


FILES = {
    "cell.csv.gz": (lambda: gzipped("label,text\na,", "x", 1000), UNPACKS),
    "rows.csv.gz": (lambda: gzipped("label,text\n", "a,b\n", 1000), UNPACKS),
    "blank.txt.gz": (lambda: gzipped("", "\n", 1000), UNPACKS),
    "cell.json.gz": (lambda: gzipped('[{"label": "a", "text": "', "x", 1000), UNPACKS),
    "class/a/1.txt.gz": (lambda: gzipped("", "x\n", 1000), TOO_LONG),
    "lines/a.txt.gz": (lambda: gzipped("", "\n", 1000), UNPACKS),
    "cell.zip": (lambda: zipped({"a.csv": "label,text\na," + "x" * 300 * MB}), UNPACKS),
    "cell.csv": (lambda: "label,text\na," + "word " * 40 * MB, TOO_LONG),
    "quoted.csv": (lambda: 'label,text\na,"' + ("word " * 20 + "\n") * 2 * MB + '"', TOO_LONG),
    "cell.txt": (lambda: "__label__a " + "word " * 40 * MB, TOO_LONG),
    "cell.jsonl": (lambda: json.dumps({"label": "a", "text": "word " * 40 * MB}), TOO_LONG),
    "columns.csv": (lambda: "label,text" + ",a" * 4 * MB, "100,000 columns"),
    "cell.xlsx": (lambda: sheet_of([(inline("x" * 300 * MB), inline("a"))]), UNPACKS),
    "shared.xlsx": (lambda: sheet_of([('<c t="s"><v>0</v></c>', inline("a"))] * 5000, ["x " * MB]), UNPACKS),
    "dictionary.parquet": (lambda: parquet(copies("x " * MB, 100_000)), UNPACKS),
    "rows.parquet": (lambda: parquet(copies("x", 100 * MB), row_group_size=50 * MB), UNPACKS),
    "list.parquet": (lambda: parquet(pa.ListArray.from_arrays([0, MB], copies("x" * MB, MB))), UNPACKS),
    "cell.parquet": (lambda: parquet(["x" * 100 * MB]), TOO_LONG),
    "dictionary.arrow": (lambda: arrow(labelled(copies("x " * MB, 100_000))), UNPACKS),
    "zstd.feather": (lambda: arrow(labelled(pa.repeat("x" * MB, 600)), compression="zstd"), UNPACKS),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_past_a_limit_is_refused(bundle, tmp_path, name):
    content, cause = FILES[name]
    file = write(tmp_path, {name: content()})
    for command in (["evaluate", bundle, file], ["score", file, "--model", bundle, "--out", tmp_path / "out.csv"]):
        result, megabytes = measured(*command, text=True)
        assert (result.returncode, cause in result.stderr) == (1, True), result.stderr[-1000:]
        assert megabytes < 1000
    (tmp_path / name).unlink()


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_rows_with_keys_of_their_own_do_not_become_a_vast_table(bundle, tmp_path, out):
    def score(row):
        file = write(tmp_path, {"in.jsonl": "\n".join(json.dumps({"text": "a"} | row(n)) for n in range(50_000))})
        return measured("score", file, "--model", bundle, "--out", tmp_path / out, text=True)

    assert "write .jsonl" in score(lambda n: {str(n): 1})[0].stderr
    result, megabytes = score(lambda n: {"inner": {str(n): 1}})
    assert (result.returncode, megabytes < 500, rows_of(tmp_path / out)[-1]["inner"]) == (0, True, '{"49999":1}')


@pytest.mark.parametrize("out", ["out.csv", "out.jsonl", "out.parquet"])
def test_a_very_wide_file_is_scored(bundle, tmp_path, out):
    file = write(tmp_path, {"in.csv": "a," * 30_000 + "text\n" + ("1," * 30_000 + "refund\n") * 3})
    result, megabytes = measured("score", file, "--model", bundle, "--out", tmp_path / out, text=True)
    assert ("3  billing" in result.stdout, megabytes < 1000) == (True, True), result.stderr


@pytest.mark.parametrize("name", ["in.csv", "in.jsonl", "in.parquet"])
def test_many_large_cells_are_scored_in_flat_memory(bundle, tmp_path, name):
    text, rows = "refund me " * MB, 40
    content = {
        "in.csv": lambda: "text,label\n" + f"{text},a\n" * rows,
        "in.jsonl": lambda: f'{{"text": "{text}"}}\n' * rows,
        "in.parquet": lambda: parquet(copies(text, rows)),
    }
    file = write(tmp_path, {name: content[name]()})
    result, megabytes = measured("score", file, "--model", bundle, "--out", tmp_path / "out.csv.gz", text=True)
    assert ("40 truncated" in result.stdout, megabytes < 600) == (True, True), (result.stderr, megabytes)
    file.unlink()
