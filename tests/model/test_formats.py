"""Workbooks, Arrow, archives, folders and other tools' layouts."""

import gzip
import io
import json
import re
import sys
import tarfile
import zipfile

import pyarrow as pa
import pytest

from tests.model.test_data import BODY, CLEAN, COLUMNS, CSV, JSON_LINES, RECORDS, SHEET, parquet, workbook
from tests.support import run
from textcnn_model.data.labelled import read_labelled, read_texts
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.errors import DataError


def arrow(columns, new=pa.ipc.new_file, compression=None):
    table, file = pa.table(columns), io.BytesIO()
    with new(file, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table)
    return file.getvalue()


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred():
    with tarfile.open(mode="w:gz", fileobj=(file := io.BytesIO())) as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))
    return file.getvalue()


def sheet_of(cells, shared=()):
    """A workbook as Excel writes it, with a header and then a row for each two cells' XML."""
    with zipfile.ZipFile(io.BytesIO(workbook(data=SHEET[:1]))) as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
    rows = "".join(f"<row>{text}{label}</row>" for text, label in cells)
    files["xl/worksheets/sheet2.xml"] = files["xl/worksheets/sheet2.xml"].replace("</sheetData>", f"{rows}</sheetData>")
    strings = "".join(f"<si><t>{each}</t></si>" for each in shared)
    files["strings.xml"] = f'<sst xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">{strings}</sst>'
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    part = f'<Override PartName="/strings.xml" ContentType="{kind}"/><Override'
    files["[Content_Types].xml"] = files["[Content_Types].xml"].replace("<Override", part, 1)
    return zipped(files)


def inline(text):
    return f'<c t="inlineStr"><is><t>{text}</t></is></c>'


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / next(iter(files)).partition("/")[0]


@pytest.fixture
def read(tmp_path):
    def read(files, **options):
        examples = read_labelled(write(tmp_path, files), ReadOptions(**options)).examples
        return [(example.text, *example.labels) for example in examples]

    return read


HALVES = [{name: cells[part] for name, cells in COLUMNS.items()} for part in (slice(2), slice(2, None))]
VIEWS = {"text": pa.array(COLUMNS["text"], pa.string_view()), "label": pa.array(COLUMNS["label"]).dictionary_encode()}
MAC_CLUTTER = {"__MACOSX/data/._a.csv": b"\0\5", "data/.DS_Store": b"\0", "data/": ""}


@pytest.mark.parametrize(
    "files",
    [
        {"a.feather": arrow(COLUMNS, compression="lz4")},
        {"a.arrow": arrow(VIEWS, compression="zstd")},
        {"stream.arrow": arrow(COLUMNS, pa.ipc.new_stream)},
        {"views.parquet": parquet(VIEWS)},
        {"a.csv.zip": zipped({"a.csv": CSV})},
        {"mac.zip": zipped({"data/a.jsonl": JSON_LINES, "README.md": "Hello"} | MAC_CLUTTER)},
        {"parquet.zip": zipped({"a.parquet": parquet(COLUMNS)})},
        {"workbook.zip": zipped({"a.xlsx": workbook(data=SHEET)})},
        {
            "a.parquet/0.parquet": parquet(HALVES[0]),
            "a.parquet/1.parquet": parquet(HALVES[1]),
            "a.parquet/_SUCCESS": "",
        },
        {"train/data-0.arrow": arrow(COLUMNS, pa.ipc.new_stream), "train/state.json": "{}"},
        {"parts/1.csv": CSV.partition("fine")[0], "parts/2.csv": "Label,Text\nNA,fine\n007,bad\n", "parts/README": ""},
        {f"set/env=dev/n={n}/label={b}/0.parquet": parquet({"text": [a]}) for n, (a, b) in enumerate(CLEAN)},
        {"joined.csv": CSV.replace("fine", "Text,LABEL\nfine")},
    ],
    ids=lambda files: next(iter(files)),
)
def test_every_container_gives_the_same_rows(read, tmp_path, files):
    assert read(files) == CLEAN
    assert read_texts(write(tmp_path, files), ReadOptions()) == COLUMNS["text"]


