"""A set of runs from both sides, and which of its figures got worse."""

from collections import Counter
from collections.abc import Collection
from functools import cached_property

import numpy as np
from msgspec import Struct, structs

from spanbook.features.releases.drivers import Breakdown
from spanbook.features.releases.results import Basis
from spanbook.features.releases.sample import NO_SLICE, OTHER_NAMES, Codes, Flags, Floats, Runs, Texts, codes_of
from spanbook.features.releases.shifts import Design, Shift, comparable, measure, renumbered, stratum_means
from spanbook.features.releases.units import CALL_FAILURES, DRIVERS, METRICS
from spanbook.model.records import MILLISECOND

# The least change that counts, however sure it is: relative, and for a rate in points.
MATERIAL = 0.05
MATERIAL_POINTS = 0.02
# A busy machine adds this much to any run, so quick runs, as of an experiment with a scripted model, differ by it.
JITTER_NS = 10 * MILLISECOND
# Paired scenarios that all rise alike are more than chance from this many on.
_STRUCTURAL_PAIRS = 5
# A retry policy is a constant, so where the baseline keeps to one value, fewer pairs leave no doubt about a new one.
_POLICY_PAIRS = {"redone": 2, "back_off": 2, "retry_depth": 3}
_RATES = frozenset({"retry_rate", "cache_miss", *CALL_FAILURES})


class Symptom(Struct):
    cohort: "Cohort"
    metric: str
    shift: Shift
    basis: Basis


class Place(Struct, frozen=True):
    """The runs whose slice, name, user or attribute has a value."""

    field: str
    value: str

    @property
    def label(self) -> str:
        return self.value if self.field == "slice" else f"{self.field}={self.value}"

    @property
    def is_unlabelled(self) -> bool:
        return self.value in ("", NO_SLICE)

    def among(self, runs: Runs) -> Flags:
        values = runs.labels[self.field] if self.field in ("slice", "name", "user") else runs.attributes.get(self.field)
        return np.zeros(len(runs), dtype=bool) if values is None else np.asarray(values == self.value)


class Cohort:
    def __init__(self, runs: Runs, strata: Codes, paired: bool, place: Place | None = None) -> None:
        """Take the runs of one place or, without one, all of them."""
        self.runs = runs
        self.paired = paired
        self.place = place
        self.label = place.label if place else None
        self.design = Design(runs.is_new, renumbered(strata), runs.numbers["weight"])
        self.breakdown = Breakdown(runs, self.design)
        self.values = self.breakdown.metrics | self.breakdown.drivers
        # Never itself: a cycle would keep a server's sample in memory until the next full collection.
        self._parent: Cohort | None = None

    @cached_property
    def shifts(self) -> dict[str, Shift]:
        shifts = {}
        for name, values in self.values.items():
            if shift := measure(values, self.design_for(name), rate=name in _RATES):
                shifts[name] = shift
        return shifts

    @property
    def whole(self) -> "Cohort":
        """Return the cohort of all runs, whose other scenarios show how much a figure varies by chance."""
        return self._parent or self

    def within(self, place: Place) -> "Cohort":
        chosen = place.among(self.runs)
        cohort = Cohort(self.runs.only(chosen), self.design.strata[chosen], self.paired, place)
        cohort._parent = self
        return cohort

    def design_for(self, figure: str) -> Design:
        """Return the weights for a figure. Amplification is a ratio of sums, so a run counts by its operations."""
        if figure != "retry_amplification":
            return self.design
        return structs.replace(self.design, weights=self.design.weights * self.runs.numbers["operations"])

    @property
    def tests(self) -> int:
        return sum(shift.varies for shift in self.shifts.values())

    @cached_property
    def strength(self) -> float:
        return max((shift.z for shift in self.shifts.values() if shift.growth >= MATERIAL), default=0.0)

    def symptoms(self, level: float) -> list[Symptom]:
        """Find each metric that rose beyond chance, or whose rise one of its parts bears out.

        A part, such as the time in queues, is far less noisy than the total, so it shows a change much sooner.
        """
        moved = self.moved(level)
        structural = any(self._is_structural(name) for name in moved)
        effects = self.effects(moved) if moved else {}
        found = []
        for name in METRICS:
            if (shift := self.shifts.get(name)) is None or not is_material(name, shift, shift.rise):
                continue
            if is_jitter(name, shift.rise):
                continue
            effect = effects.get(name, 0.0)
            # Much less than the parts would give means that something else got better in exchange.
            borne_out = is_material(name, shift, effect) and shift.rise > effect / 3
            if shift.z >= level:
                found.append(Symptom(self, name, shift, "significant"))
            elif self._is_structural(name) or (structural and borne_out):
                found.append(Symptom(self, name, shift, "structural"))
            elif borne_out and METRICS[name].unit != "count":
                found.append(Symptom(self, name, shift, "part"))
        return found

    def improvements(self, level: float) -> set[str]:
        """Find the metrics that would be symptoms if the sides were swapped, so that a repair shows too."""
        fallen = {
            name for name in METRICS if (shift := self.shifts.get(name)) and is_material(name, shift, -shift.rise)
        }
        fallen = {name for name in fallen if not is_jitter(name, self.shifts[name].rise)}
        if all(self.shifts[name].z <= -level for name in fallen):
            return fallen
        mirror = self.whole._mirror.within(self.place) if self.place else self._mirror
        return fallen & {symptom.metric for symptom in mirror.symptoms(level)}

    @cached_property
    def _mirror(self) -> "Cohort":
        return Cohort(structs.replace(self.runs, is_new=~self.runs.is_new), self.design.strata, self.paired)

    def moved(self, level: float) -> list[str]:
        """List the drivers that rose."""
        return [
            name
            for name in DRIVERS
            if (shift := self.shifts.get(name))
            and shift.growth >= MATERIAL
            and (shift.z >= level or self._is_structural(name))
        ]

    def effects(self, drivers: Collection[str], *, capped: bool = True) -> dict[str, float]:
        """Work out how much each metric's mean falls when the drivers are put back."""
        effects = {}
        for name, restored in self.breakdown.with_baseline(drivers).items():
            if shift := self.shifts.get(name):
                cap = shift.cap if capped else np.inf
                saved = np.minimum(self.values[name], cap) - np.minimum(restored, cap)
                known, weights = self.runs.is_new & ~np.isnan(saved), self.design_for(name).weights
                effects[name] = float(np.average(saved[known], weights=weights[known])) if known.any() else 0
        return effects

    def lost_spans(self, level: float) -> bool:
        """Whether spans seem to have been lost. The only sign is more time that no span covers."""
        return "gap" in self.moved(level) and self.matters("gap", "latency")

    def matters(self, driver: str, *metrics: str) -> bool:
        effects = self.effects([driver])
        return any(is_material(name, self.shifts[name], effects[name]) for name in metrics if name in effects)

    def completeness(self) -> float:
        """Return the share of runs with whole telemetry, on the less complete side."""
        complete, total = self.runs.numbers["complete"] * self.design.weights, self.design.weights
        sides = zip(self.design.sides, (0, self._strays()), strict=True)
        return float(min(complete[side].sum() / (total[side].sum() + strays) for side, strays in sides if side.any()))

    def _strays(self) -> float:
        """Count the unlabelled runs beyond the baseline's. They may have lost their roots, and belong here."""
        if self.place is None or self.place.is_unlabelled:
            return 0
        runs, weights = self.whole.runs, self.whole.design.weights
        unlabelled = Place(self.place.field, "").among(runs) | Place(self.place.field, NO_SLICE).among(runs)
        lost = unlabelled & (runs.numbers["complete"] == 0)
        before, after = (np.average(lost[side], weights=weights[side]) for side in (~runs.is_new, runs.is_new))
        return max(0, float((after - before) * weights[runs.is_new].sum()))

    def _is_structural(self, name: str) -> bool:
        """Whether paired scenarios rose by far more than any scenario fell. No test could show that in a handful."""
        if not self.paired or name not in self.whole.values:
            return False
        base, new = self._pairs(name)
        changes = _changes(*self.whole._pairs(name))
        risen = _changes(base, new) > max(MATERIAL, -3 * changes.min(initial=0))
        if name in _POLICY_PAIRS and len(base) and base.max() <= 1.25 * base.min():
            return bool((risen & (new > 1.5 * base)).sum() >= max(_POLICY_PAIRS[name], len(base) / 2))
        return bool(risen.sum() >= max(_STRUCTURAL_PAIRS, len(base) / 2))

    def _pairs(self, name: str) -> tuple[Floats, Floats]:
        base, new = stratum_means(self.values[name], self.design)
        known = ~np.isnan(base + new)
        return base[known], new[known]


