"""The result of running an experiment."""

from msgspec import Struct, field, structs

from spanbook.analysis.merge import standing_evaluations
from spanbook.features.experiments.summary import ExperimentFigures, attempts_filter, list_experiments, measured
from spanbook.features.shared.groupings import Grouping
from spanbook.features.stats.stats import basic_groups
from spanbook.model.records import VERDICT_SCORE
from spanbook.model.wording import counted
from spanbook.storage.annotations import read_scores
from spanbook.storage.snapshot import Snapshot

MOST_LISTED = 20


class Failure(Struct):
    """An attempt that did not pass, or gave no answer."""

    case: str
    # None if the case could not be tried at all.
    run: str | None
    why: str


class Experiment(ExperimentFigures, kw_only=True):
    """The figures cover the whole experiment. The counts below them cover only what was done just now."""

    ran: int = 0
    raised: int = 0
    timed_out: int = 0
    # In a live replay: those that needed a call that the recording lacks, and those with no recording.
    diverged: int = 0
    untried: int = 0
    # What judges cost, which `cost` leaves out. None if a price is not known.
    judges_usd: float | None = 0
    # The attempts that are still to be made, and why they were not.
    left: int = 0
    stopped: str | None = None
    # One for each of the first few cases that have any.
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def shortfall(self, at_least: float) -> str | None:
        """Say so if less than this share of all the attempts passed. One that has no verdict has not passed."""
        passed, planned = self.success.passed, self.attempts + self.left
        if planned and passed / planned >= at_least:
            return None
        return f"{passed:,} of {counted(planned, 'attempt')} passed, where {at_least * 100:g}% must"

    def assert_passed(self, at_least: float = 1.0) -> None:
        """Fail a test, with the cases at fault, unless this share of all the attempts passed."""
        __tracebackhide__ = True
        if shortfall := self.shortfall(at_least):
            lines = [shortfall]
            lines += [f"It stopped, since {self.stopped}."] if self.stopped else []
            lines += [f"{each.case}: {each.why}" + (f" (run {each.run})" if each.run else "") for each in self.failures]
            raise AssertionError("\n".join([*lines, *self.notes]))


def read_experiment(
    snapshot: Snapshot, dataset: str, version: int, release: str, known: dict[str, Failure]
) -> Experiment:
    """Measure an experiment. Its failures are those that are `known`, then failed cases, then unjudged ones."""
    found = list_experiments(snapshot, dataset, release, 1).experiments
    figures = found[0] if found else _no_figures(snapshot, dataset, version, release)
    failed = _first_attempts(snapshot, dataset, release, "verdict = 'fail'")
    unjudged = _first_attempts(snapshot, dataset, release, "verdict IS NULL")
    failures = dict(known)
    judges = _evaluators_that_said(snapshot, [run for run, _, _ in failed], "fail")
    for run, case, error in failed:
        why = error or f"failed {', '.join(judges.get(run, ['by its own verdict']))}"
        failures.setdefault(case, Failure(case, run, why))
    silent = _evaluators_that_said(snapshot, [run for run, _, _ in unjudged], None)
    for run, case, _ in unjudged:
        if run in silent:
            failures.setdefault(case, Failure(case, run, f"no verdict from {', '.join(silent[run])}"))
    return Experiment(**structs.asdict(figures), failures=list(failures.values())[:MOST_LISTED])


def _first_attempts(snapshot: Snapshot, dataset: str, release: str, test: str) -> list[tuple[str, str, str]]:
    """Return the run, the case and the error of each case's first attempt that meets the test."""
    condition, parameters = attempts_filter(dataset, release).sql()
    return snapshot.rows(
        f"""SELECT arg_min(run, start_ns), coalesce(scenario, ''), arg_min(coalesce(error, ''), start_ns) FROM runs
        WHERE {condition} AND {test} GROUP BY scenario
        ORDER BY min(start_ns), scenario LIMIT {MOST_LISTED}""",
        parameters,
    )


def _no_figures(snapshot: Snapshot, dataset: str, version: int, release: str) -> ExperimentFigures:
    [group] = basic_groups(Grouping(snapshot, [], attempts_filter(dataset, release), None), ["latency"]).values()
    named = {"dataset": dataset, "version": version, "release": release}
    return measured(group, **named, started=None, cases=0, previous=None)


def _evaluators_that_said(snapshot: Snapshot, run_ids: list[str], verdict: str | None) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for run, scores in read_scores(snapshot, run_ids).items():
        for score in standing_evaluations(scores):
            if score.name == VERDICT_SCORE and score.label == verdict:
                names.setdefault(run, []).append(str(score.author))
    return names
