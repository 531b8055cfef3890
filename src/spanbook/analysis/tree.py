"""A run's spans as a tree. Nothing here recurses, so depth is no limit."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush

from msgspec import structs

from spanbook.model import attrs
from spanbook.model.activities import BACKGROUND
from spanbook.model.records import CALL_KINDS, END_OF_TIME_NS, Span
from spanbook.model.values import as_list

NO_PARENT = -1
_MODEL_KINDS = frozenset({"llm"})


class Tree:
    """Spans are numbered in depth-first order: a parent comes before its children.

    Every span is in it. A top is a span without a parent here: a root, an orphan, or where a cycle was cut.
    """

    __slots__ = (
        "_ends", "_last_inside", "cycle_tops", "dependencies", "depths", "index", "orphans", "parents", "roots",
        "spans", "superseded",
    )  # fmt: skip

    def __init__(self, given: list[Span]) -> None:
        self.spans: list[Span] = []
        self.parents: list[int] = []
        self.depths: list[int] = []
        self.index: dict[str, int] = {}
        self.roots: list[int] = []
        self.orphans: list[int] = []
        self.cycle_tops: list[int] = []
        # The span ids that a span says it waited for, by its number.
        self.dependencies: dict[int, list[str]] = {}
        # The inferred spans of tools that have a span of their own. Known once the calls are grouped.
        self.superseded: set[int] = set()
        self._ends: dict[frozenset[str], list[int]] = {}
        self._last_inside: list[int] | None = None

        ordered = sorted(given, key=_time_order)
        by_id = {span.span_id: span for span in ordered}
        children: dict[str, list[Span]] = {}
        tops = []
        any_waits = False
        for span in ordered:
            any_waits = any_waits or attrs.DEPENDS_ON in span.attributes
            if span.parent_id in by_id:
                children.setdefault(span.parent_id or "", []).append(span)
            else:
                tops.append(span)
        if any_waits:
            children = {parent: _dependency_order(siblings) for parent, siblings in children.items()}
        for top in tops:
            is_root = top.parent_id is None or top.remote_parent
            if BACKGROUND in top.attributes:
                top = _lengthened(top, ordered)
            (self.roots if is_root else self.orphans).append(len(self.spans))
            self._add_branch(top, children)
        for parent_id in filter(children.__contains__, list(children)):
            top = _on_cycle(children[parent_id][0], by_id)
            siblings = children[top.parent_id or ""]
            siblings.remove(top)
            self.cycle_tops.append(len(self.spans))
            self._add_branch(top, children)

    def is_leaf(self, number: int) -> bool:
        return number + 1 == len(self.spans) or self.parents[number + 1] != number

    def is_within(self, number: int, outer: int) -> bool:
        """Whether a span is `outer` or lies inside it."""
        if self._last_inside is None:
            last = self._last_inside = list(range(len(self.spans)))
            for each in reversed(range(len(last))):
                if (parent := self.parents[each]) != NO_PARENT:
                    last[parent] = max(last[parent], last[each])
        return outer <= number <= self._last_inside[outer]

    def start_of(self, span: Span) -> int:
        """When a span began. If only its end was recorded, that is when its request, or else the last call, ended."""
        if attrs.END_ONLY not in span.attributes:
            return span.start_ns
        kinds = _MODEL_KINDS if span.kind == "llm" else CALL_KINDS
        if kinds not in self._ends:
            self._ends[kinds] = sorted(
                each.end_ns
                for each in self.spans
                if each.kind in kinds and each.end_ns and (span.kind != "llm" or attrs.END_ONLY not in each.attributes)
            )
        ends = self._ends[kinds]
        earlier = bisect_right(ends, span.start_ns)
        return ends[earlier - 1] if earlier else span.start_ns

    def _add_branch(self, top: Span, children: dict[str, list[Span]]) -> None:
        spans, parents, depths = self.spans, self.parents, self.depths
        # For each level down to here: the parent, and its children that are still to come.
        path = [(NO_PARENT, iter([top]))]
        while path:
            (parent, siblings), depth = path[-1], len(path) - 1
            for span in siblings:
                number = len(spans)
                spans.append(span)
                parents.append(parent)
                depths.append(depth)
                self.index.setdefault(span.span_id, number)
                if attrs.DEPENDS_ON in span.attributes:
                    self.dependencies[number] = _depends_on(span)
                if span.span_id in children:
                    path.append((number, iter(children.pop(span.span_id))))
                    break
            else:
                path.pop()


def _time_order(span: Span) -> tuple[int, int, str, str, str]:
    end = span.end_ns if span.end_ns is not None else END_OF_TIME_NS
    return span.start_ns, end, span.span_id, span.name, span.parent_id or ""


def _lengthened(root: Span, spans: list[Span]) -> Span:
    """End the root of background work with its last span. It was written as ended, since nothing says when it will."""
    return structs.replace(root, end_ns=max(span.end_ns or span.start_ns for span in spans))


def _depends_on(span: Span) -> list[str]:
    return [str(each) for each in as_list(span.attributes.get(attrs.DEPENDS_ON))]


def _on_cycle(span: Span, by_id: dict[str, Span]) -> Span:
    seen = set()
    while span.span_id not in seen:
        seen.add(span.span_id)
        span = by_id[span.parent_id or ""]
    return span


def _dependency_order(siblings: list[Span]) -> list[Span]:
    """Time order, except that a span comes after the siblings that it waited for."""
    position = {span.span_id: number for number, span in enumerate(siblings)}
    waits = {
        number: {position[each] for each in _depends_on(span) if each in position}
        for number, span in enumerate(siblings)
    }
    order = list(ready_order(waits))
    in_cycles = sorted(waits.keys() - set(order))
    return [siblings[number] for number in order + in_cycles]


def ready_order(waits: dict[int, set[int]]) -> Iterator[int]:
    """Yield each number after those that it waits for, lowest first. Those that a cycle blocks are left out."""
    if all(max(earlier, default=-1) < number for number, earlier in waits.items()):
        yield from sorted(waits)
        return
    sorter = TopologicalSorter(waits)
    with suppress(CycleError):
        sorter.prepare()
    ready: list[int] = []
    while sorter.is_active():
        for number in sorter.get_ready():
            heappush(ready, number)
        yield (first := heappop(ready))
        sorter.done(first)
