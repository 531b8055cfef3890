"""A large log is read from where the last import stopped, and the store ends as a fresh import would leave it."""

import os
import pickle
import random
import shutil

import msgspec
import pytest
from support.agent_logs import Claude, Codex
from support.corpus import CORPUS

from spanbook.ingest import growing_logs, session_import
from spanbook.ingest.coding_agents import bookmarks
from spanbook.ingest.coding_agents.discovery import Scan, group_sessions, read_session
from spanbook.ingest.coding_agents.spans import SessionSpans
from spanbook.privacy.redactor import Redactor
from spanbook.settings import Settings
from spanbook.storage.parquet import appending

IN_CORPUS = [each.parent.name for each in sorted(CORPUS.glob("coding-agents/c*/truth.json"))] or ["none"]


@pytest.fixture(autouse=True)
def _every_log_is_large(monkeypatch):
    monkeypatch.setattr(session_import, "_CHECKPOINT_BYTES", 0)
    monkeypatch.setattr(bookmarks, "_TAIL_BYTES", 1500)
    monkeypatch.setenv("SPANBOOK_KEY", "one key for both stores")


def claude_log(root, draw, steps):
    claude, unanswered = Claude(root), []
    claude.ask("CANARY first")
    for number in range(steps):
        claude.pace = draw.choice([1, 1, 1, 1, -3])
        file, kind = f"/home/dev/shop/CANARY{draw.randrange(4)}.py", draw.randrange(14)
        if kind < 2:
            claude.answer()
            claude.ask(f"CANARY {number}")
        elif kind < 5:
            claude.tool(
                "Edit", "CANARY", draw.random() < 0.4, file_path=file, old_string="a", new_string="ab"[kind % 2]
            )
        elif kind < 8:
            claude.tool("Read", "CANARY", file_path=file)
        elif kind == 8:
            claude.line("system", subtype="compact_boundary")
        elif kind == 9:
            unanswered.append(claude.call(draw.choice(["Bash", "Task"]), command="CANARY"))
            claude.ask("[Request interrupted by user]")
        elif kind == 10 and unanswered:
            claude.result(unanswered.pop(0), "CANARY")
        elif kind == 11:
            claude.answer(id=f"msg_01{draw.randrange(3):032}", output=number)
        elif kind == 12:
            call = claude.call("Task", prompt=f"CANARY task {number}")
            agent = Claude(root, claude.now, claude.session, f"{{session}}/subagents/agent-{number}.jsonl")
            agent.ask(f"CANARY task {number}")
            agent.tool("Write", file_path=file)
            claude.result(call)
        else:
            claude.answer({"type": "text", "text": "API Error: CANARY"}, model="<synthetic>", isApiErrorMessage=True)


def codex_log(root, draw, steps):
    (codex := Codex(root)).ask("CANARY first")
    for number in range(steps):
        kind = draw.randrange(8)
        if kind < 2:
            codex.answer(number + 1, record=bool(kind))
            codex.ask(f"CANARY {number}")
        elif kind < 5:
            codex.item("custom_tool_call", call_id=f"c{number}", name="exec", input=f"run(CANARY{number % 5})")
            codex.count(number + 1)
            codex.item("custom_tool_call_output", call_id=f"c{number}", output="CANARY")
        elif kind == 5:
            codex.event("exec_command_end", call_id=f"c{draw.randrange(number + 1)}", exit_code=1)
        elif kind == 6:
            command = {"type": "CommandExecution", "command": [f"CANARY{number % 5}"], "exit_code": 2}
            codex.event("item_completed", item=command)
        else:
            codex.line("compacted", {})


def growing(source, copy, draw, rounds):
    """Writes ever more of each file's lines, and at last all."""
    files = {path: path.read_bytes().splitlines(True) for path in sorted(source.rglob("*")) if path.is_file()}
    cuts = {path: [*sorted(draw.randint(1, len(lines)) for _ in range(rounds)), None] for path, lines in files.items()}
    for number in range(rounds + 1):
        for path, lines in files.items():
            (target := copy / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(b"".join(lines[: cuts[path][number]]))
        yield


def assert_resumed_reads_equal_whole_ones(source, copy, draw):
    """Returns how many reads began at a bookmark."""
    redactor, marks, held, resumed = Redactor(Settings(home=""), "key"), {}, {}, 0

    def spans(session):
        return {each.span_id: redactor.record(each) for each in SessionSpans(session).records if hasattr(each, "kind")}

    for _ in growing(source, copy, draw, 25):
        (scan := Scan({})).add(str(copy))
        for key, logs in group_sessions(scan.files).items():
            size = sum(os.path.getsize(log.path) for log in logs if log.thread == key[1])
            session, marks[key] = bookmarks.read_from(marks.get(key), *key, logs, size, redactor)
            resumed += bool(session.position and session.position.reader)
            given, whole = spans(session), spans(read_session(*key, logs))
            for name, span in given.items():
                assert msgspec.structs.asdict(span) == msgspec.structs.asdict(whole[name])
            held |= given
            for name, span in whole.items():
                assert msgspec.structs.asdict(held[name]) | {"revision": span.revision} == msgspec.structs.asdict(span)
            assert marks[key] is None or b"CANARY" not in marks[key].state
    return resumed


@pytest.mark.mostly_slow
@pytest.mark.parametrize("write", [claude_log, codex_log])
@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "6"))))
def test_a_resumed_read_gives_the_spans_of_a_whole_one_at_every_cut(write, seed, tmp_path):
    write(tmp_path / "source", draw := random.Random(seed), 60)
    assert assert_resumed_reads_equal_whole_ones(tmp_path / "source", tmp_path / "logs", draw)


