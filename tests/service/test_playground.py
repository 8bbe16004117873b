"""What the playground shows while its server is well."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import Error, expect

from tests.service.browser import box, edited_copy, headline, new_page, status, visit
from tests.support import SMALL, answers, background, free_port, invoke, serving, wait_until
from textcnn_model import Classifier
from textcnn_service.server.settings import DEMO

pytestmark = pytest.mark.integration
MARKUP = "<img src=x onerror=alert(1)>"
AWKWARD_NAME = "<img src=x>  it's $(echo x) #1?"
AWKWARD_TEXT = f'😀 it\'s {MARKUP} $(echo x) "REFUND"'
LONG_WORD = "x" * 150


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    """A multi-label model."""
    folder = tmp_path_factory.mktemp("tagger")
    kinds = {"": [], "apple": ["fruit"], "zebra": ["animal"], "apple zebra": ["fruit", "animal"]}
    rows = [{"text": f"{n} {words} here", "labels": labels} for words, labels in kinds.items() for n in range(40)]
    (folder / "rows.json").write_text(json.dumps(rows))
    assert invoke("train", folder / "rows.json", "--out", folder / "tagger", *SMALL, "--epochs=50").exit_code == 0
    return folder / "tagger"


@pytest.fixture(scope="module")
def server(bundle, router, tagger, tmp_path_factory):
    """Serves one model of each kind that the page treats differently."""
    folder = tmp_path_factory.mktemp("models")
    rules = json.loads((bundle / "config.json").read_text())["text_rules"]
    keen = {"label": "shipping", "measure": "recall", "rate": 0.99, "threshold": 0}
    changes = {
        AWKWARD_NAME: {"labels": ["a", MARKUP, LONG_WORD, "d"], "text_fields": [MARKUP, "it's", LONG_WORD]},
        "strict": {"threshold": 1},
        "lenient": {"threshold": 0.3},
        "keen": {"targets": [keen]},
        "short": {"text_rules": rules | {"max_tokens": 8}},
        "no-weights": {},
    }
    copies = [edited_copy(bundle, folder / name, **each) for name, each in changes.items()]
    (folder / "no-weights" / "weights.safetensors").unlink()
    with serving(bundle, DEMO, router, tagger, *copies) as server:
        yield server


def choose(page, model):
    page.get_by_role("combobox", name="Model").select_option(value=model)


def ask(page, server, model, text):
    """Types in the model's last box."""
    visit(page, server)
    choose(page, model)
    page.get_by_role("textbox").last.fill(text)


def run_copied_command(page, setup=""):
    page.get_by_role("button", name="Copy").click()
    expect(page.get_by_text("The command is copied.")).to_be_visible()
    script = f"export no_proxy='*'; {setup}\n" + page.evaluate("navigator.clipboard.readText()")
    return json.loads(subprocess.run(["sh"], input=script.encode(), capture_output=True, check=True).stdout)


def test_typing_shows_the_label_its_probability_and_the_deciding_phrase(page, server, classifier):
    text = '😀 a "REFUND" please'
    [prediction] = classifier.predict([text])
    ask(page, server, "tickets", text)
    expect(headline(page)).to_have_text("billing")
    expect(page.locator("#bars .chosen")).to_have_text(f"billing{prediction.score:.1%}")
    expect(page.locator("#legend")).to_contain_text("phrases count for billing")
    marks = page.locator("#highlighted .for").evaluate_all(
        "marks => marks.map(mark => [parseFloat(mark.style.getPropertyValue('--strength')), mark.textContent])"
    )
    assert max(marks)[1] == "REFUND"


def test_clearing_the_text_clears_the_answer(page, server):
    ask(page, server, "tickets", "refund")
    expect(headline(page)).to_have_text("billing")
    box(page).fill("  ")
    expect(status(page)).to_contain_text("Type a text")
    expect(page.locator("#bars")).to_be_hidden()


def test_a_model_with_fields_has_a_box_for_each_and_both_are_in_the_command(page, server):
    text = {"subject": "  Invoice 204 ", "body": "I was charged twice"}
    reply = server.post("/models/router/predict", json={"text": text, "top_k": 3}).json()
    ask(page, server, "router", text["body"])
    box(page, "subject").fill(text["subject"])
    expect(page.locator("#highlighted")).to_have_text("Invoice 204\nI was charged twice")
    expect(page.locator("#bars li").first).to_have_text(f"{reply['label']}{reply['score']:.1%}")
    expect(page.locator("#curl")).to_contain_text('{"subject":"  Invoice 204 ","body":"I was charged twice"}')
    assert run_copied_command(page) == reply


