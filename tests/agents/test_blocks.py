"""Five-hour blocks, and the status line that shows the active one."""

import io
import json
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from support.agent_logs import Claude

MORNING = datetime(2026, 5, 4, 9, 20, tzinfo=UTC)
STATUS = {
    "model": {"display_name": "Opus"},
    "cost": {"total_cost_usd": 1.5},
    "context_window": {"used_percentage": 42},
}


def calls_at(start, *minutes):
    """Each call is a session of its own, since a call starts when the model is asked."""
    for minute in minutes:
        (log := Claude(Path.home() / ".claude", start.timestamp() + minute * 60)).ask()
        log.answer()


def blocks(cli, *options):
    return cli.json("usage", "--by", "block", "--tz", "UTC", *options)["groups"]


def test_a_block_begins_on_the_hour_of_its_first_call_and_lasts_five_hours(cli):
    calls_at(MORNING, 0, 120, 279, 281, 900)
    cli("import")
    found = [(group["by"]["block"][5:16], group["llm_calls"]) for group in blocks(cli)]
    assert found == [("05-04T09:00", 3), ("05-04T14:00", 1), ("05-05T00:00", 1)]
    assert blocks(cli, "--since", "2026-05-04T11:00Z")[0]["by"]["block"] == "2026-05-04T09:00+00:00"


def test_the_burn_rate_is_that_between_the_first_call_and_the_last(cli):
    calls_at(MORNING, 0, 30, 900)
    cli("import")
    busy, lone = blocks(cli)
    assert busy["block"]["usd_per_hour"] == pytest.approx(busy["cost"]["usd"] * 2, abs=1e-6)
    assert (busy["block"]["active"], busy["block"]["projected_usd"], lone["block"]["usd_per_hour"]) == (
        False,
        None,
        None,
    )
    assert "cost/hour" in cli("usage", "--by", "block").out
    assert "usd_per_hour" in cli("usage", "--by", "block", "--csv").out


def test_the_active_block_is_projected_to_its_end(cli):
    calls_at(datetime.now(UTC), -40, -10)
    cli("import")
    [group] = blocks(cli)
    hours_left = (datetime.fromisoformat(group["block"]["end"]).timestamp() - time.time()) / 3600
    assert group["block"]["projected_usd"] == pytest.approx(group["cost"]["usd"] * (1 + 2 * hours_left), rel=0.01)


@pytest.fixture
def line(cli, monkeypatch):
    def run(status=STATUS):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(status).encode())))
        with monkeypatch.context() as patch:
            patch.setattr(subprocess, "Popen", lambda *command, **options: None)
            return cli("statusline").out

    return run


def test_the_line_has_what_its_input_says_and_nothing_that_it_lacks(line):
    assert line() == "Opus · session $1.50 · context 42% · today not counted yet\n"
    assert line({"cost": None, "context_window": {"used_percentage": "x"}}) == "today not counted yet\n"


def test_the_inputs_text_stays_text(line):
    assert line({"model": {"display_name": "a\x1b[2J\nb"}}).startswith("a\\x1b[2J\\nb · ")


def test_totals_are_shown_with_their_time_and_not_once_they_are_old(line, cli, monkeypatch):
    calls_at(datetime.now(UTC), -40, -10)
    assert cli.json("statusline")["groups"][0]["llm_calls"] == 2
    assert " · at " in line() and ", block $" in line()
    later = time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    assert line().endswith("today not counted yet\n")


@pytest.mark.slow
def test_the_line_starts_the_count_that_a_later_one_shows(tmp_path, line):
    calls_at(datetime.now(UTC), -10)
    subprocess.run([sys.executable, "-m", "spanbook", "statusline"], input=b"{}", check=True)
    deadline = time.monotonic() + 60
    while not (tmp_path / "store/statusline.json").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert ", block $" in line()
