"""The fields and metrics of a run. Flags, parameters, filters, groupings, sorts and forms all come from these tables.

Every command loads this module, so it imports next to nothing.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from spanbook.model import attrs
from spanbook.model.records import STOP_REASONS, VERDICT_SCORE

if TYPE_CHECKING:
    from spanbook.analysis.run import Run

# How a missing value is printed, and so how it is asked for.
NO_VALUE = "-"


class Field(Struct, frozen=True):
    """A label that runs can be filtered, grouped and sorted by."""

    name: str
    about: str
    # The attribute that its column holds, which is then left out of `attributes`.
    attribute: str | None = None
    # Or how to work out its column from the run.
    read: "Callable[[Run], str | None] | None" = None
    # Other names that it answers to.
    aliases: tuple[str, ...] = ()
    # Its SQL, unless that is just the column with its name.
    expression: str | None = None
    # For a field of calls, and not of runs: their kind.
    call_kind: str | None = None
    # The column that has its value for the first attempt of a call that fell back. A filter matches that too.
    before_fallback: str | None = None
    choices: tuple[str, ...] = ()
    # Whether it says how a run went. A comparison offers no such flag, which would hide the change that it looks for.
    is_outcome: bool = False
    # Whether it is a flag and parameter of its own. Any field can be given to `--where`.
    is_flag: bool = True

    @property
    def sql(self) -> str:
        return self.expression or f'"{self.name}"'


class Predicate(Field, frozen=True):
    """A filter that is no label, since a run may match several of its values. `$value` is the one that was given."""

    # The condition of each choice, where there is no one `expression`.
    conditions: dict[str, str] = {}


class Metric(Struct, frozen=True):
    """A number that runs, sessions and groups can be sorted by. It is null where it is unknown."""

    name: str
    about: str
    sql: str
    # Where a group of `stats` or `usage` has it, as a path of JSON keys.
    key: str | None = None
    # The SQL that makes a session's figure from those of its runs.
    total: str = "sum({})"


# These hold for a run and for a call. The cache's counts are null only where there is no usage at all.
PROMPT_TOKENS = "(uncached_input + cache_read + cache_write)"
# Of a call: whether its first attempt failed, even if a retry then mended it.
FAILED_AT_FIRST = "(failed OR attempts > 1) AND NOT expected_failure"
ALL_TOKENS = "(coalesce(uncached_input, 0) + cache_read + cache_write + coalesce(output, 0))"

TELEMETRY_GAPS = {
    "incomplete": "NOT complete",
    "unmetered": "metered_calls < billable_calls",
    "dropped": "dropped > 0",
    "deleted": "detail <> 'kept'",
}
# What a run may have, and so which runs a figure that needs it rests on.
HAS_TESTS = {
    "end": "ended",
    "verdict": "verdict IS NOT NULL",
    "cost": "cost_nanos IS NOT NULL",
    "finding": "len(codes) > 0",
    "guard_hit": "guard_triggers > 0",
}
# A run's verdict, unless it is an evaluator's. Anyone else's comes first, so it is enough that there is one.
# A summary of format 1 has no `verdict_basis`, and gets one with its first new verdict.
GIVEN_VERDICT = f"""CASE WHEN verdict_basis IS NULL OR json_extract_string(verdict_basis, '$.own') IS NOT NULL
    OR run IN (SELECT run FROM scores WHERE name = '{VERDICT_SCORE}' AND evaluation IS NULL) THEN verdict END"""
_ABLATION_TESTS = {"yes": "pin IS NOT NULL", "no": "pin IS NULL"}
IS_EXPERIMENT = f"coalesce(environment, '') = '{attrs.EXPERIMENT_ENVIRONMENT}'"
NOT_EXPERIMENT = f"coalesce(environment, '') <> '{attrs.EXPERIMENT_ENVIRONMENT}'"
_EXPERIMENT_TESTS = {"yes": IS_EXPERIMENT, "no": NOT_EXPERIMENT}


def _choice(name: str, about: str, conditions: dict[str, str]) -> Predicate:
    return Predicate(name, about, choices=tuple(conditions), conditions=conditions, is_outcome=True)


def _ending_error(run: "Run") -> str | None:
    """Return the class of the run's own error or, if it failed without naming one, that of its last failure."""
    spans = [run.outcome.head]
    if run.outcome.stop_reason == "error":
        failed = (span for span in run.tree.spans if span.status == "error")
        spans += sorted(failed, key=lambda span: span.end_ns or 0, reverse=True)
    return next((str(kind) for span in spans if (kind := span.attributes.get(attrs.ERROR_TYPE))), None)


