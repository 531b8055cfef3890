"""Filters take values as they are typed, and one that selects nothing says why."""

from datetime import UTC, date, datetime

import pytest
from support.spans import chat, healthy_run, root, write_otlp
from support.varied_runs import HOUR_MS, MIDNIGHT_MS, varied_runs

import spanbook
from spanbook.interfaces.mcp.tools import call
from spanbook.settings import load_settings
from spanbook.storage.store import Store

NEW_YORK = ("--tz", "America/New_York")


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    home = tmp_path_factory.mktemp("varied")
    Store(load_settings(home=str(home), keep=("app.*",))).add(varied_runs()[0])
    return spanbook.open(home)


@pytest.fixture
def load(cli, tmp_path):
    return lambda spans, *options: cli("import", write_otlp(tmp_path / "runs.json", spans), *options)


def numbered(*attributes):
    return [root(trace=f"{number + 1:032x}", **given) for number, given in enumerate(attributes)]


def found(cli, *filters):
    return sorted(int(run["run"], 16) for run in cli.json("runs", *filters)["runs"])


def test_a_run_that_stands_for_its_session_is_found_by_session(cli, load):
    load(healthy_run(trace := "cd" * 16))
    assert cli.json("usage", "--by", "session")["groups"][0]["by"] == {"session": trace}
    assert cli.json("runs", "--session", trace)["total"] == 1
    assert "keep 1 run, but none belongs to a session" in cli("sessions", "--session", trace).out


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    ("name", "place"),
    [
        *((name, "resource") for name in ("service.name", "service.version", "deployment.environment.name")),
        ("deployment.environment", "resource"),
        *((name, "span") for name in ("user.id", "enduser.id", "session.id", "gen_ai.conversation.id")),
        *((f"spanbook.{name}", "span") for name in ("slice", "scenario", "task.id", "project", "pin")),
        *((name, "span") for name in ("gen_ai.agent.name", "langfuse.session.id", "langfuse.release")),
    ],
)
def test_an_attribute_that_became_a_column_is_found_by_its_own_name(cli, load, name, place):
    mark = {"langfuse.observation.type": "agent"} if "langfuse" in name else {}
    load(numbered(*({"resource": {name: value}} if place == "resource" else {name: value, **mark} for value in "12")))
    assert found(cli, "--where", f"{name}=1") == [1]


def test_a_users_own_attribute_is_found_though_a_field_has_its_name(cli, load):
    spans = numbered({"project": "shop"}, {}, {})
    spans[1].attributes |= {"project": "shop", "day": "monday", "verdict": "fine"}
    load(spans)
    assert found(cli, "--where", "project=shop") == [1, 2]
    assert found(cli, "--where", "day=monday", "--where", "verdict=fine") == [2]


@pytest.mark.slow
@pytest.mark.parametrize("kept", [(), ("--keep", "app.*")])
def test_numbers_and_flags_match_as_typed(cli, load, kept):
    values = (1, 1.0, "1", True, "1.10", 1.1, "1.1", 2**53 + 1, 2**53, 1e-7, False, 0)
    load(numbered(*({"app.value": value} for value in values)), *kept)
    expected = {"1": [1, 2, 3], "1.0": [1, 2], "true": [4], "True": [4], "1.10": [5, 6], "1.1": [6, 7]}
    expected |= {str(2**53 + 1): [8], "0.0000001": [10], "FALSE": [11], "0": [12], "nan": [], "1e999": []}
    if not kept:
        # A number has the fingerprint of the text that writes it.
        expected |= {"1.0": [1, 2, 3], "1.10": [5, 6, 7]}
    assert {text: found(cli, "--where", f"app.value={text}") for text in expected} == expected


def test_a_value_is_found_whether_or_not_it_was_kept_then(cli, load, monkeypatch):
    first, second = numbered({"app.tier": "gold"}, {"app.tier": "gold"})
    load([first])
    monkeypatch.setenv("SPANBOOK_KEEP", "app.tier")
    load([second])
    assert found(cli, "--where", "app.tier=gold") == [1, 2]


def test_a_session_is_found_as_it_was_sent_and_as_it_is_printed(cli, load):
    load(numbered({"session": "ann@example.org"}, {"session": "bob@example.org"}))
    printed = cli.json("runs")["runs"][0]["session"]
    assert "ann" not in printed
    assert found(cli, "--session", printed) == found(cli, "--session", "ann@example.org") == [1]


