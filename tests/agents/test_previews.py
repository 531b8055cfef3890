"""A list skims long logs, and shows what reading all of them would."""

import random

import pytest
from support.agent_logs import Claude

from spanbook.features.shared import log_text
from spanbook.ingest.coding_agents import claude_lines


def listed(cli):
    return cli.json("runs")["runs"]


def listed_without_skimming(cli, monkeypatch):
    monkeypatch.setattr(log_text, "CLAUDE_CODE", "no agent")
    return listed(cli)


def work(log, calls):
    for _ in range(calls):
        log.tool("Bash", command="make")


@pytest.mark.slow
def test_skimming_gives_the_same_previews(cli, tmp_path, monkeypatch):
    draw = random.Random(0)
    for _ in range(25):
        log = Claude(tmp_path / "claude")
        work(log, draw.choice([0, 0, 20]))
        for turn in range(draw.randrange(1, 4)):
            log.ask(f"Request {turn}", **draw.choice([{}, {}, {"sessionId": "the original"}]))
            work(log, draw.choice([0, 14, 40]))
            log.answer({"type": "text", "text": f"Answer {turn}"})
            if draw.random() < 0.3:
                log.line("custom-title", customTitle=f"Title {turn}")
        work(log, draw.choice([0, 0, 20]))
    cli("import", tmp_path / "claude")
    skimmed = listed(cli)
    assert all(run["request"] and run["answer"] for run in skimmed)
    assert skimmed == listed_without_skimming(cli, monkeypatch)


@pytest.mark.slow
def test_skimming_real_logs_gives_the_same_previews(cli, cases, monkeypatch):
    cli("import", *(case for case in cases.glob("claude-*") if "otlp" not in case.name))
    assert listed(cli) == listed_without_skimming(cli, monkeypatch)


def test_the_middle_of_a_long_log_is_not_parsed(cli, tmp_path, monkeypatch):
    (log := Claude(tmp_path / "claude")).ask()
    work(log, 50)
    log.answer()
    cli("import", tmp_path / "claude")
    places = []
    take = claude_lines.Transcript.take
    monkeypatch.setattr(claude_lines.Transcript, "take", lambda *given: places.append(given[2]) or take(*given))
    assert listed(cli)[0]["request"] == "Fix the build"
    assert len(places) == 60
