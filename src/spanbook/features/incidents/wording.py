"""The sentences about incidents that the terminal, the page and alerts share."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from spanbook.analysis.fields import FLAGS
from spanbook.features.incidents.results import CLASSES, Incident, MetricChange
from spanbook.features.shared.formatting import percent, score
from spanbook.model.wording import counted, dollars, duration

if TYPE_CHECKING:
    from spanbook.features.incidents.detection import Signal

# What rose, by metric, and the same for one of its classes.
_RISES = {
    "model_errors": "failed model calls",
    "tool_errors": "failed tool calls",
    "prompt_tokens": "the typical prompt",
    "output_tokens": "the typical answer",
    "spend_share": "the share of spend",
    "model_latency": "the time of a typical model call",
    "tool_latency": "the time of a typical tool call",
    "model_calls": "the model calls of a typical run",
    "abnormal_stops": "abnormal stops",
    "errors": "runs with a failed call",
    "telemetry": "runs that lack an end, usage, spans or a kind of call",
    "cost": "the cost of a typical run",
    "latency": "the time of a typical run",
    "findings": "runs with a finding",
    "verdicts": "failed verdicts",
}
_OF_CLASS = {
    "model_errors": "model calls that failed with {}",
    "tool_errors": "tool calls that failed with {}",
    "abnormal_stops": "runs that stopped with {}",
    "telemetry": "runs that lack {}",
    "findings": "runs with the finding {}",
}
# For each size: how many of its stored units make one of the JSON's, and how that is written.
_MILLISECONDS: tuple[float, Callable[[float], str]] = 1e6, lambda value: duration(value * 1e6)
_TOKENS: tuple[float, Callable[[float], str]] = 1, lambda value: f"{value:,.0f} tokens"
_UNITS: dict[str, tuple[float, Callable[[float], str]]] = {
    **dict.fromkeys(("latency", "model_latency", "tool_latency"), _MILLISECONDS),
    **dict.fromkeys(("prompt_tokens", "output_tokens"), _TOKENS),
    "cost": (1e9, dollars),
    "model_calls": (1, "{:.1f}".format),
}


def change(signal: "Signal", levels: tuple[float, float], *, is_empty: bool) -> MetricChange:
    """Put a signal in the metric's own units and in words. `levels` are the usual one and that during it."""
    metric, name = signal.metric, signal.metric.name
    usual, during = levels
    subject = _RISES.get(name, name)
    written: Callable[[float], str] = percent
    if name in _UNITS:
        unit, written = _UNITS[name]
        usual, during = math.exp(usual) / unit, math.exp(during) / unit
    elif name == "cache_hits":
        subject, usual, during = "cache hits", max(0, 1 - usual), 1 - during
    elif name == "tool_results":
        subject = "empty results" if is_empty else "calls with one and the same result"
    elif metric.scale and metric.chosen:
        best, worst = metric.scale
        name, subject = f"score:{metric.chosen}", f"the score {metric.chosen}"
        usual, during = (best + each * (worst - best) for each in (usual, during))
        written = percent if "=" in metric.chosen else score
    elif name in _OF_CLASS and metric.chosen:
        subject = _OF_CLASS[name].format(metric.chosen)
    moved = f"{subject} {'rose' if during > usual else 'fell'} from {written(usual)} to {written(during)}"
    return MetricChange(name, moved, float(f"{usual:.4g}"), float(f"{during:.4g}"))


def summary(lead: MetricChange, where: Mapping[str, str]) -> str:
    unsaid = {name: value for name, value in where.items() if name not in CLASSES or value not in lead.summary}
    places = ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in unsaid.items())
    return _sentence(f"{lead.summary} ({places})" if places else lead.summary)


def effects(incident: Incident) -> str:
    return " ".join(_sentence(each.summary) for each in incident.changes[1:])


def extent(incident: Incident) -> str:
    cost = "whose cost is unknown" if incident.cost_usd is None else f"which cost {dollars(incident.cost_usd)}"
    extra = f", about {dollars(extra)} more than usual" if (extra := incident.extra_usd or 0) > 0 else ""
    text = f"{counted(incident.runs, 'run')}{'' if incident.end else ' so far'}, {cost}{extra}."
    if whole := incident.weighted:
        spend = "" if whole.cost_usd is None else f" and {dollars(whole.cost_usd)}"
        text += f" Those are a sample, of about {counted(whole.runs, 'run')}{spend}."
    if incident.share is None:
        return text
    return f"{text} This {next(iter(incident.where))} accounts for {percent(incident.share)} of the change."


def filters(incident: Incident) -> list[tuple[str, str]]:
    """List the parameters that select the culprit's runs. A call's error is not its run's, so it is left out."""
    named = [(name, value) for name, value in incident.where.items() if name != "error"]
    attributes = [("where", f"{name}={value}") for name, value in named if name not in FLAGS]
    return [(name, value) for name, value in named if name in FLAGS] + attributes[:1]


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def silence(runs: int, expected: float, *, is_over: bool) -> MetricChange:
    came = f"{'no runs' if not runs else f'only {runs:,} runs' if runs > 1 else 'only 1 run'}"
    moved = f"{came} {'came' if is_over else 'have come'}, where about {expected:,.0f} were to be expected"
    return MetricChange("traffic", moved, round(expected), runs)
