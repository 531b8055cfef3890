"""The metrics that are watched for incidents, each as the SQL of one run's, call's or score's value."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from spanbook.analysis.fields import FAILED_AT_FIRST, PROMPT_TOKENS
from spanbook.storage.schema import literal

Table = Literal["runs", "model_calls", "tool_calls", "scores"]


class Metric(Struct, frozen=True):
    """A figure of which more is worse."""

    name: str
    table: Table
    # A rate is from 0 to 1. Anything else is a size, whose logarithm this is. Null where it is unknown.
    sql: str
    # The least rise in a rate that matters. A size has none.
    least_rise: float | None = None
    # The SQL of the classes that a rate is also watched by, such as those of errors. `of_class` chooses one.
    classes: str | None = None
    chosen: str | None = None
    # The other metrics that a change in this one can move.
    effects: frozenset[str] = frozenset()
    # For a numeric score: the values that 0 and 1 stand for.
    scale: tuple[float, float] | None = None

    @property
    def is_rate(self) -> bool:
        return self.least_rise is not None


# What nearly any fault can move.
OUTCOMES = frozenset(
    ("errors", "abnormal_stops", "findings", "verdicts", "score", "telemetry", "latency", "cost", "model_calls")
)
_TOKENS = frozenset({"prompt_tokens", "output_tokens", "cache_hits"})
_MODEL_TIME = OUTCOMES | {"model_latency"}


def _rate(event: str, known: str = "true") -> str:
    return f"CASE WHEN {known} THEN CASE WHEN {event} THEN 1 ELSE 0 END END"


def _size(value: str, known: str = "true") -> str:
    return f"CASE WHEN {known} AND {value} > 0 THEN ln({value}) END"


_IS_OVER = "stop_reason <> 'running'"
_IS_METERED = "ended AND metered_calls = billable_calls"
_WENT_WELL = "NOT failed AND attempts = 1"
# The tokens of a call that fell back say nothing of the model that it counts for.
_NO_FALLBACK = "first_model IS NULL AND first_route IS NULL"
_CACHE_MISSES = f"CASE WHEN {PROMPT_TOKENS} > 0 THEN 1 - cache_read / {PROMPT_TOKENS} END"
_LACKS = """CASE WHEN stop_reason = 'unknown' THEN 'an end' WHEN llm_errors > 0 THEN NULL
    WHEN llm_calls = 0 THEN 'model calls' WHEN metered_calls < billable_calls THEN 'usage'
    WHEN ended AND NOT complete THEN 'spans' WHEN tool_calls = 0 THEN 'tool calls' END"""
# A run that failed early lacks nothing, and would make the runs after an outage look as if they did.
_SHOWS_LACKS = f"{_IS_OVER} AND (llm_errors = 0 OR stop_reason = 'unknown')"

# The share of a tool's calls that gave one result. Only its classes are watched.
RESULTS = Metric(
    "tool_results",
    "tool_calls",
    _rate("true", "result_mark IS NOT NULL"),
    0.25,
    "result_mark",
    effects=OUTCOMES | _TOKENS,
)
FINDINGS = Metric("findings", "runs", _rate("len(codes) > 0", _IS_OVER), 0.05, "unnest(codes)", effects=OUTCOMES)
# One user's or customer's part of all spend. Its series is made from those of `cost`.
SPEND_SHARE = Metric("spend_share", "runs", "cost_nanos", 0.15, effects=OUTCOMES | _TOKENS)

# Causes come before their effects.
METRICS = (
    Metric(
        "model_errors", "model_calls", _rate(FAILED_AT_FIRST), 0.03, "error_type", effects=_MODEL_TIME | {"cache_hits"}
    ),
    Metric(
        "tool_errors",
        "tool_calls",
        _rate(FAILED_AT_FIRST, "NOT outcome_unknown"),
        0.05,
        "error_type",
        effects=OUTCOMES | _TOKENS | {"tool_latency"},
    ),
    RESULTS,
    Metric(
        "prompt_tokens",
        "runs",
        _size(f"{PROMPT_TOKENS} / nullif(metered_calls, 0)", _IS_METERED),
        effects=_MODEL_TIME | _TOKENS,
    ),
    Metric("cache_hits", "model_calls", f"CASE WHEN {_NO_FALLBACK} THEN {_CACHE_MISSES} END", 0.2, effects=_MODEL_TIME),
    Metric("cache_hits", "runs", _CACHE_MISSES, 0.2, effects=_MODEL_TIME),
    Metric("output_tokens", "model_calls", _size("output", f"metered AND {_NO_FALLBACK}"), effects=_MODEL_TIME),
    Metric("output_tokens", "runs", _size("output / nullif(metered_calls, 0)", _IS_METERED), effects=_MODEL_TIME),
    SPEND_SHARE,
    Metric("model_latency", "model_calls", _size("duration_ns", _WENT_WELL), effects=OUTCOMES),
    Metric("tool_latency", "tool_calls", _size("duration_ns", _WENT_WELL), effects=OUTCOMES),
    Metric("model_calls", "runs", _size("llm_calls", "ended"), effects=OUTCOMES | _TOKENS),
    Metric(
        "abnormal_stops",
        "runs",
        _rate("stop_reason NOT IN ('done', 'interrupted')", "stop_reason NOT IN ('running', 'unknown')"),
        0.03,
        "stop_reason",
        effects=OUTCOMES,
    ),
    Metric("errors", "runs", _rate("llm_errors + tool_errors > 0", _IS_OVER), 0.1, effects=OUTCOMES),
    Metric("telemetry", "runs", _rate(f"{_LACKS} IS NOT NULL", _SHOWS_LACKS), 0.15, _LACKS, effects=OUTCOMES | _TOKENS),
    Metric("cost", "runs", _size("cost_nanos", _IS_METERED), effects=OUTCOMES),
    Metric("latency", "runs", _size("duration_ns - coalesce(person_ns, 0)", "ended"), effects=OUTCOMES),
    FINDINGS,
    Metric("verdicts", "runs", _rate("verdict = 'fail'", "verdict IS NOT NULL"), 0.1, effects=OUTCOMES),
)
_ORDER = list(dict.fromkeys(metric.name for metric in METRICS))


def causal_rank(metric: Metric) -> int:
    """Rank a metric by how near to a cause it is, the nearest first."""
    return _ORDER.index(metric.name) if metric.name in _ORDER else len(_ORDER)


def of_class(metric: Metric, value: str | int) -> Metric:
    """Narrow a rate to the events of one class."""
    written = literal(value) if isinstance(value, str) else str(value)
    test = f"list_contains(codes, {written})" if metric is FINDINGS else f"{metric.classes} = {written}"
    return replace(metric, sql=f"({metric.sql}) * CASE WHEN {test} THEN 1 ELSE 0 END", classes=None, chosen=str(value))
