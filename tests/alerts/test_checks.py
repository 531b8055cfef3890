"""Each kind of rule, as `spanbook alerts` checks it."""

import json

import pytest
from support.alerting import OUTAGE, rule_file, runs

from spanbook.features.releases.measures import MEASURES
from spanbook.model import attrs

DAY = 86_400
EXPERIMENT = {attrs.ENVIRONMENT: attrs.EXPERIMENT_ENVIRONMENT}


@pytest.fixture
def state(cli):
    def check(text, status):
        [rule] = cli.json("alerts", rule_file(text), code={"ok": 0, "firing": 1, "unknown": 3}[status])["rules"]
        assert rule["status"] == status
        return rule

    return check


def budget(usd, rest=""):
    return f'[[budget]]\nusd = {usd}\nper = "month"\n{rest}'


@pytest.mark.slow
def test_an_objective_covers_the_runs_that_stopped_in_its_window(store, state):
    assert "no run" in state(OUTAGE, "unknown")["detail"]
    store.add(runs(50, ago=120) + runs(2, error="429"))
    assert "needs 3 runs" in state(OUTAGE, "unknown")["detail"]
    # They began long before the window, and in two releases.
    store.add(runs(2, error="429", seconds=600, resource={"service.version": "v2"}))
    [alert] = state(OUTAGE, "firing")["alerts"]
    assert alert["summary"] == (
        "abnormal_stop_rate in the last 1m: 1 is above the limit of 0.5, over 4 runs. "
        "In 4 runs, the model gpt-4.1-mini at api.example.com failed with 429."
    )
    assert len(alert["examples"]) == 3
    store.add(runs(5))
    state(OUTAGE, "ok")


def test_a_healthy_service_does_not_cover_for_one_that_is_down(store, state):
    store.add(runs(50) + runs(4, error="429", service="mail"))
    assert "for mail" in state(OUTAGE, "firing")["detail"]
    state(OUTAGE + 'where = { service = "shop" }', "ok")


@pytest.mark.slow
def test_every_objective_of_the_gate_can_be_a_rule(cli, store):
    store.add(runs(20, verdict="pass"))
    text = "".join(f'[[objective]]\nmetric = "{metric}"\nmax = 0\n' for metric in (*MEASURES, "score:stars"))
    gated = cli.json("gate", rule_file(text), code=1)["checks"]
    words = {"pass": "ok", "fail": "firing", "insufficient": "unknown"}
    states = cli.json("alerts", "alerts.toml", code=1)["rules"]
    assert [(each["status"], each["has_failed"]) for each in states] == [
        (words[each["status"]], False) for each in gated
    ]


@pytest.mark.slow
def test_a_limit_on_a_rise_compares_the_latest_release_with_all_of_its_baseline(store, state):
    store.add(
        runs(20, ago=DAY, resource={"service.version": "v1"}) + runs(20, seconds=3, resource={"service.version": "v2"})
    )
    rule = '[[objective]]\nmetric = "latency_p95_ms"\nbaseline = "v1"\nmax_rise = '
    assert "v1 has 1,000" in state(rule + "500", "firing")["detail"]
    state(rule + "2500", "ok")


def test_experiments_and_ablations_raise_no_alert(store, state):
    store.add(runs(3) + runs(9, error="429", resource=EXPERIMENT) + runs(9, input=10**6, resource=EXPERIMENT))
    store.add(runs(9, input=10**6, **{attrs.PIN: "model"}))
    state(OUTAGE, "ok")
    state(budget(1), "ok")


def test_a_budget_counts_the_present_period_for_each_value(store, state):
    def spend(customer, count, **given):
        return runs(count, input=10**6, seconds=0.001, every=0, **{"app.customer": customer}, **given)

    store.add(spend("acme", 3) + spend("zeta", 1) + spend("zeta", 9, ago=40 * DAY) + spend(None, 4))
    [alert] = state(budget(1, 'by = "app.customer"'), "firing")["alerts"]
    assert alert["where"] == {"app.customer": "acme"}
    assert alert["summary"].startswith("app.customer acme has spent $1.20 of a budget of $1.00 in ")
    assert "service shop and model gpt-4.1-mini" in state(budget(3), "firing")["alerts"][0]["summary"]
    assert "$3.20 of a budget of $4.00" in state(budget(4), "ok")["detail"]


@pytest.mark.parametrize(
    ("given", "rest", "cause"),
    [
        ({"input": None}, "", "usage of only"),
        ({}, 'by = "user"', "no call has a value for user"),
        ({}, 'by = "custmer"', "unknown field 'custmer'"),
        ({}, 'where = { service = "shp" }', "No run has service 'shp'"),
    ],
)
def test_a_budget_that_cannot_be_seen_whole_is_unknown(store, state, given, rest, cause):
    store.add(runs(3, seconds=0.001, every=0, **given))
    assert cause in state(budget(1, rest), "unknown")["detail"]


def test_a_budget_is_unknown_if_senders_keep_only_a_sample(store, state):
    for span in (spans := runs(3, seconds=0.001, every=0)):
        span.attributes[attrs.SAMPLE_WEIGHT] = 10
    store.add(spans)
    assert "a sample" in state(budget(1), "unknown")["detail"]


@pytest.mark.slow
def test_a_new_failure_mode_fires_without_its_message(store, state):
    rule, old = '[[failure_mode]]\nwindow = "1h"', {"error_type": "KeyError"}
    store.add(runs(3, tool_error=old, error="Boom"))
    assert "to compare with" in state(rule, "unknown")["detail"]
    store.add(runs(20, ago=DAY) + runs(3, ago=DAY, tool_error=old, error="Boom"))
    state(rule, "ok")
    store.add(runs(3, tool_error={"error_type": "TimeoutError", "message": "no fare for Zanzibar"}))
    found = state(rule, "firing")
    assert "in find (TimeoutError), in 3 runs" in found["detail"]
    assert "Zanzibar" not in json.dumps(found)


@pytest.mark.slow
def test_an_incident_rule_is_unknown_without_traffic_and_fires_on_an_outage(store, state):
    state("[[incident]]", "unknown")
    store.add(runs(1200, ago=100, every=3))
    store.add(runs(34, every=3, error="429"))
    [alert] = state("[[incident]]", "firing")["alerts"]
    assert alert["page"] == f"/incidents#{alert['key']}"
