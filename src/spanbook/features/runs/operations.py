"""Lists and totals."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from spanbook.errors import SpanbookError
from spanbook.features.shared.filters import parse_period
from spanbook.features.shared.parameters import (
    STATS_BY,
    USAGE_BY,
    Filtered,
    FilteredByAnything,
    Limit,
    Offset,
    Reference,
    Texts,
    Timed,
    about,
    field_names,
    one_of,
    parse_milliseconds,
)
from spanbook.features.shared.sorting import NEWEST, RUN_SORTS, SESSION_SORTS
from spanbook.model.records import LOG_LEVELS, log_level
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.questions import results
    from spanbook.storage.snapshot import Snapshot


class Runs(FilteredByAnything["results.RunList"], kw_only=True, frozen=True):
    """Runs, by default the newest, each with its stop reason, cost and the codes of its findings."""

    command, rows = "runs", "runs"
    sort: Annotated[str, one_of(RUN_SORTS)] = NEWEST
    limit: Limit = 50
    offset: Offset = 0

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "results.RunList":
        from spanbook.features.runs.listings import list_runs

        return list_runs(snapshot, self.run_filter(settings), self.limit, self.sort, self.offset)


class Sessions(FilteredByAnything["results.SessionList"], kw_only=True, frozen=True):
    """Sessions, by default the newest, with the totals of their runs."""

    command, rows = "sessions", "sessions"
    sort: Annotated[str, one_of(SESSION_SORTS)] = NEWEST
    limit: Limit = 50
    offset: Offset = 0

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "results.SessionList":
        from spanbook.features.runs.listings import list_sessions

        return list_sessions(snapshot, self.run_filter(settings), self.limit, self.sort, self.offset)


class Logs(Timed["results.LogList"], frozen=True):
    """The latest logs, of one run or of all."""

    command, rows = "logs", "logs"
    run: Reference | None = None
    level: Annotated[str, one_of(LOG_LEVELS, "This level and graver")] | None = None
    event: str | None = None
    unlinked: Annotated[bool, Meta(description="Only logs made outside any span")] = False
    limit: Limit = 200

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "results.LogList":
        from spanbook.features.runs.listings import list_logs

        if self.level is not None and log_level(self.level) is None:
            raise SpanbookError(f"unknown level {self.level!r}; use one of {', '.join(LOG_LEVELS)}")
        since_ns, until_ns = parse_period(self.since, self.until, self.zone())
        return list_logs(
            snapshot,
            run=self.run,
            level=log_level(self.level),
            event=self.event,
            unlinked=self.unlinked,
            since_ns=since_ns,
            until_ns=until_ns,
            limit=self.limit,
        )


class Stats(FilteredByAnything["results.Stats"], frozen=True):
    """Success, latency, cost and retries across runs, as one group or by some fields."""

    command, rows = "stats", "groups"
    by: Annotated[Texts, Meta(description=STATS_BY)] = ""
    objective: Annotated[str, Meta(description="Count the runs that took at most, say, 800ms or 5s")] | None = None

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "results.Stats":
        from spanbook.features.stats.stats import stats

        objective_ms = None if self.objective is None else parse_milliseconds(self.objective)
        return stats(snapshot, field_names(self.by), self.run_filter(settings), self.zone(), objective_ms)


class Overview(FilteredByAnything["results.Overview"], frozen=True):
    """The metrics over time and by release and slice, the commonest findings, and the gaps in the telemetry."""

    command, rows = "overview", "points"

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "results.Overview":
        from spanbook.features.overview.overview import overview

        return overview(snapshot, self.run_filter(settings), self.zone())


class Usage(Filtered["results.UsageReport"], frozen=True):
    """Tokens and cost, counted when each call was made."""

    command, rows = "usage", "groups"
    by: Annotated[Texts, Meta(description=USAGE_BY)] = "day"
    session: Annotated[str, about("session")] | None = None
    user: Annotated[str, about("user")] | None = None

    def answer(self, snapshot: "Snapshot", settings: Settings) -> "results.UsageReport":
        from spanbook.features.usage.usage import usage

        return usage(snapshot, usage_fields(self.by), self.run_filter(settings), self.zone())


def usage_fields(by: Texts) -> list[str]:
    return list(dict.fromkeys(name.lower() for name in field_names(by)))
