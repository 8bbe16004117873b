"""The page that `evaluate --report` writes, as a reader sees it in a browser."""

import csv
import json
import logging
import random
import re
import sys

import pytest

import textcnn
from tests.support import INBOX, NEXT_WEEK, ROOT, SMALL, TICKETS, invoke, run
from textcnn_service.server.settings import DEMO

MARKUP = '"><img src=x onerror=alert(1)>_<script>alert(2)</script>'
TAGS = [f"topic_number_{n}_of_a_long_list_of_topics" for n in range(150)]
in_a_browser = pytest.mark.integration


@pytest.fixture
def report(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True) as context:
        yield context.new_page()


@pytest.fixture
def evaluate(page, report):
    """Runs the command, and opens its report with nothing folded."""

    def evaluated(*arguments):
        result = invoke("evaluate", *arguments, "--report", report)
        page.goto(report.as_uri())
        page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        return result

    return evaluated


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    """A multi-label model with many long labels and a target, and a file to measure it on."""
    folder, draw = tmp_path_factory.mktemp("tagger"), random.Random(0)
    for name in ("train", "test"):
        numbers = [{*draw.sample(range(len(TAGS)), 2), draw.randrange(3)} for _ in range(600)]
        write_rows(
            folder / f"{name}.jsonl", [(" ".join(f"w{n}" for n in row), [TAGS[n] for n in row]) for row in numbers]
        )
    options = (*SMALL, "--epochs=30", "--dev", folder / "test.jsonl", f"--target-recall={TAGS[0]}=0.8")
    assert invoke("train", folder / "train.jsonl", "--out", folder / "tagger", *options).exit_code == 0
    return folder / "tagger", folder / "test.jsonl"


@pytest.fixture
def demo_and_rows(tmp_path):
    """Each of the demo's labels is a text. Every third one is filed under its neighbour, so there are mistakes."""
    labels = textcnn.Classifier(DEMO).config.labels
    rows = [(label.replace("_", " "), labels[n - (n % 3 == 0)]) for n, label in enumerate(labels)]
    return DEMO, write_rows(tmp_path / "rows.jsonl", rows)


def write_rows(file, rows):
    file.write_text("\n".join(json.dumps({"text": text, "label": label}) for text, label in rows))
    return file


def tickets():
    with TICKETS.open() as file:
        return [(row["text"], row["label"]) for row in csv.DictReader(file)]


def text_of(page, selector):
    return " ".join(page.inner_text(selector).split())


def table(page, selector):
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))"
    return page.locator(f"{selector} tbody tr").evaluate_all(cells)


def test_evaluate_prints_a_table_and_writes_a_report(bundle, report):
    output = invoke("evaluate", bundle, TICKETS, "--report", report).stdout
    assert all(word in output for word in ("Precision", "shipping", "Accuracy", "Macro-F1"))
    assert "tickets on tickets.csv" in report.read_text()


def test_a_report_never_takes_the_place_of_data(bundle, tmp_path):
    assert "should end in .html" in invoke("evaluate", bundle, TICKETS, "--report", tmp_path / "tickets.csv").stderr


def test_the_page_names_files_without_their_folders(bundle, tmp_path, report):
    files = [write_rows(tmp_path / f"{name}.jsonl", [(name, "unknown"), ("", "bug"), ("b", None)]) for name in "xy"]
    invoke("evaluate", bundle, *files, "--against", bundle, "--report", report)
    html = report.read_text()
    assert ("on x.jsonl, y.jsonl" in html, "y.jsonl line 1" in html) == (True, True)
    assert (tmp_path.name in html, bundle.parent.name in html) == (False, False)


def test_a_silenced_log_does_not_hide_the_training_rows_from_the_page(bundle, report, caplog):
    with caplog.at_level(logging.ERROR, "textcnn_model"):
        textcnn.evaluate(bundle, TICKETS, report=report)
    assert "trained on 120 of these rows" in report.read_text()


def test_python_still_prints_warnings_about_the_data_when_logging_is_not_set_up(bundle):
    call = f"textcnn.evaluate({str(bundle)!r}, ['a', ''], ['bug', 'bug'])"
    output = run(sys.executable, "-c", f"import sys, textcnn; sys.stderr = sys.stdout; {call}")
    assert output.count("the text is empty") == 1


def test_two_exports_of_one_model_are_not_compared_on_training_rows_without_a_caveat(bundle, float_bundle, report):
    invoke("evaluate", float_bundle, TICKETS, "--against", bundle, "--report", report)
    assert re.search(r"trained on \d+ of these rows", report.read_text())


