"""What changed between two releases or time windows, and in which slices."""

from collections.abc import Iterator
from datetime import tzinfo
from statistics import NormalDist

import numpy as np

from spanbook.features.evaluators.summary import EvaluatorAgreement, agreements
from spanbook.features.releases.case_details import add_details
from spanbook.features.releases.cases import CaseSurvey
from spanbook.features.releases.changes import LARGE_OVERALL, changes_of, failing_newcomer, mix_change, unsettled_rises
from spanbook.features.releases.cohorts import MATERIAL, Cohort, Symptom, is_jitter, is_material
from spanbook.features.releases.intervals import LEAST_RUNS
from spanbook.features.releases.results import (
    Change,
    Comparison,
    Figures,
    Mix,
    OtherDeployment,
    SliceComparison,
    Status,
)
from spanbook.features.releases.sample import Flags, combine, draw, exact_means
from spanbook.features.releases.score_directions import Declared, with_settings
from spanbook.features.releases.score_survey import ScoreSurvey
from spanbook.features.releases.shifts import Shift, measure, measure_pooled
from spanbook.features.releases.sides import Selection, Sides, choose_sides, filters_in_words
from spanbook.features.releases.summary import of_others, summarise
from spanbook.features.releases.survey import Survey
from spanbook.features.releases.units import METRICS
from spanbook.features.shared.detail import notes_on_lag
from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.groupings import Grouping
from spanbook.features.shared.metrics import RunGroup
from spanbook.features.stats.stats import basic_groups
from spanbook.features.triage.new_modes import new_modes
from spanbook.model.wording import counted, listed
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot

# With a smaller share of the runs comparable, finding nothing says nothing.
_LEAST_COMPARABLE = 0.5
# How far the shares of runs with no end, and of those with gaps in their telemetry, verdicts or prices, may grow.
_MOST_UNFINISHED = 0.1
_MOST_INCOMPLETE = 0.2


def compare(
    snapshot: Snapshot,
    base: str,
    new: str,
    where: RunFilter,
    zone: tzinfo | None = None,
    settings: Settings | None = None,
    declared: Declared | None = None,
) -> Comparison:
    settings = settings or Settings(home=snapshot.home)
    study = gravest_study(snapshot, base, new, where, zone, with_settings(declared or {}, settings))
    comparison, sides = study.comparison, study.sides
    comparison.unknowns += add_details(snapshot, comparison.flipped, sides, settings)
    comparison.new_modes = new_modes(snapshot, sides.base.where, sides.new.where, settings)
    return comparison


def gravest_study(
    snapshot: Snapshot, base: str, new: str, where: RunFilter, zone: tzinfo | None, declared: Declared
) -> "Study":
    """Compare each deployment by itself. Returns the one that most needs a look, with the verdicts of the others."""
    selection = choose_sides(snapshot, base, new, where, zone)
    studies = (Study(snapshot, sides, selection, where, declared) for sides in selection.compared)
    # One at a time, since each holds its runs.
    gravest = next(studies)
    verdicts = {gravest.sides.deployment: gravest.verdict()}
    for study in studies:
        verdicts[study.sides.deployment] = study.verdict()
        gravest = max(gravest, study, key=Study.gravity)
    del verdicts[gravest.sides.deployment]
    comparison = gravest.comparison
    comparison.others = list(verdicts.values())
    gravest.aside = of_others(comparison.others, [each.title for each in verdicts])
    if not gravest.sides.deployment.is_production:
        unseen = sorted(each.title for each in selection.found - verdicts.keys() if each.is_production)
        gravest.aside += f" Only one side has runs of {listed(unseen)}." if unseen else ""
    comparison.summary = gravest.scoped(comparison.summary)
    comparison.evaluators = _agreements(snapshot, comparison)
    return gravest


def _agreements(snapshot: Snapshot, comparison: Comparison) -> list[EvaluatorAgreement]:
    used = {(each.name, version) for each in comparison.scores for version in each.base_versions + each.new_versions}
    found = agreements(snapshot, RunFilter().sql()) if used else []
    return [each for each in found if (each.name, each.version) in used]


