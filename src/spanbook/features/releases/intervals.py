"""How far the true change in a mean or a rate may be from the measured one."""

import math

import numpy as np

from spanbook.features.releases.sample import Floats
from spanbook.features.releases.shifts import Design, Shift, dot, matched, side_means, stratum_means

Interval = tuple[float, float]

# With fewer values on a side, finding nothing says nothing, and their spread is a guess.
LEAST_RUNS = 5
# The normal score that a change exceeds four times in five.
_POWER = 0.84
# An interval that reaches this many times the measured ratio says nothing.
_WIDEST = 100


def of_rate(values: Floats, design: Design, level: float) -> tuple[Interval, float | None]:
    """Return Newcombe's score interval for the rise in a rate, and the least rise that would show, if any.

    Unlike a normal curve's, it stays within 100 points and has a width at 0% and 100%.
    """
    known, design = matched(values, design)
    base, new = (min(1.0, mean) for mean in side_means(values[known], design))
    base_n, new_n = (1 / dot(weights, weights) for weights in design.weights * design.sides)
    (base_low, base_high), (new_low, new_high) = wilson(base, base_n, level), wilson(new, new_n, level)
    low = new - base - math.hypot(new - new_low, base_high - base)
    high = new - base + math.hypot(new_high - new, base - base_low)

    rates = np.linspace(base, 1, 1001)[1:]
    pooled = (base * base_n + rates * new_n) / (base_n + new_n)
    by_chance = np.sqrt(np.abs(pooled * (1 - pooled)) * (1 / base_n + 1 / new_n))
    spread = np.sqrt(base * (1 - base) / base_n + rates * (1 - rates) / new_n)
    shown = rates[rates - base > level * by_chance + _POWER * spread + 1e-9]
    return (low, high), float(shown[0] - base) if len(shown) else None


def of_mean(values: Floats, design: Design, level: float) -> tuple[Interval | None, float | None]:
    """Return the interval of a mean's relative rise, and the least rise that would show.

    It is worked out for the logarithm of the ratio, so that it never reaches a fall of 100%.
    """
    known, design = matched(values, design)
    values, is_new, strata, weights = np.maximum(values[known], 0), design.is_new, design.strata, design.weights
    base, new = side_means(values, design)
    freedom: float = len(values) - len(np.unique(strata)) - 1
    if min(is_new.sum(), (~is_new).sum()) < LEAST_RUNS or freedom < 1 or not (base > 0 and new > 0):
        return None, None
    relative = values / np.where(is_new, new, base)
    usual = stratum_means(relative, Design(np.zeros_like(is_new), strata, np.ones(len(values))))[0]
    residuals = (relative - usual[strata]) ** 2 * len(values) / freedom
    squares = weights**2 * residuals
    variance = float(squares.sum())
    if variance > 1e-18:
        # Welch's: where the smaller side has most of the spread, little is known about that spread.
        doubt = sum(squares[side].sum() ** 2 / (side.sum() - 1) for side in design.sides)
        freedom = min(freedom, variance**2 / doubt)
    # A few runs that miss the long tail look steadier than they are, so they are given the spread of all.
    critical = _student(level, freedom)
    error = math.sqrt(max(variance, float(residuals.mean()) * dot(weights, weights)))
    if critical * error > math.log(_WIDEST):
        return None, None
    low, high = (new / base * math.exp(side * critical * error) - 1 for side in (-1, 1))
    return (low, high), math.expm1((critical + _POWER) * error)


def of_difference(shift: Shift, freedom: int, level: float) -> Interval | None:
    """Return Student's interval of the rise in a mean, for a figure whose zero means nothing."""
    if min(shift.base_n, shift.new_n) < LEAST_RUNS or freedom < 1:
        return None
    reach = _student(level, freedom) * shift.error
    return round(shift.rise - reach, 6), round(shift.rise + reach, 6)


def wilson(rate: float, runs: float, level: float) -> Interval:
    pull = level**2 / runs
    reach = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return (rate + pull / 2 - reach) / (1 + pull), (rate + pull / 2 + reach) / (1 + pull)


def _student(level: float, freedom: float) -> float:
    """Return the t that is as rare as this normal score, by Wallace's approximation."""
    return math.sqrt(freedom * math.expm1((level * (8 * freedom + 3) / (8 * freedom + 1)) ** 2 / freedom))
