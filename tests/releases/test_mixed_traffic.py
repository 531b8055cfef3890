"""Several services, environments and agents, heavy tails and tiny samples: nothing is pooled, hidden or misstated."""

from pathlib import Path
from random import Random
from statistics import fmean

import pytest
from support.spans import chat, root, span, write_otlp

from spanbook.errors import SpanbookError
from spanbook.features.releases import sample
from spanbook.features.releases.diagnose import diagnose
from spanbook.features.releases.gate import gate
from spanbook.features.releases.history import latest_releases
from spanbook.features.releases.tasks import Task
from spanbook.features.shared.filters import RunFilter
from spanbook.settings import Settings
from spanbook.storage.store import Store


def runs(release, count, service="shop", environment=None, *, ms=500, usd=0.01, wait=0, noise=0.2, **labels):
    """Runs of one model call. `ms`, `usd` and each label may be a function of the run's number."""
    plain = {name: value for name, value in labels.items() if not callable(value)}
    chance, spans = Random(f"{release} {count} {service} {environment} {plain}"), []
    resource = {"service.name": service, "service.version": release, "deployment.environment.name": environment}
    for number in range(count):
        given = {"ms": ms, "usd": usd, "model": "small"} | labels
        given = {name: value(number) if callable(value) else value for name, value in given.items()}
        common = {"trace": chance.randbytes(16).hex(), "resource": {k: v for k, v in resource.items() if v}}
        took, cost, queued = (
            each * chance.lognormvariate(0, noise) for each in (given.pop("ms"), given.pop("usd"), wait)
        )
        usage = {"model": given.pop("model"), "spanbook.usage.reported_usd": cost}
        spans += [chat("chat", queued, queued + took, **usage, **common), root(0, queued + took, **given, **common)]
        spans += [span("queue", "wait", 0, queued, **common)] if wait else []
    return spans


@pytest.fixture
def store(home):
    return Store(Settings(home=str(home)))


def diagnosed(store, *spans, **where):
    store.add([each for some in spans for each in some])
    with store.read() as snapshot:
        return diagnose(snapshot, "1", "2", RunFilter(**where))


def gated(store, tasks, release="2", **where):
    with store.read() as snapshot:
        return gate(snapshot, tasks, RunFilter(release=release, **where), store.settings)


def change(compared, metric):
    return next(each for each in compared.changes if each.metric == metric)


def statuses(report):
    return {each.slice: each.status for each in report.comparison.slices}


DEAR = {"model": "large", "usd": 0.2, "ms": 3000}


@pytest.mark.slow
@pytest.mark.parametrize("other", ["research", None])
def test_services_that_share_a_version_are_not_pooled(store, other):
    report = diagnosed(store, runs("1", 150), runs("2", 60), runs("1", 20, other, **DEAR), runs("2", 50, other, **DEAR))
    comparison = report.comparison
    assert (report.conclusion, comparison.service, comparison.new.runs) == ("no_regression", "shop", 60)
    assert [(each.service, each.status, each.new_runs) for each in comparison.others] == [(other, "same", 50)]


def test_a_service_that_only_one_side_has_is_named_and_not_blamed_on_the_model(store):
    report = diagnosed(store, runs("1", 60), runs("2", 60), runs("2", 200, "research", **DEAR))
    assert report.conclusion == "no_regression"
    assert "Only 2 has runs of research (200 runs), so those are not compared." in report.unknowns


def test_a_renamed_service_is_still_compared(store):
    report = diagnosed(store, runs("1", 40, "shop"), runs("2", 40, "store", wait=500))
    assert (report.root_cause, "taken to be one service" in " ".join(report.unknowns)) == ("queue", True)


@pytest.mark.slow
def test_a_quiet_service_that_got_worse_is_diagnosed_and_gated_by_itself(store):
    report = diagnosed(store, runs("1", 300), runs("2", 300), runs("1", 30, "mail"), runs("2", 30, "mail", wait=500))
    assert (report.root_cause, report.summary[:9]) == ("queue", "For mail:")
    assert {task.where["service"] for task in report.tasks} == {"mail"}
    assert [gated(store, report.tasks, release).ok for release in "12"] == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize("staging_wait, status", [(0, "same"), (900, "worse")])
def test_a_busy_staging_does_not_hide_production(store, staging_wait, status):
    staging = runs("1", 200, "shop", "staging"), runs("2", 200, "shop", "staging", wait=staging_wait)
    report = diagnosed(store, *staging, runs("1", 40, "shop", "prod-eu"), runs("2", 40, "shop", "prod-eu", wait=400))
    assert (report.root_cause, report.comparison.environment) == ("queue", "prod-eu")
    assert [each.status for each in report.comparison.others] == [status]
    assert ("also worse for shop in staging" in report.summary) == bool(staging_wait)


