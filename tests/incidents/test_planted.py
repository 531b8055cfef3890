"""Each kind of incident in simulated traffic. benchmarks/incidents.py has the same with a hundred seeds."""

import pytest
from support.incident_traffic import KINDS, trial

SMALL = {"runs": 4000, "days": 2, "users": 40}


@pytest.mark.mostly_slow
@pytest.mark.parametrize("seed, kind", list(enumerate(KINDS)))
def test_it_is_one_incident_with_its_culprit_and_onset(seed, kind):
    assert trial(seed, [kind], **SMALL) == "right"


@pytest.mark.slow
@pytest.mark.parametrize("kinds", [("longer_prompts", "refusing_host"), ("empty_results", "heavy_user")])
def test_two_at_once_are_two(kinds):
    assert trial(20, kinds, **SMALL) == "right"


@pytest.mark.parametrize("seed, days", list(enumerate((1, 7, 14))))
def test_cycles_batches_and_long_tails_are_no_incident(seed, days):
    assert trial(seed, (), runs=4000, days=days) == "right"
