"""The span, log and score records, which every source yields and the journal and the store hold."""

from math import isfinite
from typing import Any, Literal, get_args

from msgspec import Struct

Attributes = dict[str, Any]

Kind = Literal[
    "run",
    "agent",
    "step",
    "llm",
    "tool",
    "retrieval",
    "guard",
    "approval",
    "verifier",
    "hook",
    "wait",
    "other",
]
KINDS: frozenset[str] = frozenset(get_args(Kind))
CALL_KINDS = frozenset({"llm", "tool", "retrieval"})
AGENT_KINDS = frozenset({"run", "agent"})

StopReason = Literal["done", "error", "interrupted", "aborted", "max_steps", "no_progress", "budget_exhausted"]
# The last three are concluded from the evidence, so a program does not state them.
STOP_REASONS: tuple[str, ...] = (*get_args(StopReason), "crashed", "running", "unknown")

ErrorClass = Literal["transport", "business", "permission", "system"]

# The scope of records made through Spanbook's SDK, whose attributes the user chose to set.
OWN_SCOPE = "spanbook"

MILLISECOND = 1_000_000
SECOND = 1_000_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
# Money is counted in whole billionths of a US dollar.
NANOS_PER_DOLLAR = 1_000_000_000
# The year 2200. Times and the durations between them then fit the store's 64-bit columns.
LATEST_TIME_NS = 7_258_118_400 * SECOND
# A source without times, such as a chat transcript, gives its spans positions below this. They only order the spans.
EARLIEST_TIME_NS = 10 * MILLISECOND
# Later than any time that is stored: when an open span ends, or a moment by which every run is over.
END_OF_TIME_NS = 2**63


class Event(Struct, omit_defaults=True, gc=False):
    name: str
    time_ns: int
    attributes: Attributes = {}


class Link(Struct, frozen=True, gc=False):
    trace_id: str
    span_id: str


class Span(Struct, tag="span", omit_defaults=True, gc=False):
    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    kind: str
    start_ns: int
    attributes: Attributes
    end_ns: int | None = None
    status: str = "ok"
    message: str = ""
    events: tuple[Event, ...] = ()
    links: tuple[Link, ...] = ()
    resource: Attributes = {}
    scope: str = ""
    origin: str = ""
    # Empty means the trace id. A source sets it to group several traces into one run.
    run: str = ""
    remote_parent: bool = False
    # A later revision of a span replaces the earlier ones.
    revision: int = 0
    # Attributes, events or records that the sender says it lost.
    dropped: int = 0
    # How coarse the source's times are.
    resolution_ns: int = 0
    # For an open span: the journal writer that may still end it, and whether that writer died.
    writer: str = ""
    abandoned: bool = False


class Log(Struct, tag="log", omit_defaults=True, gc=False):
    time_ns: int
    level: str
    event: str
    attributes: Attributes = {}
    trace_id: str = ""
    span_id: str = ""
    # Free text before redaction; its fingerprint after it.
    body: Any = None
    resource: Attributes = {}
    scope: str = ""
    origin: str = ""
    run: str = ""


class Evaluation(Struct, frozen=True, omit_defaults=True, gc=False):
    """How an evaluator came by a score, or why it gave none."""

    version: str
    # How many spans the run had. One that has grown is evaluated again.
    spans: int = 0
    # None if the evaluator called a model at an unknown price.
    cost_nanos: int | None = None
    # At most one of these is set, and the score then has no value or label. Neither quotes the run.
    error: str | None = None
    unknown: str | None = None
    # The fingerprint of a judge's reason or an error's message, which are content.
    reason: str | None = None


class Score(Struct, tag="score", omit_defaults=True, gc=False):
    run: str
    name: str
    time_ns: int
    value: float | None = None
    label: str | None = None
    span_id: str = ""
    # A person, or else the service or interface that gave it.
    author: str | None = None
    # Set on a withdrawal, which has no value: the time of the score of this run and name that it takes back.
    withdraws: int | None = None
    # Set if an evaluator gave it, whose name is then the author.
    evaluation: Evaluation | None = None
    # The fingerprint of a comment, which is content.
    comment: str | None = None

    @property
    def has_value(self) -> bool:
        return self.value is not None or self.label is not None


Record = Span | Log | Score

# The score that judges a run; its label is `pass` or `fail`.
VERDICT_SCORE = "verdict"
# The score that holds a reviewer's note. One written at the same time as another is `note 2`.
NOTE_SCORE = "note"
# The score that a source leaves on a run in place of a span that it could not read; its label says why.
UNREADABLE_SCORE = "spanbook.unreadable"

LOG_LEVELS = ("TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL")
_LEVEL_ALIASES = {"WARNING": "WARN", "CRITICAL": "FATAL", "ERR": "ERROR"}
_VERDICT_WORDS = dict.fromkeys(("pass", "passed", "true", "1", "1.0"), "pass") | dict.fromkeys(
    ("fail", "failed", "false", "0", "0.0"), "fail"
)


def run_of(record: Record) -> str:
    """The run that a record belongs to. It is empty for a log made outside any span."""
    return record.run if isinstance(record, Score) else record.run or record.trace_id


def is_dated(time_ns: int) -> bool:
    """Whether this is a time, and not a position in a source that has no times."""
    return time_ns >= EARLIEST_TIME_NS


def elapsed_ns(start_ns: int, end_ns: int | None) -> int | None:
    """The time from a start to an end, or None if there is no end or the source has no times."""
    return end_ns - start_ns if end_ns is not None and (is_dated(start_ns) or is_dated(end_ns)) else None


def log_level(word: object) -> str | None:
    level = str(word).upper()
    return level if level in LOG_LEVELS else _LEVEL_ALIASES.get(level)


def severity_level(number: int, text: str = "") -> str:
    """The log level for an OpenTelemetry severity number, of which each level has four, or else for the text."""
    return LOG_LEVELS[(number - 1) // 4] if 1 <= number <= 24 else log_level(text) or "INFO"


def severity_number(level: str) -> int:
    return LOG_LEVELS.index(level) * 4 + 1


def verdict_of(value: object) -> str | None:
    """`pass`, `fail`, or None for a value that says neither."""
    return None if value is None else _VERDICT_WORDS.get(str(value).strip().lower())


def make_score(run: str, name: str, value: bool | float | str, time_ns: int) -> Score:
    """Build a score: a number becomes its value, and a word its label."""
    if name == VERDICT_SCORE:
        verdict = verdict_of(value)
        if verdict is None:
            raise ValueError(f"a verdict is pass or fail, not {value!r}")
        return Score(run, name, time_ns, float(verdict == "pass"), verdict)
    if isinstance(value, str):
        return Score(run, name, time_ns, label=value)
    if not isfinite(number := float(value)):
        raise ValueError(f"a score must be a finite number, not {value}")
    return Score(run, name, time_ns, number)
