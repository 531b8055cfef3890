"""Judging runs in turn, in Chromium and with the keyboard alone."""

import pytest
from support.browser import PATIENCE_MS, check
from support.evaluating import evaluator_file, store_talks, talk, verdicts
from support.server import Server
from support.talk import HOSTILE

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api", reason="needs the `browser` extra").expect
expect.set_options(timeout=PATIENCE_MS)


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)
    page.wait_for_load_state()


def shown(page):
    """The ids of the runs that stand side by side."""
    return page.locator(".beside h2 .id").all_inner_texts()


def marked(page):
    return page.locator(".transcript .differs .kind").all_inner_texts()


@pytest.mark.parametrize("record", [True, False])
def test_verdicts_skips_and_undoing_move_through_the_queue(visit, cli, home, record):
    usual = [talk(f"usual-{number}", HOSTILE, ["get_order", "refund"], task="return") for number in range(4)]
    odd = [talk(f"odd-{tool}", "Done.", ["get_order", tool], task="return") for tool in ("cancel", "delete")]
    store_talks(cli, *usual, *odd, record=record)
    with Server(home) as server:
        page = visit(server, "/triage")
        check(page)
        press(page, "v")
        check(page)
        first = shown(page)[0]
        assert marked(page) == [first.removeprefix("odd-"), "refund"]
        assert page.get_by_text(f"Help with {first}").count() == record

        press(page, "f")
        assert verdicts(cli)[first] == "fail"
        second = shown(page)[0]
        assert {first, second} == {"odd-cancel", "odd-delete"}
        press(page, "s")
        passing = shown(page)[0]
        expect(page.get_by_text("4 runs waiting, 1 skipped")).to_be_visible()
        press(page, "u")
        assert shown(page)[0] == second
        press(page, "u")
        assert (shown(page)[0], set(verdicts(cli).values())) == (first, {None})

        page.goto(f"/review?run={passing}")
        press(page, "p")
        assert shown(page)[1] == passing
        expect(page.get_by_text("A passing run of this task called refund")).to_be_visible()
        page.set_viewport_size({"width": 390, "height": 800})
        check(page)
        for _ in range(5):
            press(page, "s")
        expect(page.get_by_role("link", name="Review the 5 that you skipped")).to_be_visible()
        check(page)
    assert server.errors() == ""


def test_an_evaluators_verdict_leaves_a_run_waiting_and_a_held_key_judges_nothing(visit, cli, home):
    store_talks(cli, talk("a", tools=["refund"]), talk("b"), talk("judged", verdict="pass"))
    cli("evaluate", evaluator_file({"name": "refunds", "must_call": "refund"}))
    assert {run["run"] for run in cli.json("runs", "--unjudged")["runs"]} == {"a", "b"}
    assert [run["run"] for run in cli.json("runs", "--verdict", "-")["runs"]] == ["a"]
    with Server(home) as server:
        page = visit(server, "/review")
        expect(page.get_by_text("An evaluator says fail")).to_be_visible()
        with page.expect_navigation():
            page.keyboard.down("f")
        page.wait_for_load_state()
        page.keyboard.down("f")
        page.keyboard.up("f")
        press(page, "p")
        expect(page.get_by_role("heading", name="No run is waiting")).to_be_visible()
    assert cli.rows("SELECT run, label FROM scores WHERE author = 'page' ORDER BY run") == [
        ["a", "pass"],
        ["b", "fail"],
    ]
