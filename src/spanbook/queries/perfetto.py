"""A run in the Trace Event Format, which Perfetto opens."""

from typing import Any

from spanbook.analysis.tree import Tree
from spanbook.model.records import Span


def timeline_events(spans: list[Span], process: int) -> list[dict[str, Any]]:
    """The run is one process. Slices on one track must nest, so parallel work gets tracks of its own."""
    tree = Tree(spans)
    last = max(span.end_ns or span.start_ns for span in spans)
    title = f"{tree.spans[0].name} {spans[0].run}"
    events: list[dict[str, Any]] = [{"ph": "M", "name": "process_name", "pid": process, "args": {"name": title}}]
    # On each track, the number and end of each slice that is open.
    tracks: list[list[tuple[int, int]]] = []
    for number in sorted(range(len(spans)), key=lambda each: (tree.spans[each].start_ns, tree.depths[each])):
        span = tree.spans[number]
        start, end = span.start_ns // 1000, max(span.start_ns, span.end_ns or last) // 1000
        track = _track_for(tracks, tree.parents[number], start, end)
        tracks[track].append((number, end))
        place = {"pid": process, "tid": track + 1}
        details = {
            "span": span.span_id,
            "status": span.status if span.end_ns else "unended",
            **span.attributes,
        }
        events.append(
            {
                "ph": "X",
                "name": span.name,
                "cat": span.kind,
                "ts": start,
                "dur": end - start,
                **place,
                "args": details,
            }
        )
        events += [
            {
                "ph": "i",
                "s": "t",
                "name": event.name,
                "ts": event.time_ns // 1000,
                **place,
                "args": event.attributes,
            }
            for event in span.events
        ]
    return events


def _track_for(tracks: list[list[tuple[int, int]]], parent: int, start: int, end: int) -> int:
    free = len(tracks)
    for position, track in enumerate(tracks):
        while track and track[-1][1] <= start:
            track.pop()
        if track and track[-1][0] == parent and end <= track[-1][1]:
            return position
        if not track:
            free = min(free, position)
    if free == len(tracks):
        tracks.append([])
    return free
