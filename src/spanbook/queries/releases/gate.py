"""Whether a release keeps to its regression tasks and objectives. Too little data does not pass."""

import math
from typing import Any, Literal

from msgspec import Struct, structs

from spanbook.queries.filters import LABEL_FILTERS, RunFilter, parse_filter
from spanbook.queries.groupings import Grouping
from spanbook.queries.metrics import RunGroup
from spanbook.queries.releases.measures import MEASURES, BlindSpot
from spanbook.queries.releases.tasks import Task, number_namesakes
from spanbook.queries.stats import basic_groups
from spanbook.settings import Settings
from spanbook.store.snapshot import Snapshot

# The runs that have no value may be just the bad ones.
_MEASURED_SHARE = 0.8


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


def gate(snapshot: Snapshot, tasks: list[Task], where: RunFilter, settings: Settings) -> Gate:
    """Without a release in the filter, it is the one that a task names, or else that of the latest run."""
    scopes = [_own_scope(task, settings) for task in tasks]
    if where.release is None:
        where = structs.replace(where, release=next((each.release for each in scopes if each.release), None))
    if where.release is None:
        condition, parameters = where.metrics_sql()
        sql = f"SELECT release FROM runs WHERE {condition} ORDER BY start_ns DESC, run LIMIT 1"
        where = structs.replace(where, release=next((name for (name,) in snapshot.rows(sql, parameters)), None))
    groups: dict[RunFilter, RunGroup] = {}
    checks = []
    for task, own in zip(number_namesakes(tasks), scopes, strict=True):
        asked, stated = _labels(where), _labels(own)
        if clash := next((name for name in stated if asked.get(name, stated[name]) != stated[name]), None):
            detail = f"it is about {clash}={stated[clash]}, but the gate checks {clash}={asked[clash]}"
            checks.append(Check(task, "insufficient", None, 0, detail))
            continue
        attributes = (*(where.attributes or ()), *(own.attributes or ())) or None
        if (scope := structs.replace(where, **stated, attributes=attributes)) not in groups:
            [groups[scope]] = basic_groups(Grouping(snapshot, [], scope, None)).values()
        checks.append(_check(task, groups[scope], asked | stated | task.where))
    return Gate(all(check.status == "pass" for check in checks), where.release, checks)


def _own_scope(task: Task, settings: Settings) -> RunFilter:
    given = {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in task.where.items()}
    attributes = [f"{name}={value}" for name, value in given.items() if name not in LABEL_FILTERS]
    labels = {name: value for name, value in given.items() if name in LABEL_FILTERS}
    return parse_filter({"slice": task.slice, **labels}, settings, None, attributes)


def _labels(where: RunFilter) -> dict[str, Any]:
    return {name: value for name in LABEL_FILTERS if (value := getattr(where, name)) is not None}


def _check(task: Task, group: RunGroup, scope: dict[str, Any]) -> Check:
    measure = MEASURES[task.metric]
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
