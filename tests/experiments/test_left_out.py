"""Experiments stay out of production's figures, unless they are asked for."""

import pytest
from support.spans import chat, root

import spanbook
from spanbook.features.prometheus.meter import Meter
from spanbook.model import attrs
from spanbook.settings import Settings
from spanbook.storage.store import Store


def runs(release, environment, verdict, count=12):
    for number in range(count):
        trace = f"{release}{environment}{number}".encode().hex()[-32:].zfill(32)
        trace = f"{release.encode().hex()}{trace[4:]}"
        head = root(trace=trace, scenario=f"case {number}", verdict=verdict)
        head.attributes |= {attrs.RELEASE: release, attrs.ENVIRONMENT: environment}
        yield from (head, chat(f"call {trace}", 0, 10, trace=trace))


@pytest.fixture
def book(home):
    """v1 was tried and then deployed. v2 has only been tried, and is worse."""
    spans = [
        *runs("v1", "production", "pass", 20),
        *runs("v1", "experiment", "pass"),
        *runs("v2", "experiment", "fail"),
    ]
    Store(Settings(home=str(home))).add(spans)
    return spanbook.open(home)


@pytest.mark.mostly_slow
@pytest.mark.parametrize(
    ("filters", "count"),
    [
        ({}, 20),
        ({"release": "v1"}, 20),
        ({"release": "v2"}, 12),
        ({"environment": "experiment"}, 24),
        ({"where": "environment=experiment"}, 24),
        ({"experiment": "yes", "release": "v1"}, 12),
    ],
)
def test_the_metrics_count_experiments_only_where_they_are_asked_for(book, filters, count):
    assert book.stats(**filters).groups[0].runs == count
    assert book.stats(by="model", **filters).groups[0].llm_calls == count
    assert book.overview(**filters).total.runs == count


def test_the_overview_says_what_it_left_out_and_usage_counts_it(book):
    assert book.overview().experiment_runs == 24
    assert book.usage().total.llm_calls == 44


@pytest.mark.slow
def test_an_experiment_is_held_against_that_of_a_release_that_was_deployed_since(book):
    compared = book.compare("v1", "v2")
    assert (compared.status, compared.base.runs, len(compared.flipped.broken)) == ("worse", 12, 12)
    [check] = book.gate(
        [{"id": "keeps", "metric": "success_rate", "max_fall": 0.1, "min_runs": 10}], release="v2", baseline="v1"
    ).checks
    assert check.status == "fail"
    assert book.gate([{"metric": "success_rate", "min": 1}]).release == "v1"


@pytest.mark.parametrize(("took_ms", "status"), [(8, "same"), (40, "worse")])
def test_a_few_milliseconds_more_are_the_machines_and_no_regression(home, took_ms, status):
    spans = [*runs("v1", "experiment", "pass", 40), *runs("v2", "experiment", "pass", 40)]
    for head in (heads := spans[::2]):
        head.end_ns = head.start_ns + (took_ms if head.attributes[attrs.RELEASE] == "v2" else 2) * 10**6
    Store(Settings(home=str(home))).add(heads)
    assert spanbook.open(home).compare("v1", "v2").status == status


def test_the_exported_metrics_leave_out_experiments_and_their_calls(home):
    store = Store(Settings(home=str(home)))
    with store.read() as snapshot:
        meter = Meter(snapshot)
    store.add([*runs("v1", "production", "pass", 2), *runs("v2", "experiment", "fail")])
    with store.read() as snapshot:
        families = {family.name: family.series for family in meter.measure(snapshot)}
    assert [series.value for series in families["spanbook.runs"]] == [2]
    assert [series.counts[-1] for series in families["gen_ai.client.inference.duration"]] == [2]
