"""Runs, sessions and logs, newest first unless another order is asked for."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

from spanbook.analysis.rows import RunRow, Spend
from spanbook.errors import SpanbookError
from spanbook.features.runs.operations import Logs
from spanbook.features.shared.content_reads import recorded_content
from spanbook.features.shared.detail import notes_on_lag
from spanbook.features.shared.figures import (
    SPEND_SUMS,
    Cost,
    Tokens,
    from_run,
    known_moment,
    last_heard,
    moment,
    spend_from,
    summed_cost,
    tokens_of,
)
from spanbook.features.shared.filters import RunFilter, parse_period
from spanbook.features.shared.labels import is_missing
from spanbook.features.shared.lookup import find_run
from spanbook.features.shared.missing_text import why_no_text
from spanbook.features.shared.no_match import check_attributes, count_runs, notes_on_empty, notes_on_model
from spanbook.features.shared.periods import PERIODS
from spanbook.features.shared.scores import score_named, score_text
from spanbook.features.shared.sorting import NEWEST, parse_sort, run_order, session_order
from spanbook.model.records import LOG_LEVELS, Attributes, log_level
from spanbook.model.wording import counted
from spanbook.storage.snapshot import Parameters, Snapshot, one_of

if TYPE_CHECKING:
    from spanbook.features.search.finding import Search


class RunEntry(Struct):
    run: str
    name: str
    release: str | None
    stop_reason: str
    findings: list[str]
    started: datetime | None
    duration_ms: float | None
    ended: bool
    last_heard: datetime | None
    verdict: str | None
    service: str | None
    slice: str | None
    session: str | None
    llm_calls: int
    tool_calls: int
    tokens: Tokens
    cost: Cost
    # Of each finding, by its code.
    severities: dict[str, str]
    # For the run of an ablation: the factors that it put back.
    pin: str | None
    scenario: str | None
    project: str | None
    guard_triggers: int
    # Whether its newest spans are not yet counted.
    behind: bool
    # The start of each, on one line, if its text was kept.
    request: str | None
    answer: str | None
    # With a search: the text around what matched, and its message's role or its label's name.
    match: str | None
    match_in: str | None
    # Of a coding agent's session, from its log.
    title: str | None
    branch: str | None


class RunList(Struct):
    runs: list[RunEntry]
    # How many match, of which `runs` may be a part.
    total: int
    # Why none matches, or what a filter leaves out.
    notes: list[str] = []
    # By run id: the value that it was sorted by, unless the entries have that anyway.
    sort_values: dict[str, str | int | None] = {}
    # Whether more may match than `total`, since a search of coding agents' logs stopped once it had this page.
    total_at_least: bool = False


class SessionEntry(Struct):
    """A session, with the figures of all its runs, whichever the filter keeps."""

    session: str
    runs: int
    started: datetime | None
    last_run: str
    last_started: datetime | None
    runs_with_findings: int
    llm_calls: int
    tokens: Tokens
    cost: Cost
    last_name: str
    last_stop_reason: str
    # How many of its runs have each, commonest first.
    findings: dict[str, int]
    # How many of its runs the filter keeps.
    matching_runs: int
    first_run: str
    project: str | None
    # The first run's, and the last run's.
    request: str | None = None
    answer: str | None = None
    title: str | None = None
    branch: str | None = None


class SessionList(Struct):
    sessions: list[SessionEntry]
    total: int
    notes: list[str] = []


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
    notes: list[str] = []


# What `run_entry` reads of a run's hundred columns.
_ENTRY_COLUMNS = (
    *(name for name in RunEntry.__struct_fields__ if name in RunRow.__struct_fields__),
    *Spend.__struct_fields__,
    *("is_run", "start_ns", "duration_ns", "codes", "metered_calls", "billable_calls"),
)
# An open list asks again every two seconds.
_newest: dict[object, list[RunEntry]] = {}


def list_runs(snapshot: Snapshot, where: RunFilter, limit: int, sort: str = NEWEST, offset: int = 0) -> RunList:
    total: int | None
    if where.found is not None:
        entries, total = _search_results(snapshot, where, where.found, limit, sort, offset)
    elif where == RunFilter() and sort == NEWEST:
        entries, total = _latest_entries(snapshot, limit, offset)
        if total is not None:
            return RunList(entries, total, notes_on_lag(snapshot))
    else:
        entries, total = chosen_runs(snapshot, *_page_sql(snapshot, where, limit, sort, offset)), None
    if total is None:
        total = len(entries) if not offset and len(entries) < limit else count_runs(snapshot, where)
    notes = notes_on_model(snapshot, where, total)
    notes = notes if total or notes else notes_on_empty(snapshot, where)
    at_least = where.found is not None and where.found.has_stopped_early
    return RunList(entries, total, notes + notes_on_lag(snapshot), _sort_values(snapshot, entries, sort), at_least)


def _sort_values(snapshot: Snapshot, entries: list[RunEntry], sort: str) -> dict[str, str | int | None]:
    if not entries or parse_sort(sort)[0] in ("start", "duration", *PERIODS, *RunEntry.__struct_fields__):
        return {}
    order, listed = run_order(snapshot, sort), one_of("run", (each.run for each in entries))
    rows = snapshot.rows(f"SELECT run, {', '.join(order.keys)} FROM runs {order.join} WHERE {listed}")
    is_score = score_named(parse_sort(sort)[0]) is not None
    return {run: score_text(*keys) if is_score else keys[-1] for run, *keys in rows}


def _latest_entries(snapshot: Snapshot, limit: int, offset: int) -> tuple[list[RunEntry], int | None]:
    global _newest
    run_ids, tables, total = snapshot.latest_runs(limit, offset)
    key = (snapshot.place, *run_ids, tables.revision("runs"))
    entries = _newest.get(key) or _entries_of(snapshot, run_ids, tables)
    _newest = {key: entries}
    return entries, total


def _page_sql(snapshot: Snapshot, where: RunFilter, limit: int, sort: str, offset: int) -> tuple[str, Parameters, str]:
    """Return what `chosen_runs` takes to select one page of a list."""
    condition, parameters = where.sql()
    check_attributes(snapshot, where)
    order = run_order(snapshot, sort)
    choice = f"{condition} ORDER BY {order.sql('run')} LIMIT {limit:d} OFFSET {offset:d}"
    return choice, parameters, order.join


def _search_results(
    snapshot: Snapshot, where: RunFilter, search: "Search", limit: int, sort: str, offset: int
) -> tuple[list[RunEntry], int]:
    """List runs with their matches. They are counted in the same query, since a search's condition is costly."""
    from spanbook.features.search.hits import find_hits

    if sort == NEWEST:
        search.enough = offset + limit + 1  # one more shows whether there is a next page
    choice, parameters, join = _page_sql(snapshot, where, limit, sort, offset)
    totals = dict(snapshot.rows(f"SELECT run, count(*) OVER () FROM runs {join} WHERE {choice}", parameters))
    if not totals:
        return [], count_runs(snapshot, where) if offset else 0
    hits = find_hits(snapshot, search, totals)
    entries = _entries_of(snapshot, list(totals), snapshot.holding_runs(totals))
    for entry in entries:
        entry.match, entry.match_in = hits[entry.run].excerpt, hits[entry.run].source
    return entries, max(totals.values())


