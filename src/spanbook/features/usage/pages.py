"""The page of tokens and cost, and its chart."""

from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from itertools import groupby

from msgspec import structs

from spanbook.analysis.fields import LABELS
from spanbook.features.shared import formatting
from spanbook.features.shared.charts import Chart, Datum, axis_dollars, chart, column_ticks
from spanbook.features.shared.empty_store import empty_store
from spanbook.features.shared.field_lookup import field_named
from spanbook.features.shared.figures import moment
from spanbook.features.shared.filters import SPENT_FILTERS, RunFilter, split_match
from spanbook.features.shared.labels import NO_VALUE
from spanbook.features.shared.page import FILTERS, Download, Page, PageRequest, PageRoute
from spanbook.features.shared.periods import PERIODS, calendar_ends, epoch_ns
from spanbook.features.shared.spending import CALL_LABELS
from spanbook.features.usage.blocks import BLOCK
from spanbook.features.usage.operations import Usage, usage_fields
from spanbook.features.usage.spreadsheet import as_csv
from spanbook.features.usage.usage import UsageGroup, UsageReport, split_filter, usage
from spanbook.model.records import NANOS_PER_DOLLAR
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot

_SERIES = ("accent", "cached", "written", "person", "soft")
_MOST_ROWS = 500
_MOST_TICKS = 9
_MOST_COLUMNS = 120
_OF_CALLS = ("since", "until", *CALL_LABELS)
# The groupings that have a button. The address takes any.
_OFFERED = (*PERIODS, "model", "project", "agent", "session", "user", "service")


def usage_page(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Page:
    asked = request.parse(Usage)
    where, by, sort = request.run_filter(snapshot, settings), usage_fields(asked.by), asked.sort
    report = usage(snapshot, by, where, request.zone, sort)
    if not report.groups and (empty := empty_store(snapshot, settings)):
        return empty
    period = by[0] if by and by[0] in PERIODS else "day"
    timed = report if by == [period] and not sort else usage(snapshot, [period], where, request.zone)
    timed = _dated(timed, period)
    if timed.groups and request.get("by") not in PERIODS and (fitting := _fitting_period(timed, period)) != period:
        period, timed = fitting, _dated(usage(snapshot, [fitting], where, request.zone), fitting)
    runs_url = _links_to_runs(where, request)
    drawn, models = _cost_chart(
        timed, usage(snapshot, [period, "model"], where, request.zone), period, request, runs_url
    )
    # The latest periods come first, as the costliest of anything else do.
    groups = report.groups[::-1] if by[:1] in ([period], [BLOCK]) and not sort else report.groups
    values = {
        "report": report,
        "fields": _OFFERED,
        "csv_url": request.to("/usage.csv", (*FILTERS, "tz", "by", "sort")),
        "rows": [(group, runs_url(group)) for group in groups[:_MOST_ROWS]],
        "costliest": max((group.cost.usd or 0 for group in groups), default=0),
    }
    return Page(
        "usage.html", values | {"chart": drawn, "models": models, "period": period, "periods": len(timed.groups)}
    )


def usage_file(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Download:
    asked = request.parse(Usage)
    by = usage_fields(asked.by)
    report = usage(snapshot, by, request.run_filter(snapshot, settings), request.zone, asked.sort)
    return Download("usage.csv", as_csv(report, by).encode(), "text/csv")


def _dated(report: UsageReport, period: str) -> UsageReport:
    return structs.replace(report, groups=[group for group in report.groups if group.by[period]])


def _fitting_period(timed: UsageReport, period: str) -> str:
    """Choose a period that gives the chart neither too few columns nor too many."""
    first, last = (calendar_ends(period, timed.groups[end].by[period] or "", UTC)[0] for end in (0, -1))
    days = (last - first).days
    return "hour" if days < 2 else "day" if days < _MOST_COLUMNS else "week" if days < 7 * _MOST_COLUMNS else "month"


def _cost_chart(
    timed: UsageReport, split: UsageReport, period: str, request: PageRequest, runs_url: Callable[[UsageGroup], str]
) -> tuple[Chart | None, list[str]]:
    """Draw the cost of each period. The costliest models each get a colour, and the rest share one."""
    if not timed.groups:
        return None, []
    spent = Counter[str | None]()
    for group in split.groups:
        spent[group.by["model"]] += round((group.cost.usd or 0) * NANOS_PER_DOLLAR)
    named = [model for model, nanos in spent.most_common() if model and nanos][: len(_SERIES) - 1]
    parts = {label: list(groups) for label, groups in groupby(split.groups, lambda group: group.by[period])}
    data, labels = [], []
    for whole in timed.groups[-_MOST_COLUMNS:]:
        label = whole.by[period] or ""
        costs = {group.by["model"]: group.cost.usd for group in parts[label]}
        rest = sum(usd or 0 for model, usd in costs.items() if model not in named)
        tip = [f"{label} · {formatting.cost(whole.cost, whole.tokens)}"]
        tip += [
            f"{each.by['model'] or 'tools'}: {formatting.cost(each.cost, each.tokens)}" for each in parts[label][:6]
        ]
        start, end = calendar_ends(period, label, request.zone)
        values = [*map(costs.get, named), rest or None]
        data.append(Datum(start.timestamp(), end.timestamp(), values, tip, runs_url(whole)))
        labels.append(f"{start:%b %d %H:%M}" if period == "hour" else label)
    ticks = column_ticks(data, labels, _MOST_TICKS)
    drawn = chart(data, [*_SERIES[: len(named)], _SERIES[-1]], axis_dollars, stacked=True, height=150, ticks=ticks)
    return drawn, [*named, "other"] if any(datum.values[-1] for datum in data) else named


def _links_to_runs(where: RunFilter, request: PageRequest) -> Callable[[UsageGroup], str]:
    """Link each row to its runs. Here times and models choose calls, where the list's own would choose runs."""
    runs, spending = split_filter(where)
    of_runs = {(match.name, match.value) for match in runs.attributes or ()}
    kept = [
        (name, text)
        for name, text in request.given
        if name not in _OF_CALLS and (name != "where" or split_match(text) in of_runs)
    ]

    def runs_url(group: UsageGroup) -> str:
        since_ns, until_ns = spending.since_ns, spending.until_ns
        spent: dict[str, object] = dict(spending.labels)
        attributes = []
        for field, label in group.by.items():
            if field in (*PERIODS, BLOCK):
                if label:
                    start, end = map(epoch_ns, _ends(group, field, label, request.zone))
                    since_ns, until_ns = max(start, since_ns or start), min(end, until_ns or end)
            elif field_named(field) in LABELS:
                spent[field_named(field)] = label or NO_VALUE
            else:
                attributes.append(("where", f"{field}={label or NO_VALUE}"))
        spent |= {"since": since_ns and moment(since_ns), "until": until_ns and moment(until_ns)}
        chosen = {f"spent_{name}": value for name, value in spent.items() if value}
        return structs.replace(request, given=kept + attributes).to("/runs", **chosen, sort="costliest")

    return runs_url


def _ends(group: UsageGroup, period: str, label: str, zone: tzinfo | None) -> tuple[datetime, datetime]:
    if period == BLOCK and group.block:
        return datetime.fromisoformat(group.block.start), datetime.fromisoformat(group.block.end)
    return calendar_ends(period, label, zone)


PAGES = [
    PageRoute("/usage", usage_page, Usage, SPENT_FILTERS),
    PageRoute("/usage.csv", usage_file, Usage, SPENT_FILTERS),
]
