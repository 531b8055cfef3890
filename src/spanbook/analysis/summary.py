"""A run and its priced calls as table rows."""

from zlib import crc32

from spanbook.analysis.actions import add_actions
from spanbook.analysis.call_errors import error_type
from spanbook.analysis.calls import Call
from spanbook.analysis.fields import COLUMN_FIELDS, LABEL_COLUMNS
from spanbook.analysis.findings.catalog import detect
from spanbook.analysis.findings.finding import Evidence
from spanbook.analysis.gaps import find_gaps
from spanbook.analysis.head_span import find_callees, top_of
from spanbook.analysis.orphan_tool_calls import decision_of, find_orphans, is_refusal, is_trigger
from spanbook.analysis.retries import Retries, find_retries
from spanbook.analysis.rows import PROMPT_MARKS, CallRow, RunRow
from spanbook.analysis.run import Run
from spanbook.analysis.timing import TimeSplit
from spanbook.analysis.tool_outcomes import is_failure_inferred, is_outcome_unknown
from spanbook.analysis.totals import set_spend, total_calls
from spanbook.analysis.tree import NO_PARENT
from spanbook.analysis.waste.items import encode_waste
from spanbook.analysis.waste.measuring import measure_waste
from spanbook.model import attrs
from spanbook.model.empty_results import EMPTY_MARK
from spanbook.model.records import SECOND, Attributes, elapsed_ns
from spanbook.model.values import as_count, as_flag, as_number, as_text
from spanbook.pricing.pricer import Pricer

AGENT_WORK = frozenset({"run", "agent", "step", "guard", "approval", "verifier"})
_SECONDS_COLUMNS = {
    "ttft_ns": attrs.TTFT_SECONDS,
    "ttfb_ns": attrs.TTFB_SECONDS,
    "generation_ns": attrs.GENERATION_SECONDS,
}
_NOT_LABELS = frozenset({*LABEL_COLUMNS.values(), attrs.STOP_REASON, attrs.VERDICT, attrs.OPERATION})


def summarise(run: Run, pricer: Pricer, rows: list[CallRow] | None = None) -> RunRow:
    """Build a run's row. `rows` are those of `run.calls`, if the caller has them; their run-wide columns are set."""
    outcome, spans = run.outcome, run.tree.spans
    calls = [call for call in run.calls if call.counted]
    counted = [call_row(run, call) for call in calls] if rows is None else [each for each in rows if each.counted]
    model_calls = [call for call in calls if call.kind == "llm"]
    tool_calls = [call for call in calls if call.kind == "tool"]
    evidence = Evidence(run, pricer, calls, model_calls, tool_calls, counted, [])
    try:
        evidence.orphans = find_orphans(run.tree, run.calls, outcome)
        evidence.unchecked += find_gaps(evidence)
    except Exception:
        evidence.unchecked.append("orphan_tool_call")
    head = outcome.head
    row = RunRow(
        run.id,
        bool(calls) or any(span.kind in AGENT_WORK for span in spans),
        as_text(head.attributes.get(attrs.AGENT_NAME) or head.attributes.get(attrs.WORKFLOW_NAME))
        or head.name.removeprefix("invoke_agent "),
        outcome.start_ns,
        outcome.stop_reason,
        outcome.ended,
        elapsed_ns(outcome.start_ns, outcome.end_ns) if outcome.end_ns >= outcome.start_ns else None,
        origin=head.origin,
        verdict=outcome.verdict,
        spans=len(spans),
        orphan_tool_calls=len(evidence.orphans),
        operations=max(0, as_count(head.attributes.get(attrs.LOGICAL_OPERATIONS)) or 0) or len(calls),
        findings=detect(evidence),
        unchecked=evidence.unchecked,
        problems=run.problems,
        timing_withheld=run.timing_withheld,
    )
    row.codes = [finding.code for finding in row.findings]
    row.review_ns = min(filter(None, (outcome.review_ns, *evidence.review_times)), default=None)
    _add_labels(row, run)
    _add_span_counts(row, run)
    if run.split is not None and run.path is not None:
        split = run.split
        row.model_ns, row.tools_ns, row.waiting_ns = split.model_ns, split.tools_ns, split.waiting_ns
        row.person_ns, row.unexplained_ns = split.person_ns, split.unexplained_ns
        row.critical_path_ns, row.path_inferred = run.path.length_ns, run.path.inferred
    if retries := find_retries(run, calls):
        _add_retries(row, counted, retries, run.split)
        model_calls = [call for call in model_calls if call.span.span_id not in retries.redone]
    _add_prompts(row, model_calls)
    row.gaps = _count_gaps(run)
    total_calls(row, counted)
    _add_sampling(row, run)
    add_actions(row, run)
    if row.detail != "bare":
        row.waste = encode_waste(measure_waste(run, pricer))
    whole = row.metered_calls == row.billable_calls and "unreadable_source" not in row.codes
    row.complete = whole and outcome.ended and not (run.problems or run.tree.orphans or row.dropped)
    return row


