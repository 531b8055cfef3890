"""Print tokens and cost as a table with a chart."""

from spanbook.features.shared.terminal import Part, Screen
from spanbook.features.usage.usage import UsageGroup, UsageReport
from spanbook.features.usage.wording import (
    BURN_RATES,
    FIGURES,
    NOTHING,
    burn_rates,
    figures,
    remarks_on,
    remarks_on_blocks,
)

_CHART_WIDTH = 12
_EIGHTHS = " ▏▎▍▌▋▊▉"


def show_usage(screen: Screen, report: UsageReport) -> None:
    if not report.groups:
        screen.line("No model calls." if report.notes else NOTHING)
        screen.notes(report.notes)
        return
    fields, total = list(report.groups[0].by), report.total
    costliest = max(group.cost.usd or 0 for group in report.groups)
    has_blocks = any(group.block for group in report.groups)
    columns = FIGURES + BURN_RATES if has_blocks else FIGURES

    def cells(group: UsageGroup) -> list[str]:
        return figures(group) + burn_rates(group) if has_blocks else figures(group)

    rows: list[list[Part]] = [
        [*(value or "-" for value in group.by.values()), *cells(group), (_bar(group.cost.usd, costliest), "cyan")]
        for group in report.groups
    ]
    if len(rows) > 1:
        rows.append([(text, "bold") for text in ("total", *[""] * (len(fields) - 1), *cells(total), "")])
    screen.table([*fields, *columns, ""], rows, columns)
    remarks = remarks_on_blocks(report.groups) + remarks_on(total)
    if remarks or report.notes:
        screen.line()
    for remark in remarks:
        screen.line((remark, "dim"))
    screen.notes(report.notes)


def _bar(usd: float | None, costliest: float) -> str:
    whole, rest = divmod(max(1, round(usd / costliest * _CHART_WIDTH * 8)) if usd else 0, 8)
    return "█" * whole + _EIGHTHS[rest].strip()