class Study:
    """A comparison of one deployment, and all that it was worked out from."""

    def __init__(
        self, snapshot: Snapshot, sides: Sides, selection: Selection, where: RunFilter, declared: Declared
    ) -> None:
        self.sides, self.selection, self.where = sides, selection, where
        self.samples = draw(snapshot, sides.base.where), draw(snapshot, sides.new.where)
        self.survey = survey = Survey(combine(*self.samples), len(selection.compared))
        self.symptoms = survey.symptoms + survey.mix_symptoms
        surveys = len(selection.compared)
        self.scores = scores = ScoreSurvey(self.samples[0].scores, self.samples[1].scores, sides, surveys, declared)
        cases = CaseSurvey(snapshot, sides, surveys, {name for each in scores.changes for name in each.scenarios})
        self.regression = bool(self.symptoms or scores.regressions) or cases.flipped.regression
        # The exact metrics of each side, by the label of a cohort.
        self.groups = [self._groups(snapshot, side.where) for side in (sides.base, sides.new)]
        # What a summary must add about the other deployments.
        self.aside = ""
        self._widespread = {each.metric for each in survey.symptoms if each.cohort is survey.whole}
        self._is_sampled = len(survey.runs) < sides.base.extent.runs + sides.new.extent.runs

        overall = self._slice(survey.whole, self._overall_symptoms())
        slices = [self._slice(each, [one for one in survey.symptoms if one.cohort is each]) for each in survey.slices]
        mix = Mix([mix_change(each, survey.level) for each in survey.mix_symptoms], survey.shares())
        affected = [each.slice for each in slices if each.status == "worse" and each.slice]
        if mix.changes and not survey.symptoms:
            affected = survey.grown_slices()
        affected += sorted({each.slice for _, each in scores.regressions if each.slice}.difference(affected))
        if cases.flipped.regression:
            overall.status = "worse"
        success = next((each for each in overall.changes if each.metric == "success"), None)
        self.blind_spots = [*self._blind_spots(), *self._unsettled(snapshot, overall, slices)]
        self.blind_spots += [*scores.blind_spots, *cases.blind_spots(success)]
        remarks = [*selection.remarks, *self._unknowns(slices), *scores.remarks, *cases.remarks(success)]
        is_better = any(each.status == "better" for each in (overall, *slices))
        self.comparison = Comparison(
            summary="",
            regression=self.regression,
            base=sides.base.extent,
            new=sides.new.extent,
            environment=sides.deployment.environment or None,
            paired=survey.paired,
            sampled_runs=len(survey.runs) if self._is_sampled else None,
            confidence=round(2 * NormalDist().cdf(survey.level) - 1, 6),
            affected_slices=affected,
            overall=overall,
            slices=slices,
            mix=mix,
            unknowns=[*self.blind_spots, *remarks, *notes_on_lag(snapshot)],
            service=sides.deployment.service or None,
            filters=filters_in_words(where),
            scores=scores.changes,
            flipped=cases.flipped,
            status="better" if is_better else "same",
        )
        if self.regression or self.blind_spots:
            self.comparison.status = "worse" if self.regression else "inconclusive"
        self.comparison.summary = summarise(self.comparison, widespread=bool(self._widespread))

    def scoped(self, summary: str) -> str:
        """Where the sides hold several deployments, say which one a summary is about."""
        about = f"For {self.sides.deployment.title}: " if len(self.selection.found) > 1 else ""
        return about + summary + self.aside

    def guessed_costs(self, cohort: Cohort) -> Iterator[str]:
        """Say so if one side's cost rests far more on estimates, since a change may then be only that of a guess."""
        costs = [group.cost for groups in self.groups if (group := groups.get(cohort.label))]
        shares = [(each.estimated_usd or 0) / each.usd for each in costs if each.usd]
        if len(shares) == 2 and abs(shares[1] - shares[0]) > _MOST_INCOMPLETE:
            base, new = self.sides.base.extent.label, self.sides.new.extent.label
            yield (
                f"{shares[1]:.0%} of the cost of {new} is an estimate, and {shares[0]:.0%} of that of {base}"
                f"{f', in {cohort.label}' if cohort.label else ''}. A price file would settle how it changed."
            )

    def gravity(self) -> tuple[bool, ...]:
        """Rank a deployment by its need of a look. One with a handful of runs ranks low, unless it is production."""
        comparison = self.comparison
        has_enough = min(comparison.base.runs, comparison.new.runs) >= LEAST_RUNS
        is_doubtful = comparison.status == "inconclusive"
        is_production = self.sides.deployment.is_production
        is_more_than_mix = bool(self.survey.symptoms or self.scores.regressions) or comparison.flipped.regression
        return is_more_than_mix, self.regression, is_production, has_enough, is_doubtful

    def verdict(self) -> OtherDeployment:
        comparison = self.comparison
        return OtherDeployment(
            comparison.service,
            comparison.environment,
            "not_comparable" if comparison.status == "inconclusive" else comparison.status,
            comparison.base.runs,
            comparison.new.runs,
            comparison.summary,
        )

    def _overall_symptoms(self) -> list[Symptom]:
        """Find the symptoms of the whole. A slice is a part of it, so its symptom bears out a rise overall."""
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
        changes = changes_of(cohort, symptoms, self.survey.level, self._widespread)
        scores = [each for each in self.scores.changes if each.slice == cohort.label]
        statuses = {each.status for each in changes} | {"worse" if each.regression else each.status for each in scores}
        status: Status = "worse" if "worse" in statuses else "better" if "better" in statuses else "same"
        base, new = (_figures(groups.get(cohort.label)) for groups in self.groups)
        # That nothing showed in a handful of runs is no sign that nothing moved.
        is_unclear = any(each.unclear for each in changes) or any(each.is_unsettled for each in scores)
        is_known = status != "same" or not (_is_few(changes) or is_unclear)
        return SliceComparison(cohort.label, status if is_known else "not_comparable", base, new, changes)

    def _blind_spots(self) -> Iterator[str]:
        """Yield the reasons why the lack of a symptom would prove nothing."""
        survey, new = self.survey, self.sides.new.extent.label
        latency, is_new = survey.whole.shifts.get("latency"), survey.runs.is_new
        if survey.comparable_share < _LEAST_COMPARABLE:
            yield f"Most runs of {new} are in slices that the baseline lacks. Run the same traffic on both."
        elif latency is None or min(latency.base_n, latency.new_n) < LEAST_RUNS:
            yield f"A side has fewer than {LEAST_RUNS} finished runs to compare. Record more."
        before, after = (float(np.mean(survey.runs.numbers["unfinished"][side])) for side in survey.whole.design.sides)
        if after - before > _MOST_UNFINISHED:
            yield f"{after:.0%} of the runs of {new} have no recorded end. Wait for them, or find out why."
        if patchy := [each.label or "the runs" for each in survey.slices or [survey.whole] if self._is_patchier(each)]:
            yield f"{new} records less of {listed(patchy)} than the baseline did, which could hide a change."
        for name in ("success", "cost"):
            known = ~np.isnan(survey.whole.values[name])
            said = f"The baseline's {METRICS[name].title} is known"
            if known[~is_new].sum() >= LEAST_RUNS and not known[is_new].any():
                yield f"{said}, but not that of {new}."
            elif lost := self._loss(known, survey.whole):
                yield f"{said} for {1 - lost.base:.0%} of its runs, but that of {new} for {1 - lost.new:.0%}."
        yield from self.guessed_costs(survey.whole)

    def _unsettled(self, snapshot: Snapshot, overall: SliceComparison, slices: list[SliceComparison]) -> Iterator[str]:
        """Name the rises that are neither proven nor to be passed over."""
        survey, found = self.survey, {each.metric for each in self.symptoms}
        for cohort, compared in zip((survey.whole, *survey.slices), (overall, *slices), strict=True):
            yield from unsettled_rises(cohort, [each for each in compared.changes if each.metric not in found])
            yield from failing_newcomer(cohort)
        if self.symptoms:
            return
        before, after = (exact_means(snapshot, side.where) for side in (self.sides.base, self.sides.new))
        for name in (each.metric for each in overall.changes if not each.unclear):
            if not ((base := before.get(name)) and (new := after.get(name))) or is_jitter(name, new - base):
                continue
            growth, seen = new / base - 1, measure_pooled(survey.whole.values[name], survey.whole.design)
            rise = f"Over all the runs, {METRICS[name].title} rose {growth:.0%}"
            if self._is_sampled and seen and growth - max(0, seen.true_growth) >= MATERIAL:
                yield f"{rise}, in runs too rare for the sample. Narrow the sides, or see `spanbook runs --sort cost`."
            elif growth >= LARGE_OVERALL:
                yield f"{rise}, but less in like traffic. The mix differs, which could be chance."

    def _is_patchier(self, cohort: Cohort) -> bool:
        return bool(self._loss(cohort.runs.numbers["complete"] > 0, cohort)) or cohort.lost_spans(self.survey.level)

    def _loss(self, has: Flags, cohort: Cohort) -> Shift | None:
        """Measure the share of runs that lack something, if it surely grew by much."""
        shift = measure((~has).astype(float), cohort.design)
        return shift if shift and shift.z >= self.survey.level and shift.rise > _MOST_INCOMPLETE else None

    def _unknowns(self, slices: list[SliceComparison]) -> Iterator[str]:
        is_new = self.survey.runs.is_new
        known = {name: ~np.isnan(self.survey.whole.values[name]) for name in ("success", "cost")}
        lacking = {name for name, has in known.items() if not (has[is_new].any() and has[~is_new].any())}
        for side, extent in ((is_new, self.sides.new.extent), (~is_new, self.sides.base.extent)):
            if alone := int((self.survey.unmatched & side).sum()):
                runs = counted(alone, "sampled run" if self._is_sampled else "run")
                yield f"No mean has the {runs} of {extent.label} whose slice, name or scenario the other side lacks."
        if "success" in lacking:
            yield "Success is not compared, since a side has no verdicts."
        if "cost" in lacking:
            yield "Cost is not compared, since a side has no run whose usage is wholly known."
        elif any(groups[None].cost.estimated_usd for groups in self.groups):
            yield "Some of the cost is an estimate. A price file would settle it."
        unjudged = [each for each in slices if each.status == "not_comparable"]
        if few := [each.slice or "" for each in unjudged if _is_few(each.changes)]:
            yield f"A side has fewer than {LEAST_RUNS} finished runs in {listed(few)}."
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
        group.cost.at_least,
        group.tokens.coverage,
        group.steps_per_run,
        group.retry_amplification,
        group.completeness.rate,
    )


def _is_few(changes: list[Change]) -> bool:
    return all(min(each.base_n, each.new_n) < LEAST_RUNS for each in changes)
