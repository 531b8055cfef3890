"""Look at an event's own runs and calls: when exactly it began, what it cost, and what else they have in common."""

from typing import Any

import numpy as np

from spanbook.analysis.fields import FIELDS
from spanbook.features.incidents import wording
from spanbook.features.incidents.detection import LEAST_AFFECTED, Signal, rest_rise
from spanbook.features.incidents.events import Event
from spanbook.features.incidents.metrics import RESULTS, SPEND_SHARE
from spanbook.features.incidents.results import Incident
from spanbook.features.incidents.scopes import HOST, MODEL
from spanbook.features.incidents.statistics import gains, likeliest_start
from spanbook.features.incidents.touched_runs import TouchedRuns
from spanbook.features.incidents.traffic import Traffic
from spanbook.features.shared.figures import moment
from spanbook.features.shared.labels import attribute_path
from spanbook.model import attrs
from spanbook.model.empty_results import EMPTY_MARK
from spanbook.model.records import HOUR, MINUTE
from spanbook.privacy.keys import Hasher
from spanbook.storage.schema import literal

_EXAMPLES = 3
_LONGEST_NIGHT = 16 * HOUR
# The part of its buckets that an incident must fill for their mean to be its own.
_EXACT_ENOUGH = 0.95
# Fewer are one long conversation.
_LEAST_RUNS_IN_A_SHARE = 20
_EMPTY_RESULTS: tuple[Any, ...] = ("", "[]", "{}", "null", "None", '""', {"results": []}, '{"results": []}')


def describe(traffic: Traffic, event: Event, hasher: Hasher | None) -> Incident | None:
    """Describe an event, unless it is a share of spend that the exact costs do not bear out."""
    lead, parts = event.lead, event.parts
    start_ns, end_ns = _times(traffic, parts[0], parts[-1])
    is_over = parts[-1].is_over and not _kept_its_share(traffic, lead, end_ns)
    end_ns = end_ns if is_over else traffic.last_ns + 1
    affected = f"{traffic.source(lead.metric.table, start_ns, end_ns)} AND {lead.affected_sql(traffic)}"
    runs = TouchedRuns(traffic, lead, start_ns, end_ns)
    shares = runs.spend_shares() if lead.metric is SPEND_SHARE else None
    if shares:
        usual, during = shares
        if runs.count < _LEAST_RUNS_IN_A_SHARE or during < max(3 * usual, usual + 0.15):
            return None
    where = {scope.dimension.name: scope.value for scope in (lead.scope, *event.aliases) if scope}
    where |= _classes(traffic, lead, affected)
    handover = runs.new_release()
    if handover and (lead.scope is None or "release" in where):
        where["release"], arrived_ns = handover.new, runs.first_of(handover.service, handover.new)
        start_ns = arrived_ns if start_ns < arrived_ns + HOUR else start_ns
    if lead.scope is None and lead.metric.table == "runs" and (model := runs.new_model()):
        where.setdefault("model", model)
    if lead.scope is None and lead.metric.name == "telemetry":
        where |= _source_without_usage(traffic, start_ns, end_ns)
    is_empty = lead.metric.name == RESULTS.name and _is_empty(traffic, affected, hasher)
    distinct = {(each.metric.name, each.metric.scale): each for each in reversed(event.signals)}
    changes = [
        wording.change(
            each, shares if shares and each is lead else _levels(traffic, each, start_ns, end_ns), is_empty=is_empty
        )
        for each in event.signals
        if distinct[each.metric.name, each.metric.scale] is each
    ]
    return Incident(
        id="",
        summary=wording.summary(changes[0], where),
        metric=changes[0].metric,
        start=moment(start_ns),
        end=moment(end_ns) if is_over else None,
        where=where,
        share=_share(traffic, lead),
        runs=runs.count,
        cost_usd=runs.cost_usd,
        extra_usd=runs.extra_usd(),
        weighted=runs.weighted(),
        examples=_examples(traffic, lead, affected),
        changes=changes,
        diagnose=handover,
    )


def _times(traffic: Traffic, first: Signal, last: Signal) -> tuple[int, int]:
    """Find the start and the end to the minute."""
    since, until = first.bounds[0], last.bounds[1]
    metric, own = first.metric, first.scope.sql(traffic, first.metric.table) if first.scope else "true"
    rows = traffic.source(metric.table, since, until)
    if metric is SPEND_SHARE:
        totals = f"sum({traffic.spend}), sum(CASE WHEN {own} THEN {traffic.spend} ELSE 0 END)"
    else:
        totals, rows = f"count(*), sum({metric.sql})", f"{rows} AND {own} AND {metric.sql} IS NOT NULL"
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


def _kept_its_share(traffic: Traffic, lead: Signal, end_ns: int) -> bool:
    """Whether a share of spend only seems to have ended, because all the traffic has since been low."""
    if lead.metric is not SPEND_SHARE or not 0 < traffic.last_ns - end_ns < _LONGEST_NIGHT:
        return False
    _, since_then = TouchedRuns(traffic, lead, end_ns, traffic.last_ns + 1).spend_shares()
    return since_then >= lead.usual.mean + lead.rise / 2


def _levels(traffic: Traffic, signal: Signal, start_ns: int, end_ns: int) -> tuple[float, float]:
    """Return the usual level and that during the incident, which buckets much wider than the incident understate."""
    since, until = max(start_ns, signal.start_ns), min(end_ns, signal.end_ns)
    metric, count, during = signal.metric, 0, 0.0
    if metric is not SPEND_SHARE and 0 < until - since < _EXACT_ENOUGH * (signal.end_ns - signal.start_ns):
        own = signal.scope.sql(traffic, metric.table, since, until) if signal.scope else "true"
        rows = f"{traffic.source(metric.table, since, until)} AND {own}"
        [(count, during)] = traffic.ask(f"SELECT count({metric.sql}), avg({metric.sql}) FROM {rows}")
    return signal.usual.mean, max(during, signal.during.mean) if count >= LEAST_AFFECTED else signal.during.mean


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


def _source_without_usage(traffic: Traffic, start_ns: int, end_ns: int) -> dict[str, str]:
    """Name the host or model that has nearly all the calls without usage, if others reported theirs meanwhile."""
    rows = f"{traffic.source('model_calls', start_ns, end_ns)} AND billable AND NOT failed"
    for dimension in (HOST, MODEL):
        groups = traffic.ask(f"""SELECT {dimension.sql}, sum((NOT metered)::INT), count(*) FROM {rows}
            GROUP BY 1 ORDER BY 2 DESC, 1""")
        if len(groups) < 2:
            continue
        (value, lacking, _), *others = groups
        others_lacking, others_calls = (sum(each[place] for each in others) for place in (1, 2))
        if value and others_calls >= LEAST_AFFECTED and others_lacking < min(lacking, others_calls) / 10:
            return {dimension.name: value}
    return {}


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
    """Whether the result is marked as empty, or has an empty one's fingerprint under this store's own key."""
    found = traffic.ask(f"SELECT run, span_id, result_mark FROM {affected} ORDER BY start_ns DESC, run LIMIT 1")
    if found and found[0][2] == EMPTY_MARK:
        return True
    if hasher is None or not found:
        return False
    result = f"json_extract_string(attributes, {literal(attribute_path(attrs.TOOL_RESULT))})"
    sql = f"SELECT {result} FROM spans WHERE run = {literal(found[0][0])} AND span_id = {literal(found[0][1])}"
    return any(stored in map(hasher.fingerprint, _EMPTY_RESULTS) for (stored,) in traffic.ask(sql))
