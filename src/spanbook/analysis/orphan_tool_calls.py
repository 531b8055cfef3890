"""Tool calls that the model asked for and that never got a result."""

from collections import Counter, defaultdict

from msgspec import Struct

from spanbook.analysis.call_spans import is_inferred
from spanbook.analysis.calls import Call
from spanbook.analysis.outcome import Outcome
from spanbook.analysis.tree import Tree
from spanbook.model import attrs
from spanbook.model.prefix import continues
from spanbook.model.records import Span
from spanbook.model.values import as_flag, as_list

_REFUSALS = frozenset({"deny", "denied", "reject", "rejected", "block", "blocked", "refuse", "refused"})
_APPROVALS = frozenset({"allow", "allowed", "approve", "approved", "accept", "accepted", "pass", "passed", "ok"})
# After these, a request left without a result was cut off, rather than dropped on purpose.
_CUT_OFF_REASONS = frozenset({"crashed", "unknown", "aborted", "error"})
# How far to look, past helper calls and other conversations, for the call that goes on from another.
_CALLS_AHEAD = 32


class Orphan(Struct, gc=False):
    tool: str
    span_id: str
    # Whether the tool began to run.
    started: bool


def decision_of(span: Span) -> str | None:
    decision = span.attributes.get(attrs.DECISION)
    return None if decision is None else str(decision).lower()


def is_refusal(span: Span) -> bool:
    return span.kind in ("guard", "approval") and decision_of(span) in _REFUSALS


def is_trigger(guard: Span) -> bool:
    """Whether a guard did anything but let the work pass."""
    return (decision := decision_of(guard)) is not None and decision not in _APPROVALS


def find_orphans(tree: Tree, calls: list[Call], outcome: Outcome) -> list[Orphan]:
    if not outcome.is_over:
        return []
    tools = [call for call in calls if call.kind == "tool"]
    orphans = [
        Orphan(call.name, call.span.span_id, started=True)
        for call in tools
        # In a run that ended, an open tool whose process lives is background work.
        if call.counted and call.span.end_ns is None and (call.span.abandoned or not call.span.writer)
    ]
    if any(attrs.TOOL_REQUESTS in call.attributes for call in calls):
        orphans += _never_run(tree, [call for call in calls if call.kind == "llm"], tools, outcome)
    return orphans


def _never_run(tree: Tree, model_calls: list[Call], tools: list[Call], outcome: Outcome) -> list[Orphan]:
    answers = [str(each) for call in model_calls for each in as_list(call.attributes.get(attrs.TOOL_ANSWERS))]
    answered = {*answers, *(str(call.attributes.get(attrs.TOOL_CALL_ID)) for call in tools)} - {""}
    # Some sources give no ids, and OpenLLMetry gives a request another id than its result. Such a result answers any.
    asked = {str(each[0]) for call in model_calls for each in _requests(call)} - {""}
    unnamed_answers = sum(
        str(each) not in asked for call in model_calls[1:] for each in as_list(call.attributes.get(attrs.TOOL_ANSWERS))
    )
    ran = Counter(call.name for call in tools)
    traced = {call.name for call in tools if not is_inferred(call.span)}
    refusals = sum(map(is_refusal, tree.spans))
    later_in_lane: dict[int, list[Call]] = defaultdict(list)
    unanswered = []
    for call in reversed(model_calls):
        later = later_in_lane[call.lane]
        following = _following(call, later)
        is_last = not later
        later.append(call)
        can_tell = following is not None and _would_show_result(call, following, traced)
        if not (can_tell or (is_last and outcome.stop_reason in _CUT_OFF_REASONS)):
            continue
        if call.counted:
            unanswered += [(str(identifier), str(name), call) for identifier, name in reversed(_requests(call))]
    for identifier, name, _ in unanswered:
        ran[name] -= identifier in answered
    orphans = []
    for identifier, name, call in reversed(unanswered):
        if identifier in answered or as_flag(call.attributes.get(attrs.TOOL_FORCED)):
            continue
        if ran[name] > 0:
            ran[name] -= 1
        elif unnamed_answers:
            unnamed_answers -= 1
        elif refusals:
            refusals -= 1
        else:
            orphans.append(Orphan(name, call.span.span_id, started=False))
    return orphans


def requested_tools(call: Call) -> list[str]:
    return [str(name) for _, name in _requests(call)]


def _would_show_result(call: Call, following: Call, traced: set[str]) -> bool:
    """Whether a tool that ran would have left a mark: a result in the next prompt, or a span."""
    if attrs.TOOL_ANSWERS in following.attributes:
        return True
    # A prompt that was read and lists no answers may hold them as plain text, from tools that have no spans.
    return traced.issuperset(requested_tools(call)) if attrs.PROMPT_PREFIX in following.attributes else bool(traced)


def _requests(call: Call) -> list[list[object]]:
    requests = as_list(call.attributes.get(attrs.TOOL_REQUESTS))
    return [each for each in requests if isinstance(each, list) and len(each) == 2]


def _following(call: Call, later: list[Call]) -> Call | None:
    """The call that goes on from this one, given the later ones of its lane in reverse order.

    With none, a request for a tool may have been a final structured answer.
    """
    for candidate in later[: -_CALLS_AHEAD - 1 : -1]:
        known = continues(call.attributes, candidate.attributes)
        if known is None:
            return None if _is_another_conversation(call, candidate) else candidate
        # A prompt without a turn of the model is a teammate's, who is told the results as text.
        if known and not candidate.attributes.get(attrs.PROMPT_OPENS):
            return candidate
    return None


def _is_another_conversation(call: Call, later: Call) -> bool:
    """Whether a later call is in another conversation. A router or extractor shares the history, but not the tools."""
    other_tools = call.attributes.get(attrs.TOOL_DEFINITIONS) != later.attributes.get(attrs.TOOL_DEFINITIONS)
    return other_tools or bool(later.attributes.get(attrs.PROMPT_OPENS))
