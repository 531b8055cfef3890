"""What a coding agent and its user said is kept only with `--record`, and then stays."""

import pytest
from support.agent_logs import Claude, Codex
from support.conversations import conversations
from support.leaks import leaks

from spanbook.ingest import session_import
from spanbook.ingest.coding_agents import bookmarks


def said():
    [(_, found)] = conversations()
    return [each.text for each in found.messages]


def say(claude, text):
    claude.answer({"type": "text", "text": text})


def test_an_answer_is_stored_only_with_record_and_outlasts_an_import_without(cli, home, tmp_path):
    claude = Claude(tmp_path / "logs")
    claude.ask("First")
    say(claude, "CANARY")
    cli("import", "logs")
    assert leaks(home, ["CANARY"]) == []
    assert cli.json("logs")["logs"] == []
    cli("import", "--record", "logs")
    claude.ask("Second")
    say(claude, "Unrecorded")
    cli("import", "logs")
    assert said() == ["First", "CANARY"]


@pytest.mark.slow
@pytest.mark.parametrize("tail_bytes", [1, 1500])
def test_a_growing_log_gives_each_answer_once_and_none_to_its_bookmark(cli, home, tmp_path, monkeypatch, tail_bytes):
    monkeypatch.setattr(session_import, "_CHECKPOINT_BYTES", 0)
    monkeypatch.setattr(bookmarks, "_TAIL_BYTES", tail_bytes)
    claude, expected = Claude(tmp_path / "logs"), []
    for number in range(12):
        claude.ask(asked := f"Ask {number}")
        say(claude, answer := f"CANARY {number}")
        expected += [asked, answer]
        if number % 4 == 3:
            cli("import", "--record", "logs")
    assert said() == expected
    [checkpoint] = [path for path in home.rglob("*") if path.is_file() and b"Transcript" in path.read_bytes()]
    assert b"CANARY" not in checkpoint.read_bytes()


def test_an_image_and_what_the_user_adds_during_a_turn_are_messages(cli, tmp_path):
    claude = Claude(tmp_path / "logs")
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    claude.ask([{"type": "text", "text": "Look"}, image])
    claude.tool("Bash", "listed", command="ls")
    claude.line("attachment", attachment={"type": "queued_command", "prompt": "Be quick"})
    claude.answer()
    cli("import", "--record", "logs")
    assert said() == ["Look", "[image: image/png]", "listed", "Be quick", "Done."]


def test_words_that_are_read_before_codex_counts_them_are_shown_once(cli, tmp_path):
    codex = Codex(tmp_path / "logs")
    codex.ask("Go")
    codex.item("message", role="assistant", content=[{"type": "output_text", "text": "Starting"}])
    cli("import", "--record", "logs")
    codex.count(5)
    codex.item("message", role="user", content=[{"type": "input_text", "text": "Be quick"}])
    codex.answer()
    cli("import", "--record", "logs")
    assert said() == ["Go", "Starting", "Be quick", "Done."]
