import json
import shutil
import subprocess

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from tests.support import serving
from textcnn_service.cli.serve import DEMO

pytestmark = pytest.mark.integration
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def test_typing_shows_bars_phrases_and_a_curl_line_that_works(browser, bundle_copy):
    config = json.loads((bundle_copy / "config.json").read_text())
    (bundle_copy / "config.json").write_text(json.dumps(config | {"labels": ["a", MARKUP, "c", "d"]}))
    text = f'😀 it\'s {MARKUP} $(echo x) "REFUND"'
    with serving(DEMO, bundle_copy, "--api-keys=key") as server:
        context = browser.new_context(
            http_credentials={"username": "", "password": "key"}, permissions=["clipboard-read", "clipboard-write"]
        )
        page, requested, errors = context.new_page(), [], []
        page.on("request", lambda request: requested.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"{server.base_url}/ui")
        page.get_by_label("Text").fill("My card has not arrived yet")
        expect(page.locator("#bars .chosen")).to_contain_text("card_arrival")

        page.get_by_label("Model").select_option("copy")
        page.get_by_label("Text").fill(text)
        expect(page.locator("#highlighted")).to_have_text(text)
        expect(page.locator("#bars .chosen")).to_contain_text(MARKUP)
        assert page.locator("img").count() == 0
        marks = page.locator("mark.for").evaluate_all(
            "marks => marks.map(mark => [parseFloat(mark.style.getPropertyValue('--strength')), mark.textContent])"
        )
        assert max(marks)[1] == "REFUND"

        page.get_by_role("button", name="Copy").click()
        line = page.evaluate("navigator.clipboard.readText()")
        output = subprocess.run(["sh", "-c", f"API_KEY=key; {line} --noproxy '*'"], capture_output=True).stdout
        same = server.post("/models/copy/predict", json={"text": text, "top_k": 3}, auth=("", "key"))
        assert json.loads(output) == same.json()
        assert all(url.startswith(str(server.base_url)) for url in requested)
        assert errors == []


@pytest.mark.parametrize("prefix", ["", "/nlp"])
def test_the_root_shows_the_playground_and_the_docs_work_with_no_internet(browser, prefix):
    with serving(DEMO, f"--root-path={prefix}") as server:
        page, elsewhere, base = browser.new_page(), [], f"{server.base_url}{prefix}/"

        def as_a_proxy(route):
            """It strips the prefix, and lets nothing else through."""
            if not route.request.url.startswith(base):
                elsewhere.append(route.request.url)
                return route.abort()
            url = f"{server.base_url}/{route.request.url.removeprefix(base)}"
            return route.fulfill(response=route.fetch(url=url))

        if not prefix:
            page.goto(base)
            expect(page.get_by_label("Text")).to_be_visible()
        page.route("**", as_a_proxy)
        page.goto(f"{base}ui")
        page.get_by_role("link", name="API").click()
        page.get_by_text("Classify with the first model").click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text("card_arrival")
        assert elsewhere == []


def test_a_page_on_another_origin_can_call_only_a_server_that_lists_it(browser):
    call = """async (url) => {
        const reply = await fetch(url, {method: "POST", headers: {"x-api-key": "key"}, body: '{"text": "lost card"}'});
        return [reply.status, reply.headers.has("x-request-id")];
    }"""
    with serving(DEMO) as closed, serving(DEMO, "--api-keys=key", f"--cors-origin={closed.base_url}") as listing:
        page = browser.new_page()
        page.goto(f"{closed.base_url}/healthz")
        assert page.evaluate(call, f"{listing.base_url}/predict") == [200, True]
        page.goto(f"{listing.base_url}/healthz")
        with pytest.raises(Error, match="Failed to fetch"):
            page.evaluate(call, f"{closed.base_url}/predict")
