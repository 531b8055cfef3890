"""When a run began, whether it has ended, and how."""

from msgspec import Struct

from spanbook.analysis.head_span import find_callees, find_head, is_flat, own_roots, same_service, top_of
from spanbook.analysis.stop_conditions import implied_stop_reason
from spanbook.analysis.tree import NO_PARENT, Tree
from spanbook.model import attrs
from spanbook.model.records import AGENT_KINDS, MILLISECOND, MINUTE, STOP_REASONS, Span, verdict_of
from spanbook.model.tool_errors import LIMIT_ERRORS

# Roots arrive last. With no writer to ask, a run counts as over once it has been quiet for this long.
QUIET_NS = 30 * MINUTE
# Clocks on different machines are allowed to differ by this much.
CLOCK_TOLERANCE_NS = 2 * MILLISECOND


class Outcome(Struct, gc=False):
    # The span that gives the run's name and outcome: the outermost run or agent span, or else the root.
    head: Span
    head_number: int
    start_ns: int
    # For a run without an end, this is the time of its last event.
    end_ns: int
    last_event_ns: int
    ended: bool
    stop_reason: str
    # What its spans say, and which of them. A score may overrule that.
    verdict: str | None
    judge_number: int
    # When the stop reason changes if nothing more arrives.
    review_ns: int | None

    @property
    def is_over(self) -> bool:
        """Whether the run has stopped. Only then does a missing parent or result count."""
        return self.stop_reason != "running"


def find_outcome(tree: Tree, now_ns: int) -> Outcome:
    spans = tree.spans
    number = find_head(tree)
    head, top, roots = spans[number], spans[top_of(tree, number)], own_roots(tree, number)
    last_event = max(map(_last_event_ns, spans))
    ended = bool(roots) and all(root.end_ns is not None for root in roots)
    stated = spans[_stating(tree, number, attrs.STOP_REASON)].attributes.get(attrs.STOP_REASON)
    review = None
    flat = is_flat(spans)
    if ended and flat and head.kind not in AGENT_KINDS:
        reason = "unknown"  # a list of calls does not say how their run ended
    elif ended and stated != "running":
        failed = head.status == "error" or any(
            root.status == "error" and not flat
            for root in roots
            if root is top or (root.trace_id == head.trace_id and root.parent_id is None)
        )
        reason = "error" if failed else "done" if stated else implied_stop_reason(tree, number)
        if stated is not None and stated != "done":
            reason = stated if stated in STOP_REASONS else "unknown"
        if reason == "error":
            reason = LIMIT_ERRORS.get(str(head.attributes.get(attrs.ERROR_TYPE)).rpartition(".")[2], reason)
    elif any(root.abandoned for root in roots or spans):
        reason = "crashed"
    elif any(span.writer and not span.abandoned for span in spans):
        reason = "running"
    elif now_ns < last_event + QUIET_NS:
        reason, review = "running", last_event + QUIET_NS
    else:
        reason = "unknown"
    start = min(span.start_ns for span in roots or spans)
    end = _end(spans, roots) if ended else last_event
    return Outcome(head, number, start, end, last_event, ended, reason, *_verdict(tree, number), review)


def alive_until(tree: Tree, number: int, outcome: Outcome) -> int:
    """The last time at which a span without an end can have been at work.

    A killed session can be resumed days later. What was cut off then died with the step around it.
    """
    parent = tree.parents[number]
    if tree.spans[number].abandoned and parent != NO_PARENT and tree.spans[parent].kind == "step":
        return tree.spans[parent].end_ns or outcome.last_event_ns
    return outcome.last_event_ns


def tolerance_ns(first: Span, second: Span) -> int:
    return max(CLOCK_TOLERANCE_NS, first.resolution_ns, second.resolution_ns)


def _last_event_ns(span: Span) -> int:
    if span.end_ns is not None:
        return span.end_ns if span.end_ns > span.start_ns else span.start_ns
    return max((span.start_ns, *(event.time_ns for event in span.events)))


def _end(spans: list[Span], roots: list[Span]) -> int:
    last = max(roots, key=lambda root: root.end_ns or 0)
    root_end = last.end_ns or 0
    if root_end < last.start_ns:
        return root_end
    # Background work extends the run, but a span on another clock cannot be told from a clock fault.
    later = [span for span in spans if (span.end_ns or 0) > root_end + span.resolution_ns]
    return max((span.end_ns or 0 for span in later if span.resource == last.resource), default=root_end)


def _stating(tree: Tree, head: int, attribute: str) -> int:
    """Find the span that states this of the run: the head or, in an attempt, the last run that the task opened."""
    if attrs.DATASET not in tree.spans[head].attributes or attribute in tree.spans[head].attributes:
        return head
    opened = [number for number, span in enumerate(tree.spans) if span.kind == "run" and tree.parents[number] == head]
    return max(opened, key=lambda number: tree.spans[number].start_ns, default=head)


def _verdict(tree: Tree, head: int) -> tuple[str | None, int]:
    """Find the verdict: the run's own score, attribute or last verifier, in that order, or else another service's.

    What a callee says inside a run or agent of its own is about that alone.
    """
    spans, owner = tree.spans, tree.spans[head]
    judge = _stating(tree, head, attrs.VERDICT)
    if attrs.VERDICT not in spans[judge].attributes:
        judges = [n for n, span in enumerate(spans) if span.kind == "verifier" and attrs.VERDICT in span.attributes]
        callees = find_callees(tree, head) if judges else ()
        judges = [number for number in judges if number not in callees]
        judge = min(judges, key=lambda n: (not same_service(spans[n], owner), -spans[n].start_ns), default=head)
    return verdict_of(spans[judge].attributes.get(attrs.VERDICT)), judge
