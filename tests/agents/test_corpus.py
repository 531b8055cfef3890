"""Real logs of the four agents, with known answers."""

import json
import random
import shutil
import sqlite3
from pathlib import Path

import pytest
from support.cli import codes
from support.corpus import CORPUS

CASES = CORPUS / "coding-agents"
NAMES = sorted(each.parent.name for each in CASES.glob("*/truth.json") if "otlp" not in each.parent.name) or ["none"]
ENDINGS = {
    "completed": "done",
    "killed, then resumed and completed": "done",
    "killed": "unknown",
    "interrupted": "interrupted",
    "api_error": "error",
    "max_turns": "max_steps",
    "loop_stopped": "no_progress",
}
# Their logs look the same as those of a session that was killed.
SILENT_ENDINGS = ("gemini-apierr", "gemini-v0.36-clean")


def totals(cli):
    total = cli.total()
    counts = {name: total[name] for name in ("llm_calls", "tool_calls", "tool_errors", "orphan_tool_calls")}
    return counts | {f"{name}_tokens": count for name, count in total["tokens"].items()} | {"sessions": total["runs"]}


def stored(cli, *options):
    return [
        cli.json("sql", f"SELECT * FROM {table} ORDER BY ALL", *options)["rows"]
        for table in ("runs", "calls", "spans", "scores")
    ]


@pytest.mark.parametrize("name", NAMES)
def test_a_case_gives_its_known_numbers_and_ending(name, cases, cli):
    expected = json.loads((cases / name / "truth.json").read_text())["in_files"]
    ending = expected.pop("really_ended")
    assert cli("import", cases / name).err == ""
    found = totals(cli)
    assert {key: found[key] for key in expected} == expected
    for run in cli.json("runs")["runs"]:
        if ending in ENDINGS:
            assert run["stop_reason"] == ("unknown" if name in SILENT_ENDINGS else ENDINGS[ending])
        assert ("spinning" in run["findings"]) == name.endswith(("-spin", "-loop"))
        assert not {"broken_trace", "unreadable_source", "stalled_call"} & set(run["findings"])


def test_the_cost_is_what_claude_code_itself_reports(cases, cli):
    cli("import", cases / "claude-clean")
    assert cli.json("usage")["total"]["cost"]["usd"] == 0.0321021


def test_all_the_cases_together_add_up(cases, cli):
    cli("import", *(cases / name for name in NAMES))
    truths = [json.loads((cases / name / "truth.json").read_text())["in_files"] for name in NAMES]
    keys = ("sessions", "llm_calls", "tool_calls", "output_tokens", "cache_read_tokens")
    found = totals(cli)
    assert [found[key] for key in keys] == [sum(truth[key] for truth in truths) for key in keys]


@pytest.mark.parametrize("name", ["claude-fork", "claude-v2.0-fork", "codex-fork", "opencode-fork"])
def test_the_original_owns_what_a_fork_copies(name, cases, cli):
    cli("import", cases / name)
    digests = [cli.json("digest", run["run"]) for run in cli.json("runs")["runs"]]
    assert len({digest["request"] for digest in digests}) == 2
    assert [digest["tool_calls"] for digest in digests] == [1, 1]


@pytest.mark.parametrize("name", [name for name in NAMES if "subagent" in name or "claude-real" in name])
def test_a_sub_agent_sits_under_the_call_that_started_it(name, cases, cli):
    spans = cli.json("show", cases / name)["spans"]
    kinds = {span["span"]: span["kind"] for span in spans}
    parents = [kinds[span["parent"]] for span in spans if span["kind"] == "agent"]
    assert parents.count("tool") >= (3 if "teams" in name else 1)


@pytest.mark.parametrize("name", ["claude-killresume", "codex-killresume"])
def test_the_time_until_a_killed_session_is_resumed_is_not_tool_time(name, cases, cli):
    digest = cli.json("digest", cases / name)
    assert digest["time"]["tools_ms"] < 1000 < digest["time"]["person_ms"]
    assert "orphan_tool_call" in codes(digest)


def test_a_count_that_was_never_finished_is_a_lower_bound(cases, cli):
    assert "at least 8 out" in cli("digest", cases / "claude-v2.1.42-clean").out
    assert "at least" not in cli("digest", cases / "claude-clean").out


@pytest.mark.parametrize(("name", "helpers"), [("claude-compact", 1), ("codex-compact", 2), ("claude-v2.0-clean", 2)])
def test_helper_calls_are_marked(name, helpers, cases, cli):
    cli("import", cases / name)
    assert cli.rows("SELECT count(*) FROM calls WHERE helper") == [[helpers]]
    assert ("context_pressure" in codes(cli.json("digest"))) == name.endswith("compact")


