"""What a drawing of one run needs besides its tree: the way to each error, the repeats, and the model calls."""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce

from msgspec import Struct

from spanbook.analysis import diff
from spanbook.features.shared.figures import usd
from spanbook.features.trace.show import FAILED, Inspection, Node, TreeView, error_decision_and_retries
from spanbook.model import attrs
from spanbook.pricing.usage import add_known

# Repeats are collapsed from this many copies, of up to this many siblings in a cycle.
_LEAST_COPIES = 4
_LONGEST_CYCLE = 3


class Repeats(Struct):
    """Siblings that do again what those before them did: the same names, arguments and outcomes, all the way down."""

    # Their positions in `spans` are from `first` to before `end`.
    first: int
    end: int
    copies: int
    # What each copy is made of.
    names: list[str]
    failures: int
    # From the start of the first to the end of the last.
    duration_ms: float | None
    usd: float | None
    estimated_usd: float | None


class Waterfall(Struct):
    tree: TreeView
    # For each of the tree's spans: its parent's position, and how many of the spans inside it failed.
    parents: list[int | None]
    failures_inside: list[int]
    # None of these lies within another.
    repeats: list[Repeats]
    # The positions of the model calls, in order of their start.
    model_calls: list[int]
    # What is wrong with each span, by its id and the problem's code.
    problems: dict[str, dict[str, str]]
    # The spans whose parent has not arrived. While the run goes on, that is no problem yet.
    orphans: list[str]


class Layout:
    """The shape of a run's waterfall. Each list has an item for each listed span, whose position there names it."""

    def __init__(self, inspection: Inspection) -> None:
        self.inspection = inspection
        tree, numbers = inspection.run.tree, inspection.numbers
        self.spans = [tree.spans[number] for number in numbers]
        self.ids = [span.span_id for span in self.spans]
        self.depths = [tree.depths[number] for number in numbers]
        self.parents = _parents(self.depths)
        self.statuses = list(map(inspection.status, self.spans))
        self.orphans = [tree.spans[number].span_id for number in tree.orphans]
        self.failures_inside = failures = [0] * len(numbers)
        for position in reversed(range(len(numbers))):
            if (parent := self.parents[position]) is not None:
                failures[parent] += failures[position] + (self.statuses[position] in FAILED)
        self.repeats: list[Repeats] = []
        for first, last, copies, cycle in sorted(self._stretches()):
            if not self.repeats or first >= self.repeats[-1].end:
                self.repeats.append(self._repeats(first, self.end_of(last), copies, cycle))

    def node(self, position: int) -> Node:
        return self.inspection.node(self.inspection.numbers[position])

    def position_of(self, span_id: str) -> int | None:
        return self.ids.index(span_id) if span_id in self.ids else None

    def end_of(self, position: int) -> int:
        """The position after a span and all that is inside it."""
        end = position + 1
        while end < len(self.depths) and self.depths[end] > self.depths[position]:
            end += 1
        return end

    def model_calls(self) -> list[int]:
        """The positions of the model calls, in order of their start."""
        calls, times = self.inspection.calls, self.inspection.times
        found = [position for position, each in enumerate(self.ids) if each in calls and calls[each].kind == "llm"]
        return sorted(found, key=lambda position: times(self.spans[position])[0] or 0)

    def _stretches(self) -> Iterator[tuple[int, int, int, list[int]]]:
        """For each stretch of repeats: its first and last siblings, its copies, and the siblings that it copies."""
        children: dict[int | None, list[int]] = defaultdict(list)
        for position, parent in enumerate(self.parents):
            children[parent].append(position)
        shapes = [0] * len(self.spans)
        for position in reversed(range(len(shapes))):
            span = self.spans[position]
            asked = diff.key_of(span), str(span.attributes.get(attrs.TOOL_ARGUMENTS))
            outcome = self.statuses[position], error_decision_and_retries(span)
            inside = tuple([shapes[child] for child in children[position]]) if position in children else ()
            # A fault in the trace is never collapsed.
            fault = position if span.span_id in self.inspection.problems else None
            shapes[position] = hash((asked, outcome, fault, inside))
        for siblings in (each for each in children.values() if len(each) >= _LEAST_COPIES):
            for start, length, copies in _cycles([shapes[position] for position in siblings]):
                last = siblings[start + length * copies - 1]
                yield siblings[start + length], last, copies - 1, siblings[start : start + length]

    def _repeats(self, first: int, end: int, copies: int, cycle: list[int]) -> Repeats:
        calls = [call for each in self.ids[first:end] if (call := self.inspection.calls.get(each))]
        times = list(map(self.inspection.times, self.spans[first:end]))
        ends = [(start_ms or 0) + duration_ms for start_ms, duration_ms in times if duration_ms is not None]
        return Repeats(
            first,
            end,
            copies,
            [self.spans[position].name for position in cycle],
            sum(status in FAILED for status in self.statuses[first:end]),
            round(max(ends) - (times[0][0] or 0), 3) if len(ends) == len(times) else None,
            usd(reduce(add_known, (call.cost_nanos for call in calls), None)),
            usd(sum(call.estimated_nanos for call in calls)),
        )


def waterfall(inspection: Inspection) -> Waterfall:
    layout = Layout(inspection)
    return Waterfall(
        inspection.tree(),
        layout.parents,
        layout.failures_inside,
        layout.repeats,
        layout.model_calls(),
        inspection.problems,
        layout.orphans,
    )


def _parents(depths: list[int]) -> list[int | None]:
    parents: list[int | None] = []
    # The latest position at each depth.
    latest: dict[int, int] = {}
    for position, depth in enumerate(depths):
        parents.append(latest.get(depth - 1))
        latest[depth] = position
    return parents


def _cycles(shapes: list[int]) -> Iterator[tuple[int, int, int]]:
    """The start, length and copies of each cycle."""
    start = 0
    while start + _LEAST_COPIES <= len(shapes):
        for length in range(1, _LONGEST_CYCLE + 1):
            end = start + length
            while end < len(shapes) and shapes[end] == shapes[end - length]:
                end += 1
            if (copies := (end - start) // length) >= _LEAST_COPIES:
                yield start, length, copies
                start += length * copies
                break
        else:
            start += 1
