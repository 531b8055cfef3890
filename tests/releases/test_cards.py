import json
from pathlib import Path

import pytest

from spanbook.features.releases.cards import CONDITIONS, IDENTITY

CARD = dict.fromkeys((*IDENTITY, *CONDITIONS), "x") | {
    "tools": ["a", "b"],
    "step_budget": 40,
    "source": "s",
    "score": 72,
}


def cards(**changes):
    Path("a.json").write_text(json.dumps(CARD))
    Path("b.json").write_text(json.dumps(CARD | changes), encoding="utf-8-sig")
    return "cards", "a.json", "b.json"


@pytest.mark.parametrize("field", [*IDENTITY, *CONDITIONS])
def test_each_field_of_the_contract_counts(cli, field):
    result = cli.json(*cards(**{field: "other"}))
    verdict = "not_comparable" if field in IDENTITY else "partially_comparable"
    assert (result["verdict"], result["differences"]) == (verdict, [field])


def test_the_source_the_score_and_mere_spelling_do_not_count_and_the_verdict_comes_first(cli):
    shown = cli(*cards(source="elsewhere", score=9, tools=["b", "a"], step_budget=40.0)).out
    assert shown.startswith("comparable")


def test_the_field_under_test_may_differ_but_not_the_benchmark(cli):
    assert cli.json(*cards(model="y"), "--under-test", "model")["verdict"] == "comparable"
    assert cli.json(*cards(model="y", harness="y"), "--under-test", "model")["differences"] == ["harness"]
    assert "metric" in cli.error(*cards(metric="y"), "--under-test", "metric")


@pytest.mark.parametrize("nothing", [None, " "])
def test_a_card_with_a_missing_field_is_refused(cli, nothing):
    assert "b.json lacks harness" in cli.error(*cards(harness=nothing))
