"""Failure modes of a made-up shop, over two releases."""

import random
import re
import shutil
from pathlib import Path

import pytest
from support.pages import Html
from support.server import Server
from support.spans import T0, chat, hex_id, root, tool, write_otlp

from spanbook.features.shared.filters import RunFilter
from spanbook.features.triage.errors import template_of
from spanbook.features.triage.new_modes import modes_first_seen_since
from spanbook.settings import load_settings
from spanbook.storage.store import Store

DAY_MS = 86_400_000


def order(release, number, *, write="refund", error=None, crash=None, **labels):
    """A run that costs $0.000056. `error` is its tool's, and `crash` its own."""
    start, trace = int(release) * DAY_MS + number * 1000, hex_id(f"{release} {number}", 16)
    shared = {"trace": trace, "resource": {"service.name": "shop", "service.version": release}}

    def failing(message):
        return {"status": "error", "error_type": "TimeoutError", "message": message} if message else {}

    return [
        root(start, start + 900, **{"scenario": "return"} | labels, **shared, **failing(crash)),
        chat("ask", start, start + 100, response=trace, **shared),
        tool("get_order", start + 100, start + 200, **shared, **failing(error)),
        tool(write, start + 200, start + 300, arguments='{"order": 7}', **shared),
    ]


@pytest.fixture
def load(cli):
    return lambda *runs: cli("import", write_otlp(Path("runs.json"), [span for run in runs for span in run]))


@pytest.fixture
def shop(load):
    load(
        *(order("1", number) for number in range(7)),
        order("1", 7, error="timed out after 30 seconds"),
        *(order("2", number) for number in range(5)),
        order("2", 5, error="timed out after 5 seconds"),
        order("2", 6, write="cancel"),
        order("2", 7, write="cancel", verdict="fail"),
    )


def ids(*runs):
    return [hex_id(each, 16) for each in runs]


def modes(cli, *flags):
    return {mode["kind"]: mode for mode in cli.json("triage", *flags)["modes"]}


def test_a_mode_has_its_count_cost_sightings_trend_and_examples(cli, shop):
    found = modes(cli)
    assert found.keys() == {"unwanted_write", "tool_error"}
    wrong, error = found["unwanted_write"], found["tool_error"]
    assert (wrong["tool"], wrong["runs"], wrong["failed"], wrong["examples"]) == ("cancel", 2, 1, ids("2 7", "2 6"))
    assert wrong["cost"]["usd"] == pytest.approx(2 * 0.000056)
    assert wrong["trend"] == [{"release": "1", "runs": 0, "of": 8}, {"release": "2", "runs": 2, "of": 8}]
    assert (error["tool"], error["template"]) == ("get_order", "TimeoutError: timed out after […] seconds")
    assert (error["first_seen"], error["last_seen"]) == ("2026-09-22T14:13:27Z", "2026-09-23T14:13:25Z")
    assert "1: 0 of 8 → 2: 2 of 8" in cli("triage").out


@pytest.mark.slow
def test_an_id_is_the_same_under_any_filter_and_selects_its_runs(cli, shop):
    # Users keep ids in their scripts and tickets.
    assert modes(cli)["tool_error"]["id"] == modes(cli, "--release", "2")["tool_error"]["id"] == "a0a70fce"
    assert {run["run"] for run in cli.json("triage", "--mode", "a0a70fce")["runs"]} == set(ids("1 7", "2 5"))
    assert "`spanbook triage` lists the modes" in cli.error("triage", "--mode", "0000")


def test_an_error_counts_once_and_an_expected_one_never(cli, load):
    expected = order("1", 2, error="not found", scenario="c")
    expected[2].attributes["spanbook.expected_failure"] = True
    passed_up = order("1", 0, error="timed out", crash="timed out", scenario="a")
    load(passed_up, order("1", 1, crash="connection refused", scenario="b"), expected)
    errors = {(mode["kind"], mode["template"], mode["runs"]) for mode in modes(cli).values() if mode["template"]}
    assert errors == {
        ("tool_error", "TimeoutError: timed out", 1),
        ("run_error", "TimeoutError: connection refused", 1),
    }


def test_a_failed_run_that_nothing_explains_is_still_counted(cli, load):
    load(order("1", 0, verdict="fail"))
    assert list(modes(cli)) == ["unexplained"]


def test_a_template_drops_what_varies_and_keeps_codes():
    chance = random.Random(0)
    for form in ("Limit {}, Requested {}", "timed out after {}.{} s", "line {} column {}", "no user [email:a{}b{}]"):
        messages = [form.format(chance.randrange(999), chance.randrange(999)) for _ in range(2000)]
        assert len({template_of("Error", each) for each in messages}) == 1, form
    for form in ("Error code: {}", "{} Too Many Requests", "[Errno {}] refused", "exit status {}"):
        assert template_of(None, form.format(429)) != template_of(None, form.format(503))
    assert template_of("httpx.ReadTimeout", "ReadTimeout: timed out") == template_of("ReadTimeout", "timed out")


@pytest.mark.slow
def test_compare_lists_only_the_mode_that_is_new(cli, shop, home):
    [new] = cli.json("compare", "1", "2")["new_modes"]
    assert (new["tool"], new["runs"], new["of"], new["absent_from"]) == ("cancel", 2, 8, 8)
    assert cli.json("compare", "2", "1")["new_modes"] == []
    assert "unwanted_write in cancel" in cli("compare", "1", "2").out
    assert "| unwanted_write in cancel | 0 of 8 | 2 of 8 |" in cli("compare", "1", "2", "--markdown").out
    with Server(home) as server:
        [link] = [each for each in Html(server.read("/compare").body).values("href") if "mode=" in each]
        linked = re.findall(r'href="/runs/(\w+)', server.read(link).body.decode())
    assert set(linked) == set(ids("2 6", "2 7"))


@pytest.mark.slow
def test_a_base_without_spans_does_not_vouch_that_a_mode_is_new(cli, load):
    load(order("1", 0, error="timed out"))
    cli("prune", "--detail", "0s")
    load(order("2", 0, error="timed out"))
    assert [mode["absent_from"] for mode in cli.json("compare", "1", "2")["new_modes"]] == [0]
    assert "TimeoutError: timed out | unknown | 1 of 1 |" in cli("compare", "1", "2", "--markdown").out


def test_modes_first_seen_since_a_moment(shop):
    with (store := Store(load_settings())).read() as snapshot:
        found = modes_first_seen_since(snapshot, RunFilter(), store.settings, T0 + 2 * DAY_MS * 10**6)
    assert [mode.tool for mode in found] == ["cancel"]


@pytest.mark.slow
def test_a_forgotten_run_is_in_no_mode_and_no_comparison(cli, shop):
    other = cli.json("triage")["runs"][0]["compared_with"]
    for run in (gone := {other, *ids("2 7", "1 7", "2 5")}):
        cli("forget", run)
    assert not [run for run in gone if run in cli("triage", "--json", "--limit", 99).out]
    assert {kind: mode["runs"] for kind, mode in modes(cli).items()} == {"unwanted_write": 1}


def test_a_store_of_the_released_format_is_ranked_once_it_is_reanalyzed(cli, home):
    shutil.copytree(Path(__file__).parents[1] / "formats/version_1/store", home)
    before = cli.json("triage")
    assert any("`spanbook reanalyze`" in note for note in before["notes"])
    cli("reanalyze")
    after = cli.json("triage")
    assert after["total"] == before["total"] + 1
    assert after["notes"] == ["Left out 1 run whose detail sampling or retention removed."]