def chosen_runs(snapshot: Snapshot, choice: str, parameters: Parameters, join: str = "") -> list[RunEntry]:
    """List the runs that `choice` selects: a condition with its ORDER BY and LIMIT."""
    return _entries_of(snapshot, *snapshot.choose_runs(f"runs {join}", choice, parameters))


def _entries_of(snapshot: Snapshot, run_ids: list[str], tables: Snapshot) -> list[RunEntry]:
    rows = {row.run: row for row in tables.structs("runs", one_of("run", run_ids), fields=_ENTRY_COLUMNS)}
    # On a shared store, a run's start may have moved since it was chosen, or it may be deleted.
    if moved := [run_id for run_id in run_ids if run_id not in rows]:
        rows |= {row.run: row for row in snapshot.structs("runs", one_of("run", moved))}
    return [run_entry(rows[run_id]) for run_id in run_ids if run_id in rows]


def list_sessions(snapshot: Snapshot, where: RunFilter, limit: int, sort: str = NEWEST, offset: int = 0) -> SessionList:
    """List the sessions that have a run that the filter keeps."""
    condition, parameters = where.sql()
    check_attributes(snapshot, where)
    order = session_order(snapshot, sort)
    kept = f"NOT ({is_missing('session')})"
    if where != RunFilter():
        kept = f"session IN (SELECT session FROM runs WHERE {kept} AND {condition})"
    # Choosing first spares holding every figure of every session.
    chosen = snapshot.rows(
        f"""SELECT session, count(*) OVER () FROM runs {order.join} WHERE {kept}
        GROUP BY session ORDER BY {order.sql("session")} LIMIT {limit:d} OFFSET {offset:d}""",
        parameters,
    )
    if not chosen and offset:
        return structs.replace(list_sessions(snapshot, where, 1), sessions=[])
    if not chosen:
        return SessionList([], 0, notes_on_empty(snapshot, where, "none belongs to a session"))
    listed = one_of("session", (session for session, _ in chosen))
    counts = f"SELECT session, count(*) FROM runs WHERE {listed} AND {condition} GROUP BY session"
    matching = dict(snapshot.rows(counts, parameters)) if where != RunFilter() else {}
    rows = snapshot.dicts(
        f"""SELECT session, count(*) AS runs, min(start_ns) AS first_ns, max(start_ns) AS last_ns,
            arg_max(run, (start_ns, run)) AS last_run, count(*) FILTER (len(codes) > 0) AS flagged,
            arg_min(run, (start_ns, run)) AS first_run, arg_max(name, (start_ns, run)) AS last_name,
            arg_max(stop_reason, (start_ns, run)) AS last_stop_reason, max(project) AS project,
            sum(llm_calls) AS llm_calls, sum(metered_calls) AS metered, sum(billable_calls) AS billable,
            {SPEND_SUMS}
        FROM runs WHERE {listed} GROUP BY session"""
    )
    places = {session: place for place, (session, _) in enumerate(chosen)}
    rows.sort(key=lambda row: places[row["session"]])
    findings = _findings_of(snapshot, [row["session"] for row in rows if row["flagged"]])
    sessions = [
        SessionEntry(
            row["session"],
            row["runs"],
            known_moment(row["first_ns"]),
            row["last_run"],
            known_moment(row["last_ns"]),
            row["flagged"],
            row["llm_calls"],
            tokens := tokens_of(spend_from(row), row["metered"], row["billable"]),
            summed_cost(spend_from(row), tokens),
            row["last_name"],
            row["last_stop_reason"],
            findings.get(row["session"], {}),
            matching.get(row["session"], row["runs"]),
            row["first_run"],
            row["project"],
        )
        for row in rows
    ]
    return SessionList(sessions, chosen[0][1], notes_on_lag(snapshot))


