"""Learn from one agent's verdicts what its failed runs look like: which tools, in what order, and how many."""

from collections import Counter
from functools import cache
from itertools import pairwise, repeat

import numpy as np
from numpy.typing import NDArray

from spanbook.analysis.actions import FAILED, REPLY
from spanbook.features.triage.candidates import Candidate
from spanbook.features.triage.regression import Flags, Floats, ridge

# Something that is true of a run: a line of its actions, two tools in a row, or a name with a value.
Trait = str | tuple[str, str] | tuple[str, str, object]

START, END = "start", "end"
AT_LEAST, EQUALS = ">=", "="
# A count is a trait for each of these that it reaches, so that its effect need not be a straight line.
_LEVELS = (1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64)
_MOST_TRAITS = 512
# About as many runs as must show a trait for it to get half of its weight.
_PENALTY = 16.0
# The slope of the log-odds against the probability, at one half.
_TO_LOG_ODDS = 4


def traits_of(run: Candidate) -> set[Trait]:
    lines = run.lines()
    tools = [line for line in lines if line != REPLY]
    errors = sum(line[1] == FAILED for line in tools) if FAILED in run.actions else 0
    return {
        *tools,
        *pairwise([START, *tools, END]),
        *_reached("replies", len(lines) - len(tools)),
        *_reached("tool calls", len(tools)),
        *_reached("failed calls", errors),
        *_reached("repeated calls", run.repeated_calls),
        ("model", EQUALS, run.model),
        ("stop reason", EQUALS, run.stop_reason),
    }


@cache
def _reached(name: str, count: int) -> list[Trait]:
    return [(name, AT_LEAST, level) for level in _LEVELS if level <= count]


class Ranker:
    """The weight of each trait, in log-odds of failure."""

    def __init__(self, weights: dict[Trait, float], offset: float) -> None:
        self._weights, self._offset = weights, offset

    def score(self, run: Candidate) -> float:
        # Rounded, since the order of a set differs between processes and with it the last digits of the sum.
        return round(sum(map(self._weights.get, traits_of(run), repeat(0.0)), self._offset), 9)

    def worst_trait(self, run: Candidate) -> Trait:
        return max(sorted(traits_of(run), key=str), key=lambda trait: self._weights.get(trait, 0.0))


class Training:
    """The traits of judged runs, from which a ranker is learnt with some folds held out."""

    def __init__(self, runs: list[Candidate], failed: Flags, folds: NDArray[np.int64]) -> None:
        traits = [traits_of(run) for run in runs]
        counts = Counter(trait for each in traits for trait in each)
        self._traits = sorted(counts, key=lambda trait: (-counts[trait], str(trait)))[:_MOST_TRAITS]
        self._columns = columns = {trait: number for number, trait in enumerate(self._traits)}
        self._shown = shown = np.zeros((len(runs), len(columns)))
        for row, each in zip(shown, traits, strict=True):
            row[[columns[trait] for trait in each if trait in columns]] = 1
        self._failed, self._folds = failed, folds
        self._grams = {int(fold): shown[folds == fold].T @ shown[folds == fold] for fold in np.unique(folds)}
        self._gram = shown.T @ shown
        self._fits: dict[frozenset[int], tuple[Floats, float]] = {}

    def ranker(self, without: int) -> Ranker:
        weights, offset = self._fit(frozenset([without]))
        return Ranker(dict(zip(self._traits, weights.tolist(), strict=True)), offset)

    def held_out_scores(self, without: int) -> Floats:
        """Score each run outside a fold, by a ranker that saw neither that fold nor the run's own."""
        scores = np.zeros(len(self._folds))
        for fold in self._grams.keys() - {without}:
            weights, offset = self._fit(frozenset([without, fold]))
            scores[self._folds == fold] = self._shown[self._folds == fold] @ weights + offset
        return np.compress(self._folds != without, scores)

    def failures_with(self, trait: Trait, without: int) -> tuple[int, int]:
        """Count the failed runs outside a fold that have a trait, and all that have it."""
        if trait not in self._columns:
            return 0, 0
        have = (self._shown[:, self._columns[trait]] > 0) & (self._folds != without)
        return int(self._failed[have].sum()), int(have.sum())

    def _fit(self, without: frozenset[int]) -> tuple[Floats, float]:
        if without not in self._fits:
            used = ~np.isin(self._folds, list(without))
            count = max(1, int(used.sum()))
            means = used @ self._shown / count
            gram = self._gram - sum(self._grams.get(fold, 0) for fold in without) - count * np.outer(means, means)
            surprise = used * (self._failed - self._failed[used].sum() / count)
            weights = _TO_LOG_ODDS * ridge(gram, surprise @ self._shown, _PENALTY)
            self._fits[without] = weights, -float(means @ weights)
        return self._fits[without]
