"""What is particular to OpenClaw and Kimi Code, in logs written after their makers' source."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.more_agent_logs import (
    ID,
    OTHER,
    START_MS,
    bill,
    check_session,
    kimi_lines,
    kimi_usage,
    parent_name,
    pi_lines,
    write,
    write_log,
)

from spanbook.ingest.coding_agents.lines import zstd_module


def openclaw_lines(session=ID):
    header, *entries = pi_lines(session, version=4)
    return [header, *(entry | {"id": f"e{number}"} for number, entry in enumerate(entries))]


@pytest.fixture
def transcripts():
    """A database of OpenClaw with one session, in which every other row is compressed."""
    path = Path.home() / ".openclaw/agents/main/agent/openclaw-agent.sqlite"
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd, created_at)")
        *lines, last = openclaw_lines()
        mirror = last | {"id": "m", "message": last["message"] | {"provider": "openclaw", "model": "delivery-mirror"}}
        for seq, text in enumerate(map(json.dumps, [*lines, last, mirror])):
            payload = (None, zstd_module().compress(text.encode())) if seq % 2 else (text, None)
            database.execute("INSERT INTO transcript_events VALUES (?, ?, ?, ?, ?)", (ID, seq, *payload, START_MS))
        yield database


@pytest.mark.parametrize("is_archived", [False, True])
def test_a_session_in_openclaws_database_counts_once(is_archived, transcripts, cli):
    if is_archived:
        write(f".openclaw/agents/main/sessions/{ID}.jsonl.reset.2026-09-21T14-13-20.000Z", openclaw_lines())
        write(f".openclaw/agents/main/sessions/{ID}.checkpoint.{OTHER}.jsonl", openclaw_lines(OTHER))
    assert cli.json("import")["sessions"] == {"openclaw": 1}
    check_session(cli)


@pytest.mark.parametrize(
    ("damage", "reason", "calls"),
    [
        ("UPDATE transcript_events SET event_zstd = substr(event_zstd, 1, 20)", "cut short or damaged", 4),
        ("UPDATE transcript_events SET event_json = '{' WHERE seq = 4", "not valid JSON", 3),
        ("ALTER TABLE transcript_events RENAME TO events", "its format has changed", 2),
    ],
)
def test_damage_in_openclaws_database_is_named(damage, reason, calls, transcripts, cli):
    transcripts.execute(damage)
    write_log("openclaw", json.loads(json.dumps(pi_lines(OTHER)).replace("2026-09-21", "2026-09-22")), OTHER)
    assert reason in cli("import").err
    assert bill(cli)[0] == calls


def test_what_claude_code_did_for_openclaw_is_not_billed_again(cli):
    lines = openclaw_lines()
    for line in lines[2::2]:
        line["message"] |= {"provider": "claude-cli", "api": "cli"}
    write_log("openclaw", lines)
    cli("import")
    (run,) = cli.json("runs")["runs"]
    assert (run["llm_calls"], run["stop_reason"], run["findings"]) == (0, "done", [])


def test_kimis_helpers_and_sub_agents_are_in_the_bill_and_a_forks_copies_are_not(cli):
    path = write_log("kimi-code", kimi_lines(more=[kimi_usage("session")]))
    header, *records = kimi_lines("sub")
    write(path.parents[1] / "agent-0/wire.jsonl", [header, *(each | {"time": each["time"] + 5000} for each in records)])
    write(path.parents[2] / "state.json", [{"cwd": "/shop"}])
    write_log("kimi-code", kimi_lines(more=[kimi_usage("session"), {"type": "forked"}]), OTHER)
    assert cli.json("import")["sessions"] == {"kimi-code": 2}
    assert bill(cli)[1:] == (50, 500, 25)
    assert {run["run"]: run["tool_calls"] for run in cli.json("runs")["runs"]} == {ID: 2, OTHER: 0}
    assert "mine" not in cli("usage", "--by", "model").out
    assert "/shop" in cli("usage", "--by", "project").out


@pytest.mark.slow
def test_a_command_that_openclaw_calls_no_error_failed_by_its_exit_code(cli):
    lines = openclaw_lines()
    lines[3]["message"] |= {"content": "(Command exited with code 2)", "isError": False, "details": {"exitCode": 2}}
    lines[4]["message"]["usage"] = lines[4]["message"]["usage"] | {"reasoningTokens": 3}
    write_log("openclaw", lines)
    cli("import")
    check_session(cli)
    assert cli.json("usage")["total"]["tokens"]["reasoning"] == 3


def test_kimis_sub_agent_is_named_and_under_the_call_that_started_it(cli):
    lines = kimi_lines()
    spawned = {"type": "subagent.spawned", "subagentId": "agent-0", "parentToolCallId": "c"}
    lines[4]["event"] |= {"name": "Agent", "args": {"subagent_type": "coder"}}
    lines.insert(5, spawned)
    path = write_log("kimi-code", lines)
    header, *records = kimi_lines("sub")
    write(path.parents[1] / "agent-0/wire.jsonl", [header, *(each | {"time": START_MS + 3500} for each in records)])
    cli("import")
    assert parent_name(cli, "coder") == "Agent"


def test_kimis_reminder_that_a_call_is_repeated_does_not_hide_the_spinning(cli):
    header, prompt, *step = kimi_lines()[:7]
    steps = [json.loads(json.dumps(step).replace(f"{ID}1", f"step{number}")) for number in range(3)]
    steps[2][3]["event"]["result"]["output"] += "\n\n<system-reminder>\nYou repeat yourself.\n</system-reminder>"
    records = [prompt, *(record for step in steps for record in step)]
    write_log("kimi-code", [header, *(each | {"time": START_MS + number} for number, each in enumerate(records))])
    cli("import")
    assert "spinning" in cli.json("runs")["runs"][0]["findings"]


def test_kimis_own_estimates_are_not_taken_for_counts(cli):
    write_log("kimi-code", kimi_lines(more=[kimi_usage(source="estimated")]))
    cli("import")
    assert bill(cli) == (3, 20, 200, 10)
    assert cli.json("usage")["total"]["tokens"]["at_least"]


@pytest.mark.parametrize(
    ("ended", "ending"),
    [
        ({"reason": "cancelled"}, "interrupted"),
        ({"reason": "failed", "error": {"code": "loop.max_steps_exceeded"}}, "max_steps"),
        ({"reason": "failed", "error": {"code": "provider.api_error", "message": "Overloaded"}}, "error"),
    ],
)
def test_how_kimis_turn_ended_is_read(ended, ending, cli):
    lines = kimi_lines()
    lines[-1] |= ended
    write_log("kimi-code", lines)
    cli("import")
    assert cli.json("digest", ID)["stop_reason"] == ending


def test_a_newer_format_or_count_of_kimi_is_named(cli):
    lines = kimi_lines(more=[kimi_usage(cacheHits=7)])
    lines[0]["min_protocol_version"] = "1.6"
    write_log("kimi-code", lines)
    assert "the version of its format is not known" in cli("import").err
    assert bill(cli) == (2, 20, 200, 10)
