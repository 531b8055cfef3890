"""Declared rules."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.evaluating import evaluator_file, outcomes, store_talks, talk, verdicts
from support.spans import TRACE, chat, root, tool, write_otlp

from spanbook.features.evaluators.rules import MustCall, MustNotCall, Order
from spanbook.features.evaluators.subject import Subject

TOOLS = st.lists(st.sampled_from("abcd"), max_size=8)


@pytest.mark.slow
def test_rules_on_tools_need_no_text_and_can_only_fail_a_run(cli):
    tools = {"good": ["find", "refund"], "hasty": ["refund", "find"], "idle": [], "wild": ["find", "delete"]}
    store_talks(cli, *(talk(run, tools=called) for run, called in tools.items()), record=False)
    rules = {"must_call": "find", "must_not_call": ["delete", "drop"], "order": ["find", "refund"]}
    cli("evaluate", evaluator_file(*({"name": key, key: value} for key, value in rules.items())))
    passing = dict.fromkeys(tools, "pass")
    assert [outcomes(cli, key) for key in rules] == [passing | {run: "fail"} for run in ("idle", "wild", "hasty")]
    assert verdicts(cli) == {"good": None, "hasty": "fail", "idle": "fail", "wild": "fail"}


@given(TOOLS)
def test_an_order_holds_if_each_call_follows_the_tools_listed_before_it(called):
    expected = all(set("abc"[: "abc".index(name)]) <= set(called[:n]) for n, name in enumerate(called) if name != "d")
    assert Order(list("abc"))(Subject(tools=called)).value is expected


@given(TOOLS, st.sets(st.integers(0, 7)))
def test_calls_that_were_lost_never_turn_a_result_around(called, lost):
    seen = [name for number, name in enumerate(called) if number not in lost]
    for rule in (MustCall(["a", "b"]), MustNotCall(["a"]), Order(["a", "b"])):
        assert rule(Subject(tools=seen, may_lack_tools=True)).value in (None, rule(Subject(tools=called)).value)


@pytest.mark.parametrize(
    ("spans", "privacy"),
    [
        ([root(), chat("after a tool", 1, 2, answers=["c1"])], "standard"),
        ([root(), tool("find", 1, 2, "lost parent")], "standard"),
        ([root(), tool("delete", 1, 2, tool="delete")], "minimal"),
    ],
)
def test_a_run_whose_tools_are_not_all_known_does_not_pass(cli, tmp_path, monkeypatch, spans, privacy):
    monkeypatch.setenv("SPANBOOK_PRIVACY", privacy)
    cli("import", write_otlp(tmp_path / "run.json", spans))
    cli("evaluate", evaluator_file({"name": "safe", "must_not_call": "delete"}))
    assert outcomes(cli, "safe") == {TRACE: "unknown"}


def test_a_misspelt_tool_is_pointed_out(cli):
    store_talks(cli, talk("a", tools=["delete"]))
    report = cli.json("evaluate", evaluator_file({"name": "safe", "must_not_call": "Delete"}))
    assert report["notes"] == ["No stored run has called `Delete`, which `safe` names; did you mean `delete`?"]


@pytest.mark.slow
def test_patterns_and_schemas_read_the_answer(cli):
    store_talks(cli, talk("fits", '{"total": 3}'), talk("misfit", '{"total": "sorry"}'), talk("prose", "Sorry"))
    Path("schema.json").write_text(json.dumps({"properties": {"total": {"type": "number"}}}))
    rules = {"pattern": "total", "forbidden_pattern": "(?i)sorry", "schema": "schema.json"}
    cli("evaluate", evaluator_file(*({"name": key, key: value} for key, value in rules.items())))
    assert outcomes(cli, "pattern") == {"fits": "pass", "misfit": "pass", "prose": "fail"}
    assert outcomes(cli, "schema") == {"fits": "pass", "misfit": "fail", "prose": "fail"}
    assert outcomes(cli, "forbidden_pattern") == outcomes(cli, "schema")
    assert "At $.total: 'sorry' is not of type 'number'" in cli("digest", "misfit").out


@pytest.mark.slow
def test_text_that_was_not_kept_or_was_scrubbed_is_unknown(cli):
    store_talks(cli, talk("unkept", "Write to ann@example.com"), record=False)
    store_talks(cli, talk("scrubbed", "Write to ann@example.com"))
    path = evaluator_file({"name": "private", "forbidden_pattern": "@|email", "verdict": True})
    [report] = cli.json("evaluate", path)["evaluators"]
    assert report["problems"] == {"its text was not kept": 1, "part of its answer was scrubbed or cut": 1}
    assert set(verdicts(cli).values()) == {None} and cli.rows("SELECT * FROM scores") == []
    rows = cli.rows("SELECT count(*) FROM annotations")
    cli("evaluate", path)
    assert cli.rows("SELECT count(*) FROM annotations") == rows


@pytest.mark.slow
def test_a_pattern_that_would_take_for_ever_is_an_error(cli):
    store_talks(cli, talk("long", "a" * 60 + "!"), talk("short", "a"))
    cli("evaluate", evaluator_file({"name": "slow", "pattern": "^(a+)+$", "timeout_seconds": 0.5}))
    assert outcomes(cli, "slow") == {"long": "error: gave no result in 0.5 s", "short": "pass"}


@pytest.mark.slow
def test_a_schema_fetches_nothing(cli, model):
    store_talks(cli, talk("one", "{}"))
    Path("schema.json").write_text(json.dumps({"$ref": f"{model.url}/schema"}))
    requests = []
    model.verify_request = lambda *request: requests.append(request)
    cli("evaluate", evaluator_file({"name": "fits", "schema": "schema.json"}))
    assert (outcomes(cli, "fits"), requests) == ({"one": "error: the schema has a $ref that is not inside it"}, [])
