"""Intervals stay within what is possible, and hold the truth as often as they say."""

import numpy as np
import pytest

from spanbook.features.releases import intervals
from spanbook.features.releases.shifts import Design


def design(base, new):
    return Design(np.arange(base + new) >= base, np.zeros(base + new, dtype=np.intp), np.ones(base + new))


def of_counts(base_hits, base, new_hits, new, level=1.96):
    values = np.concatenate((np.arange(base) < base_hits, np.arange(new) < new_hits)).astype(float)
    return intervals.of_rate(values, design(base, new), level)


@pytest.mark.parametrize(
    "counts, expected",
    [((48, 80, 56, 70), (0.0524, 0.3339)), ((0, 20, 0, 10), (-0.1611, 0.2775)), ((0, 10, 10, 10), (0.6075, 1))],
)
def test_rates_agree_with_newcombes_worked_examples(counts, expected):
    assert of_counts(*counts)[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("base, new", [(1, 1), (2, 7), (5, 5), (12, 3)])
def test_every_outcome_of_a_few_runs_has_a_possible_interval_with_some_width(base, new):
    for before, after in np.ndindex(base + 1, new + 1):
        (low, high), detectable = of_counts(before, base, after, new, 3.5)
        assert -1 - 1e-9 <= low <= after / new - before / base + 1e-9 <= high + 2e-9 <= 1 + 1e-8
        assert high - low > 0.3
        assert detectable is None or before / base + detectable <= 1 + 1e-9


@pytest.mark.parametrize("base, new", [(6, 6), (200, 6), (100, 100)])
def test_the_interval_of_a_mean_holds_the_true_ratio_and_never_falls_below_nothing(base, new):
    chance, layout, missed = np.random.default_rng(1), design(base, new), 0
    for _ in range(300):
        values = chance.lognormal(0, 0.6, base + new) * np.where(layout.is_new, 0.5, 1)
        low, high = intervals.of_mean(values, layout, 2.576)[0]
        assert low > -1
        missed += not low <= -0.5 <= high
    assert missed <= 9
