"""The spend ledger, and its chart."""

from collections import Counter
from datetime import UTC
from itertools import groupby
from typing import Any

from spanbook.model.records import SECOND
from spanbook.phrases import words
from spanbook.queries.figures import moment
from spanbook.queries.filters import parse_period
from spanbook.queries.overview import calendar_ends
from spanbook.queries.periods import PERIODS
from spanbook.queries.usage import USAGE_FIELDS, UsageGroup, UsageReport, usage
from spanbook.settings import Settings
from spanbook.store.snapshot import Snapshot
from spanbook.web.charts import Chart, Datum, axis_dollars, chart, column_ticks
from spanbook.web.empty import empty_store
from spanbook.web.visit import Page, Visit

_SERIES = ("accent", "cached", "written", "person", "soft")
_MOST_ROWS = 500
_MOST_TICKS = 9
_MOST_COLUMNS = 120
_OF_CALLS = ("since", "until", "model")


def usage_page(snapshot: Snapshot, visit: Visit, settings: Settings) -> Page:
    where, by = visit.run_filter(settings), [field.strip() for field in visit.get("by", "day").split(",")]
    report = usage(snapshot, by, where, visit.zone)
    if not report.groups and (empty := empty_store(snapshot)):
        return empty
    period = by[0] if by[0] in PERIODS else "day"
    timed = report if by == [period] else usage(snapshot, [period], where, visit.zone)
    if timed.groups and visit.get("by") not in PERIODS and (fitting := _fitting_period(timed, period)) != period:
        period, timed = fitting, usage(snapshot, [fitting], where, visit.zone)
    drawn, models = _cost_chart(timed, usage(snapshot, [period, "model"], where, visit.zone), period, visit)
    # The latest periods come first, as the dearest of anything else do.
    groups = report.groups[::-1] if by[0] in PERIODS else report.groups
    values = {
        "report": report,
        "fields": USAGE_FIELDS,
        "rows": [(group, _runs_url(group, visit)) for group in groups[:_MOST_ROWS]],
        "dearest": max((group.cost.usd or 0 for group in groups), default=0),
    }
    return Page("usage.html", values | {"chart": drawn, "models": models, "period": period})


def _fitting_period(timed: UsageReport, period: str) -> str:
    """For the chart, unless the visitor chose one."""
    first, last = (calendar_ends(period, timed.groups[end].by[period] or "", UTC)[0] for end in (0, -1))
    days = (last - first).days
    return "hour" if days < 2 else "day" if days < _MOST_COLUMNS else "week" if days < 7 * _MOST_COLUMNS else "month"


def _cost_chart(timed: UsageReport, split: UsageReport, period: str, visit: Visit) -> tuple[Chart | None, list[str]]:
    """The dearest models each get a colour, and the rest share one."""
    if not timed.groups:
        return None, []
    spent = Counter[str | None]()
    for group in split.groups:
        spent[group.by["model"]] += round((group.cost.usd or 0) * 10**9)
    named = [model for model, nanos in spent.most_common() if model and nanos][: len(_SERIES) - 1]
    parts = {label: list(groups) for label, groups in groupby(split.groups, lambda group: group.by[period])}
    data, labels = [], []
    for whole in timed.groups[-_MOST_COLUMNS:]:
        label = whole.by[period] or ""
        costs = {group.by["model"]: group.cost.usd for group in parts[label]}
        rest = sum(usd or 0 for model, usd in costs.items() if model not in named)
        tip = [f"{label} · {words.cost(whole.cost, whole.tokens)}"]
        tip += [f"{each.by['model'] or 'tools'}: {words.cost(each.cost, each.tokens)}" for each in parts[label][:6]]
        start, end = calendar_ends(period, label, visit.zone)
        values = [*map(costs.get, named), rest or None]
        data.append(Datum(start.timestamp(), end.timestamp(), values, tip, _runs_url(whole, visit) or ""))
        labels.append(f"{start:%b %d %H:%M}" if period == "hour" else label)
    ticks = column_ticks(data, labels, _MOST_TICKS)
    drawn = chart(data, [*_SERIES[: len(named)], _SERIES[-1]], axis_dollars, stacked=True, height=150, ticks=ticks)
    return drawn, named + ["other"] * any(datum.values[-1] for datum in data)


def _runs_url(group: UsageGroup, visit: Visit) -> str | None:
    """The ledger's times and model choose calls, where the list's own would choose runs."""
    spent: dict[str, Any] = {name: visit.get(name) or None for name in _OF_CALLS}
    since_ns, until_ns = parse_period(spent["since"], spent["until"], visit.zone)
    for field, label in group.by.items():
        if label is None:
            return None
        if field in PERIODS:
            start, end = (int(each.timestamp()) * SECOND for each in calendar_ends(field, label, visit.zone))
            since_ns, until_ns = max(start, since_ns or start), min(end, until_ns or end)
            spent |= {"since": moment(since_ns), "until": moment(until_ns)}
        else:
            spent[field] = label
    chosen = {f"spent_{name}": value for name, value in spent.items() if value}
    return visit.to("/runs", **dict.fromkeys(_OF_CALLS), **chosen, sort="costliest")
