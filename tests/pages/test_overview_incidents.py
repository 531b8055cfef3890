"""The overview during an outage, and a run that has gone quiet."""

import time

import pytest
from support.alerting import run_at, runs
from support.browser import check
from support.pages import Html
from support.server import Server
from support.spans import chat

from spanbook.features.overview import current_incidents
from spanbook.features.overview.pages import overview_page
from spanbook.features.shared.page import PageRequest
from spanbook.settings import load_settings
from spanbook.storage.store import Store


@pytest.fixture
def store():
    store = Store(load_settings())
    store.add(runs(700, ago=300, every=6))
    return store


def outage():
    return runs(50, every=6, error="429")


@pytest.mark.slow
def test_it_opens_with_the_incident_marks_it_and_counts_the_model_errors(home, store):
    store.add(outage())
    with Server(home) as server:
        page = Html(source := server.read("/").body.decode())
        [watch] = page.values("data-watch")
        assert server.read(watch.replace("seen=", "seen=9")).status == 204
        # A filter that keeps only good runs does not hide it.
        assert 'href="/incidents#' in server.read("/?stop_reason=done").body.decode()
    assert source.index('href="/incidents#') < source.index("card headline")
    assert source.count('class="band"') == source.count('class="chart"') > 0
    assert "50 of 750 model calls" in page.text


def test_on_a_large_store_the_scan_waits_for_the_first_refresh(store, monkeypatch):
    monkeypatch.setattr(current_incidents, "_MOST_RUNS_AT_ONCE", 10)
    store.add(outage())
    with store.read() as snapshot:
        first = overview_page(snapshot, PageRequest(zone=None, path="/"), store.settings).values
        given = [("seen", first["watch"].partition("=")[2])]
        second = overview_page(snapshot, PageRequest(zone=None, path="/", given=given), store.settings).values
    assert (first["incidents"], len(second["incidents"].lasting)) == (None, 1)


@pytest.mark.slow
def test_an_open_page_shows_an_incident_that_begins(home, store, visit):
    with Server(home) as server:
        page = visit(server)
        assert "0 of 700 model calls" in page.inner_text("#figures")
        drawn = page.inner_text("#drawn")
        server.send(outage())
        page.get_by_text("50 of 750 model calls").wait_for()
        assert "429" in page.inner_text("#incidents .note")
        assert page.inner_text("#drawn") != drawn
        check(page)
        page.close()


@pytest.mark.slow
def test_a_run_without_an_end_says_when_it_was_last_heard_from(cli, home):
    Store(load_settings()).add([chat("ask", 0, 61_000), *run_at(time.time_ns())])
    ended, quiet = cli.json("runs")["runs"]
    assert (ended["last_heard"], quiet["last_heard"]) == (None, "2026-09-21T14:14:21Z")
    assert "Last heard from at 2026-09-21 14:14:21" in cli("digest", quiet["run"], "--tz=UTC").out
    with Server(home) as server:
        for path in ("/runs", f"/runs/{quiet['run']}"):
            assert "last heard" in (text := Html(server.read(f"{path}?tz=UTC").body).text)
            assert "14:14:21" in text
