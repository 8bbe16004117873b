import gzip
import io
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from textcnn_model.data.formats import Part, open_table
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.errors import DataError

CLEAN = [("good, really", "NA"), ("café", "007"), ("fine", "NA"), ("bad", "007")]
BODY = '"good, really",NA\ncafé,007\nfine,NA\nbad,007\n'
CSV = "text,label\n" + BODY
JSON_LINES = "".join(f'{{"text": "{text}", "label": "{label}"}}\n' for text, label in CLEAN)


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return [
            (example.text, *example.labels)
            for example in read_labelled(tmp_path / name, ReadOptions(**options)).examples
        ]

    return read


def parquet(columns):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), file)
    return file.getvalue()


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
            if row and row[-1] == 7:
                sheet.cell(sheet.max_row, len(row)).number_format = "000"
    book.save(file)
    return file.getvalue()


RECORDS = [{"text": text, "label": label} for text, label in CLEAN]
COLUMNS = {"text": [text for text, _ in CLEAN], "label": [label for _, label in CLEAN]}
SHEET = [("Text", "Label"), *CLEAN]
SAME_AS_CLEAN = {
    "array.json": json.dumps(RECORDS, indent=2),
    "array.jsonl": json.dumps(RECORDS),
    "lines.json": JSON_LINES,
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}, indent=2),
    "columns.json": json.dumps(COLUMNS),
    "pandas.json": json.dumps({name: dict(enumerate(cells)) for name, cells in COLUMNS.items()}),
    "clean.parquet": parquet(COLUMNS),
    "zipped.parquet.gz": gzip.compress(parquet(COLUMNS)),
    "pandas.parquet.gzip": parquet(COLUMNS),
    "clean.xlsx": workbook(data=SHEET),
    "untidy.xlsx": workbook(notes=[["Read me"]], data=[["Tickets"], [], *SHEET[:-1], [], ["bad", 7]]),
    "fasttext.train": "".join(f"__label__{label} {text}\n" for text, label in CLEAN),
    "fasttext-by-pandas.txt": "".join(f'__label__{label},"{text}"\n' for text, label in CLEAN),
    "fasttext.tsv": "".join(f"__label__{label}\t{text}\n" for text, label in CLEAN),
    "tabs.txt": "".join(f"{text}\t{label}\n" for text, label in CLEAN),
    "commas.txt": CSV,
    "quoted-header.txt": 'Tickets\n"text","label"\n' + BODY,
    "title-with-a-usual-name.csv": "Category,Support tickets\n" + CSV,
    "joined-with-boms.csv": "\ufeff" + CSV.replace("fine", "\ufefftext,label\nfine"),
    "nan.jsonl": JSON_LINES.replace("}", ', "score": NaN}'),
    "side-note.xlsx": workbook(data=[*SHEET[:-1], ["bad", "007", None, "check this"]]),
    "clean.csv": CSV,
    "zipped.CSV.gz": gzip.compress(CSV.encode()),
    "bom.csv": "\ufeff" + CSV,
    "crlf.csv": CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r"),
    "blank-rows.csv": "\n" + CSV.replace("\n", "\n,\n\n"),
    "title.csv": "Tickets for March\n\n" + CSV,
    "padded-title.csv": "Tickets,\nExported,Monday\n" + CSV,
    "no-header.csv": BODY,
    "title-and-no-header.csv": "Tickets\n" + BODY,
    "other-names.csv": " Review , Sentiment\n" + BODY,
    "joined.csv": CSV.replace("fine", "text,label\nfine"),
    "trailing-commas.csv": "text,label\n" + BODY.replace("\n", ",,\n"),
    "spaced-labels.csv": CSV.replace("fine,NA", "fine, NA "),
    "semicolons.csv": "sep=;\ntext;label\n" + "".join(f"{text};{label}\n" for text, label in CLEAN),
    "label-first.tsv": "".join(f"{label}\t{text}\n" for text, label in CLEAN),
    "clean.jsonl": JSON_LINES,
    "zipped.jsonl.gz": gzip.compress(JSON_LINES.encode()),
    "windows.jsonl": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
}


@pytest.mark.parametrize("name", SAME_AS_CLEAN)
def test_files_as_people_save_them_read_like_a_clean_one(read, name):
    assert read(name, SAME_AS_CLEAN[name]) == CLEAN


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for_and_then_read(read, encoding):
    with pytest.raises(DataError, match=r"line \d is not UTF-8.*--encoding"):
        read("a.csv", CSV.encode(encoding))
    assert read("a.csv", CSV.encode(encoding), encoding=encoding) == CLEAN


