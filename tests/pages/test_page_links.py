"""Each figure's link opens just the runs that the figure counts."""

import html
import re
from datetime import datetime, timedelta
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import pytest
from support.pages import Html
from support.server import Server
from support.spans import T0, chat, root
from support.varied_runs import ZONES, varied_runs

from spanbook.settings import load_settings
from spanbook.storage.store import Store

SPANS, RUNS = varied_runs(48)
_LINK = re.compile(r'<a [^>]*?href="(/runs[^"]*)"([^>]*)>(.*?)</a>', re.S)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    home = tmp_path_factory.mktemp("links") / "store"
    Store(load_settings(home=str(home))).add(SPANS)
    with Server(home) as running:
        yield running
    assert running.errors() == ""


def main_part(server, path):
    answer = server.read(path)
    assert answer.status == 200, (path, Html(answer.body).text)
    return answer.body.decode().partition("<main")[2]


def opened(server, url):
    """The runs behind a link. They all fit on one page of the list."""
    url = html.unescape(url)
    return {url[6:38]} if url.startswith("/runs/") else set(Html(main_part(server, url)).listed_runs())


def number_in(text):
    return int(re.findall(r"\d+", Html(text).text)[-1])


def figures_of_overview(source):
    """Each link to runs, and the count that a reader sees for it."""
    for link in _LINK.finditer(source):
        url, tip, text = link.groups()
        following = source[link.end() :]
        if "aria-label" in tip:
            count = re.search(r"· (\d+) run", tip)[1]
        elif "row-link" in link[0]:
            count = re.search(r'<td class="number">(\d+)', following)[1]
        elif source[: link.start()].endswith('<p class="figure">'):
            continue
        else:
            count = number_in(text)
        yield url, int(count)


@pytest.mark.slow
@pytest.mark.parametrize(
    "query",
    [
        {"tz": ZONES[0], "more": "slices"},
        {"tz": ZONES[1], "finding": "unpriced_model", "has": "verdict"},
        {"tz": ZONES[2], "verdict": "pass", "since": "2026-10-31T23:59:59.999999", "until": "2026-11-01"},
        {"tz": ZONES[0], "where": "hour=2026-11-01T01:00-05:00", "service": "shop"},
    ],
)
def test_each_count_on_the_overview_is_that_of_its_list(server, query):
    source = main_part(server, f"/?{urlencode(query)}")
    # The charts share their periods.
    figures = {(re.sub(r"&amp;sort=\w+", "", url), count) for url, count in figures_of_overview(source)}
    assert len(figures) > 10
    assert [(url, count) for url, count in figures if len(opened(server, url)) != count] == []


@pytest.mark.slow
@pytest.mark.parametrize("verdict", ["", "pass", "-"])
def test_each_headline_leads_to_the_runs_that_it_rests_on(server, verdict):
    source = main_part(server, f"/?verdict={verdict}")
    links = dict(re.findall(r'<h2>([^<]*) <span[^<]*</span></h2>\s*<p class="figure"><a href="([^"]*)', source))
    runs = [run for run in RUNS if not run["pin"] and verdict in ("", run["verdict"] or "-")]
    total = server.api(f"overview?{verdict and 'verdict='}{verdict}")["total"]
    expected = {
        "Cost per success": len(runs),
        "Success rate": sum(bool(run["verdict"]) for run in runs),
        "Abnormal stops": sum(run["ended"] and run["stop_reason"] != "done" for run in runs),
        "Latency": total["latency_ms"]["n"],
        "Cost per run": total["priced_runs"],
        "Guard hits": sum(run["guard"] == "block" for run in runs),
    }
    assert len(links) >= 5 and ("Success rate" in links) == (verdict != "-")
    for title, url in links.items():
        assert len(opened(server, url)) == expected.get(title, len(runs)), title


