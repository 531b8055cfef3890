"""Metrics across runs."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from spanbook.errors import SpanbookError
from spanbook.queries.figures import (
    SPEND_SUMS,
    Cost,
    Percentiles,
    Tokens,
    cost_of,
    percentiles_from,
    percentiles_sql,
    ratio,
    spend_from,
    tokens_of,
)
from spanbook.queries.filters import RunFilter
from spanbook.store.snapshot import Snapshot

GROUP_FIELDS = ("release", "slice", "scenario", "service", "environment", "name", "stop_reason", "verdict")
_COUNTS = ("spans", "llm_calls", "tool_calls", "tool_errors", "orphan_tool_calls")
_OTHER_SUMS = ("attempts", "operations", "metered_calls", "billable_calls")


class Success(Struct):
    """`done` is not a verdict, so runs without one are left out of the rate."""

    passed: int
    judged: int
    unjudged: int
    rate: float | None


class Group(Struct):
    by: dict[str, str | None]
    runs: int
    spans: int
    llm_calls: int
    tool_calls: int
    tool_errors: int
    orphan_tool_calls: int
    tokens: Tokens
    cost: Cost
    # Of the runs that ended.
    latency_ms: Percentiles
    critical_path_ms: Percentiles
    success: Success
    cost_per_success_usd: float | None
    retry_amplification: float | None
    attempts: int
    logical_operations: int


class Stats(Struct):
    groups: list[Group]


def stats(snapshot: Snapshot, by: Sequence[str], where: RunFilter) -> Stats:
    for field in by:
        if field not in GROUP_FIELDS:
            raise SpanbookError(f"cannot group by {field!r}; use any of {', '.join(GROUP_FIELDS)}")
    condition, parameters = where.sql()
    keys = ", ".join(f'"{field}"' for field in dict.fromkeys(by))
    sums = ", ".join(f"coalesce(sum({name}), 0) AS {name}" for name in (*_COUNTS, *_OTHER_SUMS))
    rows = snapshot.dicts(
        f"""SELECT {keys and f"{keys},"} count(*) AS runs, {sums}, {SPEND_SUMS},
            count(*) FILTER (verdict = 'pass') AS passed, count(verdict) AS judged,
            {percentiles_sql("latency", "CASE WHEN ended THEN duration_ns END")},
            {percentiles_sql("path", "CASE WHEN ended THEN critical_path_ns END")}
        FROM runs WHERE {condition} {keys and f"GROUP BY {keys} ORDER BY {keys}"}""",
        parameters,
    )
    return Stats([_group(row, by) for row in rows])


def _group(row: dict[str, Any], by: Sequence[str]) -> Group:
    spend = spend_from(row)
    cost = cost_of(spend)
    return Group(
        by={field: row[field] for field in by},
        runs=row["runs"],
        **{name: row[name] for name in _COUNTS},
        tokens=tokens_of(spend, row["metered_calls"], row["billable_calls"]),
        cost=cost,
        latency_ms=percentiles_from(row, "latency"),
        critical_path_ms=percentiles_from(row, "path"),
        success=Success(row["passed"], row["judged"], row["runs"] - row["judged"], ratio(row["passed"], row["judged"])),
        cost_per_success_usd=ratio(cost.usd, row["passed"]),
        retry_amplification=ratio(row["attempts"], row["operations"]),
        attempts=row["attempts"],
        logical_operations=row["operations"],
    )