def test_a_bad_byte_far_into_a_file_is_found_by_line(read):
    with pytest.raises(DataError, match="line 5002 "):
        read("a.csv", b"text,label\n" + b"some text,a\n" * 5000 + b"caf\xe9,b\n")


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.tsv", "\t")])
def test_quoted_line_breaks_and_huge_cells_are_kept(read, name, separator):
    huge = "word " * 60_000
    content = f'label|text\na|"one\n\n""two"""\nb|{huge}\n'.replace("|", separator)
    assert read(name, content) == [('one\n\n"two"', "a"), (huge, "b")]


def test_quote_marks_in_a_tsv_never_merge_rows(read):
    rows = [('"opens', "a"), ("between", "b"), ('closes"', "a")]
    assert read("a.tsv", "text\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in rows)) == rows


def test_a_first_label_that_looks_like_a_column_name_is_data(read):
    rows = [("why?", "question"), ("no", "answer"), ("how?", "question"), ("yes", "answer")]
    assert read("a.csv", "".join(f"{text},{label}\n" for text, label in rows)) == rows


def test_columns_are_given_by_name_in_any_case_or_by_position(read):
    assert read("a.csv", "Satz,Art\n" + BODY, text_columns=("satz",), label_columns=("ART",)) == CLEAN
    assert read("a.csv", "Satz,Art\n" + BODY, text_columns=("1",), label_columns=("2",), header=True) == CLEAN
    assert read("a.csv", "1,x,a\n2,y,a\n", text_columns=("2",), label_columns=("3",)) == [("x", "a"), ("y", "a")]


def test_json_labels_of_any_type_become_strings(read):
    content = "".join(f'{{"text": "x", "label": {label}}}\n' for label in ('"007"', "1", "1.0", "true"))
    assert [label for _, label in read("a.jsonl", content)] == ["007", "1", "1", "true"]


def test_a_sheet_is_chosen_by_name(read):
    assert read("a.xlsx", workbook(may=SHEET[:2], june=SHEET), sheet="June") == CLEAN


def test_plain_lines_are_texts_whatever_they_hold(tmp_path):
    lines = ['one, "two', "", "three; four"]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    table = open_table(Part(tmp_path / "a.txt", tmp_path), ReadOptions())
    assert (table.columns, [text for chunk in table.chunks() for text in chunk.values("text")]) == (["text"], lines)


@pytest.mark.parametrize(
    "files",
    [
        {"NA/1.txt": "good\n", "NA/2.txt": "fine", "007/1.txt": "bad", "007/.DS_Store": "", "README": "Hello"},
        {"NA.txt": "good\n\nfine\n", "007.txt": "bad\n", "README.txt": "Hello"},
    ],
)
def test_a_folder_is_read_by_class(tmp_path, files):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    rows = [(example.text, *example.labels) for example in read_labelled(tmp_path, ReadOptions()).examples]
    assert rows == [("bad", "007"), ("good", "NA"), ("fine", "NA")]


def test_a_folder_of_splits_is_not_taken_for_classes(tmp_path):
    (tmp_path / "train" / "spam").mkdir(parents=True)
    with pytest.raises(DataError, match="train/spam is a folder"):
        read_labelled(tmp_path, ReadOptions())


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.jsonl", '{"text": "x", "labels": ["a", "b"]}\n{"text": "y", "labels": ["b"]}', {}),
        ("a.parquet", parquet({"text": ["x", "y"], "labels": [["a", "b"], ["b"]]}), {}),
        ("a.txt", "__label__a __label__b x\ny __label__b\n", {}),
        ("a.csv", "text,labels\nx,a | b\ny,b\n", {"label_separator": "|"}),
    ],
    ids=["jsonl", "parquet", "fasttext", "csv"],
)
def test_a_row_may_have_several_labels(read, name, content, options):
    assert read(name, content, **options) == [("x", "a", "b"), ("y", "b")]


