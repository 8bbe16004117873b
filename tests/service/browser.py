"""Steps that the playground's tests share."""

import json
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect

expect.set_options(timeout=60_000)


@contextmanager
def new_page(browser, **options):
    """A page that fails the test if a script raises an error, or if the Content-Security-Policy blocks anything."""
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        yield page
        assert errors == []


def visit(page, server):
    page.goto(f"{server.base_url}/ui")
    expect(status(page)).to_contain_text("Type a text")


def box(page, name="Text"):
    return page.get_by_role("textbox", name=name, exact=True)


def status(page):
    return page.get_by_role("status")


def headline(page):
    """The label, or what the page says in its place."""
    return status(page).locator(".headline")


def edited_copy(model, folder, **changes):
    """A copy of a model, with these entries of its config.json changed."""
    config = shutil.copytree(model, folder) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    return folder
