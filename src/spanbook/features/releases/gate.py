"""Whether a release keeps to its regression tasks and objectives. Too little data does not pass."""

import math
from functools import cache, partial
from typing import Any, Literal

from msgspec import Struct, structs

from spanbook.analysis.fields import IS_EXPERIMENT, NO_VALUE
from spanbook.errors import SpanbookError, Unavailable
from spanbook.features.releases import chance
from spanbook.features.releases.deployments import Deployment, deployments_of, has_only_experiments
from spanbook.features.releases.measures import BlindSpot, measure_named, score_in
from spanbook.features.releases.score_checks import doubt_about_score
from spanbook.features.releases.score_directions import with_settings
from spanbook.features.releases.tasks import Task, number_namesakes, scope_of
from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.groupings import Grouping
from spanbook.features.shared.metrics import RunGroup
from spanbook.features.shared.percentiles import Key
from spanbook.features.shared.waiting import with_every_run
from spanbook.features.stats.stats import add_scores, basic_groups
from spanbook.model.wording import counted, listed
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot

# The runs that have no value may be just the bad ones.
_MEASURED_SHARE = 0.8
_BY_DEPLOYMENT = ("service", "environment")


class Check(Struct):
    task: Task
    status: Literal["pass", "fail", "insufficient"]
    value: float | None
    # The runs that the value rests on.
    n: int
    detail: str


class Gate(Struct):
    ok: bool
    release: str | None
    checks: list[Check]


def gate(
    snapshot: Snapshot,
    tasks: list[Task],
    where: RunFilter,
    settings: Settings,
    baseline: str | None = None,
    *,
    of_one_release: bool = True,
) -> Gate:
    """Check each task against a release: the filter's, or one that a task names, or that of the latest run.

    `baseline` is the release for the relative limits of tasks that name none. Without `of_one_release`, a task that
    names no release is checked against them all.
    """
    tasks = [_with_direction(_with_baseline(task, baseline), settings) for task in tasks]
    if snapshot.missing:
        raise Unavailable(f"the gate cannot decide, since {snapshot.missing}")
    # The workers may not have reached the runs that were sent a moment ago.
    snapshot = with_every_run(snapshot) if snapshot.is_shared else snapshot
    scopes = [scope_of(task.conditions(), snapshot, settings) for task in tasks]
    where = _with_release(snapshot, where, scopes, of_one_release=of_one_release)
    checker = _Checker(snapshot, where, tasks)
    checks = [checker.check(task, scope) for task, scope in zip(number_namesakes(tasks), scopes, strict=True)]
    return Gate(all(check.status == "pass" for check in checks), where.release, checks)


def _with_release(snapshot: Snapshot, where: RunFilter, scopes: list[RunFilter], *, of_one_release: bool) -> RunFilter:
    """Add to the gate's filter the release to check. `scopes` are the tasks' own filters."""
    if where.release is None:
        where = structs.replace(where, release=next((each.release for each in scopes if each.release), None))
    if where.release is None and of_one_release:
        # Another service's latest release is not the one that these tasks are about.
        services = {each.service for each in scopes}
        service = where.service or (services.pop() if len(services) == 1 else None)
        where = structs.replace(where, release=_latest_release(snapshot, structs.replace(where, service=service)))
    if has_only_experiments(snapshot, where):
        # The baseline may have been deployed since it was tried.
        where = structs.replace(where, experiment="yes")
    return where


def _latest_release(snapshot: Snapshot, where: RunFilter) -> str | None:
    """Find the release of the latest run. An experiment is taken only where nothing else has run, as in CI."""
    condition, parameters = where.sql()
    latest = f"ORDER BY {IS_EXPERIMENT}, start_ns DESC, run LIMIT 1"
    sql = f"SELECT release FROM runs WHERE pin IS NULL AND {condition} {latest}"
    return next((name for (name,) in snapshot.rows(sql, parameters)), None)


