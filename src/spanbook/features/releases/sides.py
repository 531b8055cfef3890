"""Which runs BASE and NEW stand for."""

from datetime import tzinfo

from msgspec import Struct, structs

from spanbook.errors import SpanbookError
from spanbook.features.releases.deployments import (
    MOST_DEPLOYMENTS,
    Deployment,
    Extent,
    deployments_of,
    has_only_experiments,
)
from spanbook.features.shared.figures import moment
from spanbook.features.shared.filters import RunFilter, parse_time
from spanbook.features.shared.lookup import no_runs_message
from spanbook.features.shared.no_match import LEFT_OUT, notes_on_empty
from spanbook.model.wording import counted, listed
from spanbook.storage.snapshot import Snapshot


class Side(Struct):
    where: RunFilter
    extent: Extent


class Sides(Struct):
    """Both sides of one deployment."""

    base: Side
    new: Side
    deployment: Deployment


class Selection(Struct):
    # Production comes first, and then the busiest.
    compared: list[Sides]
    # Each deployment that has runs on either side.
    found: set[Deployment]
    # What is left out, and why.
    remarks: list[str]


def choose_sides(snapshot: Snapshot, base: str, new: str, where: RunFilter, zone: tzinfo | None) -> Selection:
    """Find the runs to compare. Each of `base` and `new` is a release, or a window FROM..TO."""
    if base == new:
        raise SpanbookError(f"BASE and NEW are both {base!r}; name two releases or time windows")
    if where.release is not None and not (".." in base and ".." in new):
        raise SpanbookError("--release narrows two time windows; leave it out when BASE or NEW is a release")
    filters = [_filter(snapshot, label, where, zone) for label in (base, new)]
    if any(has_only_experiments(snapshot, each) for each in filters):
        # The other side may have been deployed since it was tried.
        filters = [structs.replace(each, experiment="yes") for each in filters]
    before, after = (_deployments(snapshot, label, each) for label, each in zip((base, new), filters, strict=True))
    if common := _common_runs(snapshot, *filters):
        raise SpanbookError(f"{base} and {new} share {counted(common, 'run')}; name sides that do not overlap")
    counterparts = _counterparts(before, after)
    if not counterparts:
        ran = [listed([each.title for each in side]) for side in (before, after)]
        raise SpanbookError(f"{base} ran as {ran[0]} and {new} as {ran[1]}; compare one service in one environment")
    compared = [
        Sides(
            Side(old.narrowed(filters[0], set(before)), before[old]),
            Side(each.narrowed(filters[1], set(after)), after[each]),
            each,
        )
        for each, old in list(counterparts.items())[:MOST_DEPLOYMENTS]
    ]
    remarks = [
        f"{base} ran as {old.title} and {new} as {each.title}, which are taken to be one service."
        for each, old in counterparts.items()
        if each != old
    ]
    for label, found, matched in ((new, after, set(counterparts)), (base, before, set(counterparts.values()))):
        if alone := [f"{each.title} ({counted(found[each].runs, 'run')})" for each in found if each not in matched]:
            remarks.append(f"Only {label} has runs of {listed(alone, 8)}, so those are not compared.")
    if rest := [each.title for each in list(counterparts)[MOST_DEPLOYMENTS:]]:
        remarks.append(f"Past the first {MOST_DEPLOYMENTS}, {listed(rest)} went uncompared; --service can name each.")
    return Selection(compared, before.keys() | after.keys(), remarks)


def filter_values(where: RunFilter) -> list[tuple[str, str]]:
    """List the labels and attributes that a filter asks for."""
    return [*where.labels().items(), *((match.name, match.label) for match in where.attributes or ())]


def filters_in_words(where: RunFilter) -> list[str]:
    period = {"since": where.since_ns, "until": where.until_ns}
    times = {name: moment(time).isoformat(timespec="seconds") for name, time in period.items() if time is not None}
    return [f"{name}={value}" for name, value in (*filter_values(where), *times.items())]


def _counterparts(before: dict[Deployment, Extent], after: dict[Deployment, Extent]) -> dict[Deployment, Deployment]:
    """Pair each new deployment with the baseline's. Where each side has one service, its name may differ."""
    old_services, new_services = ({each.service for each in side} for side in (before, after))
    only = old_services.pop() if len(old_services) == len(new_services) == 1 else None
    olds = {each: each if only is None else Deployment(only, each.environment) for each in after}
    return {each: old for each, old in olds.items() if old in before}


def _releases_hint(snapshot: Snapshot) -> str:
    sql = "SELECT release FROM runs WHERE pin IS NULL GROUP BY release ORDER BY max(start_ns) DESC, release LIMIT 9"
    rows = snapshot.rows(sql)
    if names := [name for (name,) in rows if name is not None]:
        return f"the latest releases are {', '.join(names)}"
    return "no run names its release, which is `service.version`" if rows else no_runs_message(snapshot)


def _filter(snapshot: Snapshot, label: str, where: RunFilter, zone: tzinfo | None) -> RunFilter:
    start, dots, end = label.partition("..")
    if not dots or snapshot.rows("SELECT 1 FROM runs WHERE release = $label LIMIT 1", {"label": label}):
        return structs.replace(where, release=label)
    since, until = parse_time(start or None, zone), parse_time(end or None, zone)
    if since is not None and until is not None and until < since:
        raise SpanbookError(f"the window {label!r} ends before it starts; write {end}..{start}")
    return _during(where, since, until)


def _during(where: RunFilter, since: int | None, until: int | None) -> RunFilter:
    starts, ends = (
        [time for time in times if time is not None] for times in ((where.since_ns, since), (where.until_ns, until))
    )
    return structs.replace(where, since_ns=max(starts, default=None), until_ns=min(ends, default=None))


def _common_runs(snapshot: Snapshot, base: RunFilter, new: RunFilter) -> int:
    if len(releases := {base.release, new.release} - {None}) > 1:
        return 0
    both = structs.replace(_during(base, new.since_ns, new.until_ns), release=next(iter(releases), None))
    return _count(snapshot, both)


def _count(snapshot: Snapshot, where: RunFilter) -> int:
    condition, parameters = where.metrics_sql()
    return int(snapshot.rows(f"SELECT count(*) FROM runs WHERE {condition}", parameters)[0][0])


def _why_empty(snapshot: Snapshot, label: str, where: RunFilter) -> str:
    is_release = where.release == label
    side = RunFilter(release=label) if is_release else RunFilter(since_ns=where.since_ns, until_ns=where.until_ns)
    if runs := _count(snapshot, side):
        if where.experiment == "yes" and not _count(snapshot, structs.replace(side, experiment="yes")):
            return f"{label!r} has no experiment to compare with; run one on the same data set, with that release"
        reasons = " ".join(notes_on_empty(snapshot, where, LEFT_OUT))
        return f"{label!r} has {counted(runs, 'run')}, but the filters keep none. {reasons}"
    if is_release or not _count(snapshot, RunFilter()):
        return f"no run matches {label!r}; {_releases_hint(snapshot)}"
    return f"no run started in {label!r}; `spanbook stats --by day` shows when there were some"


def _deployments(snapshot: Snapshot, label: str, where: RunFilter) -> dict[Deployment, Extent]:
    if not (found := deployments_of(snapshot, where, label)):
        raise SpanbookError(_why_empty(snapshot, label, where))
    return found