def test_staging_does_not_vouch_for_a_production_with_too_few_runs(store):
    spans = [runs(release, count, "shop", name) for release in "12" for name, count in (("staging", 50), ("prod", 2))]
    report = diagnosed(store, *spans)
    assert (report.conclusion, report.comparison.environment) == ("inconclusive", "prod")


def test_a_release_that_has_not_reached_production_says_so(store):
    report = diagnosed(store, runs("1", 30, "shop", "qa"), runs("2", 30, "shop", "qa"), runs("1", 30, "shop", "prod"))
    assert report.summary.startswith("No regression. For shop in qa:")
    assert report.summary.endswith("Only one side has runs of shop in prod.")


def test_a_new_agent_with_its_own_model_is_a_change_of_mix(store):
    old = [runs(release, 100, name="support") for release in "12"]
    report = diagnosed(store, *old, runs("2", 60, name="research", **DEAR))
    assert (report.root_cause, report.affected_slices) == ("traffic_mix", ["name=research"])
    assert [each.factor for each in report.candidates if each.changes] == ["traffic_mix"]


def test_an_agent_that_got_slower_under_a_new_name_is_not_excused_as_a_change_of_mix(store):
    steady = [runs(release, 100, name="support") for release in "12"]
    report = diagnosed(store, *steady, runs("1", 50, name="mail"), runs("2", 50, name="email", ms=2000))
    assert (report.conclusion, "name=mail gave way to name=email" in report.summary) == ("inconclusive", True)


def test_a_shift_between_agents_is_no_change_of_model(store):
    base = runs("1", 160, name="support", slice="web"), runs("1", 40, name="research", slice="web", **DEAR)
    new = (
        runs("2", 40, name="support", slice="web", wait=2000),
        runs("2", 160, name="research", slice="web", wait=2000, **DEAR),
    )
    report = diagnosed(store, *base, *new)
    assert {each.factor for each in report.candidates if each.changes} == {"queue", "traffic_mix"}


def test_a_change_of_model_in_one_agent_is_found(store):
    steady = [runs(release, 100, name="support") for release in "12"]
    report = diagnosed(store, *steady, runs("1", 30, name="mail"), runs("2", 30, name="mail", model="large", usd=0.05))
    assert (report.root_cause, report.affected_slices) == ("model", ["name=mail"])


def costs(spans):
    return [each.attributes["spanbook.usage.reported_usd"] for each in spans if each.kind == "llm"]


@pytest.mark.slow
def test_runaway_runs_in_the_top_percent_are_a_regression_with_the_true_means(store):
    base, new = runs("1", 2000), runs("2", 2000, usd=lambda number: 0.2 if number < 18 else 0.01)
    cost = change(diagnosed(store, base, new).comparison.overall, "cost")
    assert cost.status == "worse"
    assert (cost.base, cost.new) == pytest.approx((fmean(costs(base)), fmean(costs(new))), rel=1e-5)


@pytest.mark.slow
def test_a_few_runaway_runs_are_named_and_are_no_clean_bill(store):
    new = runs("2", 400, usd=lambda number: 0.2 if number < 2 else 0.01)
    report = diagnosed(store, runs("1", 400), new)
    assert (report.conclusion, change(report.comparison.overall, "cost").unclear) == ("inconclusive", True)
    assert all(each.trace_id[:8] in report.summary for each in new[:4])


def test_a_runaway_run_that_the_sample_missed_is_no_clean_bill(store, monkeypatch):
    monkeypatch.setattr(sample, "MAX_RUNS", 30)
    report = diagnosed(store, runs("1", 300, noise=0), runs("2", 300, noise=0, usd=lambda n: 0.01 if n else 0.31))
    assert report.conclusion == "inconclusive"
    assert "cost per run rose 10%, in runs too rare for the sample" in report.summary


def test_one_freak_run_in_the_baseline_does_not_hide_a_rise_in_all_the_others(store):
    report = diagnosed(store, runs("1", 300, usd=lambda number: 0.01 if number else 3), runs("2", 300, usd=0.015))
    assert "cost per run rose in most runs, though a few extreme ones leave its mean at -" in report.comparison.summary


def test_a_change_in_every_run_is_not_pinned_on_the_quietest_value_of_an_attribute(store):
    spans = [
        runs(release, 100, ms=ms, noise=noise, **{"app.tier": tier})
        for release, ms in (("1", 500), ("2", 700))
        for tier, noise in (("a", 0.01), ("b", 0.5), ("c", 0.6))
    ]
    report = diagnosed(store, *spans)
    assert (report.comparison.regression, report.affected_slices) == (True, [])


