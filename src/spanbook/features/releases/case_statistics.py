"""Whether a case broke, was fixed or is flaky, and whether more cases broke than chance explains."""

import math
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spanbook.features.releases.sample import Floats
from spanbook.features.releases.score_results import PassK

KINDS = ("broken", "fixed", "flaky", "still_passing", "still_failing")
# A case that still passes at times is broken if its rate fell this far, and Fisher's exact test gives at most this.
_LEAST_FALL = 0.5
_CASE_ERROR_RATE = 0.05
_MOST_K = 10
# pass^k is given while this share of the cases has k attempts on both sides.
_SHARE_WITH_K = 0.8


class Tally(NamedTuple):
    """The verdicts of one case."""

    base_passed: int
    base_judged: int
    new_passed: int
    new_judged: int

    @property
    def fall(self) -> float:
        return self.base_passed / self.base_judged - self.new_passed / self.new_judged


def kind_of(tally: Tally) -> str:
    base_passed, base_judged, new_passed, new_judged = tally
    if new_passed in _breaking(base_passed + new_passed, base_judged, new_judged):
        return "broken"
    if base_passed in _breaking(base_passed + new_passed, new_judged, base_judged):
        return "fixed"
    if base_passed + new_passed == base_judged + new_judged:
        return "still_passing"
    return "flaky" if base_passed + new_passed else "still_failing"


def chance_of_breaking(tallies: Counter[Tally], broken: int) -> float:
    """Return the chance of at least so many broken cases, were each case's verdicts dealt to the sides at random.

    Fixed cases do not offset broken ones. With one attempt a side, this is McNemar's exact test.
    """
    chances = Counter[float]()
    for tally, cases in tallies.items():
        breaking = _breaking(tally.base_passed + tally.new_passed, tally.base_judged, tally.new_judged)
        if breaking:
            chances[sum(breaking.values())] += cases
    # The chance of each smaller number of broken cases.
    fewer: Floats = np.ones(1)
    for chance, cases in chances.items():
        terms = [
            _log_ways(cases, count) + count * math.log(chance) + (cases - count) * math.log1p(-chance)
            for count in range(min(cases + 1, broken))
        ]
        fewer = np.convolve(fewer, np.exp(terms))[:broken]
    return max(0.0, round(1 - float(fewer.sum()), 9))


def pass_k(tallies: Counter[Tally]) -> list[PassK]:
    """Estimate for each k, without bias, the chance that k attempts at a case all pass."""
    rates = []
    for k in range(1, _MOST_K + 1):
        enough = Counter(
            {each: cases for each, cases in tallies.items() if min(each.base_judged, each.new_judged) >= k}
        )
        if not enough or enough.total() < _SHARE_WITH_K * tallies.total():
            break
        base = sum(n * math.comb(each.base_passed, k) / math.comb(each.base_judged, k) for each, n in enough.items())
        new = sum(n * math.comb(each.new_passed, k) / math.comb(each.new_judged, k) for each, n in enough.items())
        rates.append(PassK(k, round(base / enough.total(), 6), round(new / enough.total(), 6), enough.total()))
    return rates


@lru_cache(maxsize=1024)
def _breaking(passed: int, base_judged: int, new_judged: int) -> dict[int, float]:
    """Of so many passes in all, find the numbers on the new side that make a case broken, each with its chance."""
    breaking: dict[int, float] = {}
    at_most = 0.0
    for new_passed in range(max(0, passed - base_judged), min(passed, new_judged) + 1):
        fall = Tally(passed - new_passed, base_judged, new_passed, new_judged).fall
        ways = _log_ways(base_judged, passed - new_passed) + _log_ways(new_judged, new_passed)
        chance = math.exp(ways - _log_ways(base_judged + new_judged, passed))
        at_most += chance
        if fall < 1 and (fall < _LEAST_FALL or round(at_most, 9) > _CASE_ERROR_RATE):
            break
        # Among thousands of runs it is too small for a float, but its logarithm is needed.
        breaking[new_passed] = max(chance, 1e-300)
    return breaking


def _log_ways(among: int, chosen: int) -> float:
    return math.lgamma(among + 1) - math.lgamma(chosen + 1) - math.lgamma(among - chosen + 1)
