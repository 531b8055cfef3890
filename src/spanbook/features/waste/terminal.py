"""Prints waste."""

from spanbook.features.shared import formatting
from spanbook.features.shared.lookup import short_id
from spanbook.features.shared.terminal import Screen
from spanbook.features.waste import wording
from spanbook.features.waste.report import WasteReport

_RUNS_SHOWN = 3


def show_waste(screen: Screen, report: WasteReport) -> None:
    screen.line((report.summary, "bold"))
    for item in report.items:
        screen.line()
        screen.field((formatting.dollars(item.usd), "bold yellow"), f"{item.kind}: {item.subject}", "bold")
        screen.field("", item.fact)
        screen.field("Advice", item.advice)
        others = item.run_count - _RUNS_SHOWN
        runs = " ".join(map(short_id, item.runs[:_RUNS_SHOWN]))
        screen.field("Runs", f"{runs} and {others:,} more" if others > 0 else runs, "dim")
    if report.items:
        screen.line()
        screen.field("By kind", wording.by_kind(report.kinds))
        screen.field("Method", report.method, "dim")
    screen.notes(report.notes)
