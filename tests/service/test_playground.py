import json
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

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
