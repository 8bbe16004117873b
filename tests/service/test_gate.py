import json
import re

import pytest

from tests.support import INBOX, NEXT_WEEK, ROOT, ROUTER, TICKETS, invoke
from textcnn_export.bundling import read_model, write_bundle
from textcnn_model.bundle.files import ROWS_FILE, Bundle, Destination


def trained(folder, content, *options):
    folder.with_suffix(".csv").write_text(content)
    assert invoke("train", folder.with_suffix(".csv"), "--out", folder, *options).exit_code == 0
    return folder


def gate(new, file, old, *options):
    return invoke("evaluate", new, file, "--label-column=team", "--against", old, *options)


def test_another_seed_on_a_grown_file_passes_on_held_out_answers(router, tmp_path):
    grown = NEXT_WEEK.read_text() + INBOX.read_text().partition("\n")[2].replace(" the ", "  THE ")
    new = trained(tmp_path / "new", grown, *ROUTER, "--seed=1")
    result = gate(new, tmp_path / "new.csv", router, "--json")
    scores = json.loads(result.stdout)
    assert (result.exit_code, scores["passed"], scores["rows"], scores["rows_left_out"]) == (0, True, 480, 0)
    assert scores["accuracy"] == Bundle.open(new).config.training.validation.accuracy
    assert scores["against"]["difference"] == pytest.approx(scores["accuracy"] - scores["against"]["old"]["accuracy"])


def test_a_model_that_lost_a_label_fails_and_the_other_way_round_passes(router, tmp_path):
    options = [each for each in ROUTER if each != "--text-column=subject" and "target" not in each]
    new = trained(tmp_path / "new", INBOX.read_text().replace(",bug\n", ",defect\n"), *options)
    result = gate(new, NEXT_WEEK, router)
    assert (result.exit_code, "worse than the old one" in result.stderr) == (3, True)
    assert re.search(r"0\.000\* bug\n.*Added +'defect'\nRemoved +'bug'\nDifference +-", result.stdout, re.DOTALL)
    assert "refuses a text with the field 'subject'" in result.stderr
    assert "It has no threshold" in result.stderr
    plain, by_body = (
        json.loads(gate(new, INBOX, router, "--json", *more).stdout) for more in ([], ["--text-column=body"])
    )
    assert plain == by_body
    back = gate(router, NEXT_WEEK, new)
    assert (back.exit_code, "the new model is better" in back.stdout) == (0, True)


def test_with_no_fair_rows_or_none_with_a_known_label_there_is_no_verdict(router, tmp_path):
    measured_elsewhere = trained(tmp_path / "new", INBOX.read_text(), *ROUTER, "--dev", NEXT_WEEK)
    assert "trained on every row" in gate(measured_elsewhere, INBOX, router).stderr
    (tmp_path / "coded.csv").write_text("text,team\na,1\nb,2\n")
    result = gate(router, tmp_path / "coded.csv", router)
    assert (result.exit_code, "none of the labels" in result.stderr) == (1, True)


def test_a_bundle_with_no_record_of_its_rows_draws_a_warning(bundle, caplog):
    result = invoke("evaluate", bundle, TICKETS, "--against", ROOT / "tests" / "bundles" / "format-2", "--json")
    assert json.loads(result.stdout)["rows"] == Bundle.open(bundle).config.training.validation.rows
    assert "format-2 has no record of its training rows" in caplog.text


def test_the_record_takes_four_bytes_a_row(router):
    bundle = Bundle.open(router)
    assert len(bundle.read(ROWS_FILE)) == 4 * bundle.config.training.rows


def test_one_stray_row_with_two_labels_is_named_and_fails_the_gate(router, tmp_path, caplog):
    content = INBOX.read_text() + "9,Hello,A stray row,bug|billing\n"
    options = [each for each in ROUTER if "target" not in each]
    new = trained(tmp_path / "new", content, *options, "--label-separator=|", "--epochs=2")
    assert "multi-label only because of the several labels on line 362" in caplog.text
    result = gate(new, NEXT_WEEK, router, "--json")
    assert (result.exit_code, json.loads(result.stdout)["failures"][0][:17]) == (3, "It is multi-label")


def test_two_exports_of_one_model_are_compared_by_their_own_answers(router, tmp_path):
    model = read_model(Bundle.open(router))
    model.network.output.weight.detach().neg_()
    write_bundle(model, Destination(tmp_path / "broken"))
    assert (gate(tmp_path / "broken", INBOX, router).exit_code, gate(router, INBOX, router).exit_code) == (3, 0)