def test_the_terminal_shows_a_dash_where_there_is_nothing_to_measure(bundle, classifier, tmp_path):
    [given] = classifier.predict(["refund my invoice"])
    actual = next(label for label in classifier.config.labels if label != given.label)
    output = invoke("evaluate", bundle, write_rows(tmp_path / "one.jsonl", [("refund my invoice", actual)])).stdout
    lines = [line.split() for line in output.splitlines()]
    assert ["1", "-", "0.0%", "0.000", actual] in lines
    assert ["0", "0.0%", "-", "-", given.label] in lines


@in_a_browser
def test_the_page_opens_with_the_accuracy_and_its_interval(evaluate, page, demo_and_rows):
    scores = json.loads(evaluate(*demo_and_rows, "--json").stdout)
    low, high = scores["accuracy_interval"]
    assert text_of(page, "#summary").startswith(f"{scores['accuracy']:.1%} accuracy")
    assert f"from {low:.1%} to {high:.1%}" in text_of(page, "#headline")


@in_a_browser
def test_the_page_gives_every_warning_that_the_terminal_does(evaluate, page, bundle, tmp_path, caplog):
    evaluate(bundle, write_rows(tmp_path / "rows.jsonl", [*tickets(), ("a", "cooking"), ("b", None)]))
    warnings = [each.message.replace(f"{tmp_path}/", "") for each in caplog.records if each.levelname == "WARNING"]
    assert page.locator("#caveats li").all_inner_texts() == warnings
    assert all(words in " ".join(warnings) for words in ("trained on 120", "'cooking'", "no label on line 122"))


@in_a_browser
def test_new_and_tidy_rows_have_no_caveat(evaluate, page, bundle, tmp_path):
    evaluate(bundle, write_rows(tmp_path / "rows.jsonl", [("it crashed once more", "bug")]))
    assert (page.locator("#headline").count(), page.locator("#caveats").count()) == (1, 0)


@in_a_browser
def test_a_comparison_gives_the_old_model_the_rows_left_out_and_the_difference(evaluate, page, bundle):
    lines = evaluate(bundle, TICKETS, "--against", ROOT / "tests" / "bundles" / "format-2").stdout.splitlines()
    old = next(line for line in lines if line.startswith("Old: ")).removeprefix("Old: ")
    for words in (lines[0], old, lines[-2].removeprefix("Difference   "), lines[-1]):
        assert words in text_of(page, "#verdict")
    assert "format-2 has no record of its training rows" in text_of(page, "#caveats")


@in_a_browser
def test_a_model_that_fails_has_the_terminals_verdict_and_reasons(evaluate, page, bundle, router):
    result = evaluate(bundle, NEXT_WEEK, "--text-column=body", "--label-column=team", "--against", router)
    shown = page.locator("#verdict h2, #verdict li").all_inner_texts()
    assert (result.exit_code, shown[0]) == (3, "The new model, tickets, does not pass.")
    assert shown == result.stderr.partition(".html\n")[2].splitlines()


@in_a_browser
def test_a_model_that_passes_is_said_to(evaluate, page, router):
    evaluate(router, NEXT_WEEK, "--label-column=team", "--against", router)
    assert text_of(page, "#verdict h2") == "The new model, router, passes."


@in_a_browser
def test_labels_with_no_rows_are_not_among_the_weakest(evaluate, page, bundle, tmp_path):
    evaluate(bundle, write_rows(tmp_path / "rows.jsonl", [(text, "bug") for text, _ in tickets()]))
    assert [row[0] for row in table(page, "#weakest")] == ["bug"]
    assert [row[1:] for row in table(page, "#labels")[1:]] == [["0", "0.0%", "-", "-"]] * 3


@in_a_browser
def test_the_most_confused_pair_comes_first(evaluate, page, bundle, classifier, tmp_path):
    [given] = classifier.predict(["refund"])
    evaluate(bundle, write_rows(tmp_path / "rows.jsonl", [("refund", label) for label in ("x", "y", "y", given.label)]))
    assert text_of(page, "#confused ul") == (
        f"y was mistaken for {given.label} 2 rows x was mistaken for {given.label} 1 row"
    )


@in_a_browser
def test_each_threshold_keeps_the_rows_that_it_says_and_no_other_beats_it(evaluate, page, demo_and_rows):
    evaluate(*demo_and_rows)
    rows = list(map(json.loads, demo_and_rows[1].read_text().splitlines()))
    answers = textcnn.Classifier(DEMO).predict([row["text"] for row in rows], threshold=0)

    def kept(threshold):
        pairs = zip(answers, rows, strict=True)
        right = [each.label == row["label"] for each, row in pairs if each.certainty >= threshold]
        return len(right), sum(right) / len(right)

    every, offered = [kept(each.certainty) for each in answers], table(page, "#thresholds")
    for threshold, shown_rows, _, shown_accuracy in offered:
        count, accuracy = kept(float(threshold))
        assert (shown_rows, shown_accuracy.split()[0]) == (str(count), f"{accuracy:.1%}")
        assert not [other for other in every if other[0] >= count and other[1] > accuracy]
    assert kept(float(offered[-1][0]))[1] == max(accuracy for count, accuracy in every if count >= 30)


