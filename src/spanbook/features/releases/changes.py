"""Each metric of a cohort as it is reported: its true means, and whether it is worse, better or unclear."""

from collections.abc import Collection, Iterator

import numpy as np
from msgspec import structs

from spanbook.features.releases import intervals
from spanbook.features.releases.clues import SUSPECT_LEVEL
from spanbook.features.releases.cohorts import (
    JITTER_NS,
    MATERIAL,
    MATERIAL_POINTS,
    Cohort,
    Symptom,
    is_jitter,
    is_material,
)
from spanbook.features.releases.results import Basis, Change, Status
from spanbook.features.releases.shifts import Design, Shift
from spanbook.features.releases.units import CALL_FAILURES, METRICS, OUTCOMES, stated
from spanbook.features.shared.lookup import short_id
from spanbook.model.wording import counted, listed

# A change of this much, relative or in points, is never called the same, however easily chance could explain it.
LARGE_OVERALL = 0.15
_LARGE_IN_A_SLICE = 0.25
# A run is an outlier at this many times the baseline's largest, if that is the largest of this many or more.
_OUTLIER = 2
_RUNS_FOR_OUTLIERS = 20


def changes_of(cohort: Cohort, symptoms: list[Symptom], level: float, widespread: Collection[str]) -> list[Change]:
    """Report each metric's change. `widespread` has those that are worse across slices, though one may not show it."""
    bases = {symptom.metric: symptom.basis for symptom in symptoms}
    better = cohort.improvements(level)
    changes = []
    for name in METRICS:
        if shift := cohort.shifts.get(name):
            status: Status = "worse" if name in bases else "better" if name in better else "same"
            change = _change(cohort, name, shift, cohort.design_for(name), level, status, bases.get(name))
            is_open = status == "same" and not is_jitter(name, shift.true_rise)
            change.unclear = is_open and (
                abs(_size(name, shift)) >= _large(cohort)
                or bool(_outliers(cohort, name))
                or (name in widespread and is_material(name, shift, shift.true_rise))
            )
            if name not in CALL_FAILURES or status != "same" or change.unclear:
                changes.append(change)
    return changes


def mix_change(symptom: Symptom, level: float) -> Change:
    design = symptom.cohort.design_for(symptom.metric)
    pooled = structs.replace(design, strata=np.zeros_like(design.strata))
    return _change(symptom.cohort, symptom.metric, symptom.shift, pooled, level, "worse", "mix")


def unsettled_rises(cohort: Cohort, changes: list[Change]) -> Iterator[str]:
    """Name the rises that fall short of proof, but that a verdict of no regression would wrongly pass over."""
    place = f"In {cohort.label}, " if cohort.label else "Overall, "
    for change in (each for each in changes if each.unclear):
        shift, words = cohort.shifts[change.metric], change_in_words(change)
        if outliers := _outliers(cohort, change.metric):
            runs = f"{counted(len(outliers), 'run')} of over twice the baseline's largest"
            yield f"{place}{words}, with {runs} ({listed(list(map(short_id, outliers)))}). So few could be chance."
        elif _size(change.metric, shift) >= _large(cohort) and (cohort.place is None or shift.z >= SUSPECT_LEVEL):
            yield f"{place}{words}, but the runs are too few or too varied to rule out chance."


def failing_newcomer(cohort: Cohort) -> Iterator[str]:
    """Warn of a slice that the baseline lacks, and so is in no mean, if it fails far more than the baseline."""
    whole = cohort.whole
    for metric in OUTCOMES if cohort.runs.is_new.all() else ():
        here, before = (
            values[~np.isnan(values)] for values in (cohort.values[metric], whole.values[metric][~whole.runs.is_new])
        )
        if min(len(here), len(before)) >= intervals.LEAST_RUNS and here.mean() - before.mean() >= _LARGE_IN_A_SLICE:
            figure = METRICS[metric]
            now, then = (figure.words(stated(metric, float(each.mean()))) for each in (here, before))
            rate = f"its rate of {figure.title} is {now} in {counted(len(here), 'run')}"
            yield f"{cohort.label} is new, and {rate}, against {then} in the baseline."


def change_in_words(change: Change) -> str:
    figure = METRICS[change.metric]
    if change.change is None or figure.unit == "share":
        return f"{figure.title} went from {figure.words(change.base)} to {figure.words(change.new)}"
    if change.change < MATERIAL / 2:
        return f"{figure.title} rose in most runs, though a few extreme ones leave its mean at {change.change:+.0%}"
    return f"{figure.title} rose {change.change:.0%}"


def _change(
    cohort: Cohort, metric: str, shift: Shift, design: Design, level: float, status: Status, basis: Basis | None
) -> Change:
    is_rate = METRICS[metric].unit == "share"
    ends, detectable = (intervals.of_rate if is_rate else intervals.of_mean)(cohort.values[metric], design, level)
    least = MATERIAL_POINTS if is_rate else MATERIAL
    if METRICS[metric].unit == "time" and shift.true_base:
        least = max(least, JITTER_NS / shift.true_base)
    # Success is measured as failure.
    sign = -1 if metric == "success" else 1
    low, high = sorted(round(sign * end, 4) + 0.0 for end in ends or (0, 0))
    return Change(
        metric,
        status,
        basis,
        stated(metric, shift.true_base),
        stated(metric, shift.true_new),
        shift.base_n,
        shift.new_n,
        round(sign * _size(metric, shift), 4) + 0.0 if is_rate or shift.true_base else None,
        (low, high) if ends else None,
        None if detectable is None else round(max(detectable, least), 4),
    )


def _size(metric: str, shift: Shift) -> float:
    return shift.true_rise if METRICS[metric].unit == "share" else shift.true_growth


def _large(cohort: Cohort) -> float:
    return _LARGE_IN_A_SLICE if cohort.place else LARGE_OVERALL


def _outliers(cohort: Cohort, metric: str) -> list[str]:
    """List the new runs that are far beyond any of the baseline, largest first, if they alone raise the mean."""
    shift, least = cohort.shifts[metric], _LARGE_IN_A_SLICE if cohort.place else MATERIAL
    is_rate = METRICS[metric].unit == "share"
    if is_rate or shift.base_n < _RUNS_FOR_OUTLIERS or not shift.true_base or shift.true_growth < least:
        return []
    values, is_new, weights = cohort.values[metric], cohort.runs.is_new, cohort.design_for(metric).weights
    largest = np.nanmax(values[~is_new])
    rows = np.flatnonzero(values > _OUTLIER * largest)
    added = (values[rows] - largest) @ weights[rows] / weights[is_new & ~np.isnan(values)].sum()
    return list(cohort.runs.labels["run"][rows[np.argsort(-values[rows])]]) if added >= least * shift.true_base else []
