"""The metrics of agents' work, each as SQL over one view. Labels are fixed here, and none is an id."""

from typing import Literal

from msgspec import Struct

from spanbook.analysis.fields import NOT_EXPERIMENT, PROMPT_TOKENS
from spanbook.model import attrs

# Senders choose the values of labels, so what is given out is bounded.
MAX_SERIES = 500
LABEL_LENGTH = 128
# Of one metric. Any more are OTHER_ERROR, so that errors cannot crowd out the other series.
MAX_ERROR_TYPES = 50
OTHER_ERROR = "_OTHER"
_NANO = 10**9
# The conventions' own bounds, doubled on until they cover calls of many minutes.
_CALL_SECONDS = tuple(round(0.01 * 2**power, 2) for power in range(18))
_RUN_SECONDS = (0.1, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400)
_TOKENS = tuple(4**power for power in range(14))
_CALLS = tuple(2**power for power in range(11))
_USD = (0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
_NOT_EXPERIMENT = {"runs": NOT_EXPERIMENT, "calls": "NOT experiment"}


class Rows(Struct, frozen=True):
    view: str
    condition: str
    # The SQL for each label. Null leaves the label out.
    labels: dict[str, str] = {}
    # More columns for the labels to use, as they would follow `SELECT *`.
    columns: str = ""

    def by(self, labels: dict[str, str]) -> "Rows":
        return Rows(self.view, self.condition, self.labels | labels, self.columns)

    @property
    def measured(self) -> str:
        """The condition, but without the runs and calls of experiments."""
        return f"{self.condition} AND {_NOT_EXPERIMENT.get(self.view, 'true')}"


class Instrument(Struct, frozen=True):
    name: str
    unit: str
    description: str
    rows: Rows
    # A whole number for each row, or null if it is unknown, and how many of that make the unit.
    value: str = "1"
    per_unit: int = 1
    # Only a histogram has these.
    bounds: tuple[float, ...] = ()
    is_gauge: bool = False

    @property
    def kind(self) -> Literal["counter", "gauge", "histogram"]:
        return "histogram" if self.bounds else "gauge" if self.is_gauge else "counter"


SERVICE_LABELS = {"service.name": "service", "service.version": "release", "deployment.environment.name": "environment"}
_SERVICE = {"service.name": "service"}
_FAILED = {
    attrs.ERROR_TYPE: f"CASE WHEN failed AND NOT expected_failure THEN coalesce(error_type, '{OTHER_ERROR}') END"
}
_STOP_REASON = {"spanbook.stop_reason": "stop_reason"}
# A run that went quiet may yet end, and would then be counted a second time.
_STOPPED = Rows("runs", "stop_reason NOT IN ('running', 'unknown')", SERVICE_LABELS)
_ENDED = Rows("runs", "ended AND stop_reason <> 'running'", SERVICE_LABELS)
# A call counts as soon as it ends, so that a run that never stops still shows what it spends.
_MODEL = Rows(
    "calls",
    "kind = 'llm' AND duration_ns IS NOT NULL",
    _SERVICE | {"gen_ai.provider.name": "provider", "gen_ai.response.model": "name", "server.address": "route"},
)
_UNSEEN = {"spanbook.tool.outcome": "CASE WHEN outcome_unknown THEN 'unknown' END"}
_TOOL = Rows(
    "calls", "kind = 'tool' AND duration_ns IS NOT NULL", _SERVICE | {"gen_ai.tool.name": "name"} | _FAILED | _UNSEEN
)
_FINDINGS = Rows("runs", _STOPPED.condition, SERVICE_LABELS | {"spanbook.finding": "code"}, ", unnest(codes) AS code")
_UNLINKED = Rows("logs", "trace_id = ''", {"service.name": f"""json_extract_string(resource, '$."{attrs.SERVICE}"')"""})
_INFERENCE = "gen_ai.client.inference"


def _tokens(name: str, description: str, value: str) -> Instrument:
    return Instrument(f"{_INFERENCE}.usage.{name}", "{token}", description, _MODEL, value)


def _seconds(name: str, description: str, rows: Rows, value: str, bounds: tuple[float, ...]) -> Instrument:
    return Instrument(name, "s", description, rows, value, _NANO, bounds)


INSTRUMENTS = (
    _seconds(f"{_INFERENCE}.duration", "Model calls", _MODEL.by(_FAILED), "duration_ns", _CALL_SECONDS),
    _seconds(f"{_INFERENCE}.time_to_first_chunk", "Time to first content", _MODEL, "ttft_ns", _CALL_SECONDS),
    _tokens("input_tokens", "Prompt tokens, cached ones included", PROMPT_TOKENS),
    _tokens("cache_read.input_tokens", "Prompt tokens read from a cache", "cache_read"),
    _tokens("cache_write.input_tokens", "Prompt tokens written to a cache", "cache_write"),
    _tokens("output_tokens", "Output tokens, reasoning included", "output"),
    _tokens("reasoning.output_tokens", "Reasoning tokens", "reasoning"),
    Instrument(f"{_INFERENCE}.operation.input_tokens", "{token}", "Prompt sizes", _MODEL, PROMPT_TOKENS, 1, _TOKENS),
    Instrument(f"{_INFERENCE}.operation.output_tokens", "{token}", "Output sizes", _MODEL, "output", 1, _TOKENS),
    _seconds("gen_ai.execute_tool.duration", "Tool calls", _TOOL, "duration_ns", _CALL_SECONDS),
    _seconds("gen_ai.invoke_agent.duration", "Runs that ended", _ENDED, "duration_ns", _RUN_SECONDS),
    Instrument("gen_ai.invoke_agent.inference_calls", "{call}", "Model calls in a run", _ENDED, "llm_calls", 1, _CALLS),
    Instrument("gen_ai.invoke_agent.tool_calls", "{call}", "Tool calls in a run", _ENDED, "tool_calls", 1, _CALLS),
    Instrument("spanbook.cost", "USD", "Cost of model calls, estimates included", _MODEL, "cost_nanos", _NANO),
    Instrument(
        "spanbook.estimated_cost", "USD", "The part of cost that is estimated", _MODEL, "estimated_nanos", _NANO
    ),
    Instrument(
        "spanbook.unmetered_calls",
        "{call}",
        "Model calls that succeeded but whose usage is not wholly known",
        _MODEL,
        "CASE WHEN NOT failed AND NOT metered THEN 1 ELSE 0 END",
    ),
    Instrument("spanbook.run.cost", "USD", "Cost of a run", _ENDED, "cost_nanos", _NANO, _USD),
    Instrument("spanbook.runs", "{run}", "Runs that have stopped", _STOPPED.by(_STOP_REASON)),
    Instrument("spanbook.findings", "{run}", "Stopped runs that have a finding", _FINDINGS),
    Instrument(
        "spanbook.weighted_runs",
        "{run}",
        "Stopped runs, with an estimate of those that their senders sampled out and that no other metric counts",
        _STOPPED,
        "round(weight * 1000)::HUGEINT",
        1000,
    ),
    Instrument(
        "spanbook.weighted_cost",
        "USD",
        "Cost of stopped runs, with an estimate for those that their senders sampled out",
        _STOPPED,
        "round(weight * cost_nanos)::HUGEINT",
        _NANO,
    ),
    Instrument(
        "spanbook.unended_runs",
        "{run}",
        "Stored runs that are going, or went quiet with no end",
        Rows("runs", "stop_reason IN ('running', 'unknown')", SERVICE_LABELS | _STOP_REASON),
        is_gauge=True,
    ),
    Instrument(
        "spanbook.verdicts",
        "{run}",
        "Runs that were judged",
        Rows("runs", "verdict IS NOT NULL", SERVICE_LABELS | {"spanbook.verdict": "verdict"}),
    ),
    Instrument(
        "spanbook.incomplete_runs",
        "{run}",
        "Stopped runs whose telemetry is not whole",
        _STOPPED,
        "CASE WHEN complete THEN 0 ELSE 1 END",
    ),
    Instrument(
        "spanbook.sender_drops", "{item}", "Attributes, events and records lost at the source", _STOPPED, "dropped"
    ),
    Instrument("spanbook.unlinked_logs", "{record}", "Logs made outside any span", _UNLINKED),
)
