"""Fields that are meant for a label, and that can be given a sentence."""

import json

import pytest
from support.leaks import PROMPT, leaks
from support.spans import T0, root, write_otlp

import spanbook
from spanbook.model.records import Event


@pytest.mark.slow
def test_minimal_keeps_no_text_of_a_score_or_a_decision_by_any_way_in(tmp_path, home, cli, monkeypatch):
    monkeypatch.setenv("SPANBOOK_PRIVACY", "minimal")
    judged = {"gen_ai.evaluation.name": "judge", "gen_ai.evaluation.score.label": PROMPT}
    cli("import", write_otlp(tmp_path / "in.json", [root(events=(Event("gen_ai.evaluation.result", T0, judged),))]))
    spanbook.init("svc")
    with spanbook.run("r") as run, spanbook.step() as step:
        step.decide(PROMPT, PROMPT)
        step.retry("timeout", fallback=PROMPT)
        spanbook.score("feedback", PROMPT)
        spanbook.score(PROMPT, 0.5)
    cli("score", run.id, "comment", PROMPT)
    cli("score", run.id, "verdict", "fail")
    digest = cli.json("digest", run.id)
    assert (digest["verdict"], digest["scores"]["score"], digest["scores"]["comment"]) == ("fail", 0.5, "[…]")
    assert cli.rows("SELECT label FROM scores WHERE name = 'judge'") == [["[…]"]]
    assert leaks(home) == []


def test_a_message_in_place_of_an_events_name_is_reduced(tmp_path, home, cli):
    events = (Event(f"timed out on {PROMPT}", T0, {}), Event("cache.miss", T0, {}))
    line = {"type": "log", "trace_id": "t", "time": "2026-10-19T09:00:00Z", "level": "info", "event": PROMPT}
    (tmp_path / "in.jsonl").write_text(json.dumps(line))
    cli("import", write_otlp(tmp_path / "in.json", [root(events=events)]), "in.jsonl")
    assert cli.rows("SELECT count(*) FROM logs") == [[1]]
    assert "cache.miss" in str(cli.rows("SELECT events FROM spans"))
    assert leaks(home) == []


@pytest.mark.parametrize("format", ["html", "jsonl", "otlp-json", "perfetto"])
def test_an_export_holds_what_it_says(format, tmp_path, cli):
    answer, reason = "".join(["Jane has ", "diabetes"]), "she asked about her divorce"
    spanbook.init("svc", record=True)
    with spanbook.run("r") as run, spanbook.step() as step:
        step.decide("answer", reason)
        spanbook.score("note", reason)
        spanbook.score("judge", reason)
        run.fail(ValueError(f"cannot parse {answer}"))
    said = cli("export", "last", "--format", format, "-o", "out").out
    held = (tmp_path / "out").read_text()
    assert "diabetes" not in held
    if format == "html":
        assert "no recorded content, reasons or notes" in held
        assert "divorce" not in held
    else:
        assert "reasons, attributes and scores may quote" in said
