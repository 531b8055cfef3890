"""Narrow an attribute with many values, such as a customer, to the few whose runs changed."""

import numpy as np

from spanbook.features.releases.intervals import LEAST_RUNS
from spanbook.features.releases.sample import Codes, Floats, Runs, Texts, codes_of
from spanbook.features.releases.shifts import critical_z, per

OTHER_VALUES = "(others)"
_MOST_KEPT = 4
_ERROR_RATE = 0.005
_SIZES = ("cost", "latency", "first_prompt")
_RATES = ("failed", "stopped", "model_errors", "tool_errors")
# A value has taken over if its share of the runs grew by this much.
_TAKEOVER = 0.1


def narrowed(runs: Runs, values: Texts) -> Texts | None:
    """Keep the values that moved more than chance would among so many, and pool the rest. None if none did."""
    codes, is_new = codes_of(values), runs.is_new
    columns = [np.log1p(np.maximum(runs.numbers[name], 0)) for name in _SIZES] + [runs.numbers[name] for name in _RATES]
    scores = np.max([_rises(runs, codes, column) for column in columns], axis=0)
    base, new = (np.bincount(codes, side) / side.sum() for side in (~is_new, is_new))
    error = np.sqrt((base + new) / 2 * (1 / is_new.sum() + 1 / (~is_new).sum()))
    scores = np.maximum(scores, np.where(new - base >= _TAKEOVER, (new - base) / error, 0))
    level = critical_z(_ERROR_RATE, len(scores) * (len(columns) + 1))
    kept = [code for code in np.argsort(-scores, kind="stable")[:_MOST_KEPT] if scores[code] >= level]
    return np.where(np.isin(codes, kept), values, OTHER_VALUES) if kept else None


def _rises(runs: Runs, codes: Codes, column: Floats) -> Floats:
    """Score how far each value's mean rose, beyond the rise of all."""
    base, new = (side & ~np.isnan(column) for side in (~runs.is_new, runs.is_new))
    base_n, new_n = np.bincount(codes, base), np.bincount(codes, new)
    if not (base.any() and new.any()):
        return np.zeros(len(base_n))
    before, after = (
        per(np.bincount(codes, np.where(side, column - column[side].mean(), 0)).astype(float), count.astype(float))
        for side, count in ((base, base_n), (new, new_n))
    )
    error = max(float(np.nanstd(column)), 1e-6) * np.sqrt(1 / np.maximum(base_n, 1) + 1 / np.maximum(new_n, 1))
    return np.where(np.minimum(base_n, new_n) >= LEAST_RUNS, (after - before) / error, 0)