@pytest.mark.parametrize("files", [{"a.json": '["x", "y"]'}, {"a.csv": "0\nx\ny\n"}, {"a.txt": "x\ny\n"}], ids=str)
def test_texts_alone_need_no_column_name(tmp_path, files):
    assert read_texts(write(tmp_path, files), ReadOptions()) == ["x", "y"]


WITHOUT_PANDAS = """
import pathlib, sys
from textcnn_model.data.labelled import ReadOptions, read_labelled

class NoPandas:
    def find_spec(self, name, *_):
        if name == "pandas":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NoPandas())
print(*(len(read_labelled(pathlib.Path(each), ReadOptions()).examples) for each in sys.argv[1:]))
"""


def test_a_column_that_is_not_used_is_not_read(read, tmp_path):
    odd = {"at": pa.array([[1]] * 4, pa.list_(pa.timestamp("ns"))), "far": pa.array([2**62] * 4, pa.timestamp("us"))}
    files = [
        write(tmp_path, {name: save(odd | COLUMNS)}) for name, save in (("a.parquet", parquet), ("a.arrow", arrow))
    ]
    assert run(sys.executable, "-c", WITHOUT_PANDAS, *files) == "4 4\n"
    assert read({"a.jsonl": JSON_LINES.replace("}", ', "bio": "\\ud83d"}')}) == CLEAN


def test_a_workbooks_escapes_are_decoded_once(read):
    escaped, plain = ["a_x000D_b_xD83D__xDE00_", "_x005F_x000D_"], ["a\rb😀", "_x000D_"]
    cells = [*map(inline, escaped), *(f'<c t="s"><v>{index}</v></c>' for index in range(2))]
    assert read({"a.xlsx": sheet_of([(cell, inline("x")) for cell in cells], escaped)}) == [(t, "x") for t in plain * 2]


def test_a_workbooks_errors_and_formulas(read, caplog):
    labels = ['<c t="str"><f>A1</f><v>x</v></c>', '<c t="e"><f>NA()</f><v>#N/A</v></c>', '<c t="str"><f>""</f><v/></c>']
    cells = [(inline("text"), label) for label in labels]
    assert read({"a.xlsx": sheet_of(cells)}) == [("text", "x")]
    assert "no label on lines 3, 4" in caplog.text
    with pytest.raises(DataError, match="line 5 has a formula with no saved value; open the workbook"):
        read({"a.xlsx": sheet_of([*cells, (inline("text"), "<c><f>A1</f><v/></c>")])})
    assert read({"a.xlsx": workbook(data=[(*row, "=1+1") for row in SHEET])}) == CLEAN


@pytest.mark.parametrize(
    ("content", "options", "text"),
    [
        ("a;x\nb;y\nb;'it''s; \"so\"'\na;z\n", {"quote_char": "'"}, 'it\'s; "so"'),
        ("'text','label'\n'x','a'\n'y','b'\n'it, so','b'\n'z','a'\n", {"quote_char": "'"}, "it, so"),
        ('text,label\nx,a\ny,b\n"a \\"b\\", c",b\nz,a\n', {"escape_char": "\\"}, 'a "b", c'),
        ("text,label\nx,a\ny,b\nit\\, so,b\nz,a\n", {"escape_char": "\\"}, "it, so"),
        ('text,label\nx,a\ny,b\n"open,b\nz,a\n', {"quote_char": ""}, '"open'),
    ],
)
def test_another_quoting_is_asked_for_and_then_read(read, content, options, text):
    with pytest.raises(DataError, match="--" + next(iter(options)).replace("_", "-")):
        read({"a.csv": content})
    assert read({"a.csv": content}, **options) == [("x", "a"), ("y", "b"), (text, "b"), ("z", "a")]