_FIELDS = (
    Field("name", "the run's name"),
    # Under `privacy = minimal`, a run's name is only its kind.
    Field("agent", "its name or, without one, its service", expression="coalesce(nullif(name, 'run'), service, name)"),
    Field("service", "the service that made it", attrs.SERVICE),
    Field("release", "that service's version", attrs.RELEASE),
    Field("environment", "where it was deployed", attrs.ENVIRONMENT),
    Field("project", "the project or folder that it worked in", attrs.PROJECT),
    Field("slice", "the kind of work that it declared", attrs.SLICE),
    Field("scenario", "the test case that it ran", attrs.SCENARIO),
    Field("session", "its conversation, or the id of a run that has none", attrs.SESSION),
    Field("task", "the task that it attempted", attrs.TASK),
    Field("user", "its user's id", attrs.USER),
    Field("pin", "the factors that an ablation put back", attrs.PIN, is_flag=False),
    Field(
        "model",
        "its main model; for usage, the model of each call",
        aliases=(attrs.REQUEST_MODEL,),
        expression="name",
        call_kind="llm",
        before_fallback="first_model",
    ),
    Field(
        "host",
        "the host that one of its model calls went to",
        expression="route",
        call_kind="llm",
        before_fallback="first_route",
    ),
    Field("provider", "the provider of one of its model calls, such as openai", call_kind="llm"),
    Field("tool", "a tool that it called", aliases=(attrs.TOOL_NAME,), expression="name", call_kind="tool"),
    Field("stop_reason", "how it stopped", aliases=(attrs.STOP_REASON,), choices=STOP_REASONS, is_outcome=True),
    Field(
        "verdict", "how it was judged", aliases=(attrs.VERDICT,), choices=("pass", "fail", NO_VALUE), is_outcome=True
    ),
    Field(
        "error",
        "the class of the error that ended it, such as TimeoutError",
        read=_ending_error,
        aliases=(attrs.ERROR_TYPE,),
        # A run that was stored before there was this column has its own error among its attributes.
        expression=f"""coalesce(error, json_extract_string(attributes, '$."{attrs.ERROR_TYPE}"'))""",
        is_outcome=True,
    ),
    Predicate(
        "finding",
        "the code of one of its findings, such as spinning",
        expression="list_contains(codes, $value)",
        is_outcome=True,
    ),
    Predicate(
        "search",
        "words that are all in its messages, tools, errors, labels or ids; double quotes make a phrase",
        is_outcome=True,
    ),
    Predicate("score", "a test of its latest score of a name, such as stars<3 or tone=polite", is_outcome=True),
    _choice("telemetry", "what its record lacks", TELEMETRY_GAPS),
    _choice("has", "what it has", HAS_TESTS),
    Predicate(
        "unjudged",
        "whether it lacks a verdict from a person or a program; an evaluator's does not count",
        conditions={"yes": f"({GIVEN_VERDICT}) IS NULL", "no": f"({GIVEN_VERDICT}) IS NOT NULL"},
        is_outcome=True,
        is_flag=False,
    ),
    _choice("ablation", "whether `diagnose --rerun` made it", _ABLATION_TESTS),
    _choice("experiment", "whether an experiment or a live replay made it", _EXPERIMENT_TESTS),
)
_METRICS = (
    Metric("start", "when it started; for a session, its latest run", "start_ns", total="max({})"),
    Metric("duration", "how long it took; for a group, the median", "duration_ns", "latency_ms.p50"),
    Metric("cost", "what it cost", "cost_nanos", "cost.usd"),
    Metric("tokens", "its input, cached or not, and output", ALL_TOKENS, "tokens"),
    Metric("prompt_tokens", "its input, cached or not", PROMPT_TOKENS, "tokens.prompt"),
    Metric("output_tokens", "its output, reasoning included", "output", "tokens.output"),
    Metric("context_peak", "its largest prompt, in tokens", "context_peak", "context_peak", "max({})"),
    Metric("llm_calls", "its model calls", "llm_calls", "llm_calls"),
    Metric("llm_errors", "those that failed", "llm_errors", "llm_errors"),
    Metric("tool_calls", "its tool calls", "tool_calls", "tool_calls"),
    Metric("tool_errors", "those that failed", "tool_errors", "tool_errors"),
    Metric("retries", "its attempts after the first", "(attempts - llm_calls - tool_calls - retrievals)", "retries"),
    Metric("steps", "its steps; for a group, the mean", "steps", "steps_per_run"),
    Metric("spans", "its spans", "spans", "spans"),
    Metric(
        "guard_triggers", "its guard hits; for a group, the runs with one", "guard_triggers", "guard_triggers.count"
    ),
    Metric("findings", "its findings; for a session, the runs with one", "len(codes)", total="count(nullif({}, 0))"),
    # It is 1 for each run. A bare 1 in ORDER BY would mean the first column.
    Metric("runs", "the runs of a session or group", "is_run::INT", "runs", "count(*)"),
)

FIELDS = {field.name: field for field in _FIELDS}
METRICS = {metric.name: metric for metric in _METRICS}
# Those that can be grouped and sorted by.
LABELS = {name: field for name, field in FIELDS.items() if not isinstance(field, Predicate)}
FLAGS = {name: field for name, field in FIELDS.items() if field.is_flag}
# Those whose columns are filled as this table says, and the attributes that some of those columns hold.
COLUMN_FIELDS = {name: field for name, field in FIELDS.items() if field.attribute or field.read}
LABEL_COLUMNS = {name: field.attribute for name, field in FIELDS.items() if field.attribute}
