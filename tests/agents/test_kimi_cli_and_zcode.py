"""Kimi CLI, in logs shaped like those that it writes, and ZCode, in a database made after its maker's schema."""

import json
import sqlite3
from contextlib import closing
from hashlib import md5
from pathlib import Path

import pytest
from support.more_agent_logs import ID, MODEL, OTHER, START_MS, bill, check_session, parent_name, write

KIMI_FOLDER = f".kimi/sessions/{md5(b'/shop').hexdigest()}"
COUNTED = "StatusUpdate", {"token_usage": {"input_other": 10, "output": 5, "input_cache_read": 100}}
KIMI_EVENTS = [
    ("TurnBegin", {"user_input": "Build it"}),
    ("StepBegin", {"n": 1}),
    ("ToolCall", {"id": "c", "function": {"name": "Shell", "arguments": '{"command": '}}),
    ("ToolCallPart", {"arguments_part": '"make"}'}),
    COUNTED,
    (
        "ToolResult",
        {"tool_call_id": "c", "return_value": {"is_error": True, "message": "Command failed with exit code: 2."}},
    ),
    ("StepBegin", {"n": 2}),
    ("ContentPart", {"type": "text", "text": "It is broken."}),
    COUNTED,
    ("TurnEnd", {}),
]


def write_kimi(events, folder=ID, since=0, version="1.10"):
    lines = [
        {"timestamp": START_MS / 1000 + second, "message": {"type": kind, "payload": payload}}
        for second, (kind, payload) in enumerate(events, since)
    ]
    return write(f"{KIMI_FOLDER}/{folder}/wire.jsonl", [{"type": "metadata", "protocol_version": version}, *lines])


@pytest.mark.slow
def test_a_session_of_kimi_cli_is_read_as_it_grows_and_its_cost_is_an_estimate(cli):
    write(".kimi/kimi.json", [{"work_dirs": [{"path": "/other"}, {"path": "/shop"}]}])
    for count in range(1, len(KIMI_EVENTS) + 1):
        write_kimi(KIMI_EVENTS[:count])
        assert cli.json("import")["sessions"] == {"kimi-cli": 1}
    check_session(cli)
    assert "100% est." in cli("usage").out
    assert "/shop" in cli("usage", "--by", "project").out
    assert "`make`" in cli("digest", ID).out


@pytest.mark.parametrize(
    ("last", "ending"),
    [(["TurnEnd"], "interrupted"), (["StepInterrupted"], "interrupted"), (["StepInterrupted", "TurnEnd"], "error")],
)
def test_how_a_turn_of_kimi_cli_ended_is_told_from_its_last_step(last, ending, cli):
    write_kimi(KIMI_EVENTS[:7] + [(kind, {}) for kind in last])
    cli("import")
    assert cli.json("digest", ID)["stop_reason"] == ending


@pytest.mark.parametrize("has_own_log", [False, True])
def test_a_sub_agent_of_kimi_cli_counts_once(has_own_log, cli):
    about = {"parent_tool_call_id": "c", "agent_id": "a1"} if has_own_log else {"task_tool_call_id": "c"}
    shown = [("SubagentEvent", about | {"event": {"type": kind, "payload": payload}}) for kind, payload in KIMI_EVENTS]
    path = write_kimi(KIMI_EVENTS[:5] + shown + KIMI_EVENTS[5:])
    if has_own_log:
        write_kimi(KIMI_EVENTS, f"{ID}/subagents/a1", since=1)
    cli("import", str(path))
    assert bill(cli) == (4, 40, 400, 20)
    assert parent_name(cli, "sub-agent") == "Shell"


def test_what_a_fork_of_kimi_cli_copied_counts_once(cli):
    write_kimi(KIMI_EVENTS)
    write_kimi(KIMI_EVENTS * 2, OTHER)
    cli("import")
    assert bill(cli) == (4, 40, 400, 20)


def test_an_unknown_version_of_kimi_cli_is_named(cli):
    write_kimi(KIMI_EVENTS, version="2.0")
    assert "the version of its format is not known" in cli("import").err