def _findings_of(snapshot: Snapshot, sessions: list[str]) -> dict[str, dict[str, int]]:
    codes = f"SELECT session, unnest(codes) AS code FROM runs WHERE {one_of('session', sessions)}"
    sql = f"SELECT session, code, count(*) AS n FROM ({codes}) AS found GROUP BY session, code ORDER BY n DESC, code"
    findings: dict[str, dict[str, int]] = {}
    for session, code, runs in snapshot.rows(sql) if sessions else ():
        findings.setdefault(session, {})[code] = runs
    return findings


def list_logs(snapshot: Snapshot, asked: Logs) -> LogList:
    if (level := log_level(asked.level)) is None and asked.level is not None:
        raise SpanbookError(f"unknown level {asked.level!r}; use one of {', '.join(LOG_LEVELS)}")
    since_ns, until_ns = parse_period(asked.since, asked.until, asked.zone())
    tests = [
        asked.run and find_run(snapshot, asked.run).condition,
        level and one_of("level", LOG_LEVELS[LOG_LEVELS.index(level) :]),
        asked.event and one_of("event", [asked.event]),
        asked.unlinked and "trace_id = ''",
        since_ns is not None and f"time_ns >= {since_ns:d}",
        until_ns is not None and f"time_ns < {until_ns:d}",
    ]
    condition = " AND ".join(test for test in tests if isinstance(test, str) and test) or "true"
    [(total, loose)] = snapshot.rows(f"SELECT count(*), count(*) FILTER (trace_id = '') FROM logs WHERE {condition}")
    if not total and condition != "true" and (stored := snapshot.rows("SELECT count(*) FROM logs")[0][0]):
        return LogList([], 0, 0, [f"The store has {counted(stored, 'log')}, but the filters keep none."])
    logs = latest_logs(snapshot, condition, asked.limit)
    return LogList(logs, total, loose, _notes_on_missing_text(snapshot, logs))


def _notes_on_missing_text(snapshot: Snapshot, logs: list[LogEntry]) -> list[str]:
    if not (mute := [log for log in logs if log.has_body and log.body is None]):
        return []
    if run := next((log.run for log in mute if log.run), None):
        # A log may come without its run's spans.
        rows, _ = snapshot.with_prefix(run)
        if rows and rows[0].run == run:
            return [f"Message text is missing, since {why_no_text(snapshot, rows[0])}."]
    return ["Message text is content: it needs `record`, and on a server also the program's `send_content`."]


def latest_logs(snapshot: Snapshot, condition: str, limit: int) -> list[LogEntry]:
    logs = list(snapshot.structs("logs", f"{condition} ORDER BY time_ns DESC, id LIMIT {limit:d}"))
    wanted = {log.body for log in logs if log.body}
    bodies = recorded_content(snapshot, {log.run: wanted for log in logs if log.body})
    return [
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


def run_entry(row: RunRow) -> RunEntry:
    severities = {finding.code: finding.severity for finding in row.findings}
    return from_run(
        RunEntry,
        row,
        last_heard=last_heard(row),
        findings=row.codes,
        severities=severities,
        request=None,
        title=None,
        branch=None,
        answer=None,
        match=None,
        match_in=None,
    )
