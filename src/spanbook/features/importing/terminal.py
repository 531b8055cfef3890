"""What went in, out or changed."""

from typing import TYPE_CHECKING

from spanbook.features.shared import formatting
from spanbook.features.shared.terminal import Screen
from spanbook.model.wording import counted

if TYPE_CHECKING:
    from spanbook.features.export.exporting import ExportResult
    from spanbook.features.reprice.repricing import Repricing
    from spanbook.features.scores.scoring import Scored
    from spanbook.features.sql.sql import SqlResult
    from spanbook.ingest.import_result import ImportResult


def show_rejections(screen: Screen, result: "ImportResult") -> None:
    for problem in result.problems:
        screen.line(("spanbook: left out ", "yellow"), f"{problem.file}, {problem.place}: {problem.reason}")
    if unlisted := result.rejected - len(result.problems):
        screen.line(("spanbook: left out ", "yellow"), counted(unlisted, "more record"))


def show_import(screen: Screen, result: "ImportResult") -> None:
    logs = f", {counted(result.logs, 'log')}" if result.logs else ""
    records = f"{counted(result.spans, 'span')}{logs}"
    if result.unchanged and not result.spans + result.logs:
        screen.line(f"Nothing is new in {counted(result.files, 'file')}.")
    else:
        screen.line(f"Read {counted(result.runs, 'run')} ({records}) from {counted(result.files, 'file')}.")
    agents = ", ".join(f"{count:,} of {agent}" for agent, count in result.sessions.items())
    unchanged = f"; {result.unchanged:,} unchanged" if result.unchanged else ""
    remarks = {
        f"Sessions: {agents}{unchanged}.": len(result.sessions),
        f"Stored, but not listed: {counted(result.other_traces, 'trace')} without agent work.": result.other_traces,
        f"Not stored: {counted(result.metrics, 'metric')}. Spanbook works its own out from spans.": result.metrics,
        f"Skipped {counted(result.skipped, 'file')} of other kinds.": result.skipped,
        f"Ignored {counted(result.ignored, 'JSON value')} of other kinds.": result.ignored,
        f"Refused {counted(result.refused, 'record')} of forgotten runs.": result.refused,
        f"Passed over {counted(result.forgotten, 'forgotten session')}.": result.forgotten,
        f"Left out {counted(result.rejected, 'record')} that could not be read.": result.rejected,
    }
    for remark in (text for text, count in remarks.items() if count):
        screen.line((remark, "dim"))
    if result.sessions:
        screen.line(("Next: ", "dim"), "spanbook digest, or spanbook usage")
    elif result.runs:
        screen.line(("Next: ", "dim"), "spanbook digest" if result.runs == 1 else "spanbook runs")


def show_left_out(screen: Screen, result: "ExportResult") -> None:
    if result.left_out:
        runs = f"{counted(result.left_out, 'run')} whose spans are deleted"
        screen.line(("spanbook: left out ", "yellow"), f"{runs}; `spanbook sql` has their summaries and calls")


def show_export(screen: Screen, result: "ExportResult") -> None:
    counts = [counted(result.spans, "span"), counted(result.logs, "log"), counted(result.scores, "score")]
    if result.calls is not None:
        counts = [counted(result.calls, "call")]
    elif result.format == "html":
        del counts[1:]
    screen.line(f"Exported {', '.join(counts)} as {result.format}.")
    if result.calls is None and result.format != "html":
        screen.line("It holds no recorded content, but reasons, attributes and scores may quote a model or a user.")


def show_score(screen: Screen, result: "Scored") -> None:
    screen.line(f"Run {result.run}: {result.name} is {result.label or result.value}.")


def show_sql(screen: Screen, result: "SqlResult") -> None:
    numeric = [
        name
        for position, name in enumerate(result.columns)
        if all(isinstance(row[position], int | float | None) for row in result.rows)
    ]
    screen.table(result.columns, [[formatting.value(cell) for cell in row] for row in result.rows], numeric)


def show_repricing(screen: Screen, result: "Repricing") -> None:
    rows = [
        [
            group.name,
            formatting.count(group.calls),
            formatting.count(group.changed),
            formatting.dollars(group.stored_usd),
            formatting.dollars(group.recomputed_usd),
            f"{formatting.dollars(group.reported_usd)} for {group.reported_calls:,}" if group.reported_calls else "-",
        ]
        for group in result.groups
    ]
    figures = ["calls", "changed", "stored", "recomputed", "provider reported"]
    if rows:
        screen.table(["model or tool", *figures], rows, figures)
    before, after = formatting.dollars(result.stored_usd), formatting.dollars(result.recomputed_usd)
    change = f"{counted(result.changed, 'call')}: {before} becomes {after}"
    if not result.changed:
        screen.line("No stored cost would change.")
    else:
        screen.line(f"Repriced {change}." if result.applied else f"Without --check, this would reprice {change}.")
