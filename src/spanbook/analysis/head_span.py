"""Finds a run's head, the span that gives its name and outcome, and the runs that it called. No clocks are compared."""

from spanbook.analysis.tree import NO_PARENT, Tree
from spanbook.model import attrs
from spanbook.model.records import AGENT_KINDS, END_OF_TIME_NS, Span


def find_head(tree: Tree) -> int:
    """The number of the outermost run or agent span, or else of the root."""
    spans, parents = tree.spans, tree.parents
    first = tree.roots[0] if tree.roots else 0
    if spans[first].kind == "run" and spans[first].parent_id is None:
        return first
    candidates = []
    # For each span outside every run and agent: its top, and how many calls between services lead to it.
    outside: dict[int, tuple[int, int]] = {}
    for number, (span, parent) in enumerate(zip(spans, parents, strict=True)):
        if parent == NO_PARENT:
            top, hops = number, 0
        elif parent in outside:
            top, hops = outside[parent]
            hops += not same_service(span, spans[parent])
        else:
            continue
        if span.kind not in AGENT_KINDS:
            outside[number] = top, hops
        elif hops and spans[top].kind in ("tool", "step"):
            # An agent made this call, and its own span has not come. What it called does not take its place.
            candidates.append((_rank(spans[top]), hops, True, 0, top))
        else:
            candidates.append((_rank(spans[top]), hops, span.kind != "run", tree.depths[number], number))
    if candidates:
        return min(candidates)[-1]
    return min(tree.roots, key=lambda number: _rank(spans[number]), default=0)


def top_of(tree: Tree, number: int) -> int:
    while tree.parents[number] != NO_PARENT:
        number = tree.parents[number]
    return number


def own_roots(tree: Tree, head: int) -> list[Span]:
    """The roots, without those of other services that were called through a span that is not in the trace."""
    owner = tree.spans[head]
    roots = [tree.spans[number] for number in tree.roots]
    if len(roots) == 1 and not tree.orphans:
        return roots
    top = tree.spans[top_of(tree, head)]
    return [
        root
        for root in roots
        if root is top or root.parent_id is None or root.trace_id != owner.trace_id or same_service(root, owner)
    ]


def find_callees(tree: Tree, head: int) -> set[int]:
    """The numbers of the spans in other runs of the head's trace, and in other services' agents."""
    owner, callees = tree.spans[head], set()
    # In an experiment's attempt, the run that the task opens is the attempt's own work.
    runs_are_callees = attrs.DATASET not in owner.attributes
    for number, span in enumerate(tree.spans):
        if tree.parents[number] in callees or (
            span.kind in AGENT_KINDS
            and number != head
            and span.trace_id == owner.trace_id
            and ((span.kind == "run" and runs_are_callees) or span.remote_parent or not same_service(span, owner))
        ):
            callees.add(number)
    return callees


def is_flat(spans: list[Span]) -> bool:
    """Whether a home-made tracer, for which parents are optional, listed one run's calls without any."""
    return (
        len(spans) > 1
        and all(span.parent_id is None and span.origin == "jsonl" for span in spans)
        and sum(span.kind in AGENT_KINDS for span in spans) <= 1
    )


def same_service(first: Span, second: Span) -> bool:
    return first.resource.get(attrs.SERVICE) == second.resource.get(attrs.SERVICE)


def _rank(top: Span) -> int:
    """A sort key for tops: one without a parent first, then the longest, since a caller outlasts what it calls."""
    if top.parent_id is None:
        return -2 * END_OF_TIME_NS
    return -END_OF_TIME_NS if top.end_ns is None else top.start_ns - top.end_ns
