"""Look at an event's own runs and calls: when exactly it began, what it cost, and what else they have in common."""

from collections import Counter
from typing import Any

import numpy as np

from spanbook.analysis.fields import FIELDS
from spanbook.features.incidents import wording
from spanbook.features.incidents.detection import LEAST_AFFECTED, Signal, rest_rise
from spanbook.features.incidents.events import Event
from spanbook.features.incidents.metrics import RESULTS, SPEND_SHARE
from spanbook.features.incidents.results import Handover, Incident
from spanbook.features.incidents.scopes import RELEASE
from spanbook.features.incidents.statistics import gains, likeliest_start
from spanbook.features.incidents.traffic import DAY, HOUR, Traffic
from spanbook.features.shared.figures import moment
from spanbook.features.shared.labels import attribute_path
from spanbook.model import attrs
from spanbook.model.records import MINUTE
from spanbook.privacy.keys import Hasher
from spanbook.storage.schema import literal

_EXAMPLES = 3
# Fewer are one long conversation.
_LEAST_RUNS_IN_A_SHARE = 20
_EMPTY_RESULTS: tuple[Any, ...] = ("", "[]", "{}", "null", "None", '""', {"results": []}, '{"results": []}')


def describe(traffic: Traffic, event: Event, needed: float, hasher: Hasher | None) -> Incident | None:
    """Describe an event, unless it turns out to be the many calls of only a few runs."""
    lead, parts = event.lead, event.parts
    start_ns, end_ns = _times(traffic, parts[0], parts[-1])
    table, rows = lead.metric.table, _rows(traffic, lead, start_ns, end_ns)
    affected = rows if not lead.metric.is_rate or lead.metric is SPEND_SHARE else f"{rows} AND {_is_bad(lead)}"
    runs = _Runs(traffic, event, affected, start_ns, end_ns)
    if table in ("model_calls", "tool_calls"):
        calls = sum(each.during.count * (each.during.mean if lead.metric.is_rate else 1) for each in parts)
        evidence = sum(each.evidence * each.clustering for each in parts) * runs.count / calls
        if runs.count < LEAST_AFFECTED or evidence < needed:
            return None
    if lead.metric is SPEND_SHARE and runs.count < _LEAST_RUNS_IN_A_SHARE:
        return None
    where = {scope.dimension.name: scope.value for scope in (lead.scope, *event.aliases) if scope}
    where |= _classes(traffic, lead, affected)
    handover = runs.new_release(lead)
    if handover and lead.scope is None:
        where["release"] = handover.new
    if lead.scope is None and lead.metric.table == "runs" and (model := runs.new_model()):
        where.setdefault("model", model)
    is_empty = lead.metric.name == RESULTS.name and _is_empty(traffic, affected, hasher)
    levels = {id(lead): runs.spend_shares()} if lead.metric is SPEND_SHARE else {}
    distinct = {(each.metric.name, each.metric.scale): each for each in reversed(event.signals)}
    changes = [
        wording.change(each, levels.get(id(each)), is_empty=is_empty)
        for each in event.signals
        if distinct[each.metric.name, each.metric.scale] is each
    ]
    return Incident(
        id="",
        summary=wording.summary(changes[0], where),
        metric=changes[0].metric,
        start=moment(start_ns),
        end=moment(end_ns) if parts[-1].is_over else None,
        where=where,
        share=_share(traffic, lead),
        runs=runs.count,
        cost_usd=runs.cost_usd,
        extra_usd=runs.extra_usd(lead),
        examples=_examples(traffic, lead, affected),
        changes=changes,
        diagnose=handover,
    )


def _rows(traffic: Traffic, signal: Signal, since_ns: int, until_ns: int) -> str:
    rows = traffic.source(signal.metric.table, since_ns, until_ns)
    return f"{rows} AND {signal.scope.sql(traffic, signal.metric.table)}" if signal.scope else rows


def _is_bad(signal: Signal) -> str:
    return f"{signal.metric.sql} > {(signal.usual.mean + min(signal.during.mean, 1)) / 2:.6e}"