def test_retries_belong_to_their_call(cases, cli):
    digest = cli.json("digest", cases / "claude-retry")
    assert (digest["retries"], round(digest["time"]["waiting_ms"])) == (2, 2187)


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini", "opencode"])
def test_the_digest_quotes_the_log_and_the_store_does_not(agent, cases, cli, home):
    cli("import", cases / f"{agent}-spin")
    [quoted] = cli.json("digest")["coding"]["evidence"]["spinning"]
    assert quoted["text"] == "cat status.txt"
    if agent != "opencode":
        assert "cat status.txt" in Path(quoted["file"]).read_text().splitlines()[quoted["line"] - 1]
    assert "status.txt" not in str(stored(cli))
    assert not [path for path in home.rglob("*") if path.is_file() and b"status.txt" in path.read_bytes()]


@pytest.mark.parametrize("name", ["claude-subagent", "codex-v0.120-subagent", "gemini-subagent", "opencode-v1.1-clean"])
def test_any_one_log_brings_its_whole_session(name, cases, cli):
    calls = json.loads((cases / name / "truth.json").read_text())["in_files"]["llm_calls"]
    logs = [*(cases / name).rglob("*.jsonl"), *(cases / name).rglob("ses_*.json")]
    assert {cli.json("digest", log)["llm_calls"] for log in logs} == {calls}


QUICK = ["claude-killresume", "codex-v0.120-subagent"]
IN_FILES = [name for name in NAMES if not (CASES / name / "opencode.db").exists()]
GROWING = [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in IN_FILES]


