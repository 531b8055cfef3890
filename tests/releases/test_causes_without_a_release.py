"""`diagnose` names what goes wrong with no release: a provider, a tool, or one of many customers."""

from types import SimpleNamespace

import pytest
from support.incident_traffic import World

from spanbook.features.releases.diagnose import diagnose
from spanbook.features.releases.pages import report_values
from spanbook.features.shared.figures import moment
from spanbook.features.shared.filters import RunFilter


def diagnosed(*kinds, seed=1):
    world = World(seed, kinds, runs=4000, days=2, users=40)
    start, end = (world.planted[0].start, world.planted[0].end) if kinds else (world.start + 86400, world.end)
    since, until = (moment(int(each * 1e9)).isoformat() for each in (start, end))
    with world.tables() as tables:
        return world.planted and world.planted[0].where, diagnose(
            tables, f"..{since}", f"{since}..{until}", RunFilter()
        )


@pytest.mark.parametrize("kind, cause", [("refusing_host", "provider_errors"), ("failing_tool", "tool_errors")])
def test_failing_calls_are_named_with_their_error(kind, cause):
    where, report = diagnosed(kind)
    assert (report.conclusion, report.root_cause) == ("likely", cause)
    assert all(value in report.summary for value in where.values())
    assert report.completeness.overall == 1


@pytest.mark.slow
def test_one_of_forty_customers_is_named():
    where, report = diagnosed("longer_prompts")
    assert (report.root_cause, report.affected_slices) == ("context", [f"customer={where['customer']}"])


@pytest.mark.slow
def test_the_pooled_customers_have_no_link_to_runs():
    where, report = diagnosed("longer_prompts")
    request = SimpleNamespace(to_runs=lambda **filters: filters)
    runs_of = report_values(report.comparison, report, request)["runs_of"]
    links = {each.slice: runs_of(report.comparison.new.label, each.slice) for each in report.comparison.slices}
    assert links[label := f"customer={where['customer']}"]["where"] == label
    assert links["customer=(others)"] is None


def test_a_tool_that_turned_empty_is_not_passed_as_no_regression():
    _, report = diagnosed("empty_results")
    assert (report.conclusion, report.root_cause) == ("likely", "tool_results") and report.supporting_runs
    assert "the calls of search that give one and the same" in report.summary


def test_a_user_who_took_over_with_ordinary_runs_is_named():
    where, report = diagnosed("heavy_user", seed=4)
    assert (report.conclusion, report.root_cause) == ("likely", "user_traffic") and report.supporting_runs
    assert f"user={where['user']} went from" in report.summary


@pytest.mark.slow
def test_two_takeovers_are_both_told_and_neither_is_the_cause():
    _, report = diagnosed("empty_results", "heavy_user")
    assert report.conclusion == "inconclusive"
    assert "calls of search" in report.summary and "share of spend" in report.summary


def test_a_user_with_dear_runs_who_took_over_is_a_change_of_mix():
    where, report = diagnosed("dear_user", seed=2)
    assert (report.root_cause, report.affected_slices) == ("traffic_mix", [f"user={where['user']}"])


def test_ordinary_traffic_blames_no_customer_or_call():
    _, report = diagnosed()
    assert report.root_cause not in ("provider_errors", "tool_errors") and not report.affected_slices
