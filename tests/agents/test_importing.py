"""Finding the agents' logs, reading only what is new, and keeping their text out of the store."""

import gzip
import shutil
import sys

import pytest
from support.agent_logs import Claude, Codex
from support.cli import codes

from spanbook.ingest import session_import
from spanbook.ingest.coding_agents import spans

KEY = "sk-ant-api03-" + "Zq7x" * 12
_watchers = []
sys.addaudithook(lambda event, details: event == "open" and [each.append(str(details[0])) for each in _watchers])


@pytest.fixture
def opened():
    _watchers.append(paths := [])
    yield paths
    _watchers.clear()


def session(root, **options):
    (claude := Claude(root, **options)).ask()
    claude.answer()
    return claude


def test_with_no_path_the_usual_folders_are_read_and_nothing_else_in_them(tmp_path, cli, opened):
    session(tmp_path / "home/.claude")
    session(tmp_path / "home/.config/claude")
    (codex := Codex(tmp_path / "home/.codex")).ask()
    private = [tmp_path / "home" / name for name in (".claude/history.jsonl", ".codex/auth.json")]
    for path in private:
        path.write_text("{}")
    opened.clear()
    assert cli.json("import")["sessions"] == {"claude-code": 2, "codex": 1}
    cli("import", tmp_path / "home/.claude", tmp_path / "home")
    assert str(codex.path) in opened
    assert not set(map(str, private)) & set(opened)


def test_each_agents_variable_replaces_its_usual_folder(tmp_path, cli, monkeypatch):
    session(tmp_path / "home/.claude")
    session(tmp_path / "a [1]")
    Codex(tmp_path / "b").ask()
    chat = tmp_path / "c/.gemini/tmp/shop/chats/session-1.jsonl"
    chat.parent.mkdir(parents=True)
    chat.write_text('{"sessionId":"s","projectHash":"p"}\n')
    stored = tmp_path / "d/opencode/storage/session/global/ses_1.json"
    stored.parent.mkdir(parents=True)
    stored.write_text('{"time":{"created":1,"updated":1}}')
    folders = {"CLAUDE_CONFIG_DIR": "a [1]", "CODEX_HOME": "b", "GEMINI_CLI_HOME": "c", "XDG_DATA_HOME": "d"}
    for name, folder in folders.items():
        monkeypatch.setenv(name, str(tmp_path / folder))
    assert cli.json("import")["sessions"] == {"claude-code": 1, "codex": 1, "gemini-cli": 1, "opencode": 1}


def test_with_no_logs_the_error_says_where_it_looked(cli):
    assert ".codex" in cli.error("import")


def test_only_changed_sessions_are_opened_again(tmp_path, cli, opened):
    idle, growing = session(tmp_path / "logs"), session(tmp_path / "logs")
    cli("import", "logs")
    growing.ask()
    growing.answer()
    session(tmp_path / "logs")
    opened.clear()
    assert cli.json("usage")["total"]["llm_calls"] == 4
    assert (str(growing.path) in opened, str(idle.path) in opened) == (True, False)
    assert "Nothing is new" in cli("import", "logs").out


def test_a_named_log_is_followed_but_its_neighbours_are_not(tmp_path, cli):
    named, _ = session(tmp_path / "logs"), session(tmp_path / "logs")
    cli("import", named.path)
    named.answer()
    assert cli.json("usage")["total"]["llm_calls"] == 2


def test_the_ledger_outlives_the_logs(tmp_path, cli):
    claude = session(tmp_path / "logs")
    agent = session(
        tmp_path / "logs", start=claude.now, session=claude.session, file="{session}/subagents/agent-1.jsonl"
    )
    cli("import", "logs")
    claude.path.unlink()
    agent.answer()
    assert (cli.json("digest")["llm_calls"], cli.json("digest")["stop_reason"]) == (3, "done")
    shutil.rmtree(tmp_path / "logs")
    assert cli.json("usage")["total"]["llm_calls"] == 3
    assert "log is gone" in cli("digest").out


def test_an_older_copy_of_a_log_does_not_undo_a_newer_one(tmp_path, cli):
    claude = session(tmp_path / "logs")
    shutil.copytree(tmp_path / "logs", tmp_path / "backup")
    claude.answer(output=99)
    cli("import", "logs")
    cli("import", "backup")
    digest = cli.json("digest")
    assert (digest["tokens"]["output"], codes(digest)) == (109, [])


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\n\n").rstrip().encode(),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_a_copy_under_any_name_and_encoding_reads_the_same(save, tmp_path, cli):
    claude = session(tmp_path / "logs")
    (tmp_path / "saved.txt").write_bytes(save(claude.path.read_text()))
    digest = cli.json("digest", "saved.txt")
    assert (digest["run"], digest["llm_calls"], digest["request"]) == (claude.session, 1, "Fix the build")


def test_a_log_that_cannot_be_read_fails_alone_and_is_tried_again(tmp_path, cli):
    session(tmp_path / "logs")
    damaged = session(tmp_path / "logs")
    whole = gzip.compress(damaged.path.read_bytes())
    damaged.path.write_bytes(whole[:-20])
    assert str(damaged.path) in cli("import", "logs", code=2).err
    assert str(damaged.path) in cli("usage").err
    damaged.path.write_bytes(whole)
    assert cli.json("usage")["total"]["llm_calls"] == 2


