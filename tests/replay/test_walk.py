import pytest
from support.spans import chat, root, span, tool, write_otlp

import spanbook


def run():
    return [
        root(),
        span("step 1", "step", 0, 300, decision="search"),
        chat("first", 0, 100, "step 1", requests=[["call_1", "search"]]),
        tool("search", 100, 200, "step 1", result="three hits", call_id="call_1"),
        span("step 2", "step", 300, 400),
        span("step 3", "step", 400, 900),
        chat("second", 400, 500, "step 3"),
    ]


def test_an_imported_run_is_walked_without_content_and_says_where_each_result_came_from(cli, tmp_path):
    walk = cli.json("replay", write_otlp(tmp_path / "run.json", run()))
    assert (walk["status"], walk["tools_executed"], walk["missing"]) == ("replayed", 0, [])
    assert [(step["name"], step["decision"], step["source"]) for step in walk["steps"][1:4]] == [
        ("step 1", "search", None), ("first", None, "status"), ("search", None, "fingerprint"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("lost", "said"), [("step 1", "never arrived"), ("step 2", "step 2 is missing"), ("root", "has no end")]
)
def test_a_missing_step_makes_it_incomplete(lost, said, cli, tmp_path):
    file = write_otlp(tmp_path / "run.json", [each for each in run() if each.name != lost])
    assert cli.json("replay", file, code=1)["status"] == "incomplete"
    assert said in cli("replay", file, code=1).out


def test_recorded_results_are_shown_and_the_tool_does_not_run(cli):
    calls = []
    spanbook.init(record=True)
    with spanbook.run():
        spanbook.tool("search")(lambda: calls.append(None) or "three hits")()
    assert [(step["source"], step["result"]) for step in cli.json("replay")["steps"]][1:] == [("content", "three hits")]
    cli("export", "last", "--format", "recording", "-o", "run.jsonl")
    assert "three hits" in cli("replay", "run.jsonl").out
    assert len(calls) == 1
