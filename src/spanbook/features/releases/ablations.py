"""Put one factor back to its baseline, on paper or for real, and see which symptoms remain."""

import math

import numpy as np

from spanbook.features.releases.causes import Causes
from spanbook.features.releases.clues import SUSPECT_LEVEL
from spanbook.features.releases.cohorts import Cohort, Symptom, is_material, scenario_pairs, traffic_kinds
from spanbook.features.releases.failing_calls import METRIC_OF, TOOL_ERRORS
from spanbook.features.releases.results import Ablation, Outcome
from spanbook.features.releases.sample import Sample, codes_of, combine
from spanbook.features.releases.shifts import measure
from spanbook.features.releases.survey import Survey
from spanbook.features.releases.units import CALL_FAILURES, OUTCOMES, stated

# A rerun must beat the new runs by more than chance would once in 100 times.
IMPROVEMENT_LEVEL = 2.33
# An estimate must remove this share of a symptom, and a sure remainder must be under the other.
_REMOVED = 0.4
TOLERATED = 0.25
# A rival that adds this share of the baseline is a cause of its own, however large the first.
_RIVAL = 0.2


def estimate(factor: str, symptoms: list[Symptom], causes: dict[Cohort, Causes], survey: Survey) -> Ablation:
    outcomes = [
        _reweighted(factor, symptom, survey)
        if symptom.basis == "mix"
        else _recomputed(factor, symptom, causes[symptom.cohort])
        for symptom in symptoms
    ]
    return Ablation(factor, "estimated", all(outcome.cleared for outcome in outcomes), outcomes)


def evaluate(factor: str, symptoms: list[Symptom], base: Sample, new: Sample, rerun: Sample) -> Ablation:
    """Judge a rerun. A symptom is cleared if the rerun lacks it, and the new runs show it against the rerun."""
    wholes = _cohort(base, rerun), _cohort(rerun, new)
    outcomes = []
    for symptom in symptoms:
        place, metric = symptom.cohort.place, symptom.metric
        after, against = (whole.within(place) if place else whole for whole in wholes)
        if (left := after.shifts.get(metric)) is None or symptom.basis == "mix":
            outcomes.append(_outcome(symptom, None, cleared=False))
            continue
        tolerated = min(TOLERATED * symptom.shift.rise, _RIVAL * symptom.shift.base)
        remains = left.rise > symptom.shift.rise / 2 or (left.rise > tolerated and _shows(after, metric, SUSPECT_LEVEL))
        # Runs that now break off early are quick and cheap too.
        breaks = any(_shows(after, outcome, SUSPECT_LEVEL) for outcome in OUTCOMES if outcome != metric)
        cleared = not (remains or breaks) and _shows(against, metric, IMPROVEMENT_LEVEL)
        outcomes.append(_outcome(symptom, symptom.shift.true_base + left.true_rise, cleared=cleared))
    return Ablation(factor, "executed", all(outcome.cleared for outcome in outcomes), outcomes, len(rerun))


def _recomputed(factor: str, symptom: Symptom, causes: Causes) -> Outcome:
    cohort, metric, shift = symptom.cohort, symptom.metric, symptom.shift
    if metric in CALL_FAILURES:
        # A model that was told to act differently can make its tools fail.
        is_misuse = metric == METRIC_OF[TOOL_ERRORS] and factor == causes.behaviour_owner()
        cleared = factor in causes.owners and (METRIC_OF.get(factor) == metric or is_misuse)
        return _outcome(symptom, shift.true_base if cleared else shift.true_new, cleared=cleared)
    if metric in OUTCOMES and factor in METRIC_OF and factor in causes.owners:
        return _without_failures(symptom, METRIC_OF[factor])
    if metric in OUTCOMES:
        return _outcome(symptom, None, cleared=False)
    if factor not in causes.owners:
        return _outcome(symptom, shift.true_new, cleared=False)
    effects = {owner: cohort.effects(drivers)[metric] for owner, drivers in causes.owners.items()}
    removed = effects.pop(factor)
    rival = max(effects.values(), default=0)
    rivalled = is_material(metric, shift, rival) and rival >= min(TOLERATED * removed, _RIVAL * shift.base)
    left = measure(cohort.breakdown.with_baseline(causes.owners[factor])[metric], cohort.design_for(metric), shift.cap)
    remains = left is None or (
        left.z >= SUSPECT_LEVEL and is_material(metric, shift, left.rise / 2) and left.rise > TOLERATED * shift.rise
    )
    cleared = removed >= _REMOVED * shift.rise and not rivalled and not remains
    truly_removed = cohort.effects(causes.owners[factor], capped=False)[metric]
    return _outcome(symptom, shift.true_new - truly_removed, cleared=cleared)


def _without_failures(symptom: Symptom, failures: str) -> Outcome:
    """Estimate how runs would end from those in which no such call failed."""
    cohort, shift = symptom.cohort, symptom.shift
    left = measure(np.where(cohort.values[failures] > 0, np.nan, cohort.values[symptom.metric]), cohort.design)
    rise = left.true_rise if left else 0
    remains = left is not None and left.z >= SUSPECT_LEVEL and rise > TOLERATED * shift.true_rise
    return _outcome(symptom, shift.true_base + rise, cleared=not remains and rise < shift.true_rise / 2)


def _reweighted(factor: str, symptom: Symptom, survey: Survey) -> Outcome:
    """Estimate a symptom under the old mix. That needs no guess about any run, so it covers success too."""
    mix = survey.mix_effect(symptom.metric, symptom.shift) if factor == "traffic_mix" else None
    return _outcome(symptom, symptom.shift.true_new - (mix.rise if mix else 0), cleared=mix is not None)


def _cohort(base: Sample, new: Sample) -> Cohort:
    runs = combine(base, new)
    pairs = scenario_pairs(runs)
    return Cohort(runs, codes_of(traffic_kinds(runs)) if pairs is None else pairs, pairs is not None)


def _shows(cohort: Cohort, metric: str, level: float) -> bool:
    return any(symptom.metric == metric for symptom in cohort.symptoms(level))


def _outcome(symptom: Symptom, ablated: float | None, *, cleared: bool) -> Outcome:
    metric, shift = symptom.metric, symptom.shift
    left = None if ablated is None else stated(metric, min(max(0, ablated), 1 if metric in OUTCOMES else math.inf))
    base, new = stated(metric, shift.true_base), stated(metric, shift.true_new)
    return Outcome(symptom.cohort.label, metric, base, new, left, cleared)
