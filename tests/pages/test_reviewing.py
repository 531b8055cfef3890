"""Reviewing runs in Chromium loses nothing that was typed."""

import time
from contextlib import nullcontext

import pytest
from support.server import Server, new_trace
from support.spans import healthy_run
from support.talk import exchange, user

pytestmark = pytest.mark.slow
playwright = pytest.importorskip("playwright.sync_api", reason="needs the `browser` extra")
PATIENCE_SECONDS = 60
expect = playwright.expect
expect.set_options(timeout=PATIENCE_SECONDS * 1000)


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("reviewed") / "home") as started:
        started.send(healthy_run(new_trace()))
        yield started


@pytest.fixture
def run(server):
    server.send(healthy_run(trace := new_trace(), session=f"of-{trace[:6]}"))
    return trace


@pytest.fixture
def reviewer(visit, server):
    """Opens a page in a browser of its own."""
    return lambda path: visit(server, path, expects_refusals=True)


def scores_once(server, run, name):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while name not in (scores := server.api(f"runs/{run}")["scores"]) and time.monotonic() < deadline:
        time.sleep(0.05)
    return scores


def save(page, note):
    page.locator("#note").fill(note)
    with page.expect_navigation():
        page.keyboard.press("Enter")


LEAVING = {
    "Next": lambda page: page.get_by_role("link", name="Next run").click(),
    "a shortcut": lambda page: (page.keyboard.press("Escape"), page.keyboard.type("gu")),
    "Back": lambda page: page.go_back(),
    "another address": lambda page: page.goto("/usage"),
    "a reload": lambda page: page.reload(),
    "closing the tab": lambda page: page.close(),
}


@pytest.mark.parametrize("way", LEAVING)
def test_leaving_the_page_saves_the_note(server, run, reviewer, way):
    page = reviewer(f"/runs/{run}")
    page.locator("#note").fill("Refunded twice")
    with nullcontext() if way == "closing the tab" else page.expect_navigation():
        LEAVING[way](page)
    assert scores_once(server, run, "note") == {"note": "Refunded twice"}


def test_a_note_outlives_an_expired_sign_in(server, run, reviewer):
    page = reviewer(f"/runs/{run}")
    page.locator("#note").fill("Refunded twice")
    page.context.clear_cookies()
    page.get_by_role("link", name="Next run").click()
    expect(page.get_by_role("alert")).to_contain_text("sign in")
    page.reload()
    page.get_by_label("Read token").fill(server.token)
    page.keyboard.press("Enter")
    expect(page.locator("#note")).to_have_value("Refunded twice")
    page.get_by_role("button", name="Fail", exact=True).click()
    assert scores_once(server, run, "verdict") == {"verdict": "fail", "note": "Refunded twice"}


def test_a_note_outlives_a_server_that_does_not_answer(run, reviewer):
    page = reviewer(f"/runs/{run}")
    page.locator("#note").fill("Refunded twice")
    page.context.set_offline(True)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.locator("#note")).to_have_value("Refunded twice")
    # Chromium can hang in closing an offline page that still has a note to send.
    page.context.set_offline(False)
    save(page, "Refunded twice")


def test_two_reviewers_at_once_both_keep_their_notes(server, run, reviewer):
    first, second = reviewer(f"/runs/{run}"), reviewer(f"/runs/{run}")
    save(first, "Wrong order")
    save(second, "Rude")
    assert server.api(f"runs/{run}")["scores"] == {"note": "Wrong order", "note 2": "Rude"}
    expect(second.get_by_role("list", name="Scores")).to_contain_text("Rude")


def test_a_note_that_was_written_over_can_still_be_read(run, reviewer):
    page = reviewer(f"/runs/{run}")
    save(page, "Wrong order")
    page.keyboard.type("v, twice")
    expect(page.locator("#note")).to_have_value("Wrong order, twice")
    save(page, "Rude")
    expect(page.get_by_role("list", name="Scores")).to_contain_text("earlier note Wrong order")


def test_a_long_note_is_kept_whole_or_refused(server, run, reviewer):
    page, note = reviewer(f"/runs/{run}"), "退款了兩次。" * 100 + "\nThe second line"
    page.locator("#note").focus()
    page.keyboard.insert_text(note * 3)
    page.get_by_role("link", name="Next run").click()
    expect(page.get_by_role("alert")).to_contain_text("shorten")
    expect(page.locator("#note")).to_have_value(note * 3)
    save(page, note)
    assert server.api(f"runs/{run}")["scores"] == {"note": note}


@pytest.mark.parametrize(
    ("path", "heading"), [("/runs", "Runs"), ("/sessions", "Sessions"), ("/usage", "Usage"), ("/", "Overview")]
)
def test_a_mistyped_filter_keeps_the_page_and_the_other_filters(run, reviewer, path, heading):
    page = reviewer(f"{path}?session=of-{run[:6]}&relase=1")
    page.locator(".more summary").click()
    page.get_by_label("Since").fill("yesterdy")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("cannot read the time 'yesterdy'")
    expect(page.locator("h1")).to_have_text(heading)
    expect(page.locator(".chips")).to_contain_text(f"of-{run[:6]}")
    expect(page.get_by_label("Since")).to_have_value("yesterdy")


def test_a_mistyped_id_keeps_the_choice_of_a_diff(run, reviewer):
    page = reviewer(f"/diff?after={run}&before=nothing")
    expect(page.get_by_role("alert")).to_contain_text("'nothing' is not the start of a run id")
    expect(page.get_by_label("The id of the other run")).to_be_visible()


def test_pasted_ids_are_trimmed(server, run, reviewer):
    page = reviewer("/runs")
    page.get_by_label("Search", exact=True).fill(f" {run} ")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{server.url}/runs?search={run}")
    assert server.api(f"runs?session=%20of-{run[:6]}%0A")["total"] == 1
    assert server.api(f"runs/%20{run}%09")["run"] == run


def test_back_restores_what_the_controls_show(reviewer):
    page = reviewer("/runs?search=first")
    page.get_by_label("Search", exact=True).fill("second")
    with page.expect_navigation():
        page.get_by_label("verdict").select_option("fail")
    page.go_back()
    expect(page.get_by_label("verdict")).to_have_value("")
    expect(page.get_by_label("Search", exact=True)).to_have_value("first")


def test_a_paragraph_in_arabic_runs_from_the_right(browser, tmp_path):
    with Server(tmp_path / "home", "--record") as server, browser.new_context(base_url=server.url) as context:
        server.send(exchange(trace := new_trace(), [user("أين المبلغ؟ OK")], "**خمسة** أيام `OK`"))
        page = context.new_page()
        page.goto(f"/runs/{trace}?token={server.token}")
        first, last = (page.locator(f".prose {tag}").bounding_box()["x"] for tag in ("strong", "code"))
        assert last < first
