"""Runs, sessions and logs."""

from collections.abc import Iterable, Sequence

from spanbook.features.runs.listings import LogEntry, LogList, RunEntry, RunList, SessionEntry, SessionList
from spanbook.features.shared import formatting
from spanbook.features.shared.labels import NO_VALUE
from spanbook.features.shared.lookup import short_id
from spanbook.features.shared.periods import PERIODS
from spanbook.features.shared.sorting import NEWEST, parse_sort
from spanbook.features.shared.terminal import Part, Screen
from spanbook.features.usage.wording import all_tokens
from spanbook.model.wording import counted

# What the table of runs shows whatever it is sorted by.
_SHOWN = ("start", "name", "release", "stop_reason", "duration", "cost", "findings", *PERIODS)


def show_runs(screen: Screen, result: RunList, sort: str = NEWEST) -> None:
    name = parse_sort(sort)[0]
    extra = [] if name in _SHOWN else [name]
    rows: list[list[Part]] = [
        [
            short_id(run.run),
            (screen.time(run.started, "minutes"), "dim"),
            run.name,
            run.release or NO_VALUE,
            formatting.stop_reason(run.stop_reason),
            formatting.duration(run.duration_ms, ended=run.ended),
            *(_sort_value(result, run, each) for each in extra),
            formatting.cost(run.cost, run.tokens),
            (", ".join(run.findings), "yellow"),
        ]
        for run in result.runs
    ]
    if rows:
        figures = ["time", *extra, "cost"]
        below = _said(result.runs)
        for run, lines in zip(result.runs, below, strict=True):
            if run.match is not None:
                lines.append((f"= {run.match_in}: {run.match}", "cyan"))
        screen.table(["run", "started", "name", "release", "stop", *figures, "findings"], rows, figures, below)
    _footer(screen, len(rows), result.total, "run", sort, at_least=result.total_at_least)
    screen.notes(result.notes)


def _said(entries: Sequence[RunEntry | SessionEntry]) -> list[list[Part]]:
    """The lines below each row: its title, project and branch, its request, and its answer."""
    return [
        [
            (f"{mark} {text}", style)
            for mark, text, style in (("#", _heading(each), "cyan"), (">", each.request, ""), ("<", each.answer, "dim"))
            if text
        ]
        for each in entries
    ]


def _heading(entry: RunEntry | SessionEntry) -> str:
    return " · ".join(filter(None, (entry.title, entry.project, entry.branch)))


def _sort_value(result: RunList, run: RunEntry, name: str) -> str:
    value = all_tokens(run.tokens) if name == "tokens" else result.sort_values.get(run.run, getattr(run, name, None))
    return formatting.count(value) if isinstance(value, int) else str(value or NO_VALUE)


def show_sessions(screen: Screen, result: SessionList, sort: str = NEWEST) -> None:
    is_partly_kept = any(each.matching_runs < each.runs for each in result.sessions)
    rows: list[list[Part]] = [
        [
            each.session,
            (screen.time(each.last_started, "minutes"), "dim"),
            formatting.count(each.runs),
            *([formatting.count(each.matching_runs)] if is_partly_kept else []),
            formatting.count(each.runs_with_findings),
            formatting.count(each.llm_calls),
            formatting.cost(each.cost, each.tokens),
            short_id(each.last_run),
        ]
        for each in result.sessions
    ]
    if rows:
        figures = ["runs", *(["matching"] if is_partly_kept else []), "with findings", "model calls", "cost"]
        screen.table(["session", "latest", *figures, "latest run"], rows, figures, _said(result.sessions))
    _footer(screen, len(rows), result.total, "session", sort)
    screen.notes(result.notes)


def show_logs(screen: Screen, result: LogList) -> None:
    show_log_lines(screen, reversed(result.logs))
    _footer(screen, len(result.logs), result.total, "log")
    screen.notes(result.notes)
    if result.unlinked:
        screen.line((f"Unlinked, because made outside any span: {result.unlinked:,}.", "dim"))


def show_log_lines(screen: Screen, logs: Iterable[LogEntry]) -> None:
    for log in logs:
        fields = " ".join(f"{name}={formatting.value(value)}" for name, value in log.fields.items())
        screen.line(
            (screen.time(log.time, "milliseconds"), "dim"),
            (f" {log.level:<5} ", formatting.LEVEL_STYLES.get(log.level, "")),
            (short_id(log.run) if log.run else "unlinked", "dim"),
            (f" {log.event} " if log.event else " ", "bold"),
            "" if log.body is None else f"{formatting.value(log.body)} ",
            fields,
        )


def _footer(screen: Screen, shown: int, total: int, noun: str, sort: str = NEWEST, *, at_least: bool = False) -> None:
    if not total:
        screen.line(f"No {noun}s.")
    elif shown < total:
        which = NEWEST if sort == NEWEST else "first"
        whole = ("at least " if at_least else "") + counted(total, noun)
        screen.line((f"The {which} {shown:,} of {whole}; --limit shows more.", "dim"))
