"""Runs of the new release that show the mechanism, and runs of it that lack the symptom."""

import numpy as np

from spanbook.features.releases.causes import Causes
from spanbook.features.releases.cohorts import MATERIAL, Cohort, Symptom
from spanbook.features.releases.results import Evidence, Role
from spanbook.features.releases.sample import Flags, Floats, Runs
from spanbook.features.releases.shifts import stratum_means
from spanbook.features.releases.survey import Survey
from spanbook.features.releases.units import DRIVERS, METRICS, stated

_MOST_RUNS = 3


def supporting(factor: str, symptom: Symptom, causes: Causes | None, survey: Survey) -> list[Evidence]:
    cohort, metric = symptom.cohort, symptom.metric
    if symptom.basis == "mix":
        grown = survey.shares()[0]
        rows = np.flatnonzero(_usable(cohort) & (survey.mix_labels == grown.slice))[:_MOST_RUNS]
        fact = f"one of the {grown.new:.0%} of runs in {grown.slice}, up from {grown.base:.0%}"
        return [cite_run(cohort.runs, row, "supporting", fact) for row in rows]
    drivers = causes.owners.get(factor, []) if causes else []
    values = cohort.values[metric]
    excess = values - _usual(cohort, metric)
    if (saved := _saved(cohort, metric, drivers)).any():
        excess = np.minimum(excess, saved)
    rows = np.flatnonzero(_usable(cohort) & (excess > MATERIAL * values))
    # The most extreme runs are as likely to be freaks as examples.
    rows = rows[np.argsort(-excess[rows], kind="stable")][len(rows) // 10 :][:_MOST_RUNS]
    return [cite_run(cohort.runs, row, "supporting", _fact(cohort, row, metric, drivers)) for row in rows]


def countering(factor: str, symptoms: list[Symptom], causes: dict[Cohort, Causes], survey: Survey) -> list[Evidence]:
    """Choose runs that lack the symptom: untouched ones of an affected slice, or else those of other slices."""
    lead = symptoms[0]
    drivers = causes[lead.cohort].owners.get(factor, []) if lead.cohort in causes else []
    affected = {symptom.cohort for symptom in symptoms}
    untouched = _saved(lead.cohort, lead.metric, drivers) <= MATERIAL / 5 * lead.shift.base
    choices = [(lead.cohort, untouched)] if lead.basis != "mix" else []
    choices += [(each, _usable(each)) for each in survey.slices if each not in affected]
    choices.append((lead.cohort, _usable(lead.cohort)))
    found: dict[str, Evidence] = {}
    for cohort, allowed in choices:
        rows = allowed & _usable(cohort)
        for metric in {symptom.metric for symptom in symptoms} & cohort.values.keys():
            rows &= ~(cohort.values[metric] > _usual(cohort, metric) * (1 + MATERIAL))
        rows &= ~np.isnan(_usual(cohort, lead.metric) + cohort.values.get(lead.metric, np.nan))
        for row in np.flatnonzero(rows)[: _MOST_RUNS - 1]:
            evidence = cite_run(cohort.runs, row, "counter", _fact(cohort, row, lead.metric, drivers))
            found.setdefault(evidence.run, evidence)
    return list(found.values())[:_MOST_RUNS]


def _usable(cohort: Cohort) -> Flags:
    return np.asarray(cohort.runs.is_new & (cohort.runs.numbers["complete"] == 1))


def _usual(cohort: Cohort, name: str) -> Floats:
    """Give each run the baseline's mean in its scenario or slice."""
    values = cohort.values.get(name, np.full(len(cohort.runs), np.nan))
    return stratum_means(values, cohort.design)[0][cohort.design.strata]


def _saved(cohort: Cohort, metric: str, drivers: list[str]) -> Floats:
    if not drivers:
        return np.zeros(len(cohort.runs))
    return np.nan_to_num(cohort.values[metric] - cohort.breakdown.with_baseline(drivers)[metric])


def _fact(cohort: Cohort, row: int, metric: str, drivers: list[str]) -> str:
    figure, where = METRICS[metric], "this scenario" if cohort.paired else "its slice"
    value, usual = (stated(metric, each[row]) for each in (cohort.values[metric], _usual(cohort, metric)))
    own = f"{figure.title} {figure.words(value)}"
    if metric == "success":
        own = "passed" if value else "failed"
    fact = f"{own}, against {figure.words(usual)} for {where} before"
    if not drivers or (driver := DRIVERS[drivers[0]]).unit == "ratio":
        return fact
    if np.isnan(amount := cohort.values[drivers[0]][row]):
        return f"{fact}; no retry" if cohort.runs.numbers["retries"][row] == 0 else fact
    return f"{fact}; {driver.title}: {driver.words(driver.stated(amount))}"


def cite_run(runs: Runs, row: int, role: Role, fact: str) -> Evidence:
    labels = runs.labels
    return Evidence(labels["run"][row], role, labels["slice"][row], labels["scenario"][row] or None, fact)