@pytest.mark.parametrize(
    ("rows", "note"),
    [("z,a|b\n", "--label-separator '|'"), ('"opens,a\nbetween,b\ncloses",a\n', "line 4 seems to hold other rows")],
)
def test_rows_that_were_probably_meant_otherwise_are_reported(read, caplog, rows, note):
    read("a.csv", "text,label\nx,a\ny,b\n" + rows)
    assert note in caplog.text


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ('text|label|year\n"opens|a|2020\ncloses"|b|2020\nx|a|2020\n', "line 2 seems to hold other rows"),
        ("label,text,\na,one, two\nb,three,\n", "past the last named column on line 2"),
        ("Nachricht,Spam\nx,Spam\ny,Ham\nz,Ham\n", "Line 1 is read as data"),
    ],
)
def test_a_reading_that_could_be_wrong_is_never_silent(read, caplog, content, note):
    read("a.csv", content)
    assert note in caplog.text


def test_a_quoted_tsv_cell_may_hold_tabs_and_line_breaks(read):
    content = 'label\ttext\na\t"Error\n\tat one\nat two"\nb\t"say ""hi"""\n'
    assert read("a.tsv", content) == [("Error\n\tat one\nat two", "a"), ('say "hi"', "b")]


def test_a_comma_in_every_text_does_not_make_it_the_separator(read):
    rows = [(f"Hallo, Paket {number}", "ab"[number % 2]) for number in range(6)]
    assert read("a.csv", "".join(f"{label};{text}\n" for text, label in rows)) == rows


def test_a_first_text_that_looks_like_a_column_name_is_data(read):
    assert len(read("a.csv", "feedback,a\nx,b\ny,a\nz,b\n")) == 4


def test_the_numbers_that_pandas_gives_columns_are_a_header(read):
    assert read("a.csv", "0,1\nx,1\ny,0\n", text_columns=("0",), label_columns=("1",)) == [("x", "1"), ("y", "0")]


def test_an_empty_list_is_an_answer_only_for_a_multi_label_model(tmp_path):
    (tmp_path / "a.json").write_text('[{"text": "x", "labels": ["a"]}, {"text": "y", "labels": []}]')
    assert [len(read_labelled(tmp_path / "a.json", ReadOptions(), each).examples) for each in (False, True)] == [1, 2]


def test_labels_that_look_alike_are_reported_by_name_and_line(read, caplog):
    assert len(read("a.csv", "text,label\na,spam\nb,Spam.\nc,spam\n")) == 3
    assert "'Spam.' (line 3) looks like 'spam'" in caplog.text


def test_rows_without_a_label_are_reported_by_line(read, caplog):
    assert read("a.csv", 'text,label\n"two\nlines",a\nnone,\nshort\n') == [("two\nlines", "a")]
    assert "no label on lines 4, 5" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "", {}, "empty"),
        ("a.csv", "text,label\n", {}, "no row has a label"),
        ("a.csv", "text,label\n,a\n,b\n", {}, "no row has a text"),
        ("a.csv", "Satz,Art\n" + BODY, {}, "'Satz', 'Art'.*--text-column"),
        ("a.csv", "subject,body,label\na,b,c\n", {}, "'subject', 'body', 'label'.*--text-column"),
        ("a.csv", CSV, {"label_columns": ("team",)}, "no column 'team'"),
        ("a.csv", "Satz,Art\n" + BODY, {"text_columns": ("1",), "label_columns": ("2",)}, "line 1.*--no-header"),
        ("a.csv", CSV + "one, two,NA\n", {}, "line 6 has 3 cells"),
        ("a.csv", CSV + '"never closed,NA\nnext,NA\n', {}, "line 6 has a quote mark"),
        ("a.csv", CSV, {"encoding": "nope"}, "not an encoding"),
        ("a.jsonl", JSON_LINES + '{"text": \n', {}, "line 5 is not a JSON object"),
        ("a.jsonl", '{"text": {"a": 1}, "label": "x"}', {}, "record 1 has a dict"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-12], {}, "a.csv.gz"),
        ("a.json", '[\n{"text": "a"},\n]', {}, "line [23]"),
        ("a.json", '[{"text": "\\ud800", "label": "a"}]', {}, "record 1.*Unicode"),
        ("a.parquet", CSV, {}, "not a whole Parquet file"),
        ("a.xlsx", CSV, {}, "not an .xlsx workbook"),
        ("a.xlsx", workbook(may=SHEET, june=SHEET), {}, "'may', 'june' with --sheet"),
        ("a.txt", "just\nlines\n", {}, "which column holds the labels"),
        ("a.pdf", CSV, {}, r"\.csv"),
    ],
    ids=lambda value: repr(value)[:24] if isinstance(value, str) else "",
)
def test_an_unclear_file_gets_a_message_with_the_cause(read, name, content, options, message):
    with pytest.raises(DataError, match=message):
        read(name, content, **options)
