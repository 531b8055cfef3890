"""The statistics keep their promises."""

import numpy as np
import pytest

from spanbook.features.releases.shifts import Design, from_baseline, measure

DRAWS = {
    "long tails": lambda chance, size: chance.pareto(1.2, size),
    "rare events": lambda chance, size: (chance.random(size) < 0.02).astype(float),
    "small counts": lambda chance, size: chance.poisson(0.5, size).astype(float),
}


def design(base, new, paired=False):
    strata = np.arange(base + new) % base if paired else np.zeros(base + new, dtype=np.intp)
    return Design(np.arange(base + new) >= base, strata, np.ones(base + new))


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize("base, new, paired", [(100, 100, False), (500, 15, False), (6, 6, True)])
def test_chance_alone_passes_the_one_percent_level_about_that_rarely(kind, base, new, paired):
    chance, layout = np.random.default_rng(0), design(base, new, paired)
    passed = sum(measure(DRAWS[kind](chance, base + new), layout).z >= 2.33 for _ in range(400))
    assert passed <= 10


def test_a_change_of_mix_between_strata_is_no_shift():
    strata = np.array([0, 0, 0, 1, 0, 1, 1, 1])
    shift = measure(strata * 9.0 + 1, Design(np.arange(8) >= 4, strata, np.ones(8)))
    assert (shift.rise, shift.z) == (0, 0)


def test_runs_take_the_baseline_value_of_their_own_rank():
    values = np.array([1, 2, 3, 4, 80, np.nan, 10])
    np.testing.assert_array_equal(from_baseline(values, design(4, 3)), [1, 2, 3, 4, 4, np.nan, 2])
