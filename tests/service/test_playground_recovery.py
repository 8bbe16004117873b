"""What the playground does when its server is slow, fails or changes."""

import signal
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from tests.service.browser import box, edited_copy, headline, new_page, status, visit
from tests.support import free_port, serving, wait_until

pytestmark = pytest.mark.integration
PREDICT = "**/predict"
PROXY_PAGE = "<html><h1>Something went wrong</h1></html>"
COUNT_CALLS = """{
    const realFetch = fetch;
    window.calls = 0;
    window.fetch = (...given) => (calls++, realFetch(...given));
}"""
SET_HIDDEN = """hidden => {
    Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
    document.dispatchEvent(new Event("visibilitychange"));
}"""


@pytest.fixture(scope="module")
def server(bundle):
    with serving(bundle) as server:
        yield server


@contextmanager
def failing(page, address, code, **reply):
    """Answers for the server, as a proxy would."""
    page.route(address, lambda route: route.fulfill(status=code, body=PROXY_PAGE, **reply))
    yield
    page.unroute(address)


@contextmanager
def paused(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def get_an_answer(page, server):
    visit(page, server)
    box(page).fill("refund")
    expect(headline(page)).to_have_text("billing")


def get_an_answer_with_a_stopped_clock(page, server):
    """The page's timers run only when the test moves the clock."""
    page.add_init_script(COUNT_CALLS)
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    page.goto(f"{server.base_url}/ui")
    box(page).fill("refund")
    page.clock.run_for(100)
    expect(headline(page)).to_have_text("billing")


def calls_during(page, seconds):
    before = page.evaluate("calls")
    page.clock.run_for(round(1000 * seconds))
    return page.evaluate("calls") - before


def test_a_stopped_server_gets_a_plain_message_and_the_answer_comes_when_it_is_back(page, bundle):
    port = f"--port={free_port()}"
    with serving(bundle, port) as server:
        get_an_answer(page, server)
    box(page).fill("parcel")
    expect(status(page)).to_contain_text("The page cannot reach the server.")
    expect(page.locator("#bars")).to_be_hidden()
    with serving(bundle, port):
        expect(headline(page)).to_have_text("shipping")


def test_a_paused_server_gets_a_sign_of_waiting_in_place_of_the_old_answer(page, server):
    get_an_answer(page, server)
    with paused(server):
        box(page).fill("parcel")
        expect(status(page)).to_have_text("The page is waiting for the server…")
        expect(page.locator("#bars")).to_be_hidden()
    expect(headline(page)).to_have_text("shipping")


def test_a_request_that_is_never_answered_is_given_up_and_sent_again(page, server):
    get_an_answer_with_a_stopped_clock(page, server)
    with paused(server):
        box(page).fill("parcel")
        calls_during(page, 30.5)
        expect(status(page)).to_have_text("The server is taking too long to answer.")
    page.clock.resume()
    expect(headline(page)).to_have_text("shipping")


def test_the_old_answer_fades_as_soon_as_the_text_changes(page, server):
    get_an_answer_with_a_stopped_clock(page, server)
    box(page).fill("parcel")
    expect(page.locator("#answer")).to_have_attribute("aria-busy", "true")
    expect(page.locator("#answer")).not_to_have_css("opacity", "1")


def test_a_late_reply_to_an_older_text_is_ignored(page, server):
    visit(page, server)
    held = []
    page.route(PREDICT, lambda route: held.append(route) if "refund" in route.request.post_data else route.continue_())
    box(page).fill("refund")
    wait_until(lambda: page.title() and held)  # Playwright only runs handlers during a call.
    with page.expect_event("requestfailed", lambda request: request == held[0].request):
        box(page).fill("parcel")
    expect(headline(page)).to_have_text("shipping")
    held[0].fulfill(json=server.post("/predict", json={"text": "refund"}).json())
    expect(headline(page)).to_have_text("shipping")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (200, "The reply did not come from the model server."),
        (429, "The server is too busy"),
        (500, "The request failed with status 500."),
        (502, "The proxy cannot reach the server."),
        (503, "The server is not available"),
    ],
)
def test_a_temporary_failure_gets_a_plain_message_and_then_the_answer(page, server, code, message):
    get_an_answer(page, server)
    with failing(page, PREDICT, code):
        box(page).fill("parcel")
        expect(headline(page)).to_contain_text(message)
    expect(headline(page)).to_have_text("shipping")