def has_several_agents(runs: Runs) -> bool:
    """Whether the runs' names tell agents apart. Names that hold an id, or that the release changed, do not."""
    names = runs.labels["name"]
    # A run that lost its root is named after whatever span is left.
    several = len(set(names[runs.numbers["complete"] == 1])) > 1
    return several and _mostly_shared(runs, codes_of(names), names != OTHER_NAMES)


def traffic_kinds(runs: Runs) -> Texts:
    """Label each run with its slice and, where several agents serve that slice, its name."""
    slices, names = runs.labels["slice"], runs.labels["name"]
    if not has_several_agents(runs):
        return slices
    agents = Counter(each for each, _ in set(zip(slices, names, strict=True)))
    return np.where([agents[each] > 1 for each in slices], divided(slices, "name", names), slices)


def divided(labels: Texts, field: str, values: Texts) -> Texts:
    return np.asarray(np.where(labels == NO_SLICE, "", labels + ", ") + f"{field}=" + values)


def scenario_pairs(runs: Runs) -> Codes | None:
    """Make a stratum of each scenario, if most runs of either side are of a scenario that both ran."""
    strata = codes_of(traffic_kinds(runs), runs.labels["scenario"])
    return strata if _mostly_shared(runs, strata, runs.labels["scenario"] != "") else None


def is_material(metric: str, shift: Shift, change: float) -> bool:
    return change > 0 and change >= (MATERIAL_POINTS if METRICS[metric].unit == "share" else MATERIAL * shift.base)


def is_jitter(metric: str, change: float) -> bool:
    return METRICS[metric].unit == "time" and abs(change) < JITTER_NS


def _mostly_shared(runs: Runs, strata: Codes, is_named: Flags) -> bool:
    """Whether most runs of either side are in a named stratum that both sides have."""
    design = Design(runs.is_new, strata, runs.numbers["weight"])
    shared = comparable(design.weights, design) & is_named
    return any(shared[side].mean() > 0.5 for side in design.sides)


def _changes(base: Floats, new: Floats) -> Floats:
    """Measure each change against the larger value, so that a rise and a fall count alike."""
    return (new - base) / np.maximum(np.maximum(base, new), 1e-12)
