"""Make placeholder spans from a run's outline and calls, in place of those that were deleted."""

from spanbook.analysis.call_spans import provider_id
from spanbook.analysis.duplicate_ids import call_key
from spanbook.analysis.outline import Mark
from spanbook.analysis.rows import CallRow, RunRow
from spanbook.model import attrs
from spanbook.model.records import CALL_KINDS, Attributes, Span

# On a placeholder: the span id of the stored call that it stands for.
STORED_CALL = "spanbook.stored_call"


def placeholders(row: RunRow, marks: list[Mark], calls: dict[str, CallRow], late: list[Span]) -> list[Span]:
    """Make spans among which the usual analysis can tell a late copy of a call from a new one."""
    late_ids = {call_key(span.kind, given, span.start_ns): given for span in late if (given := provider_id(span))}
    outcome = {attrs.STOP_REASON: row.stop_reason} | ({attrs.VERDICT: row.verdict} if row.verdict else {})
    spans = []
    for order, mark in enumerate(marks):
        kind = "other" if mark.kind in CALL_KINDS else mark.kind
        span = Span(row.run, mark.span_id, mark.parent_id, "a deleted span", kind, row.start_ns + order, outcome)
        span.remote_parent, duration = mark.remote_parent, row.duration_ns
        if (call := calls.get(mark.span_id)) is not None:
            span.kind, span.scope, span.name = mark.kind, mark.scope, call.name
            span.start_ns, duration = call.start_ns, call.duration_ns
            span.attributes = outcome | _call_attributes(call, late_ids)
        span.end_ns = span.start_ns + (duration or 0) if mark.ended else None
        spans.append(span)
    return spans


def _call_attributes(call: CallRow, late_ids: dict[int, str]) -> Attributes:
    attributes: Attributes = {STORED_CALL: call.span_id, attrs.NEARNESS: call.nearness}
    if call.key is not None:
        # Only a hash of the id is stored, so the id itself is borrowed from a late span that has it.
        name = attrs.RESPONSE_ID if call.kind == "llm" else attrs.TOOL_CALL_ID
        attributes[name] = late_ids.get(call.key, str(call.key))
    if call.kind != "llm":
        return attributes | {attrs.TOOL_NAME: call.name}
    last = call.charges[-1]
    if (usage := last.usage) is not None:
        attributes |= {
            attrs.INPUT_TOKENS: usage.prompt,
            attrs.OUTPUT_TOKENS: usage.output,
            attrs.CACHE_READ_TOKENS: usage.cache_read,
            attrs.CACHE_WRITE_TOKENS: usage.cache_write,
            attrs.CACHE_WRITE_1H_TOKENS: usage.cache_write_1h,
            attrs.REASONING_TOKENS: usage.reasoning,
            attrs.WEB_SEARCHES: usage.web_searches,
        }
    named = {attrs.REQUEST_MODEL: last.model, attrs.ROUTE: last.route}
    return attributes | {name: value for name, value in named.items() if value}
