"""Why a release got worse. It names a cause only when exactly one ablation or takeover explains every symptom."""

from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from hashlib import blake2b

import msgspec

from spanbook.features.releases.ablations import estimate, evaluate
from spanbook.features.releases.advice import actions_for, candidates_of
from spanbook.features.releases.causes import FACTORS, Causes
from spanbook.features.releases.clues import SUSPECT_LEVEL
from spanbook.features.releases.cohorts import Cohort
from spanbook.features.releases.compare import Study, gravest_study
from spanbook.features.releases.evidence import countering, supporting
from spanbook.features.releases.labels import relabelled
from spanbook.features.releases.prompts import prompt_changes
from spanbook.features.releases.rerun import Rerun
from spanbook.features.releases.results import (
    Ablation,
    Candidate,
    Completeness,
    Conclusion,
    Diagnosis,
    Evidence,
    Outcome,
    Role,
)
from spanbook.features.releases.score_diagnosis import ScoreSymptom
from spanbook.features.releases.score_directions import Declared
from spanbook.features.releases.takeovers import Takeover, constant_results, heavy_users
from spanbook.features.releases.task_writing import write_tasks
from spanbook.features.releases.units import METRICS, OUTCOMES
from spanbook.features.shared.filters import RunFilter
from spanbook.model.wording import listed
from spanbook.storage.snapshot import Snapshot

_COMPLETE_OVERALL = 0.9
_COMPLETE_IN_SLICES = 0.8
_NO_COUNTER = "Every run has the symptom, so none rules out a rival cause. Add scenarios that should be unaffected."


def diagnose(
    snapshot: Snapshot,
    base: str,
    new: str,
    where: RunFilter,
    zone: tzinfo | None = None,
    rerun: Rerun | None = None,
    declared: Declared | None = None,
) -> Diagnosis:
    """Compare two releases and look for the cause. With `rerun`, the ablations are also executed."""
    inquiry = _Inquiry(snapshot, gravest_study(snapshot, base, new, where, zone, declared or {}))
    if rerun and (inquiry.study.survey.symptoms or inquiry.study.scores.regressions):
        inquiry.execute(rerun)
    return inquiry.report(zone)


