"""`usage --logs` gives what an import would, and stores nothing."""

import random
import shutil

import pytest
from support.agent_logs import LONG_AGO, SONNET, Claude, Codex

from spanbook.features.usage.usage import SEE_UNREADABLE
from spanbook.ingest import log_bill

QUESTIONS = [
    (),
    ("--by", "session,project,release,agent,name,service"),
    ("--by", "hour,model,provider", "--tz", "Asia/Kathmandu"),
    ("--by", "block", "--service", "claude-code"),
    ("--by", "project", "--model", SONNET, "--since", "2020-01-01", "--sort", "tokens"),
]


def assert_same_as_imported(cli, questions):
    direct = [cli.json("usage", "--logs", *question) for question in questions]
    cli("import")
    imported = [cli.json("usage", *question) for question in questions]
    for report in imported:
        report["notes"] = [note.replace(SEE_UNREADABLE, "") for note in report["notes"]]
    assert direct == imported
    return direct


def write_sessions(root, draw):
    """Sessions with forks, sub-agents, relays' ids, cache tiers, unfinished counts and damage."""
    for _ in range(12):
        log = Claude(root, LONG_AGO + draw.randrange(3 * 86400), cwd=f"/home/dev/{draw.choice('abc')}")
        agent = Claude(root, log.now, log.session, "{session}/subagents/agent-a.jsonl", isSidechain=True)
        for thread in [log, agent][: draw.randrange(1, 3)]:
            thread.ask()
            for _ in range(draw.randrange(1, 6)):
                thread.tool("Bash", after=draw.randrange(3000), command="make")
                tiers = {"ephemeral_1h_input_tokens": draw.randrange(900)}
                usage = {"input_tokens": draw.randrange(1, 999), "cache_creation_input_tokens": 900}
                thread.answer(
                    id=draw.choice([None, None, "relay"]),
                    stop=draw.choice([None, "end_turn"]),
                    model=draw.choice([SONNET, "claude-opus-4-5", "unlisted"]),
                    usage=usage | {"cache_creation": tiers},
                )
        if draw.random() < 0.5:
            fork = Claude(root, log.now)
            fork.path.write_text(log.path.read_text().replace(log.session, draw.choice([log.session, fork.session])))
            fork.ask()
            fork.answer()
        elif draw.random() < 0.5:
            log.path.write_text('{"type": "assistant", cut\n' + log.path.read_text())


@pytest.fixture
def claude_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    return tmp_path / "claude"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_the_bill_is_that_of_an_import(cli, claude_folder, seed):
    write_sessions(claude_folder, random.Random(seed))
    assert assert_same_as_imported(cli, QUESTIONS)[0]["total"]["llm_calls"] > 50


@pytest.mark.slow
def test_processes_share_the_logs(cli, claude_folder, monkeypatch):
    monkeypatch.setattr(log_bill, "_SHARE_BYTES", 1)
    write_sessions(claude_folder, random.Random(2))
    assert_same_as_imported(cli, QUESTIONS[1:2])


def test_real_logs_of_several_agents_give_the_same_bill(cli, cases, claude_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))
    for case in sorted(cases.iterdir()):
        for place in ("claude/projects", "codex/sessions"):
            agent, folder = place.split("/")
            if case.name.startswith(agent) and (case / folder).exists():
                shutil.copytree(case / folder, tmp_path / place / case.name, copy_function=shutil.copyfile)
    groups = assert_same_as_imported(cli, QUESTIONS[1:3])[0]["groups"]
    assert {group["by"]["service"] for group in groups} == {"claude-code", "codex"}


@pytest.mark.slow
def test_a_question_about_tools_or_outcomes_is_answered_too(cli, claude_folder):
    write_sessions(claude_folder, random.Random(3))
    by_ending, with_tool = assert_same_as_imported(cli, [("--by", "stop_reason"), ("--search", "make")])
    assert len(by_ending["groups"]) > 1 and with_tool["groups"]


def test_the_fees_of_tools_are_in_the_bill(cli, claude_folder, tmp_path):
    (prices := tmp_path / "prices.toml").write_text('version = "1"\n[tools]\nBash = 5.0\n')
    (log := Claude(claude_folder)).ask()
    log.tool("Bash", command="make")
    assert cli.json("usage", "--logs", "--prices", prices)["total"]["cost"]["usd"] > 5
    rows = [line.split() for line in cli("usage", "--logs", "--prices", prices, "--by", "tool").out.splitlines()]
    assert ["Bash", "0", "-", "-", "-", "-", "-", "$5.00"] in [row[:8] for row in rows]


def test_nothing_is_stored_or_followed(cli, home, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path / "codex"))
    (log := Codex(tmp_path / "codex")).ask()
    log.answer()
    assert cli.json("usage", "--logs")["total"]["llm_calls"] == 1
    assert not home.exists() or not list(home.iterdir())
    assert cli.json("usage")["total"]["llm_calls"] == 0


def test_a_damaged_log_is_named(cli, claude_folder):
    (log := Claude(claude_folder)).ask()
    log.answer()
    log.path.write_text('{"type": "assistant", cut\n' + log.path.read_text())
    assert f"{log.path}, line 1" in cli("usage", "--logs").err