class ZCode:
    def __init__(self, database):
        self.database = database
        database.executescript(
            """CREATE TABLE session (id, parent_id, task_type, directory, version, time_created, time_updated);
            CREATE TABLE message (id, session_id, time_updated, data);
            CREATE TABLE part (id, message_id, session_id, time_updated, data);
            CREATE TABLE model_usage (id, session_id, assistant_message_id, model_id, started_at, completed_at,
                input_tokens, output_tokens, reasoning_tokens, cache_read_input_tokens, cache_creation_input_tokens,
                provider_total_tokens);
            CREATE TABLE tool_usage (session_id, tool_call_id, exit_code);
            CREATE TABLE turn_usage (session_id, user_message_id, status, started_at, completed_at)"""
        )

    def insert(self, table, *row):
        self.database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    def message(self, session, second, role, part, **fields):
        now, name = START_MS + 1000 * second, f"{session}-{second}"
        data = {"role": role, "time": {"created": now, "completed": now + 900}} | fields
        self.insert("message", name, session, now, json.dumps(data))
        self.insert("part", name, name, session, now, json.dumps(part))

    def request(self, session, second, message=None):
        now = START_MS + 1000 * second
        self.insert(
            "model_usage", f"u-{session}-{second}", session, message, MODEL, now, now + 500, 110, 5, 0, 100, 0, 115
        )

    def session(self, name, parent=None, kind="interactive", since=0, created=0):
        self.insert("session", name, parent, kind, "/shop", "0.16.0", *[START_MS + 1000 * created] * 2)
        tokens = {"input": 110, "output": 5, "reasoning": 0, "cache": {"read": 100, "write": 0}, "total": 115}
        answer = {"modelId": MODEL, "providerId": "builtin:zai", "cost": 0, "tokens": tokens}
        state = {"status": "completed", "input": {"command": "make"}, "output": "no"}
        tool = {"type": "tool", "tool": "Bash", "callID": "c", "state": state, "metadata": {"childSessionId": "child"}}
        self.message(name, since, "user", {"type": "text", "text": "Build it"})
        self.message(name, since + 1, "assistant", tool, finish="tool-calls", **answer)
        self.message(name, since + 2, "assistant", {"type": "text", "text": "It is broken."}, finish="stop", **answer)
        self.message(name, since + 3, "user", {"type": "text", "text": "A reminder"}, synthetic=True)
        if kind != "fork":
            self.insert("tool_usage", name, "c", 2)
            for second in (since + 1, since + 2):
                self.request(name, second, f"{name}-{second}")


@pytest.fixture
def zcode():
    path = Path.home() / ".zcode/cli/db/db.sqlite"
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        made = ZCode(database)
        made.session("sess_1")
        yield made


@pytest.mark.slow
def test_a_session_of_zcode_is_read(zcode, cli):
    assert cli.json("import")["sessions"] == {"zcode": 1}
    check_session(cli, "sess_1")
    assert cli.json("usage")["total"]["cost"]["usd"] > 0


def test_zcodes_titles_and_sub_agents_are_in_the_bill_and_a_forks_copies_are_not(zcode, cli):
    zcode.request("sess_1", 4)
    zcode.session("child", "sess_1", "subagent_child", since=5, created=5)
    zcode.session("sess_2", "sess_1", "fork", created=60)
    assert cli.json("import")["sessions"] == {"zcode": 2}
    assert bill(cli)[1:] == (50, 500, 25)
    assert {run["run"]: run["llm_calls"] for run in cli.json("runs")["runs"]} == {"sess_1": 5, "sess_2": 0}
    assert parent_name(cli, "sub-agent") == "Bash"


def test_a_request_of_zcode_counts_once_before_and_after_its_message_has_counts(zcode, cli):
    zcode.database.execute("UPDATE message SET data = json_set(data, '$.tokens.input', 0, '$.tokens.output', 0)")
    cli("import")
    assert bill(cli) == (2, 20, 200, 10)
    zcode.database.execute("DELETE FROM message WHERE id = 'sess_1-2'")
    assert bill(cli) == (2, 20, 200, 10)


def test_a_cancelled_turn_of_zcode_is_interrupted(zcode, cli):
    zcode.insert("turn_usage", "sess_1", "sess_1-0", "cancelled", START_MS, START_MS + 4000)
    cli("import")
    assert cli.json("digest", "sess_1")["stop_reason"] == "interrupted"


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        ("DROP TABLE model_usage", "its format has changed"),
        ("UPDATE model_usage SET reasoning_tokens = 'many'", "its format has changed"),
        ("UPDATE message SET data = '{' WHERE id = 'sess_1-1'", "not valid JSON"),
    ],
)
def test_damage_in_zcodes_database_is_named(damage, reason, zcode, cli):
    zcode.database.execute(damage)
    assert reason in cli("import").err


def test_a_file_that_is_only_named_like_a_database_is_no_damaged_log(cli):
    path = write_kimi(KIMI_EVENTS)
    (path.parent / "Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0" * 99)
    assert "cannot be read" not in cli("import", path.parent).err
