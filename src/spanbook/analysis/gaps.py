"""Finds data that a check needs and a run lacks. The codes are stored in `unchecked`, since spans may be deleted."""

from collections import Counter

from spanbook.analysis.findings.finding import Evidence
from spanbook.analysis.orphan_tool_calls import is_refusal, requested_tools
from spanbook.analysis.stop_conditions import is_final_answer
from spanbook.model import attrs
from spanbook.model.values import as_flag

# Prompts held the results of tools, and no tool has a span.
UNTRACED_TOOLS = "untraced_tools"
# The model asked for more tool calls than have a span or are known to have been dropped.
UNTRACED_REQUESTS = "untraced_requests"
# Some calls of a tool that was called often enough to be a loop lack their arguments or result.
INCOMPARABLE_CALLS = "incomparable_calls"

_LOOP_CALLS = 3


def find_gaps(evidence: Evidence) -> list[str]:
    gaps = []
    if not evidence.tool_calls and any(call.attributes.get(attrs.TOOL_ANSWERS) for call in evidence.model_calls):
        gaps.append(UNTRACED_TOOLS)
    elif evidence.run.outcome.is_over and _has_untraced_requests(evidence):
        gaps.append(UNTRACED_REQUESTS)
    if len(evidence.tool_calls) >= _LOOP_CALLS and _has_incomparable_calls(evidence):
        gaps.append(INCOMPARABLE_CALLS)
    return gaps


def _has_untraced_requests(evidence: Evidence) -> bool:
    asked = sum(
        not (is_final_answer(name) or name.startswith("transfer_to_"))
        for call in evidence.model_calls
        if attrs.TOOL_REQUESTS in call.attributes and not as_flag(call.attributes.get(attrs.TOOL_FORCED))
        for name in requested_tools(call)
    )
    left = asked - (len(evidence.calls) - len(evidence.model_calls)) - len(evidence.orphans)
    return left > 0 and left > sum(map(is_refusal, evidence.run.tree.spans))


def _has_incomparable_calls(evidence: Evidence) -> bool:
    lacking = {
        call.name
        for call in evidence.tool_calls
        if call.attributes.get(attrs.TOOL_ARGUMENTS) is None
        or (call.attributes.get(attrs.TOOL_RESULT) is None and not call.failed and call.span.end_ns is not None)
    }
    counts = Counter(call.name for call in evidence.tool_calls) if lacking else {}
    return any(counts[name] >= _LOOP_CALLS for name in lacking)
