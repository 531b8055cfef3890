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
    # The attempts that are still to be made, and why they were not.
    left: int = 0
    stopped: str | None = None
    # The first few.
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def assert_passed(self, at_least: float = 1.0) -> None:
        """Fail a test unless this share of all the attempts passed. One without a verdict has not passed."""
        __tracebackhide__ = True
        passed, planned = self.success.passed, self.attempts + self.left
        if self.stopped or not planned or passed / planned < at_least:
            lines = [f"{passed:,} of {counted(planned, 'attempt')} passed, where {at_least:.0%} must"]
            lines += [f"It stopped, since {self.stopped}."] if self.stopped else []
            lines += [f"{each.case}: {each.why}" + (f" (run {each.run})" if each.run else "") for each in self.failures]
            raise AssertionError("\n".join([*lines, *self.notes]))


def read_experiment(snapshot: Snapshot, dataset: str, version: int, release: str, known: list[Failure]) -> Experiment:
    """Measure an experiment. Its failures are the `known` ones, and then the other runs that failed."""
    found = list_experiments(snapshot, dataset, release, 1).experiments
    figures = found[0] if found else _no_figures(snapshot, dataset, version, release)
    condition, parameters = attempts_filter(dataset, release).sql()
    failed = snapshot.rows(
        f"""SELECT run, scenario, error FROM runs WHERE {condition} AND verdict = 'fail'
        ORDER BY start_ns, run LIMIT {MOST_LISTED}""",
        parameters,
    )
    listed = {each.run for each in known}
    judges = _failing_evaluators(snapshot, [run for run, _, _ in failed])
    others = [
        Failure(case or "", run, error or f"failed {', '.join(judges.get(run, ['by its own verdict']))}")
        for run, case, error in failed
        if run not in listed
    ]
    return Experiment(**structs.asdict(figures), failures=[*known, *others][:MOST_LISTED])


def _no_figures(snapshot: Snapshot, dataset: str, version: int, release: str) -> ExperimentFigures:
    [group] = basic_groups(Grouping(snapshot, [], attempts_filter(dataset, release), None), ["latency"]).values()
    named = {"dataset": dataset, "version": version, "release": release}
    return measured(group, **named, started=None, cases=0, previous=None)


def _failing_evaluators(snapshot: Snapshot, run_ids: list[str]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for run, scores in read_scores(snapshot, run_ids).items():
        for score in standing_evaluations(scores):
            if score.name == VERDICT_SCORE and score.label == "fail":
                names.setdefault(run, []).append(str(score.author))
    return names
