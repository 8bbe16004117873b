import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.service.browser import new_page


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session, as Playwright keeps an event loop running that other tests would trip over."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    with new_page(browser) as page:
        yield page