@pytest.mark.parametrize("name", GROWING)
def test_logs_that_grow_in_pieces_cut_at_any_byte_give_the_same_store(name, cases, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SPANBOOK_KEY", "one key for both stores")
    folder, rounds = tmp_path / "logs", 3
    draw = random.Random(name)
    files = {path: path.read_bytes() for path in sorted((cases / name).rglob("*")) if path.is_file()}
    cuts = {path: [*sorted(draw.randrange(len(data)) for _ in range(rounds)), None] for path, data in files.items()}
    for number in range(rounds + 1):
        for path, data in files.items():
            copy = folder / path.relative_to(cases / name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(data if path.name == ".project_root" else data[: cuts[path][number]])
        cli("import", folder)
    cli("import", folder)
    cli("import", folder, "--home", "at-once")
    assert stored(cli) == stored(cli, "--home", "at-once")


def assert_unreadable_once_replaced(name, old, new, cases, cli, tmp_path):
    for path in (cases / name).rglob("*.json*"):
        copy = tmp_path / "logs" / path.relative_to(cases / name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(path.read_text().replace(old, new))
    assert "left out" in cli("import", tmp_path / "logs").err
    digest = cli.json("digest")
    assert "unreadable_source" in codes(digest)
    assert digest["cost"]["usd"] != 0
    assert "could not be read" in cli("usage").out


OPTIONAL_RENAMES = [
    ("claude-clean", '"cache_read_input_tokens"', '"cached_tokens"'),
    ("claude-clean", '"cache_creation_input_tokens"', '"cacheWrite"'),
    ("claude-clean", '"tool_result"', '"tool_output"'),
    ("claude-clean", '"type":"user"', '"type":"human"'),
    ("claude-compact", '"came"', '"received"'),
    ("codex-clean", '"cached_input_tokens"', '"cache_read_tokens"'),
    ("codex-clean", '"function_call"', '"tool_call"'),
    ("codex-clean", '"function_call_output"', '"tool_output"'),
    ("codex-clean", '"response_item"', '"entry"'),
    ("codex-v0.120-clean", '"cached_input_tokens"', '"cachedInputTokens"'),
    ("gemini-clean", '"cached"', '"cacheRead"'),
    ("gemini-clean", '"thoughts"', '"reasoning"'),
    ("gemini-clean", '"success"', '"ok"'),
    ("opencode-v1.1-clean", '"type": "tool"', '"type": "call"'),
    ("opencode-v1.1-clean", '"status": "completed"', '"status": "finished"'),
]


@pytest.mark.mostly_slow
@pytest.mark.parametrize(("name", "old", "new"), OPTIONAL_RENAMES)
def test_a_log_whose_optional_counts_or_tools_have_moved_is_unreadable(name, old, new, cases, cli, tmp_path):
    assert_unreadable_once_replaced(name, old, new, cases, cli, tmp_path)


CORE_RENAMES = [
    ("claude-clean", '"usage"', '"tokenUsage"'),
    ("claude-clean", '"input_tokens"', '"inputTokens"'),
    ("claude-clean", '"output_tokens"', '"completion"'),
    ("claude-clean", '"message"', '"msg"'),
    ("claude-clean", '"type":"assistant"', '"type":"reply"'),
    ("claude-clean", '"type"', '"kind"'),
    ("claude-clean", '"timestamp"', '"at"'),
    ("claude-clean", '"tool_use"', '"tool_call"'),
    ("codex-clean", '"payload"', '"body"'),
    ("codex-clean", '"usage"', '"counts"'),
    ("codex-clean", '"input_tokens"', '"prompt"'),
    ("codex-clean", '"call_id"', '"call"'),
    ("codex-clean", '"token_usage_record"', '"bill"'),
    ("codex-v0.120-clean", '"info"', '"details"'),
    ("codex-v0.120-clean", '"token_count"', '"tokens"'),
    ("codex-real-v0.39", '"token_count"', '"tokens"'),
    ("gemini-clean", '"tokens"', '"usage"'),
    ("gemini-clean", '"input"', '"prompt"'),
    ("gemini-clean", '"type":"gemini"', '"type":"model"'),
    ("gemini-clean", '"type"', '"role"'),
    ("gemini-clean", '"toolCalls"', '"calls"'),
    ("gemini-v0.36-clean", '"messages"', '"history"'),
    ("opencode-v1.1-clean", '"tokens"', '"usage"'),
    ("opencode-v1.1-clean", '"role"', '"speaker"'),
]


@pytest.mark.mostly_slow
@pytest.mark.parametrize(("name", "old", "new"), CORE_RENAMES)
def test_a_log_whose_core_fields_have_moved_is_unreadable(name, old, new, cases, cli, tmp_path):
    assert_unreadable_once_replaced(name, old, new, cases, cli, tmp_path)
    shutil.copytree(cases / name, tmp_path / "logs", dirs_exist_ok=True, copy_function=shutil.copyfile)
    mended, original = cli.json("digest"), cli.json("digest", cases / name)
    assert (codes(mended), mended["tokens"]) == (codes(original), original["tokens"])


@pytest.mark.parametrize("agent", ["claude", "codex", "gemini"])
def test_lines_of_unknown_types_and_shapes_change_nothing(agent, cases, cli, tmp_path):
    [log] = (cases / f"{agent}-clean").rglob("*.jsonl")
    strangers = '{"type":"new"}\n{"type":"newer","timestamp":{},"id":5,"cwd":[],"message":"hi","payload":1}\n'
    (tmp_path / log.name).write_text(log.read_text().replace("\n", "\n" + strangers))
    changed, original = (cli.json("digest", each) for each in (log.name, log))
    assert (codes(changed), changed["tokens"], changed["stop_reason"]) == (codes(original), original["tokens"], "done")


@pytest.fixture
def database(cases, tmp_path):
    shutil.copyfile(cases / "opencode-clean/opencode.db", tmp_path / "opencode.db")
    connection = sqlite3.connect(tmp_path / "opencode.db", isolation_level=None)
    yield connection
    connection.close()


@pytest.mark.parametrize("change", ["ALTER TABLE message RENAME TO turn", "CREATE TABLE session_v2 AS SELECT 1"])
def test_a_database_whose_tables_have_moved_is_unreadable(change, database, cli):
    database.execute(change)
    assert "unreadable_source" in codes(cli.json("digest", "opencode.db"))


def test_rows_that_are_only_in_the_write_ahead_log_are_read_as_they_come(database, cli):
    database.execute("PRAGMA journal_mode = wal")
    database.execute("CREATE TEMP TABLE later AS SELECT * FROM message ORDER BY time_created DESC LIMIT 1")
    database.execute("DELETE FROM message WHERE id IN (SELECT id FROM later)")
    cli("import", "opencode.db")
    assert cli.json("digest")["llm_calls"] == 3
    database.execute("INSERT INTO message SELECT * FROM later")
    digest = cli.json("digest")
    assert (digest["llm_calls"], digest["stop_reason"]) == (4, "done")


def test_reading_a_database_leaves_nothing_beside_it(database, cli, tmp_path):
    database.execute("PRAGMA journal_mode = wal")
    database.close()
    cli("import", "opencode.db")
    assert [path.name for path in tmp_path.glob("opencode*")] == ["opencode.db"]


def test_a_session_in_both_the_database_and_the_old_tree_counts_once(database, cli, tmp_path):
    [(session, created)] = database.execute("SELECT id, time_created FROM session")
    files = {f"session/global/{session}": json.dumps({"id": session, "time": {"created": created, "updated": created}})}
    files |= {f"message/{session}/{key}": data for key, data in database.execute("SELECT id, data FROM message")}
    files |= {f"part/{of}/{key}": data for key, of, data in database.execute("SELECT id, message_id, data FROM part")}
    for name, data in files.items():
        (tmp_path / "storage" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "storage" / f"{name}.json").write_text(data)
    assert cli.json("import", tmp_path)["files"] == 2
    assert (cli.total()["llm_calls"], cli.total()["tool_calls"]) == (4, 4)


def test_without_a_total_the_version_says_whether_opencode_counts_reasoning_as_output(database, cases, cli):
    database.execute("UPDATE message SET data = json_remove(data, '$.tokens.total')")
    assert cli.json("digest", "opencode.db")["tokens"] == cli.json("digest", cases / "opencode-clean")["tokens"]


def test_a_session_that_comes_as_a_log_and_as_otlp_is_read_as_one_run(cases, cli):
    assert cli.json("import", cases / "claude-clean", cases / "claude-otlp-clean")["runs"] == 1
    assert (cli.total()["runs"], cli.total()["llm_calls"]) == (1, 4)


def test_a_completed_session_that_cannot_be_told_from_a_killed_one_is_not_said_to_be_cut_short(cases, cli):
    assert "mid-turn" not in cli("digest", cases / "gemini-v0.36-clean").out
