"""A score of both sides' runs as numbers that can be tested: its values, or whether a run has one of its labels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct

from spanbook.features.releases.cohorts import MATERIAL_POINTS, Place, has_several_agents, scenario_pairs, traffic_kinds
from spanbook.features.releases.intervals import LEAST_RUNS
from spanbook.features.releases.sample import MAX_SLICES, NO_SLICE, Flags, Floats, Runs, codes_of
from spanbook.features.releases.score_directions import Declared, Direction, of_label, of_number
from spanbook.features.releases.score_sample import ScoredRun
from spanbook.features.releases.shifts import Design, Shift, comparable, measure, renumbered, stratum_means
from spanbook.features.shared.scores import MOST_LABELS


class Subject(Struct, frozen=True):
    """What is measured: a score's numbers, or the share of runs with one label. Without a place, in all runs."""

    name: str
    label: str | None = None
    place: Place | None = None


class ScoreFigure:
    def __init__(self, subject: Subject, runs: Runs) -> None:
        """Take the runs from `scored_runs`."""
        self.subject = subject
        self.runs = runs = runs.only(subject.place.among(runs)) if subject.place else runs
        self.values = values = runs.numbers["value"]
        if subject.label is not None:
            self.values = values = (runs.labels["label"] == subject.label).astype(float)
        pairs = scenario_pairs(runs) if runs.is_new.any() and not runs.is_new.all() else None
        self.paired = pairs is not None
        strata = codes_of(traffic_kinds(runs)) if pairs is None else pairs
        self.design = Design(runs.is_new, renumbered(strata), runs.numbers["weight"])
        known = values[~np.isnan(values)]
        self.is_rate = bool(np.isin(known, (0, 1)).all())
        # The tests take values from 0 up, and their squares must not overflow.
        self.unit = float(np.abs(known).max(initial=0)) or 1.0
        self._lowest = float(known.min(initial=0)) / self.unit

    @cached_property
    def shift(self) -> Shift | None:
        """Measure the rise, in `unit`. No value is capped, since a score has a scale of its own."""
        if not len(self.values):
            return None
        scaled = self.values / self.unit - self._lowest
        return measure(scaled, self.design, cap=2.0, rate=True)

    def means(self) -> tuple[float, float]:
        assert self.shift is not None
        base, new = (round(mean + self._lowest, 12) * self.unit + 0.0 for mean in (self.shift.base, self.shift.new))
        return base, new

    def plain_means(self) -> list[tuple[float | None, int]]:
        """Return each side's mean and count, for sides that cannot be compared."""
        sides = (self.values[side & ~np.isnan(self.values)] / self.unit for side in self.design.sides)
        return [(float(each.mean()) * self.unit if len(each) else None, len(each)) for each in sides]

    @property
    def freedom(self) -> int:
        known = comparable(self.values, self.design)
        return int(known.sum()) - len(np.unique(self.design.strata[known])) - 1

    @property
    def size(self) -> float:
        """Return how far it moved: in points for a rate, and otherwise relative to the larger mean."""
        base, new = self.means()
        return abs(new - base) / (1 if self.is_rate else max(abs(base), abs(new)) or 1)

    def has_moved(self, level: float) -> bool:
        shift = self.shift
        if shift is None or self.size < MATERIAL_POINTS:
            return False
        return (abs(shift.z) >= level and shift.z * shift.rise > 0) or self._is_separated()

    def most_moved(self, most: int) -> list[str]:
        """List the scenarios that moved furthest the way that the whole did."""
        if not self.paired or self.shift is None:
            return []
        base, new = stratum_means(self.values / self.unit, self.design)
        moves = np.nan_to_num((new - base) * np.sign(self.shift.rise))
        scenarios = dict(zip(self.design.strata.tolist(), self.runs.labels["scenario"], strict=True))
        furthest = np.argsort(-moves, kind="stable")[:most].tolist()
        return [scenarios[stratum] for stratum in furthest if moves[stratum] > 0 and scenarios[stratum]]

    def _is_separated(self) -> bool:
        """Whether the sides lie further apart than either spreads. No test could show that in a handful of runs."""
        known: Flags = comparable(self.values, self.design)
        sides: list[Floats] = [self.values[known & side] / self.unit for side in self.design.sides]
        if min(map(len, sides)) < LEAST_RUNS:
            return False
        low, high = sorted(sides, key=np.min)
        return bool(high.min() - low.max() > max(np.ptp(low), np.ptp(high)))


def scored_runs(base: Sequence[ScoredRun], new: Sequence[ScoredRun]) -> Runs:
    """Make columns of one score's rows. A label that came with a number only names it, and is left out."""
    rows = [*base, *new]
    numbers = {
        "value": np.array([row.value for row in rows], dtype=float),
        "weight": np.array([row.weight for row in rows], dtype=float),
        "complete": np.ones(len(rows)),
    }
    texts = {
        "run": [row.run for row in rows],
        "slice": [row.slice or NO_SLICE for row in rows],
        "scenario": [row.scenario or "" for row in rows],
        "name": [row.name for row in rows],
        "label": [(row.label or "").lower() if row.value is None else "" for row in rows],
    }
    labels = {name: np.array(column, dtype=object) for name, column in texts.items()}
    return Runs(numbers, labels, {}, np.arange(len(rows)) >= len(base))


def is_free_text(runs: Runs) -> bool:
    return len(set(runs.labels["label"]) - {""}) > MOST_LABELS


def directions_of(name: str, rows: Sequence[ScoredRun], runs: Runs, declared: Declared) -> dict[str | None, Direction]:
    """Choose what to measure of a score: None for its numbers, and its labels. Each comes with its direction."""
    numbers = [row for row in rows if row.value is not None]
    labels = [] if is_free_text(runs) else sorted(set(runs.labels["label"]) - {""})
    directions: dict[str | None, Direction] = {label: of_label(name, label, declared) for label in labels}
    if numbers:
        return {None: of_number(name, {row.label for row in numbers}, declared)} | directions
    if len(labels) == 2:
        # One share gives the other.
        label = min(labels, key=lambda each: (directions[each].source != "declared", directions[each].better is None))
        return {label: directions[label]}
    return directions


def places_of(runs: Runs) -> Iterator[Place]:
    """Yield the largest slices or, where there are none, the agents."""
    field = "name" if set(runs.labels["slice"]) == {NO_SLICE} and has_several_agents(runs) else "slice"
    if len(counts := Counter(runs.labels[field])) > 1:
        yield from (Place(field, value) for value in sorted(dict(counts.most_common(MAX_SLICES))))
