import csv
import io
import time
from datetime import datetime

import pytest
from support.agent_logs import Claude, Codex

import spanbook


def at(text):
    return datetime.fromisoformat(text).timestamp() - 1


def by(cli, fields, *options):
    groups = cli.json("usage", "--by", fields, *options)["groups"]
    return [(*group["by"].values(), group["llm_calls"]) for group in groups]


@pytest.fixture
def over_midnight(tmp_path, cli):
    claude = Claude(tmp_path / "logs", at("2026-05-31T18:29:00Z"))
    claude.answer(usage={"cache_read_input_tokens": 900})
    claude.now = at("2026-05-31T18:31:00Z")
    claude.ask()
    claude.answer(model="acme-large")
    cli("import", "logs")
    return claude


def test_a_call_counts_on_its_own_day_in_the_zone_asked_for(over_midnight, cli):
    assert by(cli, "day", "--tz", "UTC") == [("2026-05-31", 2)]
    assert by(cli, "day", "--tz", "Asia/Kolkata") == [("2026-05-31", 1), ("2026-06-01", 1)]
    assert by(cli, "week,month", "--tz", "+05:30") == [("2026-05-25", "2026-05", 1), ("2026-06-01", "2026-06", 1)]
    assert by(cli, "day", "--tz", "Asia/Kolkata", "--since", "2026-06-01") == [("2026-06-01", 1)]


def test_the_machines_zone_is_applied_once(over_midnight, cli, monkeypatch):
    try:
        with monkeypatch.context() as seoul:
            seoul.setenv("TZ", "Asia/Seoul")
            time.tzset()
            assert by(cli, "hour") == [("2026-06-01T03:00+09:00", 2)]
            assert cli.json("digest")["started"] == "2026-05-31T18:29:00Z"
    finally:
        time.tzset()


def test_the_table_has_hit_rate_savings_estimated_share_and_a_chart(over_midnight, cli):
    shown = cli("usage", "--by", "model").out
    for expected in ("90%", "$0.000720", "(100% est.)", "(38% est.)", "████", "would have been $0.00243 more"):
        assert expected in shown


@pytest.mark.slow
def test_every_call_in_the_store_is_in_the_ledger(over_midnight, tmp_path, cli):
    (codex := Codex(tmp_path / "logs")).ask()
    codex.answer(1000)
    spanbook.init(service="shop")
    with spanbook.run("support", session="s-1"), spanbook.llm("gpt-5"):
        pass
    assert by(cli, "agent,project") == [
        ("codex", "/home/dev/shop", 1),
        ("claude-code", "/home/dev/shop", 2),
        ("support", None, 1),
    ]
    assert by(cli, "session", "--model", "gpt-5") == [(codex.session, 1), ("s-1", 1)]
    report = cli.json("usage", "--session", "s-1")
    assert (report["total"]["cost"]["usd"], report["notes"]) == (None, ["Usage is missing from 1 call."])
    assert cli.json("usage")["total"]["cost"] == cli.total()["cost"]


def test_csv_cells_are_never_formulas(tmp_path, cli):
    for project in ('=HYPERLINK("x")', "a;@b", "\t+1", "店"):
        Claude(tmp_path / "logs", cwd=project).answer()
    cli("import", "logs")
    rows = list(csv.DictReader(io.StringIO(cli("usage", "--csv", "--by", "project").out.removeprefix("\ufeff"))))
    assert {row["project"] for row in rows} == {'\'=HYPERLINK("x")', "a;'@b", "\\t+1", "店"}
    assert {(row["output"], row["usd"]) for row in rows} == {("10", "0.00045")}


def test_an_empty_store_and_a_wrong_field(cli):
    assert cli.json("usage")["groups"] == []
    assert "spanbook import" in cli("usage").out
    assert "project" in cli.error("usage", "--by", "colour")
