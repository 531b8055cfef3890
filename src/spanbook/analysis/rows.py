"""The rows of the `runs` and `calls` tables. docs/store.md describes each column."""

from msgspec import Struct

from spanbook.analysis.findings.finding import Finding
from spanbook.analysis.integrity import Problem
from spanbook.model import attrs
from spanbook.model.records import Attributes
from spanbook.pricing.charges import Charge
from spanbook.pricing.usage import Usage

# The attributes that say which prompt a call used.
PROMPT_MARKS = ("gen_ai.prompt.version", attrs.SYSTEM_INSTRUCTIONS, attrs.TOOL_DEFINITIONS)


class Spend(Struct, kw_only=True, omit_defaults=True, gc=False):
    """The token and cost columns that runs and calls share. Each is null where nothing is known."""

    uncached_input: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    cache_write_1h: int | None = None
    output: int | None = None
    reasoning: int | None = None
    wasted_tokens: int = 0
    cost_nanos: int | None = None
    estimated_nanos: int = 0
    saved_nanos: int = 0
    # Signs that the run lost records, among which may have been calls. Each of its calls repeats the number.
    gaps: int = 0


class CallRow(Spend, omit_defaults=True, gc=False):
    run: str
    span_id: str
    kind: str
    name: str
    start_ns: int
    duration_ns: int | None
    attempts: int = 1
    failed: bool = False
    expected_failure: bool = False
    # For a tool: whether its failure was read from its result, and whether nothing shows if it failed or not.
    failure_inferred: bool = False
    outcome_unknown: bool = False
    helper: bool = False
    # Whether its counts are only a lower bound.
    at_least: bool = False
    # False for a request that the provider refused, which has no usage to miss.
    billable: bool = True
    # Whether the usage of its last attempt is wholly known.
    metered: bool = False
    # Whether it was made between two attempts of another call.
    redone: bool = False
    # Its run's, so that the commonest grouping needs no join.
    release: str | None = None
    service: str | None = None
    # Whether its run is an experiment's, so that the exported metrics need no join either.
    experiment: bool = False
    provider: str | None = None
    route: str | None = None
    ttft_ns: int | None = None
    ttfb_ns: int | None = None
    # From the first token to the last.
    generation_ns: int | None = None
    price_version: str | None = None
    reported_nanos: int | None = None
    charges: tuple[Charge, ...] = ()
    key: int | None = None
    # False for a copy of a call that another run owns. Of two copies, the lower rank owns the call.
    counted: bool = True
    rank: int = 0
    nearness: int = 0
    # The HTTP status or class of its error or, if a retry mended it, of its last failed attempt.
    error_type: str | None = None
    # Ten bits of the fingerprint of a tool's result: enough to see one result take over, and too few to identify it.
    result_mark: int | None = None
    # Whether its result may be empty without the mark for that, since an older release fingerprinted it.
    emptiness_unknown: bool = False

    @property
    def last_usage(self) -> Usage | None:
        return self.charges[-1].usage if self.charges else None

    # If it fell back to another model: the one that it asked first, and that one's host.
    first_model: str | None = None
    first_route: str | None = None
    # Whether LangChain described it without a response id.
    is_langchain_stream: bool = False


class VerdictBasis(Struct, omit_defaults=True, gc=False):
    """What a score needs to know of a run's spans."""

    head: str
    # The verdict that the spans give, and whether it is another service's.
    own: str | None = None
    is_own_foreign: bool = False
    # Whether any span is a callee's or another service's, and those of them that a verdict was given in.
    is_mixed: bool = False
    callees: list[str] = []
    foreign: list[str] = []


