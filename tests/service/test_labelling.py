import csv
import json
import random
import stat

import openpyxl
import pytest

import textcnn
from tests.support import invoke
from tests.topics import TOPICS, TRAIN, accuracy_on_other_words, labelled_rows, texts_on, write_csv
from textcnn_model.data.labelled import read_labelled
from textcnn_model.data.read_options import ReadOptions
from textcnn_model.data.source import files_source
from textcnn_model.declared import checked_options
from textcnn_model.training.teacher.encoder import SentenceEncoder

TRUTH = {text: topic for topic, words in TOPICS.items() for text in texts_on(words, 150)}


def rows_of(file, **options):
    with file.open(newline="", **options) as stream:
        return list(csv.DictReader(stream))


@pytest.fixture
def texts(tmp_path):
    return write_csv(tmp_path / "texts.csv", enumerate(TRUTH), ("id", "text"))


@pytest.fixture
def names(tmp_path):
    lines = [f"{topic}\t{' '.join(words[:3])}" for topic, words in TOPICS.items()]
    (tmp_path / "names.txt").write_text("\ufeff" + "\r\n\r\n".join(lines))
    return tmp_path / "names.txt"


def test_names_alone_give_a_model_that_says_it_is_unmeasured(texts, names, encoder, tmp_path):
    train = ["train", texts, "--labels", names, "--out", tmp_path / "model", *TRAIN]
    assert "needs a teacher" in invoke(*train).stderr
    for target in ("--target-accuracy=0.9", "--target-recall=fruit=0.9"):
        assert "needs labelled rows" in invoke(*train, "--teacher", encoder, target).stderr
    assert "accuracy is unmeasured" in invoke(*train, "--teacher", encoder).stdout
    assert accuracy_on_other_words(tmp_path / "model") > 0.9
    assert textcnn.Classifier(tmp_path / "model").scores is None


def test_a_label_with_no_rows_stays_in_the_model(texts, names, encoder, tmp_path):
    labelled = write_csv(tmp_path / "some.csv", [row for row in labelled_rows() if row[1] == "fruit"])
    result = invoke(
        "train", texts, labelled, "--labels", names, "--out", tmp_path / "model", *TRAIN, "--teacher", encoder
    )
    assert "'tools' is known only by name" in result.stdout
    assert accuracy_on_other_words(tmp_path / "model") > 0.8


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("fruit", "two labels or more"),
        ("fruit\ntools\nfruit", "listed twice"),
        ("fruit\ntools\n7", "add a tab and a description"),
        ("fruit, sweet things\ntools, useful things", "only a tab"),
    ],
)
def test_a_bad_list_of_names_is_explained(content, cause, tmp_path):
    (tmp_path / "names.txt").write_text(content)
    data = write_csv(tmp_path / "data.csv", labelled_rows())
    assert cause in invoke("train", data, "--labels", tmp_path / "names.txt", "--out", tmp_path / "model").stderr


def test_a_file_with_no_labels_points_to_names(texts, tmp_path):
    assert "--labels" in invoke("train", texts, "--out", tmp_path / "model").stderr


def test_rounds_of_suggestions_go_back_in_and_encode_nothing_twice(texts, names, encoder, vector_cache, monkeypatch):
    encoded, encode = [], SentenceEncoder.encode
    monkeypatch.setattr(
        SentenceEncoder, "encode", lambda self, each, bar: encoded.extend(each) or encode(self, each, bar)
    )
    files, picked = [texts], []
    for number in range(3):
        out = texts.with_name(f"round-{number}.csv")
        assert (
            invoke("suggest", *files, "--count=20", "--out", out, "--labels", names, "--teacher", encoder).exit_code
            == 0
        )
        rows = rows_of(out)
        assert [list(row) for row in rows] == [["id", "text", "label", "suggested_label"]] * 20
        assert all(row["label"] == "" and list(TRUTH)[int(row["id"])] == row["text"] for row in rows)
        assert sum(row["suggested_label"] == TRUTH[row["text"]] for row in rows) >= 17
        assert 5 <= sum(TRUTH[row["text"]] == "fruit" for row in rows) <= 15
        files.append(write_csv(out, [(*list(row.values())[:2], TRUTH[row["text"]], "") for row in rows], list(rows[0])))
        picked += [row["text"] for row in rows]
    assert len(set(picked)) == 60
    assert sorted(text for text in encoded if text in TRUTH) == sorted(TRUTH)
    assert {stat.S_IMODE(each.stat().st_mode) for each in vector_cache.iterdir()} == {0o600}
    data = read_labelled(files_source(files), ReadOptions())
    assert (len(data.examples), len(data.unlabelled)) == (60, len(TRUTH) - 60)


