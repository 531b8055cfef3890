"""A run and its priced calls as table rows."""

from collections import Counter

from spanbook.analysis.calls import Call
from spanbook.analysis.findings.catalog import detect
from spanbook.analysis.findings.finding import Evidence
from spanbook.analysis.requests import decision_of, find_orphans, is_refusal, is_trigger
from spanbook.analysis.rows import CallRow, RunRow, Spend
from spanbook.analysis.run import Run
from spanbook.analysis.tree import NO_PARENT
from spanbook.metering.pricer import Price, Pricer
from spanbook.metering.usage import Usage, add_known
from spanbook.model import attrs
from spanbook.model.records import SECOND, Attributes
from spanbook.model.values import as_count, as_flag, as_number, as_text

_AGENT_WORK = frozenset({"run", "agent", "step", "guard", "approval", "verifier"})
_LABEL_COLUMNS = {
    "service": attrs.SERVICE,
    "release": attrs.RELEASE,
    "environment": attrs.ENVIRONMENT,
    "session": attrs.SESSION,
    "user": attrs.USER,
    "slice": attrs.SLICE,
    "scenario": attrs.SCENARIO,
    "task": attrs.TASK,
    "project": attrs.PROJECT,
}
_NOT_LABELS = frozenset({*_LABEL_COLUMNS.values(), attrs.STOP_REASON, attrs.VERDICT, attrs.OPERATION})


def summarise(run: Run, pricer: Pricer) -> RunRow:
    outcome, spans = run.outcome, run.tree.spans
    calls = [call for call in run.calls if call.counted]
    model_calls = [call for call in calls if call.kind == "llm"]
    tool_calls = [call for call in calls if call.kind == "tool"]
    evidence = Evidence(run, pricer, calls, model_calls, tool_calls, find_orphans(run.tree, run.calls, outcome))
    head = outcome.head
    row = RunRow(
        run.id,
        bool(calls) or any(span.kind in _AGENT_WORK for span in spans),
        as_text(head.attributes.get(attrs.AGENT_NAME) or head.attributes.get(attrs.WORKFLOW_NAME))
        or head.name.removeprefix("invoke_agent "),
        outcome.start_ns,
        outcome.stop_reason,
        outcome.ended,
        outcome.end_ns - outcome.start_ns if outcome.end_ns >= outcome.start_ns else None,
        origin=head.origin,
        verdict=outcome.verdict,
        spans=len(spans),
        orphan_tool_calls=len(evidence.orphans),
        retrievals=len(calls) - len(model_calls) - len(tool_calls),
        attempts=sum(call.attempts for call in calls),
        operations=max(0, as_count(head.attributes.get(attrs.LOGICAL_OPERATIONS)) or 0) or len(calls),
        findings=detect(evidence),
        problems=run.problems,
        timing_withheld=run.timing_withheld,
    )
    row.codes = [finding.code for finding in row.findings]
    row.review_ns = min(filter(None, (outcome.review_ns, *evidence.review_times)), default=None)
    _add_labels(row, run)
    _add_model_calls(row, model_calls)
    _add_tool_calls(row, tool_calls)
    for call in calls:
        _add_price(row, call.price)
    _add_span_counts(row, run)
    if run.split is not None and run.path is not None:
        split = run.split
        row.model_ns, row.tools_ns, row.waiting_ns = split.model_ns, split.tools_ns, split.waiting_ns
        row.person_ns, row.unexplained_ns = split.person_ns, split.unexplained_ns
        row.critical_path_ns, row.path_inferred = run.path.length_ns, run.path.inferred
    whole = row.metered_calls == row.billable_calls and "unreadable_source" not in row.codes
    row.complete = whole and outcome.ended and not (run.problems or run.tree.orphans or row.dropped)
    return row


