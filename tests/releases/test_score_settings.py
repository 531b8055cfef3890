"""What is said of a score in one place holds in every other."""

from pathlib import Path

import pytest
from support.pages import Html
from support.scored import store_releases
from support.server import Server


def drifts(home):
    store_releases(home, old=[{"drift": 1}] * 20, new=[{"drift": 5}] * 20)


@pytest.mark.slow
def test_a_direction_in_the_settings_holds_in_compare_diagnose_and_the_page(cli, home):
    drifts(home)
    assert cli.json("compare", "old", "new")["status"] == "inconclusive"
    (home / "spanbook.toml").write_text('lower_is_better = ["Drift"]')
    assert cli.json("compare", "old", "new")["status"] == "worse"
    assert cli.json("diagnose", "old", "new")["comparison"]["status"] == "worse"
    assert cli.json("compare", "old", "new", "--higher-is-better", "drift")["status"] == "better"
    with Server(home) as server:
        assert "regression" in Html(server.read("/compare?base=old&new=new").body).text


def test_a_gate_limits_a_change_for_the_worse_by_the_setting(cli, home, monkeypatch):
    drifts(home)
    Path("tasks.toml").write_text('[[objective]]\nmetric = "score:drift"\nmax_worse = 1\nbaseline = "old"')
    gate = ("gate", "tasks.toml", "--release", "new")
    assert "`lower_is_better`" in cli.error(*gate)
    monkeypatch.setenv("SPANBOOK_HIGHER_IS_BETTER", "stars, drift")
    cli(*gate)
    monkeypatch.setenv("SPANBOOK_LOWER_IS_BETTER", "drift")
    assert "two directions" in cli.error(*gate)
    monkeypatch.delenv("SPANBOOK_HIGHER_IS_BETTER")
    assert "above the limit of 2" in cli(*gate, code=1).out


@pytest.mark.slow
def test_an_evaluators_agreement_stands_beside_its_scores(cli, home):
    runs = [{"tone": 5, "verdict": "pass"}, {"tone": 2, "verdict": "fail"}, {"tone": 3}]
    store_releases(home, "v1", old=runs, new=runs)
    said = "tone: of 4 judged runs: mean 5 on those that passed, mean 2 on those that failed"
    for command in (["stats"], ["compare", "old", "new"], ["compare", "old", "new", "--markdown"]):
        assert said in cli(*command).out
    assert cli.json("stats", "--release", "new")["evaluators"][0]["agreement"]["runs"] == 2
    with Server(home) as server:
        assert said in Html(server.read("/compare?base=old&new=new").body).text
