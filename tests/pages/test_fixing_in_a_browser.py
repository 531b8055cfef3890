"""From a wrong answer to the comparison of a fix, in Chromium. Only the experiments are run as commands."""

from pathlib import Path

import pytest
from support.browser import PATIENCE_MS, check
from support.fixing import RIGHT, WRONG, Walk
from support.server import Server

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api", reason="needs the `browser` extra").expect
expect.set_options(timeout=PATIENCE_MS)


def test_a_wrong_answer_becomes_a_case_whose_fix_is_compared_and_kept(visit, model, home):
    walk = Walk(model)
    with Server(home) as server:
        page = visit(server, "/runs")
        page.locator("a.row-link").click()
        expect(page.get_by_text(WRONG).first).to_be_visible()
        page.get_by_role("link", name="Add to data set").click()
        page.get_by_label("Data set, old or new").fill("refunds")
        page.get_by_label("Expected answer").fill("14 days")
        page.get_by_role("button", name="Add").click()
        expect(page.get_by_text("spanbook experiment refunds --task")).to_be_visible()

        walk.take_step(2, WRONG)
        walk.write_agent(is_fixed=True)
        walk.take_step(3, RIGHT)
        page.reload()
        expect(page.locator("#experiments tbody tr")).to_contain_text(["5/5", "0/5"])
        check(page)
        with page.expect_download() as download:
            page.get_by_role("link", name="JSON Lines").click()
        Path("refunds.jsonl").write_bytes(Path(download.value.path()).read_bytes())

        page.get_by_role("link", name="with before").click()
        expect(page.locator("#fixed td")).to_contain_text([WRONG, RIGHT])
        check(page)
        page.locator("#fixed a.id").last.click()
        expect(page.get_by_text(RIGHT, exact=True).first).to_be_visible()

        walk.take_step(6, RIGHT)
        page.goto("/")
        expect(page.get_by_text("that experiments or live replays made")).to_contain_text("15 runs")
        page.goto("/datasets")
        check(visit(server, "/dataset?dataset=refunds", viewport={"width": 390, "height": 800}))