def calls_by_group(field, zone):
    """From what the runs were made with, not from the store."""
    for run in RUNS:
        for step, model in enumerate(run["models"]):
            at = datetime.fromtimestamp(T0 // 10**9, zone).astimezone(ZoneInfo("UTC"))
            at = (at + timedelta(milliseconds=run["start"] + step)).astimezone(zone)
            labels = {
                "hour": at.replace(minute=0).isoformat(timespec="minutes"),
                "day": str(at.date()),
                "week": str(at.date() - timedelta(at.weekday())),
                "month": f"{at:%Y-%m}",
                "model": model,
                "project": run["project"],
                "session": run["session"] or run["id"],
            }
            yield labels[field], labels, run["id"]


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    ("field", "zone", "only"),
    [
        *((field, ZONES[0], {}) for field in ("hour", "month", "project")),
        *(("day", zone, {}) for zone in ZONES),
        ("week", ZONES[1], {"model": "gpt-4o-mini"}),
        ("model", ZONES[0], {"day": "2026-11-01"}),
        ("session", ZONES[0], {"month": "2026-10"}),
    ],
)
def test_each_row_and_column_of_usage_leads_to_the_runs_that_spent_in_it(server, field, zone, only):
    def expected(field):
        groups = {}
        for label, labels, run in calls_by_group(field, ZoneInfo(zone)):
            if only.items() <= labels.items():
                groups.setdefault(label, set()).add(run)
        return sorted(map(sorted, groups.values()))

    query = [("by", field), ("tz", zone), *(("where", f"{name}={value}") for name, value in only.items())]
    source = main_part(server, f"/usage?{urlencode(query)}")
    links = list(_LINK.finditer(source))
    rows, columns = ([link[1] for link in links if ("row-link" in link[0]) == is_row] for is_row in (True, False))
    behind = {url: sorted(opened(server, url)) for url in {*rows, *columns}}
    assert sorted(map(behind.get, rows)) == expected(field)
    assert sorted(map(behind.get, columns)) == expected(re.search(r"Cost per (\w+)", source)[1])


@pytest.mark.parametrize("query", ["", "verdict=fail&where=tool=pay"])
def test_each_count_of_a_session_is_that_of_its_list(server, query):
    rows = main_part(server, f"/sessions?{query}").split("<tr>")[2:]
    assert rows and any("match" in row for row in rows) == bool(query)
    for row in rows:
        for link in _LINK.finditer(row):
            text = Html(link[3]).text
            if "row-link" in link[0]:
                count = re.search(r'<td class="number">(\d+)', row)[1]
            else:
                count = (re.findall(r"\d+", text) or [1])[0]
            assert len(opened(server, link[1])) == int(count), link[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "query", ["base=1&new=1.10", "base=..2026-11-02&new=2026-11-02..&where=name=plan&environment=-&until=2026-11-02"]
)
def test_each_side_of_a_comparison_leads_to_its_runs(server, query):
    source = main_part(server, f"/compare?{query}&tz={ZONES[0]}")
    sides = re.findall(r'href="(/runs[^"]*)">[^<]*</a>: (\d+) run', source)
    assert len(sides) == 2
    assert [len(opened(server, url)) for url, _ in sides] == [int(count) for _, count in sides]


@pytest.mark.slow
def test_a_slice_that_fails_quickly_comes_first_among_many_slow_ones(home):
    spans = []
    for number in range(200):
        is_bad, trace = number < 20, f"{number + 1:032x}"
        label = "quick" if is_bad else None if number < 25 else f"slow {number % 55}"
        stop_reason = "error" if is_bad or number == 99 else None
        resource = {"service.version": f"r{number % 11}"} if number % 50 else {}
        spans.append(
            root(0, 1 if is_bad else 9000, trace=trace, slice=label, stop_reason=stop_reason, resource=resource)
        )
        spans.append(chat("chat", 0, 1, trace=trace))
    Store(load_settings(home=str(home))).add(spans)
    with Server(home) as server:
        slices = server.api("overview")["slices"]
        assert [(each["by"]["slice"], each["abnormal_stops"]) for each in slices[:2]] == [("quick", 20), ("slow 44", 1)]
        assert {"slice": None} in [each["by"] for each in slices]
        first, more = (" ".join(Html(main_part(server, path)).text.split()) for path in ("/", "/?more=slices"))
    assert "21 of 200 runs · no run has a verdict" in first
    assert "The first 8 of 57 slices. Show 50" in first and "The first 50 of 57 slices" in more
    assert "The latest 8 of 11 releases" in first and "Without a release: 4 runs" in first
