"""The agents other than Claude Code, Codex, Gemini CLI and OpenCode 1, in logs written after their makers' schemas."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.more_agent_logs import (
    ID,
    LOGS,
    MODEL,
    OTHER,
    START_MS,
    bill,
    check_session,
    copilot_events,
    copilot_lines,
    parent_name,
    pi_lines,
    qwen_lines,
    qwen_telemetry,
    shutdown,
    write,
    write_log,
)

from spanbook.analysis.context import find_histories
from spanbook.analysis.run import Run
from spanbook.ingest.coding_agents.discovery import Scan, group_sessions, read_session
from spanbook.ingest.coding_agents.spans import SessionSpans

each_agent = pytest.mark.parametrize("agent", LOGS)


@each_agent
def test_a_session_is_found_and_read(agent, cli):
    write_log(agent)
    assert cli.json("import")["sessions"] == {agent: 1}
    check_session(cli)


@pytest.mark.slow
@each_agent
def test_a_log_that_is_imported_as_it_grows_gives_what_the_whole_does(agent, cli):
    path = write_log(agent)
    whole = path.read_bytes()
    for size in range(250, len(whole), 250):
        path.write_bytes(whole[:size])
        assert cli.json("import")["rejected"] == 0
    path.write_bytes(whole)
    check_session(cli)


@each_agent
@pytest.mark.parametrize("line", [0, 2])
def test_a_damaged_line_is_named_and_loses_no_other_session(agent, line, cli):
    write_log(agent)
    path = write_log(agent, session=OTHER)
    lines = path.read_text().splitlines()
    lines[line] = lines[line][:30]
    path.write_text("\n".join(lines) + "\n")
    assert f"line {line + 1}" in cli("import").err
    found = {run["run"]: run["findings"] for run in cli.json("runs")["runs"]}
    assert ("unreadable_source" in found[OTHER], "unreadable_source" in found[ID]) == (True, False)


def test_an_unknown_version_is_named(cli):
    write_log("pi", pi_lines(version=4))
    assert "the version of its format is not known" in cli("import").err


def test_what_a_fork_of_pi_copied_counts_once(cli):
    write_log("pi")
    write_log("pi", pi_lines(OTHER, began=60, parentSession="original.jsonl"), OTHER)
    cli("import")
    assert bill(cli)[1:] == (20, 200, 10)


@pytest.mark.parametrize("counted", [1, 3], ids=["from 0", "counting on"])
def test_the_totals_of_a_resumed_copilot_count_once(counted, cli):
    answer = {"messageId": "m3", "content": "Yes.", "outputTokens": 5}
    events = [("session.resume", {}), ("user.message", {"content": "Sure?"}), ("assistant.message", answer)]
    write_log("copilot-cli", copilot_lines() + copilot_events([*events, shutdown(counted)], 60))
    cli("import")
    assert bill(cli) == (3, 30, 300, 15)


def test_until_copilot_exits_its_input_is_unknown(cli):
    write_log("copilot-cli", copilot_lines()[:-1])
    cli("import")
    tokens = cli.json("usage")["total"]["tokens"]
    assert (tokens["uncached_input"], tokens["output"], tokens["at_least"]) == (None, 10, True)


def test_qwens_helpers_and_sub_agents_are_in_the_bill(cli):
    write_log("qwen-code", qwen_lines(more=[qwen_telemetry(101), qwen_telemetry(102, subagent_name="Explore")]))
    cli("import")
    assert bill(cli) == (4, 23, 400, 20)


def test_the_tool_calls_of_qwens_sub_agents_are_read(cli):
    def tool(prompt_id, status):
        call = {"function_name": "read_file", "function_args": {"file_path": status}, "status": status}
        return qwen_telemetry(prompt_id=prompt_id, **call, **{"event.name": "qwen-code.tool_call"})

    theirs = f"{ID}#Explore-a1#0"
    asked = qwen_telemetry(subagent_name="Explore", prompt_id=theirs)
    more = [asked, tool(theirs, "success"), tool(theirs, "error"), tool(f"{ID}########0", "success"), asked]
    write_log("qwen-code", qwen_lines(more=more))
    cli("import")
    digest = cli.json("digest", ID)
    assert (digest["stop_reason"], digest["tool_calls"], digest["tool_errors"]) == ("done", 3, 2)


@pytest.mark.parametrize("newer", [0, 1], ids=["the log", "the telemetry"])
@pytest.mark.parametrize("is_named", [False, True], ids=["found", "named"])
def test_telemetry_that_qwen_keeps_beside_a_log_counts_once(newer, is_named, cli):
    lines = qwen_lines(more=[qwen_telemetry(101)])
    lines[1]["timestamp"] = lines[2]["timestamp"]
    log = write_log("qwen-code", [line for line in lines if line["type"] != "system"])
    telemetry = write(log.with_suffix(".telemetry.json"), [line for line in lines if line["type"] == "system"])
    os.utime((telemetry, log)[newer], (START_MS / 1000,) * 2)
    cli("import", *[str(log)] * is_named)
    assert bill(cli) == (3, 21, 300, 15)
    assert cli.json("digest", ID)["stop_reason"] == "done"


@pytest.mark.parametrize("late", ["system", "assistant"])
def test_a_call_of_qwen_counts_once_if_its_other_line_arrives_later(late, cli):
    lines = qwen_lines(more=[qwen_telemetry(101)])
    write_log("qwen-code", [line for line in lines if line["type"] != late])
    cli("import")
    write_log("qwen-code", lines)
    assert bill(cli) == (3, 21, 300, 15)


def test_a_bill_says_which_calls_an_agent_does_not_log(cli):
    write_log("qwen-code", qwen_lines())
    write_log("pi", session=OTHER)
    cli("import")
    report = cli.json("usage", "--by", "service")
    marks = {group["by"]["service"]: group["cost"]["at_least"] for group in report["groups"]}
    assert marks == {"qwen-code": True, "pi": False} and report["total"]["cost"]["at_least"]
    assert [note.split(" does not log")[0] for note in report["notes"]] == ["Qwen Code"]
    assert cli.json("usage", "--service", "pi")["notes"] == []


def test_qwens_sub_agent_is_under_the_deferred_tool_that_started_it(cli):
    lines = qwen_lines()
    deferred = {"name": "tool_call", "args": {"name": "agent", "arguments": {"prompt": "Look"}}}
    lines[2]["message"]["parts"][0]["functionCall"] |= deferred
    theirs = qwen_telemetry(subagent_name="Explore", prompt_id=f"{ID}#Explore-c#0", duration_ms=0)
    lines.insert(3, lines[3] | theirs | {"uuid": "theirs"})
    write_log("qwen-code", lines)
    cli("import")
    assert parent_name(cli, "Explore") == "agent"


@pytest.mark.parametrize(("message", "ending"), [("Request was aborted.", "interrupted"), ("Overloaded", "error")])
def test_a_request_of_qwen_that_the_user_stopped_is_no_error(message, ending, cli):
    error = qwen_telemetry(error_message=message, **{"event.name": "qwen-code.api_error"})
    write_log("qwen-code", qwen_lines(more=[{"type": "user", "message": {"parts": [{"text": "Again"}]}}, error]))
    cli("import")
    assert cli.json("digest", ID)["stop_reason"] == ending


def test_calls_of_pi_that_overlap_still_share_one_context(cli):
    lines = pi_lines()
    lines[2]["message"]["timestamp"], lines[4]["message"]["timestamp"] = START_MS + 100, START_MS + 200
    lines[4]["message"]["usage"] = lines[2]["message"]["usage"] | {"input": 20}
    (scan := Scan({})).add(str(write_log("pi", lines)))
    [(key, logs)] = group_sessions(scan.files).items()
    run = Run(ID, SessionSpans(read_session(*key, logs)).records, (), 2**62)
    assert [len(history) for history in find_histories(run)] == [2]


def test_a_cancelled_tool_interrupts_qwen(cli):
    lines = qwen_lines()[:4]
    lines[3]["toolCallResult"] = {"status": "cancelled"}
    write_log("qwen-code", lines)
    cli("import")
    assert cli.json("digest", ID)["stop_reason"] == "interrupted"


@pytest.mark.parametrize("reason", ["aborted", "error"])
def test_a_tool_call_that_pi_never_ran_is_no_orphan(reason, cli):
    lines = pi_lines()[:3]
    lines[2]["message"]["stopReason"] = reason
    write_log("pi", lines)
    cli("import")
    (run,) = cli.json("runs")["runs"]
    assert ("orphan_tool_call" in run["findings"], run["tool_calls"]) == (False, 1)
    assert "1 of unknown outcome" in cli("digest", ID).out


@pytest.fixture
def database():
    """A database of OpenCode 2, with the columns that are read."""
    path = Path.home() / ".local/share/opencode/opencode.db"
    path.parent.mkdir(parents=True)
    connection = sqlite3.connect(path, isolation_level=None)
    connection.executescript(
        f"""CREATE TABLE session_v2 (id, parent_id, directory, version, time_created, time_updated);
        CREATE TABLE session_message (id, session_id, type, seq, time_updated, data);
        INSERT INTO session_v2 VALUES ('ses_1', NULL, '/shop', '2.0.3', {START_MS}, {START_MS})"""
    )
    state = {"status": "completed", "input": {"command": "make"}, "content": [], "metadata": {"exit": 2}}
    tool = {"type": "tool", "id": "c", "name": "shell", "state": state, "time": {"created": START_MS + 1500}}
    answer = {"model": {"id": MODEL, "providerID": "anthropic"}, "tokens": TOKENS}
    messages = [
        ("user", {"text": "Build it"}),
        ("assistant", answer | {"content": [tool], "finish": "tool-calls"}),
        ("assistant", answer | {"content": [{"type": "text", "text": "It is broken."}], "finish": "stop"}),
        ("idle", {"outcome": "succeeded"}),
    ]
    for seq, (kind, data) in enumerate(messages):
        now = START_MS + seq * 1000
        row = (f"msg_{seq}", kind, seq, now, json.dumps(data | {"time": {"created": now, "completed": now + 900}}))
        connection.execute("INSERT INTO session_message VALUES (?, 'ses_1', ?, ?, ?, ?)", row)
    yield connection
    connection.close()


TOKENS = {"input": 10, "output": 3, "reasoning": 2, "cache": {"read": 100, "write": 0}}


def add_older_session(database, session, message):
    database.executescript(
        f"""CREATE TABLE session (id, parent_id, directory, version, time_created, time_updated);
        CREATE TABLE message (id, session_id, time_updated, data);
        CREATE TABLE part (id, message_id, session_id, time_updated, data);
        INSERT INTO session VALUES ('{session}', NULL, '/shop', '1.19.0', {START_MS}, {START_MS})"""
    )
    data = {"role": "assistant", "time": {"created": START_MS + 1001}, "modelID": MODEL, "tokens": TOKENS}
    database.execute("INSERT INTO message VALUES (?, ?, ?, ?)", (message, session, START_MS, json.dumps(data)))


@pytest.mark.parametrize("has_part_rows", [False, True])
def test_a_session_of_opencode_2_is_read(has_part_rows, database, cli):
    if has_part_rows:
        database.executescript(
            """CREATE TABLE session_part AS SELECT m.id AS message_id, session_id, key AS ordinal, time_updated,
                value AS data FROM session_message AS m, json_each(m.data, '$.content');
            UPDATE session_message SET data = json_remove(data, '$.content')"""
        )
    cli("import")
    check_session(cli, "ses_1")


@pytest.mark.parametrize(("session", "message", "calls"), [("ses_0", "msg_old", 3), ("ses_1", "msg_1", 2)])
def test_older_messages_in_the_same_database_count_once(session, message, calls, database, cli):
    add_older_session(database, session, message)
    cli("import")
    assert bill(cli) == (calls, 10 * calls, 100 * calls, 5 * calls)


@pytest.mark.parametrize("change", ["DROP TABLE session_message", "ALTER TABLE session_v2 DROP time_updated"])
def test_newer_tables_that_have_changed_hide_no_older_session(change, database, cli):
    add_older_session(database, "ses_0", "msg_old")
    database.execute(change)
    assert "its format has changed" in cli("import").err
    assert bill(cli) == (1, 10, 100, 5)


@pytest.mark.parametrize("ids", ["7, NULL", "'ses_2', 0.5", "NULL, NULL"])
def test_a_session_whose_ids_are_not_text_hides_no_other(ids, database, cli):
    database.execute(f"INSERT INTO session_v2 VALUES ({ids}, '/shop', '2.0.3', {START_MS}, {START_MS})")
    cli("import")
    assert bill(cli) == (2, 20, 200, 10)


def test_kilo_codes_cost_of_a_sub_agent_is_not_taken_for_its_parents(cli):
    path = Path.home() / ".local/share/kilo/kilo.db"
    path.parent.mkdir(parents=True)
    part = {"type": "tool", "tool": "task", "callID": "c", "state": {"status": "completed"}}
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        add_older_session(database, "ses_0", "msg_0")
        database.execute("UPDATE message SET data = json_set(data, '$.cost', 9, '$.providerID', 'kilo')")
        assert cli.json("import")["sessions"] == {"kilo-code": 1}
        assert cli.json("usage")["total"]["cost"]["usd"] == 9
        database.execute("INSERT INTO part VALUES ('p', 'msg_0', 'ses_0', ?, ?)", (START_MS + 2000, json.dumps(part)))
    assert (cli.json("usage")["total"]["cost"]["usd"] or 0) < 1
