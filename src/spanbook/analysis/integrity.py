"""Checks that a run's spans agree with each other. Nothing is repaired."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from spanbook.analysis.head_span import is_flat
from spanbook.analysis.outcome import Outcome, tolerance_ns
from spanbook.analysis.tree import NO_PARENT, Tree, ready_order
from spanbook.model.records import AGENT_KINDS, MILLISECOND, Span
from spanbook.model.wording import duration
from spanbook.pricing.usage import has_negative_count

# Work that only happens inside a run. As a root with no link, it has lost its context.
_INNER_KINDS = frozenset({"tool", "step", "guard", "approval"})
# The problems that leave a run's times trustworthy.
HARMLESS_TO_TIMING = frozenset({"negative_usage", "stray_root"})


class Problem(Struct, omit_defaults=True, gc=False):
    code: str
    span: str
    detail: str
    offset_ms: float | None = None


def find_problems(tree: Tree, outcome: Outcome) -> list[Problem]:
    problems = [*_structure(tree, outcome), *_times_and_counts(tree)]
    if tree.dependencies:
        problems += _dependencies(tree, outcome)
    return problems


def is_background(span: Span, parent: Span) -> bool:
    """Whether a span may end after its parent, and does: on the same clock, or as a job handed to another service."""
    may_outlast = span.resource == parent.resource or (span.remote_parent and span.kind in AGENT_KINDS)
    overrun = 0 if span.end_ns is None or parent.end_ns is None else span.end_ns - parent.end_ns
    return may_outlast and overrun > tolerance_ns(span, parent)


def _structure(tree: Tree, outcome: Outcome) -> Iterator[Problem]:
    spans = tree.spans
    for number in tree.orphans if outcome.is_over else ():
        span = spans[number]
        yield Problem("orphan_span", span.span_id, f"the parent {span.parent_id} of {span.name} never arrived")
    traces = set()
    for span in () if is_flat(spans) else (spans[number] for number in tree.roots if spans[number].parent_id is None):
        if span.trace_id in traces:
            yield Problem("multiple_roots", span.span_id, f"{span.name} is a second root in its trace")
        elif span.kind in _INNER_KINDS and not span.links and span.run in ("", span.trace_id):
            yield Problem("stray_root", span.span_id, f"{span.name} has no parent and no link: context was lost")
        traces.add(span.trace_id)
    for number in tree.cycle_tops:
        yield Problem("parent_cycle", spans[number].span_id, f"{spans[number].name} is its own ancestor")
    if len(tree.index) < len(spans):
        for span_id, count in Counter(span.span_id for span in spans).items():
            if count > 1:
                yield Problem("duplicate_span", span_id, f"{count} different spans have the id {span_id}")


def _times_and_counts(tree: Tree) -> Iterator[Problem]:
    spans = tree.spans
    for span, above in zip(spans, tree.parents, strict=True):
        start, end = span.start_ns, span.end_ns
        if end is not None and end < start:
            detail = f"{span.name} ends {duration(start - end)} before it starts"
            yield Problem("negative_duration", span.span_id, detail)
        if has_negative_count(span.attributes):
            yield Problem("negative_usage", span.span_id, f"{span.name} has a negative token count")
        if above == NO_PARENT:
            continue
        parent = spans[above]
        early = parent.start_ns - start
        late = 0 if end is None or parent.end_ns is None else end - parent.end_ns
        if early > 0 and early > tolerance_ns(span, parent):
            detail = f"{span.name} starts {duration(early)} before its parent"
            yield Problem("outside_parent", span.span_id, detail, -early / MILLISECOND)
        elif late > 0 and late > tolerance_ns(span, parent) and not is_background(span, parent):
            detail = f"{span.name} ends {duration(late)} after its parent, on another clock"
            yield Problem("outside_parent", span.span_id, detail, late / MILLISECOND)


def _dependencies(tree: Tree, outcome: Outcome) -> Iterator[Problem]:
    spans = tree.spans
    waits: dict[int, set[int]] = {}
    for number, ids in tree.dependencies.items():
        span = spans[number]
        waits[number] = {tree.index[each] for each in ids if each in tree.index}
        for missing in (each for each in ids if each not in tree.index and outcome.is_over):
            yield Problem("unknown_dependency", span.span_id, f"{span.name} depends on {missing}, not in this run")
    in_cycles = _in_cycles(waits)
    if in_cycles:
        first = spans[min(in_cycles)]
        yield Problem("dependency_cycle", first.span_id, f"{first.name} waits, through others, for itself")
    for number, earlier in waits.items():
        span = spans[number]
        for other in (spans[each] for each in sorted(earlier) if not {each, number} <= in_cycles):
            if other.end_ns is not None and (early := other.end_ns - span.start_ns) > tolerance_ns(span, other):
                detail = f"{span.name} starts {duration(early)} before {other.name}, which it waits for, ends"
                yield Problem("dependency_order", span.span_id, detail, -early / MILLISECOND)


def _in_cycles(waits: dict[int, set[int]]) -> set[int]:
    """Find the spans that wait for themselves. Peeling from both sides leaves out those that only wait for a cycle."""
    blocked = _blocked(waits)
    followers: dict[int, set[int]] = {number: set() for number in blocked}
    for number in blocked:
        for each in waits[number] & blocked:
            followers[each].add(number)
    return _blocked(followers)


def _blocked(waits: dict[int, set[int]]) -> set[int]:
    return waits.keys() - set(ready_order(waits))
