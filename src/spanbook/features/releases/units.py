"""The compared figures in their units and in words. It loads no numpy, so that views can use it."""

from typing import Literal

from msgspec import Struct

from spanbook.model import wording
from spanbook.model.records import MILLISECOND, NANOS_PER_DOLLAR

Unit = Literal["time", "money", "count", "share", "ratio"]


class Figure(Struct, frozen=True):
    title: str
    unit: Unit

    def stated(self, stored: float) -> float:
        """Convert from the store's units to those of results."""
        return round(stored / {"time": MILLISECOND, "money": NANOS_PER_DOLLAR}.get(self.unit, 1), 9) + 0.0

    def words(self, value: float) -> str:
        match self.unit:
            case "time":
                return wording.duration(value * MILLISECOND)
            case "money":
                return wording.dollars(value)
            case "share":
                # Never rounded to all or nothing.
                shown = min(max(value, 0.001), 0.999) if 0 < value < 1 else value
                return f"{shown:.1%}".replace(".0%", "%")
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    def change_words(self, change: float) -> str:
        return f"{round(change * 100):+,d}" + (" points" if self.unit == "share" else "%")


# For writing any share.
SHARE = Figure("share", "share")

METRICS = {
    "success": Figure("success", "share"),
    "abnormal_stops": Figure("abnormal stops", "share"),
    "latency": Figure("latency", "time"),
    "active_latency": Figure("active latency", "time"),
    "cost": Figure("cost per run", "money"),
    "steps": Figure("steps", "count"),
    "retry_amplification": Figure("retry amplification", "count"),
    "model_errors": Figure("failed model calls", "share"),
    "tool_errors": Figure("failed tool calls", "share"),
}
# How runs ended, which no recomputing of their times and tokens can change.
OUTCOMES = ("success", "abnormal_stops")
# The share of a run's calls that failed for good. These are reported only if they moved.
CALL_FAILURES = ("model_errors", "tool_errors")
# What the metrics are made of. Each comes after those that it may merely follow.
DRIVERS = {
    "model_calls": Figure("model calls per run", "count"),
    "tool_calls": Figure("tool and retrieval calls per run", "count"),
    "output": Figure("output tokens per model call", "count"),
    "input": Figure("input tokens per model call", "count"),
    "cache_miss": Figure("input not read from the cache", "share"),
    "model_speed": Figure("time per model call", "time"),
    "price": Figure("the price of a token", "ratio"),
    "tool_speed": Figure("tool time per call", "time"),
    "queue": Figure("queue wait per run", "time"),
    "person": Figure("waiting for a person per run", "time"),
    "gap": Figure("time in no span, per call", "time"),
    "retry_rate": Figure("retries per call", "count"),
    "redone": Figure("model and retrieval calls between two attempts", "count"),
    "back_off": Figure("back-off per retry", "time"),
    "retry_depth": Figure("retries per run that retried", "count"),
    "retry_time": Figure("time lost per retry", "time"),
}


def figure_of(metric: str) -> Figure:
    """Return the figure of one of METRICS, or of `score:NAME`."""
    return METRICS.get(metric) or Figure(metric, "count")


def stated(metric: str, measured: float) -> float:
    """Convert a measured figure for a result. Success is measured as failure, so that more is always worse."""
    return METRICS[metric].stated(1 - measured if metric == "success" else measured)
