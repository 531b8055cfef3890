"""A run in the Trace Event Format, which Perfetto opens."""

from collections.abc import Iterator
from heapq import heappop, heappush
from typing import Any

from spanbook.analysis.tool_outcomes import hides_outcome
from spanbook.analysis.tree import Tree
from spanbook.model.records import Span


def timeline_events(spans: list[Span], process: int) -> Iterator[dict[str, Any]]:
    """A run's events, as one process. Slices on one track must nest, so parallel work gets tracks of its own."""
    tree, tracks = Tree(spans), _Tracks()
    last = max(span.end_ns or span.start_ns for span in spans)
    yield {"ph": "M", "name": "process_name", "pid": process, "args": {"name": f"{tree.spans[0].name} {spans[0].run}"}}
    for number in sorted(range(len(spans)), key=lambda each: (tree.spans[each].start_ns, tree.depths[each])):
        span = tree.spans[number]
        start, end = span.start_ns // 1000, max(span.start_ns, span.end_ns or last) // 1000
        place = {"pid": process, "tid": tracks.add(number, tree.parents[number], start, end) + 1}
        status = "unknown" if span.status == "ok" and hides_outcome(span.attributes) else span.status
        details = {"span": span.span_id, "status": status if span.end_ns else "unended", **span.attributes}
        yield dict(ph="X", name=span.name, cat=span.kind, ts=start, dur=end - start, **place, args=details)
        for event in span.events:
            yield dict(ph="i", s="t", name=event.name, ts=event.time_ns // 1000, **place, args=event.attributes)


class _Tracks:
    """Assigns slices to tracks. They must be added in order of their start."""

    def __init__(self) -> None:
        # On each track, the number and end of each slice that is open.
        self._open: list[list[tuple[int, int]]] = []
        self._track_of: dict[int, int] = {}
        # Heaps: of when each busy track's outermost slice ends, and of the tracks that are free.
        self._busy: list[tuple[int, int]] = []
        self._free: list[int] = []

    def add(self, number: int, parent: int, start: int, end: int) -> int:
        """Add a slice, and return its track: its parent's if it fits there, or else the first that is free."""
        track = self._track_of.get(parent)
        if track is None or not self._fits(self._open[track], parent, start, end):
            track = self._take_free(start, end)
        self._open[track].append((number, end))
        self._track_of[number] = track
        return track

    @staticmethod
    def _fits(slices: list[tuple[int, int]], parent: int, start: int, end: int) -> bool:
        while slices and slices[-1][1] <= start:
            slices.pop()
        return bool(slices) and slices[-1][0] == parent and end <= slices[-1][1]

    def _take_free(self, start: int, end: int) -> int:
        while self._busy and self._busy[0][0] <= start:
            heappush(self._free, heappop(self._busy)[1])
        if self._free:
            self._open[track := heappop(self._free)].clear()
        else:
            track = len(self._open)
            self._open.append([])
        heappush(self._busy, (end, track))
        return track