class _Checker:
    """Checks tasks against the runs of one filter. Tasks with the same scope share its queries."""

    def __init__(self, snapshot: Snapshot, where: RunFilter, tasks: list[Task]) -> None:
        self._snapshot, self._where = snapshot, where
        self._times = [name for name in ("latency", "active") if any(task.metric.startswith(name) for task in tasks)]
        self._needs_scores = any(score_in(task.metric) for task in tasks)
        self._deployments = cache(partial(deployments_of, snapshot))
        self._measured: dict[tuple[RunFilter, tuple[str, ...]], dict[Key, RunGroup]] = {}

    def check(self, task: Task, own: RunFilter) -> Check:
        """Check a task, whose own filter narrows the gate's, in each deployment that it covers."""
        snapshot, where = self._snapshot, self._where
        asked, stated = where.labels(), own.labels()
        if clash := next((name for name in stated if asked.get(name, stated[name]) != stated[name]), None):
            detail = f"it is about {clash}={stated[clash]}, but the gate checks {clash}={asked[clash]}"
            return Check(task, "insufficient", None, 0, detail)
        attributes = (*(where.attributes or ()), *(own.attributes or ())) or None
        scope = structs.replace(where, **stated, attributes=attributes, found=own.found or where.found)
        ran_in = {each.environment for each in self._deployments(scope)}
        if task.source_environment and task.source_environment in ran_in and len(ran_in) > 1:
            scope = structs.replace(scope, environment=task.source_environment)
        wanted = asked | stated | task.where
        check = self._check_group(task, scope, (), wanted)
        if len(found := self._deployments(scope)) > 1:
            apart = {
                Deployment(*(name or "" for name in key)): self._check_group(task, scope, key, wanted)
                for key in self._groups(scope, _BY_DEPLOYMENT)
            }
            check = _gravest(check, apart)
        elif len(ran_in) > 1:
            check = _about(next(iter(found)), check)
        if snapshot.is_shared and snapshot.runs_behind:
            check.detail += f"; the store has {counted(snapshot.runs_behind, 'run')} not yet fully counted"
        return check

    def _check_group(self, task: Task, scope: RunFilter, key: Key, wanted: dict[str, Any]) -> Check:
        """Check all the runs of a scope or, with a key, those of one service and environment."""
        by = _BY_DEPLOYMENT if key else ()
        group, earlier = self._groups(scope, by)[key], None
        if task.baseline is None:
            check = _check(task, group, wanted)
        elif task.baseline == scope.release:
            return Check(task, "insufficient", None, 0, f"{task.baseline} is its own baseline; name another --release")
        else:
            earlier = structs.replace(scope, release=task.baseline, since_ns=None, until_ns=None)
            labels = {name: value or NO_VALUE for name, value in zip(by, key, strict=True)}
            sides = structs.replace(earlier, **labels), structs.replace(scope, **labels)
            check = _against_baseline(task, group, self._groups(earlier, by).get(key), wanted, self._snapshot, sides)
        if (score := score_in(task.metric)) and group.runs and not key:
            self._note_score_coverage(check, score[0], scope, earlier)
        return check

    def _note_score_coverage(self, check: Check, name: str, scope: RunFilter, earlier: RunFilter | None) -> None:
        """Say how many runs have the score, and keep the check from passing if they do not settle it."""
        group = self._groups(scope)[()]
        scored = group.scores[name].n if name in group.scores else 0
        has_baseline = earlier and name in self._groups(earlier)[()].scores
        if doubt := doubt_about_score(self._snapshot, name, scored, scope, earlier if has_baseline else None):
            check.status = "fail" if check.status == "fail" else "insufficient"
            check.detail = f"{check.detail}, but {doubt}" if check.value is not None else doubt
        elif scored < group.runs:
            check.detail += f"; {scored:,} of {counted(group.runs, 'run')} have the score"

    def _groups(self, scope: RunFilter, by: tuple[str, ...] = ()) -> dict[Key, RunGroup]:
        if (scope, by) not in self._measured:
            grouping = Grouping(self._snapshot, by, scope, None)
            groups = self._measured[scope, by] = basic_groups(grouping, self._times)
            if self._needs_scores:
                add_scores(grouping, groups)
        return self._measured[scope, by]


def _with_baseline(task: Task, baseline: str | None) -> Task:
    if task.is_relative and not (task.baseline or baseline):
        raise SpanbookError(f"{task.id} limits a fall or a rise, so it needs a release as `baseline`, or --baseline")
    return structs.replace(task, baseline=task.baseline or baseline) if task.is_relative else task


def _with_direction(task: Task, settings: Settings) -> Task:
    """Turn `max_worse` into a limit on a fall or a rise. A gate does not guess from a name which that is."""
    if task.max_worse is None or (score := score_in(task.metric)) is None:
        return task
    name = score[0] if score[1] is None else f"{score[0]}={score[1]}"
    if (better := with_settings({}, settings).get(name.lower())) not in ("higher", "lower"):
        raise SpanbookError(
            f"{task.id} has `max_worse`, so name {name} in the setting `higher_is_better` or `lower_is_better`"
        )
    return structs.replace(task, max_worse=None, **{"max_fall" if better == "higher" else "max_rise": task.max_worse})


def _against_baseline(
    task: Task,
    group: RunGroup,
    before: RunGroup | None,
    scope: dict[str, Any],
    snapshot: Snapshot,
    sides: tuple[RunFilter, RunFilter],
) -> Check:
    """Turn the limits on a fall and a rise into a `min` and a `max`, which the check's task then has."""
    if before is None or not before.runs:
        return Check(task, "insufficient", None, 0, f"the baseline {task.baseline} has no such runs")
    known = _check(structs.replace(task, min=-math.inf, max=None), before, scope)
    if known.status != "pass" or known.value is None:
        why = "its value is infinite" if known.status == "pass" else known.detail
        return Check(task, "insufficient", None, 0, f"in the baseline {task.baseline}, {why}")
    # Rounding errors must not fail a value that is just at its limit.
    slack = 1e-12 * abs(known.value)
    floors = [task.min, None if task.max_fall is None else known.value - task.max_fall - slack]
    ceilings = [task.max, None if task.max_rise is None else known.value + task.max_rise + slack]
    lowest = max((each for each in floors if each is not None), default=None)
    highest = min((each for each in ceilings if each is not None), default=None)
    check = _check(structs.replace(task, min=lowest, max=highest), group, scope)
    check.detail += f" ({task.baseline} has {known.value:,.6g})"
    if check.status == "fail" and _could_be_chance(known, check, snapshot, sides):
        check.detail += "; with so few runs, the change from the baseline could be chance"
    return check