def _times(traffic: Traffic, first: Signal, last: Signal) -> tuple[int, int]:
    """Find the start and the end to the minute."""
    since, until = first.bounds[0], last.bounds[1]
    rows, value = _rows(traffic, first, since, until), first.metric.sql
    if first.metric is SPEND_SHARE and first.scope:
        weight = f"least(coalesce(cost_nanos / {max(1, round(traffic.mean_cost))}, 1), 4)"
        totals = f"sum({weight}), sum(CASE WHEN {first.scope.sql(traffic, 'runs')} THEN {weight} ELSE 0 END)"
        rows = traffic.source("runs", since, until)
    else:
        totals, rows = f"count(*), sum({value})", f"{rows} AND {value} IS NOT NULL"
    found = traffic.ask(f"SELECT min(start_ns), {totals} FROM {rows} GROUP BY start_ns // {MINUTE} ORDER BY 1")
    if not found:
        return first.start_ns, last.end_ns
    times, counts, sums = np.array(found, dtype=float).T

    def evidence(signal: Signal) -> Any:
        usual, during = (np.array(each.mean) for each in (signal.usual, signal.during))
        return gains(signal.metric, counts, sums, np.maximum(usual, 0.002), during, signal.usual.variance)

    early, late = times < first.end_ns, times >= last.start_ns
    start = likeliest_start(np.concatenate([[since], times[early]]), evidence(first)[early])
    if not last.is_over:
        return start, traffic.last_ns + 1
    end = -likeliest_start(-np.concatenate([[until], times[late][::-1]]), evidence(last)[late][::-1])
    return start, max(end, start) + MINUTE


class _Runs:
    """The runs that an event touched, beside those of its scope in the week before."""

    def __init__(self, traffic: Traffic, event: Event, affected: str, start_ns: int, end_ns: int) -> None:
        lead, self._start_ns = event.lead, start_ns
        is_release = lead.scope is not None and lead.scope.dimension == RELEASE
        own = (
            lead.scope.sql(traffic, "runs") if lead.scope and lead.metric.table == "runs" and not is_release else "true"
        )
        touched = f"run IN (SELECT run FROM {affected})"
        part = f"CASE WHEN {touched} THEN 'touched' WHEN start_ns >= {start_ns} THEN 'during' ELSE 'before' END"
        columns = "part, own, service, release, model, count(*), count(cost_nanos), sum(cost_nanos), min(start_ns)"
        rows = f"""SELECT {part} AS part, {own} AS own, service, release, model, cost_nanos, start_ns
            FROM {traffic.source("runs", start_ns - 7 * DAY, end_ns)}"""
        names = ("part", "own", "service", "release", "model", "runs", "priced", "cost", "first")
        found = traffic.ask(f"SELECT {columns} FROM ({rows}) AS parts GROUP BY ALL ORDER BY 1, 2, 3, 4, 5")
        self._groups = [dict(zip(names, row, strict=True)) for row in found]
        self.count = self._total("runs", "touched")
        self.cost_usd = self._total("cost", "touched") / 1e9 if self._total("priced", "touched") else None

    def extra_usd(self, lead: Signal) -> float | None:
        """Estimate what the runs cost beyond the usual. Only a scope of runs has earlier runs that are like them."""
        if self.cost_usd is None or lead.metric.table != "runs" or not self._total("priced", "before"):
            return None
        if lead.metric is SPEND_SHARE:
            usual, during = self.spend_shares()
            return self.cost_usd * (1 - usual * (1 - during) / max(during * (1 - usual), 1e-9))
        if lead.metric.is_rate and lead.metric.name != "cache_hits":
            return None
        usual = self._total("cost", "before") / self._total("priced", "before") / 1e9
        return self.cost_usd - usual * self._total("priced", "touched")

    def spend_shares(self) -> tuple[float, float]:
        """Return the scope's share of the cost, or else of the runs, before and during."""
        amount = "runs" if self.cost_usd is None else "cost"
        before = sum(each[amount] or 0 for each in self._groups if each["part"] == "before")
        during = sum(each[amount] or 0 for each in self._groups if each["part"] != "before")
        return self._total(amount, "before") / max(before, 1), self._total(amount, "touched") / max(during, 1)

    def new_release(self, lead: Signal) -> Handover | None:
        """Name the release that most of the touched runs have, if it arrived at about the start."""
        for (service, release), runs in self._runs_by("touched", "service", "release").most_common(1):
            first = min(
                each["first"] for each in self._groups if (each["service"], each["release"]) == (service, release)
            )
            earlier = self._runs_by("before", "service", "release")
            others = [each for each in self._groups if each["service"] == service and each["part"] == "before"]
            others = [each for each in others if each["release"] not in (None, release)]
            is_named = lead.scope is not None and lead.scope.dimension == RELEASE
            is_new = first > self._start_ns - HOUR or earlier[service, release] < LEAST_AFFECTED
            if (
                release
                and others
                and (is_named or (is_new and first < self._start_ns + HOUR and runs > self.count / 3))
            ):
                firsts = {each["release"]: each["first"] for each in sorted(others, key=lambda each: -each["first"])}
                return Handover(max(firsts, key=firsts.__getitem__), release, service)
        return None

    def new_model(self) -> str | None:
        """Name the model that most of the touched runs have, if few had it before."""
        earlier = self._runs_by("before", "model")
        for key, runs in self._runs_by("touched", "model").most_common(1):
            if (
                runs > self.count * 0.6
                and earlier[key] < earlier.total() * 0.25
                and earlier[None,] < earlier.total() / 2
            ):
                return str(key[0]) if key[0] else None
        return None

    def _runs_by(self, part: str, *names: str) -> Counter[tuple[Any, ...]]:
        counts = Counter[tuple[Any, ...]]()
        for each in self._groups:
            if each["part"] == part and each["own"]:
                counts[tuple(each[name] for name in names)] += each["runs"]
        return counts

    def _total(self, name: str, part: str) -> int:
        return sum(each[name] or 0 for each in self._groups if each["part"] == part and each["own"])


