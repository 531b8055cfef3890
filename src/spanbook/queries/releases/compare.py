"""What changed between two releases or time windows, and in which slices."""

import math
from collections.abc import Iterator
from datetime import tzinfo
from statistics import NormalDist

import numpy as np

from spanbook.model.wording import counted, listed
from spanbook.queries.filters import RunFilter
from spanbook.queries.groupings import Grouping
from spanbook.queries.metrics import RunGroup
from spanbook.queries.releases.cohorts import Cohort, Symptom, is_material, least_change
from spanbook.queries.releases.results import Basis, Change, Comparison, Figures, Mix, SliceComparison, Status
from spanbook.queries.releases.sample import combine, draw
from spanbook.queries.releases.shifts import Shift, measure
from spanbook.queries.releases.sides import choose_sides
from spanbook.queries.releases.survey import Survey
from spanbook.queries.releases.units import METRICS, stated
from spanbook.queries.stats import basic_groups
from spanbook.store.snapshot import Snapshot

# With fewer runs on a side, or fewer of them comparable, finding nothing says nothing.
_LEAST_RUNS = 5
_LEAST_COMPARABLE = 0.5
# How far the shares of runs with no end, and with gaps in their telemetry, may grow.
_MOST_UNFINISHED = 0.1
_MOST_INCOMPLETE = 0.2
# The normal score that a change exceeds four times in five.
_POWER = 0.84


def compare(snapshot: Snapshot, base: str, new: str, where: RunFilter, zone: tzinfo | None = None) -> Comparison:
    return Study(snapshot, base, new, where, zone).comparison


class Study:
    """A comparison, and all that it was worked out from."""

    def __init__(self, snapshot: Snapshot, base: str, new: str, where: RunFilter, zone: tzinfo | None) -> None:
        self.sides = sides = choose_sides(snapshot, base, new, where, zone)
        self.samples = draw(snapshot, sides.base.where), draw(snapshot, sides.new.where)
        self.survey = survey = Survey(combine(*self.samples))
        self.symptoms = survey.symptoms + survey.mix_symptoms
        # The exact metrics of each side, by the label of a cohort.
        self.groups = [self._groups(snapshot, side.where) for side in (sides.base, sides.new)]
        self.blind_spots = list(self._blind_spots())

        overall = self._slice(survey.whole, self._overall_symptoms())
        slices = [self._slice(each, [one for one in survey.symptoms if one.cohort is each]) for each in survey.slices]
        mix = Mix([self._change(each.metric, each.shift, "mix") for each in survey.mix_symptoms], survey.shares())
        affected = [each.slice for each in slices if each.status == "worse" and each.slice]
        if mix.changes and not survey.symptoms:
            affected = survey.grown_slices()
        sampled = len(survey.runs) < sides.base.extent.runs + sides.new.extent.runs
        self.comparison = Comparison(
            "",
            bool(self.symptoms),
            sides.base.extent,
            sides.new.extent,
            sides.environment,
            survey.paired,
            len(survey.runs) if sampled else None,
            round(2 * NormalDist().cdf(survey.level) - 1, 6),
            affected,
            overall,
            slices,
            mix,
            self.blind_spots + list(self._unknowns(slices)),
        )
        self.comparison.summary = _summary(self.comparison, blind=bool(self.blind_spots))

    def _overall_symptoms(self) -> list[Symptom]:
        """A slice is a part of the whole, so its symptom bears out a rise overall."""
        whole = self.survey.whole
        shifts = {each.metric: shift for each in self.survey.symptoms if (shift := whole.shifts.get(each.metric))}
        risen = [
            Symptom(whole, name, shift, "part")
            for name, shift in shifts.items()
            if is_material(name, shift, shift.rise)
        ]
        return risen + self.survey.overall

    def _groups(self, snapshot: Snapshot, where: RunFilter) -> dict[str | None, RunGroup]:
        [whole] = basic_groups(Grouping(snapshot, [], where, None)).values()
        groups: dict[str | None, RunGroup] = {None: whole}
        if places := [each.place for each in self.survey.slices if each.place]:
            found = basic_groups(Grouping(snapshot, [places[0].field], where, None))
            for place in places:
                if group := found.get((None if place.is_unlabelled else place.value,)):
                    groups[place.label] = group
        return groups

    def _slice(self, cohort: Cohort, symptoms: list[Symptom]) -> SliceComparison:
        bases = {symptom.metric: symptom.basis for symptom in symptoms}
        changes = [
            self._change(name, cohort.shifts[name], bases.get(name)) for name in METRICS if name in cohort.shifts
        ]
        statuses = {change.status for change in changes}
        status: Status = "worse" if "worse" in statuses else "better" if "better" in statuses else "same"
        base, new = (_figures(groups.get(cohort.label)) for groups in self.groups)
        # That nothing showed in a handful of runs is no sign that nothing moved.
        is_known = status != "same" or any(min(each.base_n, each.new_n) >= _LEAST_RUNS for each in changes)
        return SliceComparison(cohort.label, status if is_known else "not_comparable", base, new, changes)

    def _change(self, metric: str, shift: Shift, basis: Basis | None) -> Change:
        level = self.survey.level
        better = shift.z <= -level and is_material(metric, shift, -shift.rise)
        scale = -1.0 if metric == "success" else 1.0 if METRICS[metric].unit == "share" else shift.base
        error = shift.error
        if METRICS[metric].unit == "share" and not error:
            # No failure in n runs still leaves room for a few.
            error = 1 / min(shift.base_n, shift.new_n) * math.sqrt(level)
        known = bool(scale) and math.isfinite(error)
        ends = sorted(round((shift.rise + side * level * error) / scale, 4) for side in (-1, 1)) if known else None
        return Change(
            metric,
            "worse" if basis else "better" if better else "same",
            basis,
            stated(metric, shift.base),
            stated(metric, shift.new),
            shift.base_n,
            shift.new_n,
            round(shift.rise / scale, 4) + 0.0 if scale else None,
            (ends[0], ends[1]) if ends else None,
            round(max(least_change(metric, shift), (level + _POWER) * error) / abs(scale), 4) if known else None,
        )

    def _blind_spots(self) -> Iterator[str]:
        """Reasons why the lack of a symptom would prove nothing."""
        survey, new = self.survey, self.sides.new.extent.label
        latency, is_new = survey.whole.shifts.get("latency"), survey.runs.is_new
        if survey.comparable_share < _LEAST_COMPARABLE:
            yield f"Most runs of {new} are in slices that the baseline lacks. Run the same traffic on both."
        elif latency is None or min(latency.base_n, latency.new_n) < _LEAST_RUNS:
            yield f"A side has fewer than {_LEAST_RUNS} finished runs to compare. Record more."
        before, after = (float(np.mean(survey.runs.numbers["unfinished"][side])) for side in (~is_new, is_new))
        if after - before > _MOST_UNFINISHED:
            yield f"{after:.0%} of the runs of {new} have no recorded end. Wait for them, or find out why."
        if patchy := [each.label or "the runs" for each in survey.slices or [survey.whole] if self._is_patchier(each)]:
            yield f"{new} records less of {listed(patchy)} than the baseline did, which could hide a change."

    def _is_patchier(self, cohort: Cohort) -> bool:
        shift = measure(1 - cohort.runs.numbers["complete"], cohort.design)
        less_complete = shift is not None and shift.z >= self.survey.level and shift.rise > _MOST_INCOMPLETE
        return less_complete or cohort.lost_spans(self.survey.level)

    def _unknowns(self, slices: list[SliceComparison]) -> Iterator[str]:
        shifts = self.survey.whole.shifts
        if self.sides.left_out:
            left_out = listed(self.sides.left_out)
            yield f"Only the environment {self.sides.environment} is compared; --environment can name {left_out}."
        if "success" not in shifts:
            yield "Success is not compared, since a side has no verdicts."
        if "cost" not in shifts:
            yield "Cost is not compared, since a side has no run whose usage is wholly known."
        elif any(groups[None].cost.estimated_usd for groups in self.groups):
            yield "Some of the cost is an estimate. A price file would settle it."
        if alone := [each.slice or "" for each in slices if each.status == "not_comparable"]:
            yield f"A side has fewer than {_LEAST_RUNS} finished runs in {listed(alone)}."
        if any(groups[None].weighted for groups in self.groups):
            yield "The senders kept only a sample. The means are weighted; the counts and percentiles are not."
        if hidden := next((each.place for each in self.survey.slices if "=fp:" in (each.label or "")), None):
            yield f"The values of {hidden.field} are fingerprints. SPANBOOK_KEEP={hidden.field} keeps them from now on."


