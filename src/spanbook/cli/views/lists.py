"""Runs, sessions, logs and stats."""

from spanbook.cli.screen import Part, Screen
from spanbook.cli.views import words
from spanbook.model.wording import counted
from spanbook.queries.figures import Percentiles
from spanbook.queries.listings import LogList, RunList, SessionList
from spanbook.queries.lookup import short_id
from spanbook.queries.stats import Group, Stats

_LEVEL_STYLES = {"WARN": "yellow", "ERROR": "red", "FATAL": "bold red"}
_NONE = "-"


def show_runs(screen: Screen, result: RunList) -> None:
    rows: list[list[Part]] = [
        [
            short_id(run.run),
            (screen.time(run.started, "minutes"), "dim"),
            run.name,
            run.release or _NONE,
            words.stop_reason(run.stop_reason),
            words.duration(run.duration_ms, ended=run.ended),
            words.cost(run.cost, run.tokens),
            (", ".join(run.findings), "yellow"),
        ]
        for run in result.runs
    ]
    if rows:
        screen.table(["run", "started", "name", "release", "stop", "time", "cost", "findings"], rows, ["time", "cost"])
    _footer(screen, len(rows), result.total, "run")


def show_sessions(screen: Screen, result: SessionList) -> None:
    rows: list[list[Part]] = [
        [
            each.session,
            (screen.time(each.last_started, "minutes"), "dim"),
            words.count(each.runs),
            words.count(each.runs_with_findings),
            words.count(each.llm_calls),
            words.cost(each.cost, each.tokens),
            short_id(each.last_run),
        ]
        for each in result.sessions
    ]
    if rows:
        figures = ["runs", "with findings", "model calls", "cost"]
        screen.table(["session", "latest", *figures, "latest run"], rows, figures)
    _footer(screen, len(rows), result.total, "session")


def show_logs(screen: Screen, result: LogList) -> None:
    for log in reversed(result.logs):
        fields = " ".join(f"{name}={words.value(value)}" for name, value in log.fields.items())
        screen.line(
            (screen.time(log.time, "milliseconds"), "dim"),
            (f" {log.level:<5} ", _LEVEL_STYLES.get(log.level, "")),
            (short_id(log.run) if log.run else "unlinked", "dim"),
            (f" {log.event} " if log.event else " ", "bold"),
            "" if log.body is None else f"{words.value(log.body)} ",
            fields,
        )
    _footer(screen, len(result.logs), result.total, "log")
    if result.unlinked:
        screen.line((f"Unlinked, because made outside any span: {result.unlinked:,}.", "dim"))
    if any(log.has_body and log.body is None for log in result.logs):
        screen.line(("Message text is content, and is kept only with SPANBOOK_RECORD=1.", "dim"))


def show_stats(screen: Screen, result: Stats) -> None:
    groups = [group for group in result.groups if group.runs]
    if not groups:
        screen.line("No runs.")
        return
    figures = [_figures(group) for group in groups]
    names = [" / ".join(value or _NONE for value in group.by.values()) or "all" for group in groups]
    title = " / ".join(groups[0].by)
    # A few groups read best side by side, and many as rows.
    if len(groups) <= 4:
        rows = [[label, *(each[label] for each in figures)] for label in figures[0]]
        screen.table([title, *names], rows, names)
    else:
        labels = [
            "runs",
            "passed",
            "latency p50",
            "latency p95",
            "cost",
            "cost per success",
            "attempts / operations",
        ]
        rows = [[name, *(each[label] for label in labels)] for name, each in zip(names, figures, strict=True)]
        screen.table([title, *labels], rows, labels)


def _figures(group: Group) -> dict[str, str]:
    success, tokens, latency = group.success, group.tokens, group.latency_ms
    amplification = f"{group.retry_amplification or 0:.5g} ({group.attempts:,}/{group.logical_operations:,})"
    return {
        "runs": f"{group.runs:,}",
        "passed": f"{success.passed:,} of {success.judged:,}" if success.judged else "no verdicts",
        "unjudged": f"{success.unjudged:,}",
        "latency p50": _rank(latency.p50, latency, group),
        "latency p95": _rank(latency.p95, latency, group),
        "latency p99": _NONE if latency.p99 is None else _rank(latency.p99, latency, group),
        "latency max": _rank(latency.max, latency, group),
        "critical path p95": _rank(group.critical_path_ms.p95, group.critical_path_ms, group),
        "cost": words.cost(group.cost, tokens),
        "cost per success": words.at_least(group.cost_per_success_usd, tokens) if success.passed else _NONE,
        "tokens in": words.count(tokens.prompt),
        "tokens out": words.count(tokens.output),
        "read from cache": words.UNKNOWN if tokens.cache_hit_rate is None else words.percent(tokens.cache_hit_rate),
        "calls with usage": f"{words.percent(tokens.coverage or 0)} of {group.llm_calls:,}",
        "tool errors": f"{group.tool_errors:,} of {group.tool_calls:,}",
        "attempts / operations": amplification if group.logical_operations else _NONE,
    }


def _rank(milliseconds: float | None, percentiles: Percentiles, group: Group) -> str:
    """With its n, where that is not the number of runs."""
    return words.duration(milliseconds) + (f" (n={percentiles.n:,})" if 0 < percentiles.n < group.runs else "")


def _footer(screen: Screen, shown: int, total: int, noun: str) -> None:
    if not total:
        screen.line(f"No {noun}s.")
    elif shown < total:
        screen.line((f"The newest {shown:,} of {counted(total, noun)}; --limit shows more.", "dim"))