def _could_be_chance(before: Check, after: Check, snapshot: Snapshot, sides: tuple[RunFilter, RunFilter]) -> bool:
    metric = after.task.metric
    if (measure := measure_named(metric)) is None or before.value is None or after.value is None:
        return False
    if chance.is_share_of_runs(metric, measure.is_rate):
        return chance.shares_could_be_chance((before.value, before.n), (after.value, after.n))
    return max(before.n, after.n) <= chance.MOST_RUNS and chance.figures_could_be_chance(snapshot, metric, *sides)


def _gravest(pooled: Check, apart: dict[Deployment, Check]) -> Check:
    """Combine the checks of several deployments, none of which may cover for another."""
    named = {each: _about(each, check) for each, check in apart.items()}
    failed = [each for each in named if named[each].status == "fail"]
    if failed := sorted(failed, key=lambda each: not each.is_production):
        also = f"; it also fails for {listed([each.title for each in failed[1:]])}" if failed[1:] else ""
        return structs.replace(named[failed[0]], detail=named[failed[0]].detail + also)
    if pooled.status != "pass":
        return pooled
    deciding = [check for each, check in named.items() if each.is_production] or list(named.values())
    lacking = [check for check in deciding if check.status != "pass"]
    if doubtful := lacking if lacking == deciding else list(filter(_is_beyond_limit, lacking)):
        return doubtful[0]
    unchecked = [each.title for each in named if named[each].status != "pass"]
    rest = f"; too little to check {listed(unchecked)}" if unchecked else ", in each service and environment"
    return structs.replace(pooled, detail=pooled.detail + rest)


def _about(deployment: Deployment, check: Check) -> Check:
    return structs.replace(check, detail=f"for {deployment.title}, {check.detail}")


def _is_beyond_limit(check: Check) -> bool:
    task, value = check.task, check.value
    if value is None:
        return False
    return (task.min is not None and value < task.min) or (task.max is not None and value > task.max)


def _check(task: Task, group: RunGroup, scope: dict[str, Any]) -> Check:
    measure = measure_named(task.metric)
    assert measure is not None, "`tasks_in` refuses any other"
    value, count = measure.of(group)
    finite = value if value is not None and math.isfinite(value) else None
    if not group.runs:
        wanted = ", ".join(f"{name}={value}" for name, value in scope.items())
        return Check(task, "insufficient", None, 0, f"no run has {wanted}" if wanted else "no run matches")
    if count < (needed := max(task.min_runs, measure.least_runs)):
        return Check(task, "insufficient", finite, count, f"it needs {needed:,} runs with a value, and has {count:,}")
    unseen = measure.blind_spot(group)
    if value is None:
        why = unseen.what if unseen else f"the {group.runs:,} runs do not record enough to measure it"
        if score_in(task.metric):
            why = "limit a score of numbers as score:NAME, and one of a few labels as score:NAME=LABEL"
        return Check(task, "insufficient", None, count, why)
    if unseen and not _is_settled(task, unseen):
        detail = f"{unseen.what}, so it is between {unseen.lowest:,.3g} and {unseen.highest:,.3g}"
        return Check(task, "insufficient", finite, count, detail)
    shown = "infinite" if finite is None else f"{value:,.6g}"
    if task.max is not None and value > task.max:
        return Check(task, "fail", finite, count, f"{shown} is above the limit of {task.max:,.6g}")
    if task.min is not None and value < task.min:
        return Check(task, "fail", finite, count, f"{shown} is below the limit of {task.min:,.6g}")
    if count < _MEASURED_SHARE * group.runs and not measure.is_partial:
        return Check(task, "insufficient", finite, count, f"only {count:,} of {group.runs:,} runs have a value")
    limit = f"at least {task.min:,.6g}" if task.max is None else f"at most {task.max:,.6g}"
    return Check(task, "pass", finite, count, f"{shown} is {limit}" + (f", though {unseen.what}" if unseen else ""))


def _is_settled(task: Task, unseen: BlindSpot) -> bool:
    """Whether the check comes out the same whatever the part that was not seen holds."""
    crosses_max = task.max is not None and unseen.lowest <= task.max < unseen.highest
    return not (crosses_max or (task.min is not None and unseen.lowest < task.min <= unseen.highest))
