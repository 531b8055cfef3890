"""Failures that a span's status does not show, and error statuses that are no failure."""

import re

from spanbook.model import attrs
from spanbook.model.records import AGENT_KINDS, OWN_SCOPE, Span
from spanbook.model.tool_errors import PAUSED, control_flow, error_in, reads_as_error

# Some instrumentations give an exception only in the status, as `Type: text` or `Type(...)`.
_leading_type = re.compile(r"([\w.]{1,100})(?:[:(]|$)").match


def note_error_result(span: Span) -> None:
    """Mark a tool as failed if its result is a framework's error. This must come before the result is fingerprinted."""
    attributes = span.attributes
    if span.scope == OWN_SCOPE or attributes.get(attrs.TOOL_OK) is not None:
        return
    if reads_as_error(attributes.get(attrs.TOOL_RESULT), only_evidence=attrs.OUTCOME_UNKNOWN in attributes):
        attributes[attrs.TOOL_OK], attributes[attrs.FAILURE_INFERRED] = False, True
        attributes |= error_in(attributes[attrs.TOOL_RESULT])


def clear_control_flow(span: Span) -> None:
    """Take the error off a span that a framework left by an exception in order to pause or to hand off."""
    named = [str(span.attributes.get(attrs.ERROR_TYPE, ""))]
    named += [str(event.attributes.get(attrs.EXCEPTION_TYPE)) for event in span.events[-1:]]
    if leading := _leading_type(span.message):
        named.append(leading[1])
    decision = next(filter(None, map(control_flow, named)), None)
    if decision is None:
        return
    span.status, span.message = "ok", ""
    span.attributes.pop(attrs.ERROR_TYPE, None)
    span.events = tuple(event for event in span.events if event.name != "exception")
    if span.kind == "tool":
        span.attributes.setdefault(attrs.DECISION, decision)
    elif decision == PAUSED and (span.kind in AGENT_KINDS or span.parent_id is None):
        span.attributes.setdefault(attrs.STOP_REASON, "interrupted")