def test_the_text_is_kept_from_one_model_to_another_and_back(page, server):
    ask(page, server, "router", "charged twice")
    box(page, "subject").fill("Invoice")
    choose(page, "tickets")
    expect(box(page)).to_have_value("Invoice\ncharged twice")
    choose(page, "router")
    expect(box(page, "subject")).to_have_value("Invoice")
    expect(box(page, "body")).to_have_value("charged twice")


def test_an_abstention_gives_its_certainty_and_threshold_and_no_chosen_label(page, server):
    reply = server.post("/models/strict/predict", json={"text": "refund my parcel"}).json()
    ask(page, server, "strict", "refund my parcel")
    expect(headline(page)).to_have_text("The model abstains, because it is not sure.")
    expect(status(page)).to_contain_text(f"is {reply['certainty']:.1%}, which is below its threshold of 100.0%")
    expect(status(page)).to_contain_text(f"Its best guess is {reply['label']}.")
    expect(page.locator("#bars .chosen")).to_have_count(0)


def test_an_answer_over_the_threshold_says_so(page, server):
    ask(page, server, "lenient", "refund")
    expect(headline(page)).to_have_text("billing")
    expect(status(page)).to_contain_text("meets its threshold of 30.0%")


def test_an_unreadable_text_is_given_as_the_reason_to_abstain(page, server):
    ask(page, server, "tickets", "Где моя посылка")
    expect(headline(page)).to_have_text("The model abstains, because it cannot read this text.")


def test_a_label_that_a_target_chose_is_not_left_unexplained(page, server):
    ask(page, server, "keen", "refund")
    expect(headline(page)).to_have_text("shipping")
    expect(status(page)).to_contain_text("Another label is more likely")


@pytest.mark.parametrize(
    ("text", "verdict", "chosen"),
    [("7 here", "None of the labels applies", 0), ("7 apple zebra here", "fruit, animal|animal, fruit", 2)],
)
def test_a_multi_label_model_names_every_label_or_says_that_none_applies(page, server, text, verdict, chosen):
    ask(page, server, "tagger", text)
    expect(headline(page)).to_have_text(re.compile(verdict))
    expect(page.locator("#bars .chosen")).to_have_count(chosen)


@pytest.mark.parametrize(
    ("model", "repeats", "note"),
    [
        ("no-weights", 1, "This model cannot show which phrases"),
        ("tickets", 15_000, "This text is too long to explain"),
        ("short", 20, "read only part of it. Its limit is 8 tokens"),
    ],
)
def test_a_limit_of_the_model_is_noted_beside_the_label(page, server, model, repeats, note):
    ask(page, server, model, "refund " * repeats)
    expect(headline(page)).to_have_text("billing")
    expect(page.get_by_text(note)).to_be_visible()


def test_texts_labels_fields_and_names_stay_text(page, server):
    ask(page, server, AWKWARD_NAME, AWKWARD_TEXT)
    expect(page.locator("#highlighted")).to_have_text(AWKWARD_TEXT)
    expect(headline(page)).to_have_text(MARKUP)
    expect(box(page, MARKUP)).to_be_visible()
    expect(page.locator("img")).to_have_count(0)


@pytest.mark.parametrize("repeats", [1, 3000], ids=["short", "too long for an argument"])
def test_the_command_quotes_texts_fields_and_names(page, server, repeats):
    text = f"{AWKWARD_TEXT} \\n \x9b " * repeats
    ask(page, server, AWKWARD_NAME, text)
    same = server.post("/predict", json={"text": text, "top_k": 3}).json()  # From the same weights.
    reply = run_copied_command(page)
    assert (reply["model"], reply["score"]) == (AWKWARD_NAME, pytest.approx(same["score"]))
    assert "\x9b" not in page.locator("#curl").text_content()


def test_the_command_takes_the_key_from_a_variable_and_the_page_says_so(browser, bundle):
    credentials = {"username": "", "password": "s3cret"}
    with serving(bundle, "--api-keys=s3cret") as server, new_page(browser, http_credentials=credentials) as page:
        ask(page, server, "tickets", "refund")
        expect(page.get_by_text("export API_KEY=your-key")).to_be_visible()
        assert run_copied_command(page, "API_KEY=s3cret")["label"] == "billing"
        assert "s3cret" not in page.content()