@pytest.mark.slow
def test_text_is_scrubbed_in_views_and_stored_only_when_recording(tmp_path, cli, home):
    (claude := Claude(tmp_path / "logs")).ask(f"Deploy CANARY with {KEY} \x1b[2J")
    claude.tool("Bash", text=f"CANARY {KEY}", failed=True, command=f"curl CANARY -H 'x-api-key: {KEY}'")
    claude.tool("Write", file_path="/home/dev/shop/CANARY.py", content=KEY)
    cli("import", "logs")
    [span, _] = [each["span"] for each in cli.json("show")["spans"] if each["kind"] == "tool"]
    for shown in (cli("digest").out, cli("digest", "--json").out, cli("show").out, cli("show", "--span", span).out):
        assert "CANARY" in shown
        assert "Zq7x" not in shown
        assert "\x1b" not in shown
    assert "CANARY" not in cli("export").out
    assert not (home / "content").exists()
    cli("import", "logs", "--record")
    claude.path.unlink()
    assert cli.json("digest")["request"].startswith("Deploy CANARY with [redacted")


def test_a_session_read_under_minimal_privacy_can_be_read_again_in_full(tmp_path, cli, monkeypatch):
    session(tmp_path / "logs")
    with monkeypatch.context() as minimal:
        minimal.setenv("SPANBOOK_PRIVACY", "minimal")
        cli("import", "logs")
    assert cli.json("usage", "--by", "agent,project")["groups"][0]["by"] == {"agent": "claude-code", "project": None}
    cli("import", "logs")
    assert (cli.json("digest")["coding"]["project"], codes(cli.json("digest"))) == ("/home/dev/shop", [])


@pytest.mark.slow
def test_several_processes_give_the_same_totals_as_one(tmp_path, cli, monkeypatch):
    original = session(tmp_path / "logs")
    fork = session(tmp_path / "logs")
    fork.path.write_text(original.path.read_text() + fork.path.read_text())
    session(tmp_path / "logs")
    monkeypatch.setattr(session_import, "_SHARE_BYTES", 1)
    assert cli.json("import", "logs")["runs"] == 3
    assert cli.total()["llm_calls"] == 3
    for each in (original, fork):
        each.answer()
    assert cli.json("import", "logs")["runs"] == 2
    assert cli.total()["llm_calls"] == 5


@pytest.mark.parametrize("command", [("runs",), ("sessions",), ("sql", "SELECT run FROM runs"), ("export",)])
def test_any_command_sees_a_session_that_began_after_the_import(command, tmp_path, cli):
    session(tmp_path / "logs")
    cli("import", "logs")
    later = session(tmp_path / "logs")
    assert later.session[:8] in cli(*command).out


def test_a_forgotten_session_stays_forgotten_when_its_log_grows(tmp_path, cli):
    claude = session(tmp_path / "logs")
    cli("import", "logs")
    cli("forget", claude.session)
    claude.answer()
    assert cli.json("import", "logs")["forgotten"] == 1
    assert cli.json("usage")["groups"] == []


@pytest.mark.slow
@pytest.mark.parametrize("how", [(), ("--session",)])
def test_no_file_names_a_forgotten_session(how, tmp_path, cli, home):
    gone, named, kept = (session(tmp_path / folder) for folder in ("logs", "other", "logs"))
    cli("import", "logs", named.path)
    for each in (gone, named):
        cli("forget", *how, each.session)
    for _ in range(2):
        stored = "".join(path.read_text(errors="replace") for path in home.rglob("*") if path.is_file())
        assert [each.session in stored for each in (gone, named, kept)] == [False, False, True]
        cli("import", "logs", named.path)
        assert cli.json("usage")["total"]["llm_calls"] == 1


def test_import_still_works_once_every_log_has_been_deleted(tmp_path, cli):
    claude = session(tmp_path / "logs")
    cli("import", "logs")
    claude.path.unlink()
    assert cli.json("usage")["total"]["llm_calls"] == 1
    assert cli.json("import")["files"] == 0


def test_reanalyze_reads_the_logs_that_still_exist_as_this_release_does(tmp_path, cli, monkeypatch):
    kept, deleted = session(tmp_path / "logs"), session(tmp_path / "logs")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(spans, "_READING", 0)
        earlier_release.setattr(spans.SessionSpans, "_add_response", lambda self, response, parent: parent)
        cli("import", tmp_path / "logs")
    deleted.path.unlink()
    assert cli.json("reanalyze")["sessions"] == 1
    assert [cli.json("digest", each.session)["llm_calls"] for each in (kept, deleted)] == [1, 0]


@pytest.mark.slow
def test_reanalyze_keeps_no_more_than_the_import_did_and_brings_back_nothing_pruned(tmp_path, cli, monkeypatch):
    session(tmp_path / "logs")
    cli("import", tmp_path / "logs")
    with monkeypatch.context() as recording:
        recording.setenv("SPANBOOK_RECORD", "1")
        assert cli.json("reanalyze")["sessions"] == 0
    cli("prune", "--detail", "1s")
    assert (cli.json("reanalyze")["sessions"], cli.rows("SELECT count(*) FROM spans")) == (0, [[0]])
