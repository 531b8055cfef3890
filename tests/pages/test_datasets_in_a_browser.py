"""From a wrong answer to a data set, in Chromium."""

from pathlib import Path

import pytest
from support.browser import PATIENCE_MS, check
from support.server import Server, new_trace, protobuf
from support.talk import HOSTILE, exchange, user

pytestmark = pytest.mark.slow
expect = pytest.importorskip("playwright.sync_api", reason="needs the `browser` extra").expect
expect.set_options(timeout=PATIENCE_MS)


def test_a_run_becomes_a_case_that_can_be_edited_exported_and_removed(visit, home):
    with Server(home, "--record", SPANBOOK_WRITE_TOKEN="w" * 16) as server:
        spans = exchange(run := new_trace(), [user(HOSTILE)], "Wrong.", scenario="odd")
        assert server.post(protobuf(spans), authorization="Bearer " + "w" * 16).status == 200
        page = visit(server, f"/runs/{run}", viewport={"width": 390, "height": 800})
        page.get_by_role("link", name="Add to data set").click()
        check(page)
        page.get_by_label("Data set, old or new").fill("bad")
        page.get_by_label("Write token").fill("w" * 16)
        page.get_by_role("button", name="Add").click()
        expect(page.get_by_text("none yet")).to_be_visible()
        check(page)
        before = server.api("dataset_show?dataset=bad")["cases"][0]["input"]

        page.get_by_role("link", name="odd", exact=True).click()
        check(page)
        page.get_by_label("Expected").fill("Right.\nOn two lines.")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("version 2", exact=True)).to_be_visible()
        [case] = server.api("dataset_show?dataset=bad")["cases"]
        assert (case["input"], case["expected"]) == (before, "Right.\nOn two lines.")
        with page.expect_download() as download:
            page.get_by_role("link", name="CSV").click()
        assert "On two lines." in Path(download.value.path()).read_text()

        page.get_by_role("link", name="odd", exact=True).click()
        page.get_by_role("button", name="Remove this case").click()
        expect(page.get_by_role("heading", name="No cases")).to_be_visible()
        page.get_by_role("link", name="Data sets").click()
        check(page)

        form = {"authorization": f"Bearer {server.token}"}
        assert server.request("POST", "/forms/dataset_edit", "dataset=bad&case=odd&remove=1", **form).status == 403
        assert server.request("POST", "/api/dataset_add", "{}", content_type="application/json", **form).status == 403


def test_a_filtered_list_adds_the_runs_that_it_shows(visit, home):
    with Server(home, "--record") as server:
        for session, question in (("a", "One?"), ("a", "Two?"), ("b", "Three?")):
            server.send(exchange(new_trace(), [user(question)], "No.", session=session))
        assert server.api("runs")["total"] == 3
        page = visit(server, "/runs?session=a")
        page.get_by_role("link", name="Add to data set").click()
        page.get_by_label("Data set, old or new").fill("bad")
        page.get_by_label("Expected answer").fill("Yes.")
        page.get_by_role("button", name="Add").click()
        expect(page.get_by_text("of 2 cases")).to_be_visible()
        cases = server.api("dataset_show?dataset=bad")["cases"]
        assert sorted((each["input"], each["expected"]) for each in cases) == [("One?", "Yes."), ("Two?", "Yes.")]