def test_the_demo_says_what_it_is_about_and_answers_each_example(page, server):
    visit(page, server)
    choose(page, "demo")
    expect(page.get_by_text("questions that customers ask a bank")).to_be_visible()
    examples = page.get_by_role("group", name="Try an example").get_by_role("button").all()
    predictions = Classifier.load(DEMO).predict(example.text_content() for example in examples)
    assert len(examples) > 1
    for example, prediction in zip(examples, predictions, strict=True):
        example.click()
        expect(headline(page)).to_have_text(prediction.label)


def test_the_demo_is_known_by_its_content_and_not_by_its_name_or_labels(page, tmp_path):
    own, renamed = edited_copy(DEMO, tmp_path / "demo", threshold=0.123), shutil.copytree(DEMO, tmp_path / "bank")
    with serving(own, renamed) as server:
        visit(page, server)
        expect(page.get_by_text("Try an example")).to_be_hidden()
        expect(page.get_by_text("customers ask a bank")).to_be_hidden()
        choose(page, "bank")
        expect(page.get_by_text("Try an example")).to_be_visible()


def test_the_page_works_from_the_keyboard(page, server):
    visit(page, server)
    page.keyboard.type("refund")
    expect(headline(page)).to_have_text("billing")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("list", name="Labels")).to_contain_text("shipping")


@pytest.mark.parametrize("width", [1280, 390])
def test_long_words_never_make_the_page_scroll_sideways(page, server, width):
    page.set_viewport_size({"width": width, "height": 800})
    ask(page, server, AWKWARD_NAME, f"refund {LONG_WORD}")
    page.locator("summary").click()
    expect(page.locator("#bars")).to_contain_text(LONG_WORD)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_page_follows_the_dark_setting(page, server):
    visit(page, server)
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).not_to_have_css("background-color", light)


def test_the_page_works_when_mounted_in_another_app(page, bundle):
    port = free_port()
    host = "import fastapi, sys, textcnn, uvicorn; app = fastapi.FastAPI(); "
    host += f"app.mount('/nlp', textcnn.create_app(sys.argv[1])); uvicorn.run(app, port={port})"
    with background(sys.executable, "-c", host, bundle):
        wait_until(lambda: answers(f"http://127.0.0.1:{port}/nlp/healthz"))
        page.goto(f"http://127.0.0.1:{port}/nlp/")
        box(page).fill("refund")
        expect(headline(page)).to_have_text("billing")


@pytest.mark.parametrize("prefix", ["", "/nlp"])
def test_the_root_shows_the_playground_and_the_docs_work_with_no_internet(page, prefix):
    with serving(DEMO, f"--root-path={prefix}") as server:
        elsewhere, base = [], f"{server.base_url}{prefix}/"

        def as_a_proxy(route):
            """It strips the prefix, and lets nothing else through."""
            if not route.request.url.startswith(base):
                elsewhere.append(route.request.url)
                return route.abort()
            url = f"{server.base_url}/{route.request.url.removeprefix(base)}"
            return route.fulfill(response=route.fetch(url=url))

        if not prefix:
            page.goto(base)
            expect(box(page)).to_be_visible()
        page.route("**", as_a_proxy)
        page.goto(f"{base}ui")
        box(page).fill("My card has not arrived yet")
        expect(headline(page)).to_have_text("card_arrival")
        expect(page.locator("#curl")).to_contain_text(f"{base}models/demo/predict")
        page.get_by_role("link", name="API").click()
        page.get_by_text("Classify with the first model").click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text("card_arrival")
        assert elsewhere == []


def test_a_page_on_another_origin_can_call_only_a_server_that_lists_it(page):
    call = """async (url) => {
        const reply = await fetch(url, {method: "POST", headers: {"x-api-key": "key"}, body: '{"text": "lost card"}'});
        return [reply.status, reply.headers.has("x-request-id")];
    }"""
    with serving(DEMO) as closed, serving(DEMO, "--api-keys=key", f"--cors-origin={closed.base_url}") as listing:
        page.goto(f"{closed.base_url}/healthz")
        assert page.evaluate(call, f"{listing.base_url}/predict") == [200, True]
        page.goto(f"{listing.base_url}/healthz")
        with pytest.raises(Error, match="Failed to fetch"):
            page.evaluate(call, f"{closed.base_url}/predict")