class RunRow(Spend, omit_defaults=True, gc=False):
    run: str
    # False for a trace with no agent work of its own.
    is_run: bool
    name: str
    start_ns: int
    stop_reason: str
    # Whether the run's end was recorded. If not, its duration is a lower bound.
    ended: bool
    duration_ns: int | None
    origin: str = ""
    service: str | None = None
    release: str | None = None
    environment: str | None = None
    session: str | None = None
    user: str | None = None
    slice: str | None = None
    scenario: str | None = None
    task: str | None = None
    project: str | None = None
    # The factors that an ablation put back. Such a run stays out of the metrics.
    pin: str | None = None
    # The model with the most tokens and, if there are several, all of them, one to a line.
    model: str | None = None
    models: str | None = None
    # A checksum of the versions, system texts and tools of its prompts.
    prompt_id: str | None = None
    verdict: str | None = None
    # The class of the error that ended it.
    error: str | None = None
    spans: int = 0
    steps: int = 0
    llm_calls: int = 0
    llm_errors: int = 0
    # Coverage is the calls with whole usage over those that could have been billed.
    billable_calls: int = 0
    metered_calls: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    tool_first_errors: int = 0
    # Tool calls of which nothing shows whether they failed. They are in neither count of errors.
    tool_unknown: int = 0
    expected_failures: int = 0
    orphan_tool_calls: int = 0
    retrievals: int = 0
    attempts: int = 0
    operations: int = 0
    guards: int = 0
    guard_triggers: int = 0
    approvals: int = 0
    denials: int = 0
    helper_calls: int = 0
    compactions: int = 0
    context_peak: int | None = None
    # The size of its first prompt, which no history has grown yet.
    first_prompt: int | None = None
    # The same in bytes, as its system text and tools, and the rest.
    system_bytes: int | None = None
    context_bytes: int | None = None
    # The fees of tools and retrievals, without those of retries.
    fee_nanos: int = 0
    model_ns: int | None = None
    tools_ns: int | None = None
    waiting_ns: int | None = None
    person_ns: int | None = None
    unexplained_ns: int | None = None
    critical_path_ns: int | None = None
    path_inferred: bool = False
    # Why the six figures above are null, if they are.
    timing_withheld: str | None = None
    # What retries added: failed attempts, and all that came between two attempts. Each is part of a figure above.
    redone_calls: int = 0
    redone_llm_calls: int = 0
    retry_prompt: int = 0
    retry_cache_read: int = 0
    retry_output: int = 0
    retry_nanos: int = 0
    retry_ns: int = 0
    retry_model_ns: int = 0
    retry_tools_ns: int = 0
    retry_waiting_ns: int = 0
    retry_person_ns: int = 0
    # Calls whose last `retry` event states no delay, and their time after it: a back-off and an attempt in one.
    blurred_model_calls: int = 0
    blurred_model_ns: int = 0
    blurred_tool_calls: int = 0
    blurred_tool_ns: int = 0
    # What the senders say that they lost.
    dropped: int = 0
    # Whether the telemetry is whole: an end, no problem, nothing dropped, and usage on every model call.
    complete: bool = True
    # `kept`; `bare` if its sender sampled it out; or why its spans were deleted: `head`, `tail` or `age`.
    detail: str = "kept"
    # Spans that arrived after that.
    late_spans: int = 0
    # How many runs it stands for, if the sender kept only a sample.
    weight: float = 1.0
    codes: list[str] = []
    findings: list[Finding] = []
    # What kept a check from being made, where no other column shows it: a gap, or the code of a detector that failed.
    unchecked: list[str] = []
    problems: list[Problem] = []
    # Those of the run's own span and its resource that have no column.
    attributes: Attributes = {}
    # Whether spans are stored that this summary does not count yet. The store sets it when the row is read.
    behind: bool = False
    # When the summary changes if nothing more arrives.
    review_ns: int | None = None
    verdict_basis: VerdictBasis | None = None
    # What it did, in the form that `actions.py` gives. Null if that is not known.
    actions: str | None = None
    action_arguments: str | None = None
    request_hash: str | None = None
    # Tool calls with the name and the arguments of an earlier one.
    repeated_calls: int = 0
    # What it spent needlessly, in the form that `waste/items.py` gives. Null if that was not measured.
    waste: str | None = None