def test_a_change_in_one_value_of_an_attribute_is_pinned_on_it(store):
    spans = [
        runs(release, 60, ms=900 if (release, tier) == ("2", "b") else 500, **{"app.tier": tier})
        for release in "12"
        for tier in "abc"
    ]
    assert diagnosed(store, *spans).affected_slices == ["app.tier=b"]


@pytest.mark.slow
def test_small_slices_are_not_said_to_have_escaped_a_change_in_every_run(store):
    sizes = {"large": 200} | {f"small {number}": 8 for number in range(8)}
    sides = ("1", 500), ("2", 600)
    report = diagnosed(store, *(runs(name, n, ms=ms, slice=each) for name, ms in sides for each, n in sizes.items()))
    assert "overall, most clearly in large" in report.comparison.summary
    assert "did not move" not in report.comparison.summary


def test_a_repair_shows_as_surely_as_its_fault_did(store):
    def release(name, wait):
        scenarios = {"scenario": str, "noise": 0}
        return runs(name, 6, slice="pay", wait=wait, ms=lambda n: 200 * (n + 1), **scenarios) + runs(
            name, 6, slice="ask", **scenarios
        )

    report = diagnosed(store, release("1", 300), release("2", 1))
    assert statuses(report) == {"pay": "better", "ask": "same"}
    assert "better in pay" in report.summary


@pytest.mark.parametrize(
    "before, after, conclusion", [("pass", "fail", "inconclusive"), ("fail", "pass", "no_regression")]
)
def test_all_of_a_few_runs_turning_is_never_the_same(store, before, after, conclusion):
    report = diagnosed(store, runs("1", 5, noise=0, verdict=before), runs("2", 5, noise=0, verdict=after))
    success = change(report.comparison.overall, "success")
    assert (report.conclusion, success.status != "same" or success.unclear) == (conclusion, True)
    assert -1 <= success.interval[0] <= success.change <= success.interval[1] <= 1


def test_a_small_slice_that_may_have_broken_is_named_in_the_summary(store):
    steady = [runs(release, 100, slice="ask", verdict="pass") for release in "12"]
    broken = runs("2", 6, slice="pay", verdict=lambda number: "fail" if number < 4 else "pass")
    report = diagnosed(store, *steady, runs("1", 6, slice="pay", verdict="pass"), broken)
    assert (statuses(report)["pay"], "too little to tell in pay" in report.summary) == ("not_comparable", True)


def test_a_rate_of_nothing_has_no_sign(store):
    report = diagnosed(store, runs("1", 60, verdict="pass"), runs("2", 60, verdict="fail"))
    assert "success went from 100% to 0%." in report.comparison.summary


def test_no_fall_of_more_than_everything_is_promised_to_show(store):
    verdict = {"verdict": lambda number: "pass" if number % 2 else "fail", "noise": 0}
    report = diagnosed(store, runs("1", 6, **verdict), runs("2", 6, **verdict))
    assert (change(report.comparison.overall, "success").detectable, "points" in report.summary) == (None, False)


@pytest.mark.parametrize("verdict, conclusion", [(None, "no_regression"), ("pass", "inconclusive")])
def test_a_release_without_verdicts_is_not_said_to_succeed_as_before(store, verdict, conclusion):
    report = diagnosed(store, runs("1", 40, verdict=verdict), runs("2", 40))
    assert (report.conclusion, "success" in report.summary.lower()) == (conclusion, True)


def test_each_report_and_task_keeps_the_service_and_filters(tmp_path, cli):
    spans = runs("1", 30, "mail", "prod", name="triage") + runs("2", 30, "mail", "prod", name="triage", wait=500)
    cli("import", write_otlp(tmp_path / "in.json", spans))
    report = cli.json("diagnose", "1", "2", "--name", "triage", "--out", "out")
    assert (report["comparison"]["service"], report["comparison"]["filters"]) == ("mail", ["name=triage"])
    for name in ("report.md", "report.html"):
        assert "service mail, environment prod; only runs with name=triage" in Path("out", name).read_text()
    assert {task["where"]["name"] for task in report["tasks"]} == {"triage"}


def test_a_new_service_does_not_part_a_shared_version_from_the_one_before(store):
    store.add(runs("1", 2) + runs("2", 2, "alerts") + runs("2", 2))
    with store.read() as snapshot:
        assert sum(each.previous is not None for each in latest_releases(snapshot, RunFilter())) == 1


SUCCESS = [Task("success_rate", min=0.9, id="success")]