@pytest.mark.parametrize(
    ("code", "message"), [(401, "needs a valid API key"), (413, "too large"), (422, "cannot use this text")]
)
def test_a_refusal_gets_a_plain_message_and_is_sent_again_only_on_request(page, server, code, message):
    get_an_answer_with_a_stopped_clock(page, server)
    with failing(page, PREDICT, code):
        box(page).fill("parcel")
        calls_during(page, 0.2)
        expect(headline(page)).to_contain_text(message)
    assert calls_during(page, 600) == 0
    page.clock.resume()
    page.get_by_role("button", name="Try again").click()
    expect(headline(page)).to_have_text("shipping")


def test_a_restart_with_another_key_asks_for_it_and_gives_the_servers_reason(browser, bundle):
    port = f"--port={free_port()}"
    with new_page(browser, http_credentials={"username": "", "password": "old"}) as page:
        with serving(bundle, port, "--api-keys=old") as server:
            get_an_answer(page, server)
        with serving(bundle, port, "--api-keys=new"):
            expect(headline(page)).to_contain_text("enter the key as the password")
            expect(status(page)).to_contain_text("The server said: that API key is not valid")


def test_a_failed_list_of_models_is_asked_for_again_and_the_text_is_kept(page, server):
    with failing(page, "**/models", 502):
        page.goto(f"{server.base_url}/ui")
        box(page).fill("refund")
        expect(status(page)).to_contain_text("The proxy cannot reach the server.")
    expect(headline(page)).to_have_text("billing")


def test_retries_back_off_up_to_a_limit(page, server):
    get_an_answer_with_a_stopped_clock(page, server)
    with failing(page, "**", 503):
        box(page).fill("parcel")
        calls_during(page, 0.1)
        for seconds in (1, 2, 4, 8, 15):
            expect(page.get_by_text(f"try again within {seconds} second")).to_be_visible()
            assert (calls_during(page, seconds - 0.1), calls_during(page, 0.1)) == (0, 1)


def test_a_retry_waits_as_long_as_the_server_asks(page, server):
    get_an_answer_with_a_stopped_clock(page, server)
    with failing(page, PREDICT, 429, headers={"retry-after": "40"}):
        box(page).fill("parcel")
        calls_during(page, 0.1)
        expect(page.get_by_text("try again within 40 seconds")).to_be_visible()
        assert calls_during(page, 39) == 0


def test_a_hidden_tab_makes_no_calls_and_catches_up_when_it_is_shown(page, server):
    get_an_answer_with_a_stopped_clock(page, server)
    with failing(page, PREDICT, 503):
        box(page).fill("parcel")
        calls_during(page, 0.1)
        expect(status(page)).to_contain_text("not available")
        page.evaluate(SET_HIDDEN, True)
        assert calls_during(page, 600) == 0
    page.evaluate(SET_HIDDEN, False)
    page.clock.resume()
    expect(headline(page)).to_have_text("shipping")


@pytest.mark.parametrize("is_typing", [False, True], ids=["idle", "typing"])
def test_a_swapped_model_brings_its_own_labels_and_version(page, bundle, tmp_path, is_typing):
    live, link = tmp_path / "live", tmp_path / "next"
    live.symlink_to(bundle)
    link.symlink_to(edited_copy(bundle, tmp_path / "new", labels=["a", "money", "c", "d"]))
    with serving(live) as server:
        if is_typing:  # The next call is then a prediction, and not the regular check of the models.
            get_an_answer_with_a_stopped_clock(page, server)
            box(page).fill("a refund")
        else:
            get_an_answer(page, server)
        link.replace(live)
        wait_until(lambda: "money" in server.get("/models/live").json()["labels"])
        if is_typing:
            page.clock.resume()
        expect(headline(page)).to_have_text("money")
        expect(page.locator("#labels li")).to_have_text(["a", "money", "c", "d"])
        expect(page.locator("summary")).to_contain_text(server.get("/models/live").json()["version"])


def test_a_restart_with_another_model_brings_its_name_and_fields(page, bundle, router):
    port = f"--port={free_port()}"
    with serving(bundle, port) as server:
        get_an_answer(page, server)
    with serving(router, port):
        expect(page.get_by_text("no longer has “tickets”, so the page now uses “router”")).to_be_visible()
        expect(page.get_by_role("option")).to_have_text(["router"])
        expect(box(page, "body")).to_have_value("refund")
        expect(page.locator("#bars")).to_be_visible()
