"""Percentiles are the same whether their values are all held or found by bins."""

import math
from random import Random

import pytest
from support.traffic import World

from spanbook.features.shared import percentiles
from spanbook.features.shared.filters import RunFilter
from spanbook.features.stats.stats import stats
from spanbook.model import attrs
from spanbook.settings import Settings
from spanbook.storage.store import Store

SHAPES = (
    lambda chance: round(chance.lognormvariate(20, 2)),
    lambda chance: 10**9 + chance.randrange(3),
    lambda chance: chance.randrange(-5, 5),
    lambda chance: chance.choice((None, 0, 2**52)),
)


@pytest.mark.parametrize("most_held", [0, percentiles.MOST_HELD])
@pytest.mark.parametrize("size", [1, 2, 20, 100, 301])
def test_each_percentile_is_the_value_of_nearest_rank(home, monkeypatch, most_held, size):
    monkeypatch.setattr(percentiles, "MOST_HELD", most_held)
    chance = Random(size)
    groups = {key: [shape(chance) for _ in range(size)] for key, shape in zip((0, 1, 2, None), SHAPES, strict=True)}
    rows = ", ".join(f"({key}, {value})" for key, values in groups.items() for value in values).replace("None", "NULL")
    source, expected = f"(SELECT * FROM (VALUES {rows}) AS given(k, v))", {}
    for key, values in groups.items():
        if known := sorted(value for value in values if value is not None):
            at_ranks = [known[math.ceil(len(known) * percent / 100) - 1] for percent in (50, 95, 99)]
            expected[key,] = {"value": (len(known), known[-1], *at_ranks)}
    with Store(Settings(home=str(home))).read() as snapshot:
        assert (
            percentiles.percentiles_by_key(snapshot, {"value": "v", "none": "NULL"}, source, ["k"], None, size)
            == expected
        )


@pytest.mark.slow
def test_stats_do_not_change_where_values_are_too_many_to_hold(home, monkeypatch):
    spans = World(3).spans("base", 120)
    for span in spans:
        if span.kind == "llm":
            seconds = (span.end_ns - span.start_ns) / 1e9
            span.attributes |= {attrs.TTFT_SECONDS: seconds / 4, attrs.TTFB_SECONDS: 0.1}
    store = Store(Settings(home=str(home)))
    store.add(spans)
    with store.read() as snapshot:
        held = [stats(snapshot, by, RunFilter()) for by in ([], ["slice"], ["model"])]
        monkeypatch.setattr(percentiles, "MOST_HELD", 0)
        assert [stats(snapshot, by, RunFilter()) for by in ([], ["slice"], ["model"])] == held
    assert held[0].groups[0].ttft.ttft_ms.p99
    assert held[2].groups[0].routes[0].after_headers_share
