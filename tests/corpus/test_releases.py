"""The known answers of the incident, card and retail corpora."""

from collections import Counter

import pytest


@pytest.fixture
def incident(corpus, cli):
    cli("import", *(corpus / "incident").glob("*.json"), "--prices", corpus / "incident/prices.toml")


def test_the_incident_is_blamed_on_its_retry_policy_and_fails_the_gate(incident, cli):
    report = cli.json("diagnose", "stable", "incident", "--out", "report")
    assert (report["conclusion"], report["root_cause"]) == ("likely", "retry_policy")
    assert report["affected_slices"] == ["recovery"]
    assert (len(report["supporting_runs"]), bool(report["counter_runs"])) == (3, True)
    slices = {each["slice"]: each["new"]["latency_ms"]["p95"] for each in report["comparison"]["slices"]}
    assert slices == {"recovery": 620, "retrieval": 343, "simple": 177, "write": 292}
    changes = {each["metric"]: (each["base"], each["new"]) for each in report["comparison"]["overall"]["changes"]}
    assert changes["retry_amplification"] == (1.3125, 1.4375)
    cli("gate", "report/tasks.toml", "--release", "incident", code=1)
    cli("gate", "report/tasks.toml", "--release", "fixed")


@pytest.mark.parametrize("base", ["stable", "incident"])
def test_the_fix_is_no_regression(incident, cli, base):
    assert cli.json("diagnose", base, "fixed")["conclusion"] == "no_regression"


@pytest.mark.parametrize(
    "pair, verdict, differences",
    [("control", "comparable", []), ("same-score", "partially_comparable", ["harness", "step_budget", "retry_policy"])],
)
def test_cards(corpus, cli, pair, verdict, differences):
    result = cli.json("cards", *(corpus / f"cards/{pair}-{side}.json" for side in "ab"))
    assert (result["verdict"], result["differences"]) == (verdict, differences)


def test_the_detectors_on_real_runs(corpus, cli):
    """The rates that docs/findings.md gives."""
    cli("import", corpus / "retail")
    fired = Counter(
        (code, run["verdict"]) for run in cli.json("runs", "--limit", 100)["runs"] for code in run["findings"]
    )
    assert fired == {("tool_failure", "pass"): 15, ("tool_failure", "fail"): 8, ("false_success", "fail"): 27}
