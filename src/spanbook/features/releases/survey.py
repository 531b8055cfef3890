"""Whether anything got worse, where, and whether that is only the mix of traffic."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from spanbook.analysis.fields import LABELS
from spanbook.features.releases.clues import SUSPECT_LEVEL
from spanbook.features.releases.cohorts import (
    MATERIAL,
    Cohort,
    Place,
    Symptom,
    divided,
    has_several_agents,
    is_material,
    scenario_pairs,
    traffic_kinds,
)
from spanbook.features.releases.many_values import OTHER_VALUES, narrowed
from spanbook.features.releases.results import Share
from spanbook.features.releases.sample import NO_SLICE, NOT_TRAFFIC, Codes, Flags, Floats, Runs, Texts, codes_of
from spanbook.features.releases.shifts import (
    Design,
    Shift,
    comparable,
    critical_z,
    measure,
    measure_pooled,
    stratum_means,
)
from spanbook.features.releases.units import CALL_FAILURES, METRICS, OUTCOMES
from spanbook.features.shared.field_lookup import field_named
from spanbook.features.shared.periods import PERIODS

# The chance of any false symptom among the declared slices, and among those made from attributes.
ERROR_RATE = 0.02
_ATTRIBUTE_ERROR_RATE = 0.005
_MAX_VALUES = 12
_MAX_ATTRIBUTES = 12
_IDS = frozenset({"run", "trace", "span", "user", "session", "task", "enduser", "request"})
# An attribute with one of these names is the user's own, and no copy of the field.
_OWN_NAMES = ("agent", "host", "provider")
# A mix explains a rise only if there is one to see.
_SOME_EVIDENCE = 1.64


class Survey:
    def __init__(self, runs: Runs, surveys: int) -> None:
        """Look for symptoms. The chance of a false one is shared among this many `surveys`."""
        self.runs = runs
        self._surveys = surveys
        self._weights = runs.numbers["weight"]
        slices, pairs = runs.labels["slice"], scenario_pairs(runs)
        self.paired = pairs is not None
        # How many values each attribute has, before those with many are narrowed.
        self._value_counts: dict[str, int] = {}
        self._attributes = dict(islice(self._traffic_attributes(), _MAX_ATTRIBUTES))
        self.mix_labels = self._mix_labels()
        self.mix_strata = codes_of(self.mix_labels)

        self.whole = Cohort(runs, self.mix_strata if pairs is None else pairs, self.paired)
        self.slices: list[Cohort] = []
        if set(slices) != {NO_SLICE}:
            self.slices = self._cohorts("slice", slices)
        elif has_several_agents(runs):
            self.slices = self._cohorts("name", runs.labels["name"])
        tests = len(METRICS) + sum(each.tests for each in (self.whole, *self.slices))
        self.level = critical_z(ERROR_RATE, tests * surveys)
        local = [symptom for each in self.slices for symptom in each.symptoms(self.level)]
        local = self._by_attribute() or local
        self.overall = self.whole.symptoms(self.level)
        self.symptoms = local + [symptom for symptom in self.overall if self._is_widespread(symptom.metric, local)]
        self.mix_symptoms = list(self._mix_symptoms())

    @property
    def unmatched(self) -> Flags:
        """Mark the runs that have no like on the other side, and so are in no mean."""
        return ~self._on_both_sides(self.whole.design.strata)

    @property
    def comparable_share(self) -> float:
        """Return the share of new runs that have a like among the baseline's."""
        is_new = self.runs.is_new
        return float(np.average(~self.unmatched[is_new], weights=self._weights[is_new]))

    def shares(self) -> list[Share]:
        """Return each slice's share of the traffic, those that grew most first."""
        base, new = (side / side.sum() for side in self._design(self.mix_strata).per_stratum(self._weights))
        labels = dict(zip(self.mix_strata.tolist(), self.mix_labels, strict=True))
        shares = [Share(label, float(base[code]), float(new[code])) for code, label in labels.items()]
        return sorted(shares, key=lambda share: (share.base - share.new, share.slice))

    def grown_slices(self) -> list[str]:
        """List the slices that took a good part of the traffic that moved."""
        shares = self.shares()
        moved = sum(max(0, share.new - share.base) for share in shares)
        return [share.slice for share in shares if share.new - share.base >= moved / 4]

    def renaming(self) -> tuple[str, str] | None:
        """Find a slice that went and one that came, if they could be one and account for the change of mix."""
        shares = self.shares()
        came, went = shares[0], min(shares, key=lambda share: (share.new > 0, -share.base))
        is_swap = came.base == went.new == 0 and went.base >= came.new / 2
        return (went.slice, came.slice) if is_swap else None

    def _cohorts(self, field: str, values: Texts) -> list[Cohort]:
        return [self.whole.within(Place(field, value)) for value in sorted(set(values))]

    def _by_attribute(self) -> list[Symptom]:
        """Group by one attribute in place of the slices, if its values show the change more sharply."""
        tests = self.whole.tests * sum(self._value_counts[name] for name in self._attributes)
        level = max(self.level, critical_z(_ATTRIBUTE_ERROR_RATE, tests * self._surveys))
        sharpest, found = max(0, *(each.strength for each in (self.whole, *self.slices))) + 0.5, []
        for name, values in self._attributes.items():
            cohorts = self._cohorts(name, values)
            symptoms = [symptom for each in cohorts for symptom in each.symptoms(level)]
            lead = max((symptom.cohort for symptom in symptoms), key=lambda each: each.strength, default=None)
            # One of many that also took over the traffic shows more sharply in the whole than against its own past.
            is_singled_out = OTHER_VALUES in values and not self.slices
            if lead and (lead.strength > sharpest or is_singled_out) and self._stands_out(lead, symptoms):
                sharpest, found, self.slices = lead.strength, symptoms, cohorts
        return found

    def _stands_out(self, cohort: Cohort, symptoms: list[Symptom]) -> bool:
        """Whether the cohort changed more than the runs without a symptom. Less noise makes it sharper too."""
        risen = [name for name, shift in cohort.shifts.items() if shift.growth >= MATERIAL]
        figure = max(risen, key=lambda name: cohort.shifts[name].z)
        here, elsewhere = cohort.shifts[figure], self._shift_elsewhere(figure, symptoms)
        if elsewhere is None:
            # Only these runs have the figure, unless no other runs are left.
            return self._shift_elsewhere("latency", symptoms) is not None
        is_sure = here.rise - elsewhere.rise > SUSPECT_LEVEL * math.hypot(here.error, elsewhere.error)
        return is_sure and elsewhere.rise < here.rise / 2 and elsewhere.growth <= here.growth / 2

    def _is_widespread(self, metric: str, local: list[Symptom]) -> bool:
        """Whether an overall rise is more than that of the slices that show it."""
        if not (located := [symptom for symptom in local if symptom.metric == metric]):
            return True
        rest = self._shift_elsewhere(metric, located)
        return rest is not None and rest.z >= SUSPECT_LEVEL and is_material(metric, rest, rest.rise)

    def _shift_elsewhere(self, figure: str, symptoms: list[Symptom]) -> Shift | None:
        if figure not in self.whole.values:
            return None
        affected = np.any([each.cohort.place.among(self.runs) for each in symptoms if each.cohort.place], axis=0)
        return measure(np.where(affected, np.nan, self.whole.values[figure]), self.whole.design_for(figure))

    def _traffic_attributes(self) -> Iterator[tuple[str, Texts]]:
        """Yield the attributes with a few values that both sides share, or with a few that stand out among many."""
        labels, attributes = self.runs.labels, self.runs.attributes
        for name in ("name", *filter(_is_traffic, attributes), "user"):
            columns = labels if name in ("name", "user") else attributes
            count = self._value_counts[name] = len(set(values := columns[name]))
            if count > _MAX_VALUES or name == "user":
                if name != "name" and (few := narrowed(self.runs, values)) is not None:
                    columns[name] = few
                    yield name, few
            elif count > 1 and self._on_both_sides(codes_of(values)).mean() >= 0.9:
                yield name, values

    def _mix_labels(self) -> Texts:
        """Label runs by slice, and by an attribute too if its mix moved enough to pass for a change within them."""
        slices = best = traffic_kinds(self.runs)
        strongest = critical_z(_ATTRIBUTE_ERROR_RATE, 2 * len(self._attributes))
        for name, values in () if self.paired else self._attributes.items():
            finer = divided(slices, name, values)
            for metric in ("latency", "cost"):
                column = self.runs.numbers[metric]
                fine, coarse = (self._typical(metric, column, codes_of(labels)) for labels in (finer, slices))
                # What the attribute makes of a run, relative to its slice.
                shift = measure_pooled(fine / np.maximum(coarse, 1), self._design(codes_of(slices)))
                if shift and abs(shift.z) > strongest and is_material(metric, shift, abs(shift.rise)):
                    best, strongest = finer, abs(shift.z)
        return best

    def _mix_symptoms(self) -> Iterator[Symptom]:
        for metric, values in self.whole.breakdown.metrics.items():
            seen = measure_pooled(values, self.whole.design_for(metric))
            if seen is None or metric in CALL_FAILURES or seen.z < _SOME_EVIDENCE:
                continue
            mix = self.mix_effect(metric, seen)
            if mix and mix.z >= self.level and is_material(metric, seen, min(mix.rise, seen.rise)):
                yield Symptom(self.whole, metric, seen, "mix")

    def mix_effect(self, metric: str, seen: Shift) -> Shift | None:
        """Estimate what the metric would have done had only the mix changed."""
        typical = self._typical(metric, np.minimum(self.whole.values[metric], seen.cap), self.mix_strata)
        return measure_pooled(typical, self._design(self.mix_strata))

    def _typical(self, metric: str, values: Floats, strata: Codes) -> Floats:
        """Give each run its stratum's mean in the baseline. A new stratum has its own, less the others' rise."""
        base, new = stratum_means(values, design := self._design(strata))
        if (np.isnan(base) & ~np.isnan(new)).any() and (others := measure(values, design)) and others.rise > 0:
            new = np.maximum(new - others.rise, 0) if metric in OUTCOMES else new * others.base / others.new
        return np.where(np.isnan(base), new, base)[strata]

    def _design(self, strata: Codes) -> Design:
        return Design(self.runs.is_new, strata, self._weights)

    def _on_both_sides(self, strata: Codes) -> Flags:
        return comparable(self._weights, self._design(strata))


def _is_traffic(attribute: str) -> bool:
    """Whether an attribute may tell one kind of traffic from another. Ids cannot, and fields are looked at apart."""
    is_id = attribute.lower().removesuffix("id").rstrip("._-") in _IDS
    is_field = field_named(attribute) in (*LABELS, *PERIODS) and attribute not in _OWN_NAMES
    return not (is_id or is_field or attribute.startswith(NOT_TRAFFIC))