def test_a_date_as_until_is_included_whole_and_a_time_is_left_out(cli, load, home):
    starts = (-0.001, 0, 25 * HOUR_MS - 0.001, 25 * HOUR_MS)
    load([root(MIDNIGHT_MS + at, MIDNIGHT_MS + at + 9, trace=f"{n + 1:032x}") for n, at in enumerate(starts)])
    assert found(cli, "--since", "2026-11-01", "--until", "2026-11-01", *NEW_YORK) == [2, 3]
    assert found(cli, "--until", "2026-11-01T00:00", *NEW_YORK) == found(cli, "--until", "2026-10", *NEW_YORK) == [1]
    assert found(cli, "--until", "9999-12-31") == [1, 2, 3, 4]
    assert "swap them" in cli.error("runs", "--since", "2026-11-02", "--until", "2026-11-01")
    opened = spanbook.open(home)
    assert opened.runs(until=date(2026, 11, 1), tz="America/New_York").total == 3
    assert opened.runs(until=datetime(2026, 11, 1, 4, tzinfo=UTC)).total == 1


def test_tokens_sorts_by_input_and_output_together(cli, load):
    counts = ((900, 10), (100, 5000), (None, None), (None, 40))
    calls = [chat("c", 0, 9, trace=f"{n + 1:032x}", input=i, output=o) for n, (i, o) in enumerate(counts)]
    load([*numbered({}, {}, {}, {}), *calls])
    assert [int(run["run"], 16) for run in cli.json("runs", "--sort", "tokens")["runs"]] == [2, 1, 4, 3]
    assert "5,100" in cli("runs", "--sort", "tokens").out


def test_a_filter_chooses_sessions_and_their_totals_stay_whole(book):
    whole = {each.session: each for each in book.sessions().sessions}
    chosen = book.sessions(verdict="fail", sort="runs").sessions
    assert [each.runs for each in chosen] == sorted((each.runs for each in whole.values()), reverse=True)
    for each in chosen:
        assert each.matching_runs == book.runs(session=each.session, verdict="fail").total < each.runs
        each.matching_runs = each.runs
        assert each == whole[each.session]


def test_the_main_model_says_which_other_runs_called_it(book):
    beside = sum(len(run["models"]) == 2 for run in varied_runs()[1])
    [note] = book.runs(model="gpt-4o-mini").notes
    assert f"{beside} runs that called this model" in note and "--where model=gpt-4o-mini" in note
    assert book.runs(model="gpt-4o").notes == []


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    ("filters", "reason"),
    [
        (("--release", "2"), "No run has release '2'. The store has '1'."),
        (("--where", "service.version=2"), "The store has '1'."),
        (("--where", "project=shop"), "None has any project"),
        (("--where", "tool=serch"), "The store has 'search'"),
        (("--model", "gpt-5"), "The store has 'gpt-4.1-mini'"),
        (("--where", "app.tier=Gold"), "stored as fingerprints"),
        (("--where", "app.password=other"), "were not kept"),
        (("--since", "2026-09-21T10:00", "--until", "2026-09-21T10:00"), "The period is empty"),
        (("--since", "2026-01-05", "--until", "2026-01-05"), "started between 2026-09-21T14:13:20+00:00 and"),
        (("--release", "1", "--session", "s"), "no run has all of these: release '1'; session 's'"),
    ],
)
def test_an_empty_answer_blames_the_filter(cli, load, filters, reason):
    spans = healthy_run(resource={"service.version": "1"}, **{"app.tier": "gold", "app.password": "hunter2"})
    load([*spans, *healthy_run("cd" * 16, session="s")])
    for command in ("runs", "sessions", "stats", "usage"):
        said = cli(command, *filters).out
        assert reason in said and "import" not in said, command
    assert reason in cli.error("export", *filters)


def test_an_empty_store_is_not_the_filters_fault(cli):
    assert "has no runs" in cli("runs", "--release", "1").out
    assert "spanbook import" in cli("usage", "--since", "1d").out


def test_every_interface_gives_the_reason(book):
    [reason] = book.runs(slice="none such").notes
    assert book.tables.runs(slice="none such").notes == book.overview(slice="none such").notes == [reason]
    assert "No run has slice" in call("stats", {"slice": "none such"}, lambda: book._source)[0]
    assert "leave out those of ablations" in book.stats(ablation="yes").notes[0]