@pytest.mark.parametrize("name", [name for name in IN_CORPUS if "otlp" not in name])
def test_so_does_a_resumed_read_of_a_real_log(name, cases, tmp_path):
    assert_resumed_reads_equal_whole_ones(cases / name, tmp_path / "logs", random.Random(name))


def assert_same_as_fresh(cli, tmp_path):
    """A span that has not changed keeps its revision."""
    shutil.rmtree(tmp_path / "fresh", ignore_errors=True)
    cli("import", "logs", "--home", "fresh")
    for source in ("* FROM runs", "* FROM calls", "* EXCLUDE (revision) FROM spans"):
        query = ("sql", f"SELECT {source} ORDER BY ALL")
        assert cli.json(*query)["rows"] == cli.json(*query, "--home", "fresh")["rows"]


@pytest.mark.slow
@pytest.mark.parametrize("write", [claude_log, codex_log])
def test_the_store_equals_a_fresh_one_and_holds_no_text(write, tmp_path, cli, home):
    write(tmp_path / "source", draw := random.Random(1), 40)
    for _ in growing(tmp_path / "source", tmp_path / "logs", draw, 3):
        cli("import", "logs")
    assert_same_as_fresh(cli, tmp_path)
    assert [b"CANARY" in path.read_bytes() for path in home.glob("*.checkpoint")] == [False]


@pytest.fixture
def imported(tmp_path, cli):
    (claude := Claude(tmp_path / "logs")).ask()
    for _ in range(30):
        claude.tool("Bash")
    cli("import", "logs")
    claude.tool("Bash")
    return claude


def test_only_the_end_is_read_and_only_what_changed_is_stored(imported, cli, monkeypatch):
    built, build = [], SessionSpans._add_tool
    monkeypatch.setattr(SessionSpans, "_add_tool", lambda *given: built.append(build(*given)))
    assert cli.json("import", "logs")["spans"] == 3
    assert len(built) < 5
    assert cli.total()["tool_calls"] == 31


@pytest.mark.slow
def test_a_run_whose_summary_is_behind_is_still_read_from_its_bookmark(imported, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(appending, "SMALL_RUN", 0)
    for _ in range(3):
        assert cli.json("import", "logs")["spans"] <= 4
        imported.tool("Bash")
    assert cli.json("digest")["tool_calls"] == 34
    assert_same_as_fresh(cli, tmp_path)


@pytest.mark.slow
def test_a_log_that_was_rewritten_before_the_bookmark_is_read_whole(imported, cli, tmp_path):
    imported.path.write_text(imported.path.read_text().replace('"output_tokens":10', '"output_tokens":99', 1))
    assert cli.json("import", "logs")["spans"] == 4
    assert_same_as_fresh(cli, tmp_path)


def test_a_log_that_was_cut_and_then_went_another_way_loses_nothing(imported, cli):
    lines = imported.path.read_text().splitlines(True)
    imported.path.write_text("".join(lines[:20]).replace('"output_tokens":10', '"output_tokens":99', 1))
    cli("import", "logs")
    imported.answer()
    assert cli.json("usage")["total"]["tokens"]["output"] == 99 + 30 * 10


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["--detail", "--summaries"])
def test_a_pruned_session_that_grows_is_whole_again(rule, imported, cli, tmp_path):
    cli("prune", rule, "1s")
    imported.answer()
    cli("import", "logs")
    assert_same_as_fresh(cli, tmp_path)


@pytest.mark.slow
def test_a_damaged_checkpoint_costs_only_a_whole_read(imported, cli, home, tmp_path):
    [path] = home.glob("*.checkpoint")
    path.write_bytes(path.read_bytes().replace(b"claude-sonnet", b"claude-sonata"))
    cli("import", "logs")
    assert_same_as_fresh(cli, tmp_path)


def test_a_bookmark_makes_only_the_readers_objects(imported, cli, monkeypatch):
    read = growing_logs.read_from
    foreign = pickle.dumps(random.Random())
    monkeypatch.setattr(
        growing_logs,
        "read_from",
        lambda mark, *rest, **named: read(msgspec.structs.replace(mark, state=foreign), *rest, **named),
    )
    assert cli.json("digest")["tool_calls"] == 31


def test_a_name_that_the_store_scrubs_is_not_in_a_checkpoint(tmp_path, cli, home):
    (claude := Claude(tmp_path / "logs", cwd="/drive/ada@example.com")).ask()
    for _ in range(10):
        claude.tool("Bash")
    cli("import", "logs")
    assert [b"ada@" in path.read_bytes() for path in home.glob("*.checkpoint")] == [False]


def test_forget_deletes_the_checkpoint(imported, cli, home):
    cli("forget", imported.session)
    assert not list(home.glob("*.checkpoint"))
