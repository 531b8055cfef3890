"""When a run began, whether it has ended, and how."""

from msgspec import Struct

from spanbook.analysis.tree import NO_PARENT, Tree
from spanbook.model import attrs
from spanbook.model.records import MILLISECOND, MINUTE, STOP_REASONS, VERDICT_SCORE, Score, Span, verdict_of

# Roots arrive last. With no writer to ask, a run counts as over once it has been quiet for this long.
QUIET_NS = 30 * MINUTE
# Clocks on different machines are allowed to differ by this much.
CLOCK_TOLERANCE_NS = 2 * MILLISECOND


class Outcome(Struct, gc=False):
    # The span that speaks for the run: the outermost run or agent span, or else the root.
    head: Span
    start_ns: int
    # For a run without an end, this is the last that was heard of it.
    end_ns: int
    last_event_ns: int
    ended: bool
    stop_reason: str
    verdict: str | None
    # When the stop reason changes if nothing more arrives.
    review_ns: int | None

    @property
    def is_over(self) -> bool:
        """Only then does a missing parent or result count."""
        return self.stop_reason != "running"


def find_outcome(tree: Tree, scores: list[Score], now_ns: int) -> Outcome:
    spans = tree.spans
    roots = [spans[number] for number in tree.roots]
    head = _head(tree)
    last_event = max(map(_last_heard, spans))
    ended = bool(roots) and all(root.end_ns is not None for root in roots)
    stated = head.attributes.get(attrs.STOP_REASON)
    review = None
    if ended and stated != "running":
        failed = head.status == "error" or any(
            root.status == "error" for root in roots if root.trace_id == head.trace_id
        )
        reason = "error" if failed else "done"
        if stated is not None and stated != "done":
            reason = stated if stated in STOP_REASONS else "unknown"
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
    return Outcome(head, start, end, last_event, ended, reason, _verdict(spans, head, scores), review)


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


def _head(tree: Tree) -> Span:
    first = tree.roots[0] if tree.roots else 0
    if tree.spans[first].kind == "run":
        return tree.spans[first]
    # An agent span is often inside another root, such as the HTTP request that started it.
    candidates = [
        (span.kind != "run", tree.depths[number], number)
        for number, span in enumerate(tree.spans)
        if span.kind in ("run", "agent")
    ]
    return tree.spans[min(candidates)[2] if candidates else first]


def _last_heard(span: Span) -> int:
    if span.end_ns is not None:
        return span.end_ns if span.end_ns > span.start_ns else span.start_ns
    return max((span.start_ns, *(event.time_ns for event in span.events)))


def _end(spans: list[Span], roots: list[Span]) -> int:
    last = max(roots, key=lambda root: root.end_ns or 0)
    end = root_end = last.end_ns or 0
    if root_end < last.start_ns:
        return root_end
    # Background work extends the run, but a span on another clock cannot be told from a clock fault.
    for span in spans:
        if (span.end_ns or 0) > end and (span.end_ns or 0) > root_end + span.resolution_ns:
            end = span.end_ns or end if span.resource == last.resource else end
    return end


def _verdict(spans: list[Span], head: Span, scores: list[Score]) -> str | None:
    for score in reversed(scores):
        if score.name == VERDICT_SCORE and (verdict := verdict_of(score.label)):
            return verdict
    if attrs.VERDICT in head.attributes:
        return verdict_of(head.attributes[attrs.VERDICT])
    judges = [span for span in spans if span.kind == "verifier" and attrs.VERDICT in span.attributes]
    return verdict_of(max(judges, key=lambda span: span.start_ns).attributes[attrs.VERDICT]) if judges else None
