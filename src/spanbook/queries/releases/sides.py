"""Which runs BASE and NEW stand for."""

from datetime import datetime, tzinfo

from msgspec import Struct, structs

from spanbook.errors import SpanbookError
from spanbook.model.wording import listed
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
    filters = [_filter(snapshot, label, where, zone) for label in (base, new)]
    before, after = (_environments(snapshot, label, each) for label, each in zip((base, new), filters, strict=True))
    if not (shared := before.keys() & after.keys()):
        places = [listed([name or "no environment" for name in side]) for side in (before, after)]
        raise SpanbookError(f"{base} ran in {places[0]} and {new} in {places[1]}; compare within one environment")
    chosen = max(sorted(shared), key=lambda name: min(before[name].runs, after[name].runs))
    left_out = sorted(name or "(none)" for name in (before.keys() | after.keys()) - {chosen})
    if left_out:
        filters = [structs.replace(each, environment=chosen) for each in filters]
    return Sides(Side(filters[0], before[chosen]), Side(filters[1], after[chosen]), chosen or None, left_out)


def releases_hint(snapshot: Snapshot) -> str:
    sql = "SELECT release FROM runs WHERE pin IS NULL GROUP BY release ORDER BY max(start_ns) DESC LIMIT 9"
    rows = snapshot.rows(sql)
    if names := [name for (name,) in rows if name is not None]:
        return f"the latest releases are {', '.join(names)}"
    return "no run names its release, which is `service.version`" if rows else no_runs_message(snapshot)


def _filter(snapshot: Snapshot, label: str, where: RunFilter, zone: tzinfo | None) -> RunFilter:
    start, dots, end = label.partition("..")
    if not dots or snapshot.rows("SELECT 1 FROM runs WHERE release = $label LIMIT 1", {"label": label}):
        return structs.replace(where, release=label)
    since = [time for time in (where.since_ns, parse_time(start or None, zone)) if time is not None]
    until = [time for time in (where.until_ns, parse_time(end or None, zone)) if time is not None]
    return structs.replace(where, since_ns=max(since, default=None), until_ns=min(until, default=None))


def _environments(snapshot: Snapshot, label: str, where: RunFilter) -> dict[str, Extent]:
    condition, parameters = where.metrics_sql()
    sql = f"SELECT environment, count(*), min(start_ns), max(start_ns) FROM runs WHERE {condition} GROUP BY environment"
    if not (rows := snapshot.rows(sql, parameters)):
        raise SpanbookError(f"no run matches {label!r}; {releases_hint(snapshot)}")
    return {name or "": Extent(label, runs, moment(first), moment(last)) for name, runs, first, last in rows}
