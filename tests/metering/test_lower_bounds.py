"""A total that lacks calls, or their usage, is shown as a lower bound."""

import json
import re

import pytest
from support.model_server import Turn
from support.spans import T0, chat, root, span, tool, write_otlp
from support.wire import ask

import spanbook

CALL = chat("c", 0, 9)
LACKING = {
    "dropped records": [root(dropped=2), CALL],
    "a lost parent": [root(), CALL, tool("t", 10, 20, "lost")],
    "a total above its calls": [root(input=9000, output=900), CALL],
    "a call without usage": [root(), CALL, span("silent", "llm", 10, 20, model="gpt-4o")],
}
WHOLE = {
    "whole": [root(), CALL],
    "a tool's dropped attributes": [root(), CALL, tool("t", 10, 20, dropped=2)],
}


def costs(answer):
    """Each cost in a JSON answer."""
    if isinstance(answer, list):
        return [cost for each in answer for cost in costs(each)]
    if not isinstance(answer, dict):
        return []
    return [answer] if "cache_savings_usd" in answer else costs(list(answer.values()))


@pytest.mark.mostly_slow
@pytest.mark.parametrize("case", [*LACKING, *WHOLE])
def test_every_total_says_whether_it_is_a_lower_bound(case, tmp_path, cli):
    spans = (LACKING | WHOLE)[case]
    spans[0].attributes["gen_ai.conversation.id"] = "s"
    cli("import", write_otlp(tmp_path / "in.json", spans))
    for command in ("digest", "runs", "sessions", "usage", "stats"):
        assert {cost["at_least"] for cost in costs(cli.json(command))} == {case in LACKING}, command
        assert ("≥ $" in cli(command).out) == (case in LACKING), command
    assert case in WHOLE or re.search("at least|incomplete|Usage is missing", " ".join(cli.json("digest")["notes"]))


def test_the_ledger_lacks_a_run_that_lost_all_its_calls(tmp_path, cli):
    other = "f" * 32
    emptied = [root(trace=other, dropped=3), tool("t", 0, 9, trace=other)]
    cli("import", write_otlp(tmp_path / "in.json", [root(), CALL, *emptied]))
    report = cli.json("usage")
    assert report["total"]["cost"]["at_least"]
    assert report["notes"] == ["Records are missing from 1 run, so spend is at least what is shown."]


def test_the_ledger_lacks_the_runs_that_a_full_delivery_queue_dropped(tmp_path, cli):
    dropped = {"timeUnixNano": str(T0), "severityText": "ERROR", "eventName": "spanbook.delivery.dropped"}
    (tmp_path / "log.json").write_text(json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": [dropped]}]}]}))
    cli("import", write_otlp(tmp_path / "in.json", [root(), CALL]), tmp_path / "log.json")
    report = cli.json("usage")
    assert report["total"]["cost"]["at_least"]
    assert "whole runs may be missing" in report["notes"][0]


def test_an_answer_that_was_cut_off_and_asked_for_again_was_billed_too(model, captured):
    model.script(Turn(text="a long answer that never ends", cut_after=4))
    with spanbook.run("r"):
        with pytest.raises(Exception, match="peer closed"):
            ask(model, stream=True)
        ask(model, stream=True)
    assert (captured.digest().llm_calls, captured.digest().cost.at_least) == (1, True)
