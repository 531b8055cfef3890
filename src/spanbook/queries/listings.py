"""Runs, sessions and logs, newest first."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from spanbook.analysis.rows import RunRow
from spanbook.model.records import LOG_LEVELS, Attributes
from spanbook.queries.detail import read_content
from spanbook.queries.figures import (
    SPEND_SUMS,
    Cost,
    Tokens,
    cost_of,
    milliseconds,
    moment,
    spend_from,
    tokens_of,
)
from spanbook.queries.filters import RunFilter
from spanbook.queries.lookup import find_run
from spanbook.queries.run_index import holding_latest
from spanbook.store.snapshot import Snapshot, one_of


class RunEntry(Struct):
    run: str
    name: str
    release: str | None
    stop_reason: str
    findings: list[str]
    started: datetime
    duration_ms: float | None
    ended: bool
    verdict: str | None
    service: str | None
    slice: str | None
    session: str | None
    llm_calls: int
    tool_calls: int
    tokens: Tokens
    cost: Cost


class RunList(Struct):
    runs: list[RunEntry]
    # How many match, of which `runs` may be the newest part.
    total: int


class SessionEntry(Struct):
    session: str
    runs: int
    started: datetime
    last_run: str
    last_started: datetime
    runs_with_findings: int
    llm_calls: int
    tokens: Tokens
    cost: Cost


class SessionList(Struct):
    sessions: list[SessionEntry]
    total: int


class LogEntry(Struct):
    time: datetime
    level: str
    event: str
    run: str | None
    trace_id: str | None
    span_id: str | None
    fields: Attributes
    # The text, if it was recorded.
    body: Any
    has_body: bool


class LogList(Struct):
    logs: list[LogEntry]
    total: int
    # How many of the total were made outside any span.
    unlinked: int


def list_runs(snapshot: Snapshot, where: RunFilter, limit: int) -> RunList:
    condition, parameters = where.sql()
    # Choosing by two narrow columns first spares reading every column of every run.
    likely, total = holding_latest(snapshot, limit) if condition == "true" else (snapshot, None)
    newest = likely.rows(
        f"SELECT run, file FROM runs WHERE {condition} ORDER BY start_ns DESC, run LIMIT {limit:d}",
        parameters,
    )
    holders = snapshot.within(snapshot.segments_of({file for _, file in newest}))
    rows = holders.structs("runs", f"{one_of('run', (run for run, _ in newest))} ORDER BY start_ns DESC, run")
    if total is None and len(newest) == limit:
        [(total,)] = snapshot.rows(f"SELECT count(*) FROM runs WHERE {condition}", parameters)
    return RunList([_run_entry(row) for row in rows], len(newest) if total is None else total)


def list_sessions(snapshot: Snapshot, where: RunFilter, limit: int) -> SessionList:
    condition, parameters = where.sql()
    rows = snapshot.dicts(
        f"""SELECT session, count(*) AS runs, min(start_ns) AS first_ns, max(start_ns) AS last_ns,
            arg_max(run, start_ns) AS last_run, count(*) FILTER (len(codes) > 0) AS flagged,
            sum(llm_calls) AS llm_calls, sum(metered_calls) AS metered, sum(billable_calls) AS billable,
            {SPEND_SUMS}, count(*) OVER () AS total
        FROM runs WHERE session IS NOT NULL AND {condition}
        GROUP BY session ORDER BY last_ns DESC, session LIMIT {limit:d}""",
        parameters,
    )
    sessions = [
        SessionEntry(
            row["session"],
            row["runs"],
            moment(row["first_ns"]),
            row["last_run"],
            moment(row["last_ns"]),
            row["flagged"],
            row["llm_calls"],
            tokens_of(spend_from(row), row["metered"], row["billable"]),
            cost_of(spend_from(row)),
        )
        for row in rows
    ]
    return SessionList(sessions, rows[0]["total"] if rows else 0)


def list_logs(
    snapshot: Snapshot,
    *,
    run: str | None,
    level: str | None,
    event: str | None,
    unlinked: bool,
    since_ns: int | None,
    until_ns: int | None,
    limit: int,
) -> LogList:
    """`level` is the least grave level to list."""
    tests = [
        run and find_run(snapshot, run).condition,
        level and one_of("level", LOG_LEVELS[LOG_LEVELS.index(level) :]),
        event and one_of("event", [event]),
        unlinked and "trace_id = ''",
        since_ns is not None and f"time_ns >= {since_ns:d}",
        until_ns is not None and f"time_ns < {until_ns:d}",
    ]
    condition = " AND ".join(test for test in tests if isinstance(test, str) and test) or "true"
    [(total, loose)] = snapshot.rows(f"SELECT count(*), count(*) FILTER (trace_id = '') FROM logs WHERE {condition}")
    logs = list(snapshot.structs("logs", f"{condition} ORDER BY time_ns DESC, id LIMIT {limit:d}"))
    wanted = {log.body for log in logs if log.body}
    bodies = read_content(snapshot.home, {log.run: wanted for log in logs if log.body})
    entries = [
        LogEntry(
            moment(log.time_ns),
            log.level,
            log.event,
            log.run or None,
            log.trace_id or None,
            log.span_id or None,
            log.attributes,
            bodies[log.run].get(log.body) if log.body else None,
            bool(log.body),
        )
        for log in logs
    ]
    return LogList(entries, total, loose)


def _run_entry(row: RunRow) -> RunEntry:
    return RunEntry(
        row.run,
        row.name,
        row.release,
        row.stop_reason,
        row.codes,
        moment(row.start_ns),
        milliseconds(row.duration_ns),
        row.ended,
        row.verdict,
        row.service,
        row.slice,
        row.session,
        row.llm_calls,
        row.tool_calls,
        tokens_of(row, row.metered_calls, row.billable_calls),
        cost_of(row),
    )