def test_a_damaged_cache_changes_nothing(encoder, vector_cache):
    first = textcnn.suggest(list(TRUTH), count=5, teacher=encoder)
    assert textcnn.suggest(list(TRUTH), count=5, teacher=encoder) == first
    for file in vector_cache.iterdir():
        file.write_bytes(file.read_bytes()[:500])
    assert textcnn.suggest(list(TRUTH), count=5, teacher=encoder) == first
    assert first[0].suggested is None


def test_with_enough_labels_it_picks_the_doubtful_rows_and_no_near_copies(encoder):
    mixed = [f"{one} {other}" for one, other in zip(*(words[:12] for words in TOPICS.values()), strict=True)]
    pool = [*TRUTH, *mixed, *(" ".join(reversed(text.split())) for text in mixed)]
    labels = [TRUTH.get(text) if row % 5 == 0 else None for row, text in enumerate(pool)]
    picked = [each.text for each in textcnn.suggest(pool, labels, count=6, teacher=encoder)]
    assert len({frozenset(text.split()) for text in picked}) == 6
    assert sum(text not in TRUTH for text in picked) >= 3  # At random, under one.


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".jsonl"])
def test_cells_stay_text_and_a_filled_in_row_stands_in_for_its_copy(suffix, encoder, tmp_path):
    text, out = f'=HYPERLINK("x", "{TOPICS["fruit"][0]}") é', tmp_path / f"next{suffix}"
    (tmp_path / "in.csv").write_bytes(
        write_csv(tmp_path / "in.csv", [("007", text)], ("id", "text")).read_text().encode("cp1252")
    )
    assert (
        invoke("suggest", tmp_path / "in.csv", "--out", out, "--teacher", encoder, "--encoding=cp1252").exit_code == 0
    )
    if suffix == ".xlsx":
        book = openpyxl.load_workbook(out)
        assert [(cell.value, cell.data_type) for cell in book.active[2][:2]] == [("007", "s"), (text, "s")]
        book.active["C2"] = "fruit"
        book.save(out)
    elif suffix == ".jsonl":
        out.write_text(json.dumps(json.loads(out.read_text("cp1252")) | {"label": "fruit"}))
    else:
        assert "'=HYPERLINK" in out.read_text("cp1252")
        separator = b"," if suffix == ".csv" else b"\t"
        out.write_bytes(out.read_bytes().replace(separator * 2, separator + b"fruit" + separator))
    data = read_labelled(files_source([tmp_path / "in.csv", out]), ReadOptions(encoding="cp1252"))
    assert ([each.text.lstrip("'") for each in data.examples], data.unlabelled) == ([text], [])


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"a.csv": "id;text\n1;{0}\n2;{1}\n"}, {}),
        ({"a.csv": "text\n{0}\n", "b.csv": "id,message\n1,{1}\n"}, {}),
        ({"a.csv": "complaint\n{0}\n{1}\n"}, {}),
        ({"a.txt": "{0}, too\n{1}\n"}, {"label_column": "team"}),
        ({"a.csv": "1,{0},\n2,{1},\n"}, {"header": False, "text_column": 2, "label_column": 3}),
    ],
    ids=["semicolons", "two names for the text", "a lone column", "plain lines", "no header"],
)
def test_a_filled_in_sheet_is_read_with_the_options_that_made_it(files, options, encoder, tmp_path):
    for name, content in files.items():
        (tmp_path / name).write_text(content.format(*(words[0] for words in TOPICS.values())))
    paths, out = [tmp_path / name for name in files], tmp_path / "next.csv"
    picked = textcnn.suggest(paths, out=out, teacher=encoder, **options)
    delimiter = ";" if ";" in files.get("a.csv", "") else ","
    out.write_text(out.read_text().replace(f"{delimiter * 2}\n", f"{delimiter}mine{delimiter}\n"))
    data = read_labelled(files_source([*paths, out]), ReadOptions(**checked_options(options, ReadOptions)[0]))
    assert ([each[:2] for each in data.examples], data.unlabelled) == ([(each.text, ("mine",)) for each in picked], [])
    assert len(picked) == 2


