"""Which runs BASE and NEW stand for."""

from datetime import datetime, tzinfo

from msgspec import Struct, structs

from spanbook.errors import SpanbookError
from spanbook.model.wording import counted, listed
from spanbook.queries.figures import moment
from spanbook.queries.filters import RunFilter, parse_time
from spanbook.queries.lookup import no_runs_message
from spanbook.store.snapshot import Snapshot


class Extent(Struct):
    """A release or a time window, and what it holds."""

    label: str
    runs: int
    first_run_started: datetime
    last_run_started: datetime


class Side(Struct):
    where: RunFilter
    extent: Extent


class Sides(Struct):
    base: Side
    new: Side
    environment: str | None
    # The other environments that have runs on either side.
    left_out: list[str]


def choose_sides(snapshot: Snapshot, base: str, new: str, where: RunFilter, zone: tzinfo | None) -> Sides:
    """Each of `base` and `new` is a release, or a window FROM..TO. Only one environment is ever compared."""
    if base == new:
        raise SpanbookError(f"BASE and NEW are both {base!r}; name two releases or time windows")
    if where.release is not None and not (".." in base and ".." in new):
        raise SpanbookError("--release narrows two time windows; leave it out when BASE or NEW is a release")
    filters = [_filter(snapshot, label, where, zone) for label in (base, new)]
    before, after = (_environments(snapshot, label, each) for label, each in zip((base, new), filters, strict=True))
    if common := _common_runs(snapshot, *filters):
        raise SpanbookError(f"{base} and {new} share {counted(common, 'run')}; name sides that do not overlap")
    if not (shared := before.keys() & after.keys()):
        places = [listed([name or "no environment" for name in side]) for side in (before, after)]
        raise SpanbookError(f"{base} ran in {places[0]} and {new} in {places[1]}; compare within one environment")
    chosen = max(sorted(shared), key=lambda name: min(before[name].runs, after[name].runs))
    left_out = sorted(name or "(none)" for name in (before.keys() | after.keys()) - {chosen})
    if left_out:
        filters = [structs.replace(each, environment=chosen) for each in filters]
    return Sides(Side(filters[0], before[chosen]), Side(filters[1], after[chosen]), chosen or None, left_out)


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
        return f"{label!r} has {counted(runs, 'run')}, but the filters keep none; loosen them"
    if is_release or not _count(snapshot, RunFilter()):
        return f"no run matches {label!r}; {_releases_hint(snapshot)}"
    return f"no run started in {label!r}; `spanbook stats --by day` shows when there were some"


def _environments(snapshot: Snapshot, label: str, where: RunFilter) -> dict[str, Extent]:
    condition, parameters = where.metrics_sql()
    sql = f"SELECT environment, count(*), min(start_ns), max(start_ns) FROM runs WHERE {condition} GROUP BY environment"
    if not (rows := snapshot.rows(sql, parameters)):
        raise SpanbookError(_why_empty(snapshot, label, where))
    return {name or "": Extent(label, runs, moment(first), moment(last)) for name, runs, first, last in rows}