def _classes(traffic: Traffic, lead: Signal, affected: str) -> dict[str, str]:
    """Name the error, stop reason or finding that most of the events have."""
    name, chosen = lead.metric.name, lead.metric.chosen
    if name == "findings" and chosen:
        return {"finding": chosen}
    columns = {"error": "error_type"} if name in ("model_errors", "tool_errors") else {}
    if name in ("abnormal_stops", "errors"):
        columns = {"error": FIELDS["error"].sql} | ({"stop_reason": "stop_reason"} if name == "abnormal_stops" else {})
    named = {}
    for field, sql in columns.items():
        counts = traffic.ask(f"SELECT {sql}, count(*) FROM {affected} GROUP BY 1 ORDER BY 2 DESC, 1")
        if counts and counts[0][0] and counts[0][1] > sum(count for _, count in counts) / 2:
            named[field] = counts[0][0]
    return named


def _share(traffic: Traffic, lead: Signal) -> float | None:
    """Return the scope's part of the change: all of it, less what the rest of the traffic rose by."""
    whole = lead.series.whole
    if lead.scope is None or whole is None:
        return None
    inside = (traffic.edges[:-1] >= lead.start_ns) & (traffic.edges[:-1] < lead.end_ns)
    others = float(whole.counts[inside].sum()) - lead.during.count
    own, rest = lead.rise * lead.during.count, max(0, rest_rise(lead, traffic.edges) or 0) * others
    return round(own / (own + rest), 3)


def _examples(traffic: Traffic, lead: Signal, affected: str) -> list[str]:
    """Choose the worst runs, and among equals the latest."""
    sql = f"""SELECT run FROM {affected} GROUP BY run
        ORDER BY max({lead.metric.sql}) DESC NULLS LAST, max(start_ns) DESC, run LIMIT {_EXAMPLES}"""
    return [run for (run,) in traffic.ask(sql)]


def _is_empty(traffic: Traffic, affected: str, hasher: Hasher | None) -> bool:
    """Whether the result has the fingerprint of an empty one. Only that of this store's own key can be known."""
    found = traffic.ask(f"SELECT run, span_id FROM {affected} ORDER BY start_ns DESC, run LIMIT 1")
    if hasher is None or not found:
        return False
    result = f"json_extract_string(attributes, {literal(attribute_path(attrs.TOOL_RESULT))})"
    sql = f"SELECT {result} FROM spans WHERE run = {literal(found[0][0])} AND span_id = {literal(found[0][1])}"
    return any(stored in map(hasher.fingerprint, _EMPTY_RESULTS) for (stored,) in traffic.ask(sql))