@in_a_browser
@pytest.mark.parametrize("rows", [1, 29])
def test_a_handful_of_rows_offers_no_threshold(evaluate, page, bundle, tmp_path, rows):
    evaluate(bundle, write_rows(tmp_path / "rows.jsonl", tickets()[:rows]))
    assert (table(page, "#thresholds"), "too few" in text_of(page, "#thresholds")) == ([], True)


@in_a_browser
def test_a_model_with_a_threshold_says_what_it_keeps(evaluate, page, router):
    scores = json.loads(evaluate(router, NEXT_WEEK, "--label-column=team", "--json").stdout)
    assert f"{scores['threshold']:g}, the model keeps {scores['coverage']:.1%}" in text_of(page, "#headline")
    assert f"{scores['kept_accuracy']:.1%} are right" in text_of(page, "#headline")


@in_a_browser
def test_each_field_of_a_text_has_its_own_line(evaluate, page, router, tmp_path):
    (tmp_path / "rows.csv").write_text("subject,body,team\nDinner,Boil the potatoes,cooking\n")
    evaluate(router, tmp_path / "rows.csv", "--label-column=team")
    assert "subject, body" in text_of(page, "header")
    assert page.inner_text("blockquote") == "Dinner\nBoil the potatoes"


@in_a_browser
def test_a_multi_label_model_opens_with_micro_f1(evaluate, page, tagger):
    scores = json.loads(evaluate(*tagger, "--json").stdout)
    assert text_of(page, "#summary").startswith(f"{scores['micro_f1']:.3f} micro-F1")
    assert table(page, "#scores")[2][1] == f"{scores['precision_at']['1']:.1%}"
    assert (len(table(page, "#weakest")), len(table(page, "#labels"))) == (5, len(TAGS))


@in_a_browser
def test_a_target_is_shown_with_what_was_reached(evaluate, page, tagger):
    [target] = json.loads(evaluate(*tagger, "--json").stdout)["targets"]
    assert f"{TAGS[0]} is a recall of 80.0%" in text_of(page, "#headline")
    assert f"recall {target['recall']:.1%} (95% sure" in text_of(page, "#headline")


@in_a_browser
def test_a_target_with_no_rows_has_no_figure(evaluate, page, tagger, tmp_path):
    result = evaluate(tagger[0], write_rows(tmp_path / "rows.jsonl", [("w5 w6", TAGS[5:7])]))
    assert all("recall cannot be measured" in each for each in (result.stdout, text_of(page, "#headline")))


@in_a_browser
@pytest.mark.parametrize("width", [1280, 390])
@pytest.mark.parametrize("case", ["demo_and_rows", "tagger"])
def test_the_page_fits_the_screen_and_breaks_no_word(evaluate, page, request, case, width):
    page.set_viewport_size({"width": width, "height": 800})
    evaluate(*request.getfixturevalue(case))
    broken_words = """labels => labels.flatMap(label => [...label.childNodes]).filter(part => {
        const range = new Range()
        range.selectNodeContents(part)
        return new Set([...range.getClientRects()].map(line => line.top)).size > 1
    }).map(part => part.textContent)"""
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator(".label").evaluate_all(broken_words) == []
    assert page.locator("#confused").bounding_box()["y"] < 1600


@in_a_browser
def test_long_tables_are_folded_on_screen_and_open_on_paper(page, router, report):
    invoke("evaluate", router, INBOX, "--label-column=team", "--report", report)
    page.goto(report.as_uri())
    assert not page.is_visible("#labels table")
    page.emulate_media(media="print")
    assert page.is_visible("#labels table")


@in_a_browser
def test_markup_stays_text_and_nothing_is_fetched(evaluate, page, bundle, tmp_path, report):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    evaluate(bundle, write_rows(tmp_path / "<i>rows.jsonl", [(MARKUP, MARKUP), ("b", "bug")]))
    assert (page.locator("script, img, i, [src], [href], [onerror]").count(), requested) == (0, [report.as_uri()])
    assert text_of(page, "h1") == "tickets on <i>rows.jsonl"
    assert all(MARKUP in text_of(page, selector) for selector in ("#weakest", "#confused", "#caveats", "#mistakes"))
