"""What a task or objective can put a limit on."""

from collections.abc import Callable
from functools import partial

from msgspec import Struct

from spanbook.features.shared.figures import ratio
from spanbook.features.shared.metrics import RunGroup
from spanbook.features.shared.scores import MOST_LABELS, score_named
from spanbook.model.wording import counted

# A value, and the number of runs that it rests on.
Reading = tuple[float | None, int]

# A cost or a count of tokens is only a lower bound while calls lack their usage.
USAGE_NEEDED = 0.9
_QUIET_STOPS = ("done", "interrupted", "running", "unknown")


class Measure(Struct, frozen=True):
    of: Callable[[RunGroup], Reading]
    # Whether more is better, so that a limit on it is a minimum.
    is_floor: bool = False
    is_rate: bool = False
    # Whether it is fine for many runs to have no value.
    is_partial: bool = False
    # It has no value over fewer runs.
    least_runs: int = 1
    # What was not seen, if that could move the value.
    blind_spot: Callable[[RunGroup], "BlindSpot | None"] = lambda group: None


class BlindSpot(Struct, frozen=True):
    """What a measure could not see, and between which values it would lie if it had."""

    what: str
    lowest: float
    highest: float


def _unseen_tools(group: RunGroup) -> BlindSpot | None:
    if runs := group.runs_with_untraced_tools:
        return BlindSpot(f"tools ran without spans in {counted(runs, 'run')}", 0, 1)
    errors, unknown, calls = group.tool_errors, group.tool_unknown, group.tool_calls
    if not unknown:
        return None
    what = f"the outcome of {unknown:,} of {counted(calls, 'tool call')} was not seen"
    return BlindSpot(what, errors / calls, (errors + unknown) / calls)


def _metered(value: float | None, group: RunGroup) -> Reading:
    coverage = group.tokens.coverage
    is_known = coverage is None or coverage >= USAGE_NEEDED
    return value if is_known else None, max(group.metered_runs, group.priced_runs)


def _cost_per_success(group: RunGroup) -> Reading:
    success = group.success
    value = float("inf") if success.judged and not success.passed else group.cost_per_success_usd
    return _metered(value, group)[0], success.judged


def _abnormal_stops(group: RunGroup) -> Reading:
    reasons = group.stop_reasons
    over = group.runs - reasons.get("running", 0) - reasons.get("unknown", 0)
    return ratio(sum(count for reason, count in reasons.items() if reason not in _QUIET_STOPS), over), over


def score_in(metric: str) -> tuple[str, str | None] | None:
    """Return the name and label in `score:NAME` or `score:NAME=LABEL`, or None for any other metric."""
    if (text := score_named(metric)) is None:
        return None
    name, equals, label = map(str.strip, text.partition("="))
    return name, label if equals else None


def measure_named(metric: str) -> Measure | None:
    if (score := score_in(metric)) is None:
        return MEASURES.get(metric)
    return Measure(partial(_score, *score), is_rate=score[1] is not None, is_partial=True)


def _score(name: str, label: str | None, group: RunGroup) -> Reading:
    """Read a score's mean, or the share of the scored runs that have a label."""
    if (summary := group.scores.get(name)) is None:
        return None, 0
    if label is None:
        return summary.mean, summary.numbers or summary.n
    count = sum(runs for each, runs in summary.labels.items() if each.lower() == label.lower())
    # A summary has only the commonest labels.
    is_known = summary.labels and (count or len(summary.labels) < MOST_LABELS)
    return count / summary.n if is_known else None, summary.n


MEASURES = {
    "success_rate": Measure(lambda g: (g.success.rate, g.success.judged), is_floor=True, is_rate=True, is_partial=True),
    "abnormal_stop_rate": Measure(_abnormal_stops, is_rate=True),
    "latency_p50_ms": Measure(lambda g: (g.latency_ms.p50, g.latency_ms.n)),
    "latency_p95_ms": Measure(lambda g: (g.latency_ms.p95, g.latency_ms.n)),
    "latency_p99_ms": Measure(lambda g: (g.latency_ms.p99, g.latency_ms.n), least_runs=100),
    "active_latency_p50_ms": Measure(lambda g: (g.active_latency_ms.p50, g.active_latency_ms.n)),
    "active_latency_p95_ms": Measure(lambda g: (g.active_latency_ms.p95, g.active_latency_ms.n)),
    "model_ms_per_run": Measure(lambda g: (g.time_split_ms.model, g.time_split_ms.n)),
    "tool_ms_per_run": Measure(lambda g: (g.time_split_ms.tools, g.time_split_ms.n)),
    "waiting_ms_per_run": Measure(lambda g: (g.time_split_ms.waiting, g.time_split_ms.n)),
    "cost_per_success_usd": Measure(_cost_per_success, is_partial=True),
    "cost_per_run_usd": Measure(lambda g: _metered(g.cost_per_run_usd, g)),
    "tokens_per_run": Measure(lambda g: _metered(g.tokens_per_run, g)),
    "input_tokens_per_call": Measure(lambda g: _metered(ratio(g.tokens.prompt, g.metered_calls), g)),
    "output_tokens_per_call": Measure(lambda g: _metered(ratio(g.tokens.output, g.metered_calls), g)),
    "cache_hit_rate": Measure(lambda g: _metered(g.tokens.cache_hit_rate, g), is_floor=True, is_rate=True),
    "model_calls_per_run": Measure(lambda g: (ratio(g.llm_calls or None, g.runs), g.runs)),
    "tool_error_rate": Measure(lambda g: (g.tool_final_failures.rate, g.runs), is_rate=True, blind_spot=_unseen_tools),
    "retry_amplification": Measure(lambda g: (g.retry_amplification, g.runs)),
    # For each retry, so that a release that never had to retry cannot pass.
    "calls_between_attempts": Measure(lambda g: (ratio(g.redone_calls, g.retries), g.runs)),
    "broken_traces": Measure(lambda g: (g.broken_traces, g.runs)),
    "completeness": Measure(lambda g: (g.completeness.rate, g.runs), is_floor=True, is_rate=True),
}