def call_row(run: Run, call: Call) -> CallRow:
    span = call.span
    duration = None if attrs.UNTIMED in span.attributes else elapsed_ns(call.start_ns, span.end_ns)
    row = CallRow(run.id, span.span_id, call.kind, call.name, call.start_ns, duration, call.attempts, call.failed)
    row.expected_failure, row.key, row.counted = call.is_expected_failure, call.key, call.counted
    row.charges = call.charges
    if call.key is not None:
        row.rank, row.nearness = owner_rank(run, call), call.nearness
    if call.kind == "llm":
        last, attributes = call.charges[-1], call.attributes
        row.provider, row.route, row.billable = last.provider, last.route, call.is_billable
        row.at_least = bool(as_flag(attributes.get(attrs.USAGE_AT_LEAST)))
        row.helper = bool(as_flag(attributes.get(attrs.HELPER)))
        row.is_langchain_stream = call.is_langchain_stream
        if call.retried:
            _add_fallback(row, call)
        for column, name in _SECONDS_COLUMNS.items():
            if name in attributes and (seconds := as_number(attributes[name])) and 0 < seconds < 10**6:
                setattr(row, column, round(seconds * SECOND))
    elif call.failed:
        row.failure_inferred = is_failure_inferred(call)
    else:
        row.outcome_unknown = is_outcome_unknown(call)
        if call.attributes.get(attrs.FOUND_NOTHING):
            row.result_mark = EMPTY_MARK
        elif isinstance(result := call.attributes.get(attrs.TOOL_RESULT), str):
            row.result_mark = crc32(result.encode(errors="replace")) % EMPTY_MARK
            row.emptiness_unknown = (
                attrs.MARKS_EMPTY not in span.resource and attrs.FOUND_NOTHING not in call.attributes
            )
    if call.failed or call.retried:
        row.error_type = error_type(call.attributes if call.failed else call.retried[-1].attributes)
    set_spend(row, call.price)
    return row


def _add_fallback(row: CallRow, call: Call) -> None:
    first = call.retried[0]
    route = as_text(first.attributes.get(attrs.ROUTE)) or row.route
    if route != row.route or first.model != as_text(call.attributes.get(attrs.REQUEST_MODEL)):
        row.first_model, row.first_route = first.model, route


def owner_rank(run: Run, call: Call) -> int:
    """Rank a run's claim to a call, lowest first: the run that contains it, a trace of only the call, then a fork."""
    if as_flag(call.attributes.get(attrs.COPY)):
        return 2
    return int(run.tree.parents[call.number] == NO_PARENT and call.span.parent_id is None)


def _add_labels(row: RunRow, run: Run) -> None:
    tree, head, number = run.tree, run.outcome.head, run.outcome.head_number
    labels: Attributes = head.resource | tree.spans[top_of(tree, number)].attributes | head.attributes
    for name in (attrs.SESSION, attrs.USER):
        if name not in labels and (named := [n for n, span in enumerate(tree.spans) if name in span.attributes]):
            # One that only a callee names is better than none: `forget` finds the run by it.
            labels[name] = tree.spans[min(named, key=find_callees(tree, number).__contains__)].attributes[name]
    for column, field in COLUMN_FIELDS.items():
        if field.read:
            setattr(row, column, field.read(run))
        elif field.attribute in labels:
            setattr(row, column, as_text(labels[field.attribute]))
    row.attributes = {name: value for name, value in labels.items() if name not in _NOT_LABELS}


def _add_retries(row: RunRow, calls: list[CallRow], retries: Retries, split: TimeSplit | None) -> None:
    for call in calls:
        call.redone = call.span_id in retries.redone
    if split is not None and (rest := retries.without) is not None:
        row.retry_model_ns, row.retry_tools_ns = split.model_ns - rest.model_ns, split.tools_ns - rest.tools_ns
        row.retry_waiting_ns, row.retry_person_ns = split.waiting_ns - rest.waiting_ns, split.person_ns - rest.person_ns
        explained = row.retry_model_ns + row.retry_tools_ns + row.retry_waiting_ns + row.retry_person_ns
        row.retry_ns = explained + split.unexplained_ns - rest.unexplained_ns
        if (clear := retries.without_blurred) is not None:
            row.blurred_model_calls = sum(call.kind == "llm" for call in retries.blurred)
            row.blurred_tool_calls = len(retries.blurred) - row.blurred_model_calls
            row.blurred_model_ns, row.blurred_tool_ns = rest.model_ns - clear.model_ns, rest.tools_ns - clear.tools_ns


def _add_prompts(row: RunRow, calls: list[Call]) -> None:
    if calls and attrs.CONTEXT_BYTES in (first := calls[0].attributes):
        row.system_bytes = as_count(first.get(attrs.SYSTEM_BYTES))
        row.context_bytes = as_count(first[attrs.CONTEXT_BYTES])
    marks = set()
    for call in calls:
        attributes = call.attributes
        if attrs.COMPACTED in attributes:
            row.compactions += bool(as_flag(attributes[attrs.COMPACTED]))
        for name in PROMPT_MARKS:
            if name in attributes:
                marks.add(str(attributes[name]))
    if marks:
        row.prompt_id = f"{crc32(' '.join(sorted(marks)).encode()):08x}"


def _add_sampling(row: RunRow, run: Run) -> None:
    marks = run.outcome.head.attributes
    if as_flag(marks.get(attrs.SAMPLED_OUT)):
        row.detail = "bare"
    if attrs.SAMPLE_WEIGHT in marks:
        # A run shows if any of its senders keeps it, so the one that keeps most decides its weight.
        weights = (as_number(span.attributes.get(attrs.SAMPLE_WEIGHT)) or 1 for span in run.tree.spans)
        row.weight = min(max(1, min(weights)), 2**56)


def _count_gaps(run: Run) -> int:
    """Count the signs of lost records. What a span inside the run dropped is only attributes and events of its own."""
    tree = run.tree
    dropped = sum(tree.spans[number].dropped > 0 for number in tree.roots)
    # Until the root has ended, a missing parent may only be unfinished.
    lost_parents = len(tree.orphans) if tree.roots and run.outcome.ended else 0
    # An attempt that was cut off in mid-answer was billed, and never gave its usage.
    cut = sum(attrs.CUT_SHORT in each.attributes for call in run.calls for each in call.retried)
    return dropped + lost_parents + cut + sum(each.reported > each.counted for each in run.mismatches)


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