TABS, LINES = "a\tx\nb\ty\nc\tx\nd\ty\n", "one\ntwo\n"


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"d/test.txt": TABS, "d/train.txt": TABS, "d/class.txt": "x\ny\n"}, "d/train.txt"),
        ({"d/sst_val.txt": LINES, "d/sst_train.txt": LINES, "d/README.md": ""}, "d/sst_train.txt"),
        ({"d/amazon.txt": TABS, "d/yelp.txt": TABS}, "d/amazon.txt"),
        ({"d/a.txt": "__label__x one\n", "d/b.txt": "__label__y two\n"}, "d/a.txt"),
        ({"d/Training.csv": CSV, "d/valid.csv": CSV}, "d/Training.csv"),
        ({"d/dev.jsonl.gz": gzip.compress(b"{}"), "d/train.jsonl.gz": gzip.compress(b"{}")}, "d/train.jsonl.gz"),
        ({"d/test/1.csv": CSV, "d/train/1.csv": CSV, "d/train/2.csv": CSV}, "d/train"),
        ({"d/test/spam/1.txt": "x", "d/train/spam/1.txt": "x"}, "d/train"),
        ({"d/data/validation-0-of-1.parquet": "", "d/data/train-0-of-1.parquet": ""}, "d/data/train-0-of-1.parquet"),
        ({"d/test/0.arrow": "", "d/train/0.arrow": "", "d/dataset_dict.json": "{}"}, "d/train"),
        ({"d/split=test/0.parquet": "", "d/split=train/0.parquet": ""}, "d/split=train"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_folder_of_splits_names_the_one_to_give(read, tmp_path, files, named):
    with pytest.raises(DataError, match=re.escape(f"{tmp_path / named}") + "$"):
        read(files)


@pytest.mark.parametrize("pattern", ["d/{}.txt", "d/{}/1.txt"])
@pytest.mark.parametrize(
    "classes",
    [
        ["fix", "test"],
        ["bus", "train"],
        ["deploy", "test", "train"],
        ["dev", "test"],
        ["<=5", ">5"],
        ["test_a", "train_b"],
    ],
)
def test_classes_may_be_named_like_splits(read, pattern, classes):
    assert read({pattern.format(name): "1\tone" for name in classes}) == [("1\tone", name) for name in classes]


LAYOUTS = '"text": "...", "label": "..."'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tar.gz", tarred(), "unpack it"),
        ("a.zip", zipped({"train.csv": CSV, "test.csv": CSV}), "'train.csv', 'test.csv'; unpack it"),
        ("a.zip", CSV, "cannot be read as a zip"),
        ("a.arrow", arrow(COLUMNS)[:-20], "not a whole Arrow file"),
        ("nlu.yml", "nlu:\n- intent: a\n", LAYOUTS),
        ("rasa.json", json.dumps({"rasa_nlu_data": {"common_examples": RECORDS}}), f"'rasa_nlu_data'.*{LAYOUTS}"),
        ("pairs.json", json.dumps({"train": CLEAN, "test": CLEAN[:1]}), LAYOUTS),
        ("pairs.jsonl", "\n".join(map(json.dumps, CLEAN)), LAYOUTS),
        ("rows.json", json.dumps(CLEAN), LAYOUTS),
        ("split.json", json.dumps({"columns": ["text", "label"], "data": CLEAN}), LAYOUTS),
        ("by-label.json", json.dumps({"spam": ["a", "b"], "ham": ["c", "d"]}), LAYOUTS),
        ("chat.jsonl", '{"messages": [{"role": "user"}]}\n' * 2, LAYOUTS),
        ("a.csv", "text,label\n好,好\n".encode("gbk"), "cp1251.*gb18030.*cp932"),
        ("a.jsonl", JSON_LINES.encode("utf-16"), "line 1 .*--encoding"),
        ("a.jsonl", JSON_LINES.encode("cp1252"), "line 2 .*--encoding"),
        ("a.csv", CSV + "label,text\n" + BODY, "line 6 repeats the header in another order"),
    ],
    ids=lambda value: value[:16] if isinstance(value, str) else "",
)
def test_a_file_that_is_not_read_says_what_to_do(read, name, content, message):
    with pytest.raises(DataError, match=message):
        read({name: content})