class _Inquiry:
    def __init__(self, snapshot: Snapshot, study: Study) -> None:
        self.study = study
        self._snapshot = snapshot
        self._survey = survey = study.survey
        # The gravest first, which is the one that the evidence is chosen by.
        order = list(METRICS)
        self._symptoms = sorted(study.symptoms, key=lambda each: (order.index(each.metric), -each.shift.growth))
        affected = dict.fromkeys(each.cohort for each in self._symptoms if each.basis != "mix")
        self._scores = [ScoreSymptom(*each) for each in study.scores.regressions]
        scored = {each.place for each in self._scores}
        affected |= dict.fromkeys(each for each in (survey.whole, *survey.slices) if each.place in scored)
        self._causes = {cohort: Causes(snapshot, survey, cohort) for cohort in affected}
        components = {name for cohort in (survey.whole, *affected) for name in relabelled(cohort)}
        components |= {each.factor for causes in self._causes.values() for each in causes.failing}
        self._takeovers = list(constant_results(snapshot, survey.whole))
        # Who spends what is no property of a release.
        if study.sides.base.where.release == study.sides.new.where.release:
            self._takeovers += heavy_users(survey.runs)
        self._factors = [*FACTORS, *sorted(components.difference(FACTORS))]
        self._estimated = [
            estimate(factor, self._symptoms, self._causes, survey) for factor in self._factors if self._symptoms
        ]
        for ablation in self._estimated:
            _add_outcomes(ablation, [each.outcome() for each in self._scores])
        self._executed: list[Ablation] = []
        self._unknowns: list[str] = []
        places = [each for each in survey.slices if each.label in study.comparison.affected_slices]
        self._completeness = Completeness(
            survey.whole.completeness(), min(map(Cohort.completeness, places), default=None)
        )

    def execute(self, rerun: Rerun) -> None:
        failed = []
        base, new = self.study.samples
        for factor in (each for each in self._factors if each != "traffic_mix"):
            sample, code = rerun.execute(factor, self.study.sides.new.where)
            self._executed.append(ablation := evaluate(factor, self._symptoms, base, new, sample))
            _add_outcomes(ablation, [each.evaluate(base.scores, new.scores, sample.scores) for each in self._scores])
            failed += [factor] if code else []
        if failed:
            self._unknowns.append(f"The rerun exited with an error when it pinned {listed(failed)}.")

    def report(self, zone: tzinfo | None) -> Diagnosis:
        study, comparison = self.study, self.study.comparison
        clearing = _clearing(self._executed or self._estimated)
        suspect = clearing[0] if len(clearing) == 1 else None
        evidence = self._evidence(suspect) if suspect else []
        takeovers = [each.sentence for each in self._takeovers]
        obstacles = list(self._obstacles(clearing, evidence)) if study.regression else takeovers + study.blind_spots
        candidates = candidates_of(self._factors, self._causes, comparison) if study.regression else []
        if not clearing and (takeover := self._sole_takeover()):
            suspect, evidence, obstacles, takeovers = takeover.factor, takeover.evidence, [], []
            candidates.insert(0, Candidate(takeover.factor, [takeover.words]))
        conclusion: Conclusion = "inconclusive" if obstacles else "likely" if suspect else "no_regression"
        if conclusion == "likely" and self._executed:
            if _has(evidence, "counter"):
                conclusion = "confirmed"
            else:
                self._unknowns.append(_NO_COUNTER)
        cause = None if obstacles else suspect
        if cause:
            mechanism = next((each.changes[0] for each in candidates if each.factor == cause and each.changes), "")
            summary = study.scoped(f"The {conclusion} cause is {cause}" + (f": {mechanism}." if mechanism else "."))
        elif study.regression:
            clues = [f"The {one.words}." for each in self._causes.values() for one in each.failing]
            # What one user or customer does differently needs no factor to be worth saying.
            if any(each.place and each.place.field not in ("slice", "name") for each in self._causes):
                clues += [f"But {each.changes[0]}." for each in candidates if each.factor is None]
            summary = " ".join(("Inconclusive.", study.scoped(obstacles[0]), *clues[:1], *takeovers[:3]))
        elif takeovers:
            summary = " ".join(("Inconclusive.", study.scoped(takeovers[0]), *takeovers[1:3]))
        elif obstacles:
            summary = f"Inconclusive. {comparison.summary} {obstacles[0]}"
        else:
            summary = f"No regression. {comparison.summary}"
        doubts = [doubt for causes in self._causes.values() for doubt in causes.doubts]
        report_id = blake2b(msgspec.json.encode((comparison, conclusion, cause)), digest_size=6).hexdigest()
        sources = [each.run for each in evidence if each.role == "supporting"]
        is_whole = not (any(self._incompleteness()) or self._gaps())
        return Diagnosis(
            id=report_id,
            conclusion=conclusion,
            root_cause=cause,
            summary=summary,
            affected_slices=comparison.affected_slices,
            zone=str(zone or (comparison.new.last_run_started or datetime.now(UTC)).astimezone().tzinfo),
            comparison=comparison,
            candidates=candidates,
            ablations=self._executed + self._estimated,
            supporting_runs=sources,
            counter_runs=[each.run for each in evidence if each.role == "counter"],
            evidence=evidence,
            completeness=self._completeness,
            unknowns=list(dict.fromkeys((*obstacles, *self._unknowns, *takeovers, *doubts, *comparison.unknowns))),
            actions=actions_for(conclusion, cause, comparison, executed=bool(self._executed), whole=is_whole),
            tasks=write_tasks(study, self._causes, cause, report_id, sources, self._scores),
            prompt_changes=prompt_changes(self._snapshot, self._causes),
        )

    def _sole_takeover(self) -> Takeover | None:
        """Return the only takeover, if the records are whole and all that got worse is within its runs."""
        if len(self._takeovers) != 1 or self._executed or self._scores or any(self._incompleteness()):
            return None
        [takeover], places = self._takeovers, [each.place for each in self._causes if each.place]
        is_within = bool(places) and all(takeover.covers(each, self._survey.runs) for each in places)
        return takeover if is_within or not self.study.regression else None

    def _evidence(self, factor: str) -> list[Evidence]:
        if not self._symptoms:
            return list(self._scores[0].evidence())
        shown = (supporting(factor, each, self._causes.get(each.cohort), self._survey) for each in self._symptoms)
        return next(filter(None, shown), []) + countering(factor, self._symptoms, self._causes, self._survey)

    def _gaps(self) -> list[str]:
        unexplained = (cohort for cohort, causes in self._causes.items() if "gap" in causes.owners.get(None, ()))
        return [cohort.label or "the runs" for cohort in unexplained if cohort.lost_spans(SUSPECT_LEVEL)]

    def _incompleteness(self) -> Iterator[str]:
        overall, local = self._completeness.overall, self._completeness.affected_slices
        if overall < _COMPLETE_OVERALL:
            yield f"Only {overall:.0%} of the runs have complete telemetry, and {_COMPLETE_OVERALL:.0%} are needed."
        if local is not None and local < _COMPLETE_IN_SLICES:
            yield f"An affected slice has only {local:.0%} of its runs complete, and needs {_COMPLETE_IN_SLICES:.0%}."

    def _obstacles(self, clearing: list[str], evidence: list[Evidence]) -> Iterator[str]:
        """Say why no cause can be named, the most basic reason first."""
        yield from self._incompleteness()
        for symptom in (each for each in self._symptoms if each.metric == "cost"):
            yield from self.study.guessed_costs(symptom.cohort)
        # An executed ablation shows the effect of a factor whether or not spans cover it.
        if not self._executed and (gaps := self._gaps()):
            yield f"More of the time of {listed(gaps)} is in no span: spans were lost, or new work is not traced."
        if self._survey.mix_symptoms and (renaming := self._survey.renaming()):
            yield f"{renaming[0]} gave way to {renaming[1]}. If that is a new name for the same work, it got worse."
        if len(clearing) > 1:
            hint = " The rerun may not reproduce the problem." if self._executed else ""
            yield f"Each of {listed(clearing, 8)} clears every symptom.{hint}"
        elif not clearing:
            yield self._why_none_clears()
        elif not _has(evidence, "supporting"):
            yield f"Putting {clearing[0]} back clears the symptoms, but no complete run shows how."
        elif self._executed and not _has(evidence, "counter") and _clearing(self._estimated) != clearing:
            yield _NO_COUNTER

    def _why_none_clears(self) -> str:
        if not (self._symptoms or self._scores):
            return "Cases broke, while others made up for them. `spanbook compare` shows both answers to each."
        for score in self._scores:
            tried = (one for each in self._executed for one in each.symptoms if one.metric == score.metric)
            if not self._executed:
                return f"Only an executed ablation can explain a change in {score.metric}."
            if all(each.ablated is None for each in tried):
                return f"The rerun's runs lack {score.metric}. Have the command score them too."
        if self._executed:
            hints = (
                f' The records point to {each}: does the code ask `pinned("{each}")`?'
                for each in _clearing(self._estimated)
            )
            return f"No pinned factor cleared every symptom.{next(hints, '')}"
        owners = {owner for causes in self._causes.values() for owner in causes.owners}
        owners |= {"traffic_mix"} if self._survey.mix_symptoms else set()
        named = [each for each in self._factors if each in owners]
        if outcomes := [each.metric for each in self._survey.symptoms if each.metric in OUTCOMES]:
            return f"Only an executed ablation can explain a change in {METRICS[outcomes[0]].title}."
        if len(named) > 1:
            return f"Several things changed at once ({', '.join(named)}), and none clears every symptom alone."
        if named:
            return f"Putting {named[0]} back does not clear every symptom."
        return "No candidate changed in a way that accounts for the symptoms."


def _add_outcomes(ablation: Ablation, outcomes: list[Outcome]) -> None:
    ablation.symptoms += outcomes
    ablation.clears = all(each.cleared for each in ablation.symptoms)


def _clearing(ablations: list[Ablation]) -> list[str]:
    return [each.factor for each in ablations if each.clears]


def _has(evidence: list[Evidence], role: Role) -> bool:
    return any(each.role == role for each in evidence)