@pytest.mark.parametrize(
    "service, environment, count, verdict, status",
    [
        ("shop", "prod", 20, "fail", "fail"),
        ("mail", "staging", 20, "fail", "fail"),
        ("mail", "staging", 5, "fail", "insufficient"),
        ("shop", "prod", 5, "pass", "insufficient"),
        ("shop", "dev", 5, "pass", "pass"),
    ],
)
def test_the_gate_does_not_let_a_busy_deployment_cover_for_another(store, service, environment, count, verdict, status):
    store.add(
        runs("2", 250, "shop", "staging", verdict="pass") + runs("2", count, service, environment, verdict=verdict)
    )
    [check] = gated(store, SUCCESS).checks
    assert (check.status, f"{service} in {environment}" in check.detail) == (status, True)


@pytest.mark.slow
def test_a_limit_from_production_is_checked_there_if_the_release_ran_there(store):
    slow = [runs(release, 30, "shop", "staging", ms=2000) for release in "123"]
    production = [runs(release, 30, "shop", "prod", wait=500 * (release == "2")) for release in "123"]
    tasks = diagnosed(store, *slow, *production, runs("4", 30, "shop", "ci")).tasks
    assert [gated(store, tasks, release).ok for release in "234"] == [False, True, True]
    assert not gated(store, tasks, "3", environment="staging").ok


def test_a_new_slice_is_not_blamed_for_what_made_every_slice_dearer(store):
    dear = {"model": "large", "usd": 0.03}
    new = runs("2", 100, slice="faq", **dear), runs("2", 30, slice="gift", **dear)
    report = diagnosed(store, runs("1", 100, slice="faq"), *new)
    assert (report.root_cause, report.comparison.mix.changes) == ("model", [])


@pytest.mark.slow
def test_a_change_of_mix_is_spelt_out_beside_a_regression(store):
    base = runs("1", 100, slice="faq", verdict="pass"), runs("1", 100, slice="cart", verdict="pass")
    new = runs("2", 110, slice="faq", verdict="pass", wait=500), runs("2", 60, slice="cart", verdict="pass")
    report = diagnosed(store, *base, *new, runs("2", 30, slice="gift", verdict="fail"))
    assert report.comparison.summary.endswith(
        "Also, gift went from 0% to 15% of the runs, and overall success went from 100% to 85%."
    )
    [mix] = [each for each in report.candidates if each.factor == "traffic_mix"]
    assert mix.changes == ["gift went from 0% to 15% of the runs"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "outcome, said",
    [({"verdict": "fail"}, "success is 0%"), ({"stop_reason": "error"}, "abnormal stops is 100%"), ({}, None)],
)
def test_a_small_new_slice_that_always_fails_is_not_passed_over(store, outcome, said):
    good = {"verdict": "pass", "stop_reason": "done"}
    usual = runs("1", 500, slice="faq", **good), runs("2", 500, slice="faq", **good)
    report = diagnosed(store, *usual, runs("2", 8, slice="gift", **good | outcome))
    assert report.conclusion == ("inconclusive" if said else "no_regression")
    assert not said or f"gift is new, and its rate of {said} in 8 runs, against" in report.summary


def test_a_side_that_the_filters_empty_names_the_filter(store):
    with pytest.raises(SpanbookError, match=r"No run has environment 'prod'\. The store has 'production'"):
        diagnosed(store, runs("1", 2, "shop", "production"), runs("2", 2, "shop", "production"), environment="prod")


def test_losing_half_of_the_verdicts_could_hide_a_regression(store):
    new = runs("2", 100, verdict=lambda n: "pass" if n % 2 else None)
    report = diagnosed(store, runs("1", 100, verdict=lambda n: "pass" if n % 5 else "fail"), new)
    assert report.conclusion == "inconclusive"
    assert "The baseline's success is known for 100% of its runs, but that of 2 for 50%." in report.summary


def test_sides_with_no_slice_in_common_are_not_said_to_lack_verdicts_or_usage(store):
    report = diagnosed(store, runs("1", 30, verdict="pass"), runs("2", 30, slice="faq", verdict="pass"))
    assert report.conclusion == "inconclusive"
    assert [each for each in report.unknowns if "since a side has no" in each] == []


@pytest.mark.parametrize("known", ["claude-haiku-4-5", "claude-opus-4-1"])
def test_a_guessed_price_is_neither_a_cause_nor_a_clean_bill(store, known):
    base, new = runs("1", 40, model=known), runs("2", 40, model="mystery-9")
    for each in (*base, *new):
        each.attributes.pop("spanbook.usage.reported_usd", None)
    report = diagnosed(store, base, new)
    assert report.conclusion == "inconclusive"
    assert "100% of the cost of 2 is an estimate, and 0% of that of 1" in report.summary