def _figures(group: RunGroup | None) -> Figures | None:
    if group is None:
        return None
    return Figures(
        group.runs,
        group.success,
        group.latency_ms,
        group.cost_per_run_usd,
        group.tokens.coverage,
        group.steps_per_run,
        group.retry_amplification,
        group.completeness.rate,
    )


def _summary(comparison: Comparison, *, blind: bool) -> str:
    base, new = comparison.base.label, comparison.new.label
    worse = [each for each in comparison.slices if each.status == "worse"]
    if worse or comparison.overall.status == "worse":
        worst = max(worse or [comparison.overall], key=lambda each: max(abs(one.change or 0) for one in _worse(each)))
        place = f" in {listed([each.slice or '' for each in worse])}" if worse else " overall"
        most = f"in {worst.slice}, " if len(worse) > 1 else ""
        others = sum(each.status == "same" for each in comparison.slices) if worse else 0
        rest = f"; {counted(others, 'other slice')} did not move" if others else ""
        mix = "; the traffic mix changed too" if comparison.mix.changes else ""
        return f"{new} is worse than {base}{place}: {most}{_changes_in_words(_worse(worst), worst)}{rest}{mix}."
    if comparison.mix.changes:
        changes, grown = _changes_in_words(comparison.mix.changes, comparison.overall), comparison.mix.shares[0]
        mix = f"{grown.slice} went from {grown.base:.0%} to {grown.new:.0%} of the runs"
        return f"No slice is worse in {new} than in {base}, but {mix}, so overall {changes}."
    if blind:
        return f"There is too little to tell whether {new} is worse than {base}."
    seen = [
        f"{METRICS[each.metric].change_words(-each.detectable if each.metric == 'success' else each.detectable)}"
        f" in {METRICS[each.metric].title}"
        for each in comparison.overall.changes
        if each.metric in ("latency", "cost", "success") and each.detectable
    ]
    power = f"; an overall change of {', or '.join(seen)} would probably have shown" if seen else ""
    return f"Nothing is measurably worse in {new} than in {base}{power}."


def _worse(compared: SliceComparison) -> list[Change]:
    return [change for change in compared.changes if change.status == "worse"]


def _changes_in_words(changes: list[Change], compared: SliceComparison) -> str:
    parts = []
    for change in changes:
        figure = METRICS[change.metric]
        if change.change is None or figure.unit == "share":
            parts.append(f"{figure.title} went from {figure.words(change.base)} to {figure.words(change.new)}")
            continue
        parts.append(f"{figure.title} rose {change.change:.0%}")
        if change.metric == "latency" and compared.base and compared.new:
            before, after = (figure.words(side.latency_ms.p95 or 0) for side in (compared.base, compared.new))
            parts[-1] += f" on average (p95 {before} to {after})"
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))