def test_a_file_whose_label_column_is_not_found_is_reported(tmp_path, caplog):
    files = (
        write_csv(tmp_path / "a.csv", labelled_rows()),
        write_csv(tmp_path / "b.csv", [("a", "b")], ("text", "team")),
    )
    assert read_labelled(files_source(files), ReadOptions()).unlabelled == ["a"]
    assert "if one of 'team' holds labels" in caplog.text


def test_no_labels_are_ever_written_over_unasked(texts, encoder):
    filled = write_csv(texts.with_name("next.csv"), labelled_rows())
    before = filled.read_bytes()
    assert "may hold labels" in invoke("suggest", texts, "--out", filled, "--teacher", encoder).stderr
    assert "part of the input" in invoke("suggest", texts, filled, "--out", filled, "--overwrite").stderr
    assert "part of the input" in invoke("audit", filled, "--out", filled, "--overwrite").stderr
    assert filled.read_bytes() == before


def flipped(count):
    wrong = set(random.Random(0).sample(list(TRUTH), count))
    return [
        (text, next(iter(TOPICS.keys() - {topic})) if text in wrong else topic) for text, topic in TRUTH.items()
    ], wrong


def test_an_audit_ranks_flipped_labels_first(encoder, tmp_path):
    rows, wrong = flipped(20)
    data = write_csv(tmp_path / "data.csv", [(*row, "mine") for row in rows], ("text", "label", "line"))
    assert "disagrees with 20 of" in invoke("audit", data, "--out", tmp_path / "out.csv", "--teacher", encoder).stdout
    ranked = rows_of(tmp_path / "out.csv")
    assert ({row["text"] for row in ranked[:20]}, len(ranked)) == (wrong, len(rows))
    for row in ranked[:20]:
        assert rows[int(row["audit_line"]) - 2] == (row["text"], row["given_label"])
        assert (row["suggested_label"], row["line"]) == (TRUTH[row["text"]], "mine")


def test_an_audit_names_texts_with_two_labels_and_labels_that_are_one(encoder, tmp_path):
    rows = [(text, topic + "s" * (topic == "fruit" and row % 2)) for row, (text, topic) in enumerate(TRUTH.items())]
    files = write_csv(tmp_path / "a.csv", rows), write_csv(tmp_path / "b.csv", [(rows[-1][0], "fruit")])
    printed = invoke("audit", *files, "--out", tmp_path / "out.xlsx", "--teacher", encoder).stdout
    assert f"a.csv line {len(rows) + 1}, {files[1]} line 2: 'tools', 'fruit'" in printed
    assert "may really be one: 1\n  'fruit', 'fruits'" in printed


def test_an_audit_of_several_labels_a_row(encoder):
    labels = [[topic, "sweet"] if topic == "fruit" else [topic] for topic in TRUTH.values()]
    labels[7] = ["fruit"]
    first = textcnn.audit(list(TRUTH), labels, teacher=encoder).suspects[0]
    assert (first.row, first.given, first.suggested) == (7, ["fruit"], ["fruit", "sweet"])


@pytest.mark.parametrize("wrong", [0, 45])
def test_train_says_when_wrong_labels_hold_it_back(wrong, tmp_path):
    data = write_csv(tmp_path / "data.csv", flipped(wrong)[0])
    printed = invoke("train", data, "--out", tmp_path / "model", *TRAIN, "--precision=float32").stdout
    assert ("textcnn audit" in printed) == bool(wrong)