def call_row(run: Run, call: Call) -> CallRow:
    span = call.span
    duration = None if span.end_ns is None else span.end_ns - call.start_ns
    row = CallRow(run.id, span.span_id, call.kind, call.name, call.start_ns, duration, call.attempts, call.failed)
    row.expected_failure, row.key, row.counted = call.is_expected_failure, call.key, call.counted
    if call.key is not None:
        row.rank, row.nearness = owner_rank(run, call), call.nearness
    if call.kind == "llm":
        last = call.charges[-1]
        row.charges, row.provider, row.route = call.charges, last.provider, last.route
        row.at_least = bool(as_flag(call.attributes.get(attrs.USAGE_AT_LEAST)))
        row.helper = bool(as_flag(call.attributes.get(attrs.HELPER)))
        row.reported_nanos, row.wasted_tokens = last.reported_nanos, call.wasted_tokens
        _set_usage(row, call.usage)
        if (
            attrs.TTFT_SECONDS in call.attributes
            and 0 <= (ttft := as_number(call.attributes[attrs.TTFT_SECONDS]) or -1) < 10**6
        ):
            row.ttft_ns = round(ttft * SECOND)
    if call.price is not None:
        _add_price(row, call.price)
        row.price_version = call.price.version
    return row


def owner_rank(run: Run, call: Call) -> int:
    """A call belongs to the run that contains it, rather than to a fork or a trace that is nothing but the call."""
    if as_flag(call.attributes.get(attrs.COPY)):
        return 2
    return int(run.tree.parents[call.number] == NO_PARENT and call.span.parent_id is None)


def _add_labels(row: RunRow, run: Run) -> None:
    tree, head = run.tree, run.outcome.head
    labels: Attributes = head.resource | tree.spans[tree.roots[0] if tree.roots else 0].attributes | head.attributes
    for name in (attrs.SESSION, attrs.USER):
        if name not in labels:
            labels[name] = next((span.attributes[name] for span in tree.spans if name in span.attributes), None)
    for column, name in _LABEL_COLUMNS.items():
        if (value := labels.get(name)) is not None:
            setattr(row, column, as_text(value))
    row.attributes = {name: value for name, value in labels.items() if name not in _NOT_LABELS}


def _add_model_calls(row: RunRow, calls: list[Call]) -> None:
    total: Usage | None = None
    tokens_by_model: Counter[str] = Counter()
    for call in calls:
        usage, last = call.usage, call.last_usage
        row.llm_errors += call.failed
        row.billable_calls += call.is_billable
        tokens_by_model[call.name] += usage.known_tokens + 1 if usage else 1
        if usage is not None:
            total = usage if total is None else total + usage
            row.wasted_tokens += call.wasted_tokens
        if last is not None:
            row.metered_calls += last.is_whole and not as_flag(call.attributes.get(attrs.USAGE_AT_LEAST))
            if (prompt := last.prompt) is not None:
                row.context_peak = max(row.context_peak or 0, prompt)
    row.llm_calls = len(calls)
    row.model = max(tokens_by_model, key=tokens_by_model.__getitem__, default=None)
    _set_usage(row, total)


def _add_tool_calls(row: RunRow, calls: list[Call]) -> None:
    row.tool_calls = len(calls)
    for call in calls:
        if call.is_expected_failure:
            row.expected_failures += 1
        else:
            row.tool_errors += call.failed
            row.tool_first_errors += call.failed or call.attempts > 1


def _add_span_counts(row: RunRow, run: Run) -> None:
    for span in run.tree.spans:
        row.dropped += span.dropped
        if span.kind == "step":
            row.steps += 1
        elif span.kind == "guard":
            row.guards += 1
            row.guard_triggers += is_trigger(span)
        elif span.kind == "approval" and decision_of(span) is not None:
            row.approvals += 1
            row.denials += is_refusal(span)


def _set_usage(row: Spend, usage: Usage | None) -> None:
    if usage is not None:
        row.uncached_input, row.output, row.reasoning = usage.uncached_input, usage.output, usage.reasoning
        row.cache_read, row.cache_write, row.cache_write_1h = (
            usage.cache_read,
            usage.cache_write,
            usage.cache_write_1h,
        )


def _add_price(row: Spend, price: Price | None) -> None:
    if price is not None:
        row.cost_nanos = add_known(row.cost_nanos, price.nanos)
        row.estimated_nanos += price.estimated_nanos
        row.saved_nanos += price.saved_nanos
