"""Match a call that is a trace by itself (a standalone call) with a framework's span of it that has no response id.

LangChain's streams are the usual case: they carry no id, and its callbacks do not pass the context on to the client.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from spanbook.analysis.calls import Call
from spanbook.analysis.outcome import CLOCK_TOLERANCE_NS
from spanbook.analysis.rows import CallRow
from spanbook.analysis.run import Run
from spanbook.analysis.summary import call_row, owner_rank
from spanbook.model import attrs
from spanbook.model.hashing import hash64
from spanbook.model.records import MILLISECOND, MINUTE, SECOND
from spanbook.model.values import as_text
from spanbook.storage.snapshot import Snapshot, one_of

# The `owner_rank` of a call that is a trace by itself.
_STANDALONE_RANK = 1
# How long before the request a framework's span may begin, and how many of the same size are looked at.
_LEAD_NS = 10 * MINUTE
_IN_PROGRESS = 64
# Where LangChain's counts are missing or wrong, its span begins and ends within this of the client's.
_NEAR_START_NS, _NEAR_END_NS = 5 * SECOND, 250 * MILLISECOND

# A call's row, and the call itself if its run is being ingested.
Found = tuple[CallRow, Call | CallRow | None]


class StandaloneCalls:
    def __init__(self) -> None:
        self._standalone: list[tuple[Run, Call]] = []
        self._without_id: list[tuple[Run, Call]] = []
        self._rows: list[CallRow] = []
        self._stored: dict[tuple[str, str], CallRow] = {}

    def add(self, runs: Iterable[Run], stored: Snapshot | None) -> None:
        calls = [(run, call) for run in runs for call in run.calls if call.kind == "llm"]
        without_id = [
            (run, call) for run, call in calls if call.key is None and (call.last_usage or call.is_langchain_stream)
        ]
        standalone = [
            (run, call) for run, call in calls if call.key is not None and owner_rank(run, call) == _STANDALONE_RANK
        ]
        self._standalone += standalone
        self._without_id += without_id
        self._fetch(stored, [call for _, call in standalone], [call for _, call in without_id])

    def add_rows(self, rows: Iterable[CallRow], stored: Snapshot | None) -> None:
        """Add the calls of runs whose spans are deleted, and which have only rows."""
        calls = [row for row in rows if row.kind == "llm" and row.charges]
        without_id = [row for row in calls if row.key is None and (row.last_usage or row.is_langchain_stream)]
        standalone = [row for row in calls if row.rank == _STANDALONE_RANK]
        self._rows += without_id + standalone
        self._fetch(stored, standalone, without_id)

    def pairs(self, ingesting: set[str]) -> Iterator[tuple[Found, Found]]:
        """Yield the call that counts and its copy, for each match that touches a run being ingested."""
        stored = [row for row in self._stored.values() if row.run not in ingesting]
        if not stored and not self._rows and not (self._standalone and self._without_id):
            return
        found: list[Found] = []
        for run, call in self._standalone + self._without_id:
            found.append((row := call_row(run, call), call))
            row.service = as_text(call.span.resource.get(attrs.SERVICE))
        found += [(row, row) for row in self._rows]
        calls = {id(row): call for row, call in found}
        for owner, copy in _pair([row for row, _ in found] + stored):
            if id(owner) in calls or id(copy) in calls:
                yield (owner, calls.get(id(owner))), (copy, calls.get(id(copy)))

    def _fetch(
        self, stored: Snapshot | None, standalone: Sequence[Call | CallRow], without_id: Sequence[Call | CallRow]
    ) -> None:
        """Read the stored calls that may match: by their counts, or else by beginning at nearly the same time."""
        is_standalone, streams = f"rank = {_STANDALONE_RANK}", [call for call in without_id if call.is_langchain_stream]
        conditions = [
            f"{_begun_near(calls, _LEAD_NS)} AND {which} AND {_same_output(calls)}"
            for which, calls in (("key IS NULL", standalone), (is_standalone, without_id))
            if calls
        ] + [
            f"{_begun_near(calls, _NEAR_START_NS)} AND {which}"
            for which, calls in (("is_langchain_stream", standalone), (is_standalone, streams))
            if calls
        ]
        if not conditions or stored is None:
            return
        period = _begun_near([*standalone, *without_id], _LEAD_NS)
        if holders := stored.holding("claims", condition := f"{period} AND ({' OR '.join(conditions)})"):
            for row in holders.structs("claims", condition):
                self._stored[row.run, row.span_id] = row


def _begun_near(calls: Sequence[Call | CallRow], margin_ns: int) -> str:
    starts = [call.start_ns for call in calls]
    return f"start_ns BETWEEN {min(starts) - margin_ns} AND {max(starts) + margin_ns}"


def _same_output(calls: Sequence[Call | CallRow]) -> str:
    usages = (call if isinstance(call, CallRow) else call.usage for call in calls)
    return one_of("output", {usage.output or 0 for usage in usages if usage})


def time_keys(call: Call | CallRow, rank: int) -> tuple[list[int], list[int]]:
    """Give the keys under which a call that is matched by time can be found, and those of its possible matches."""
    has_id = call.key is not None
    if call.kind != "llm" or (has_id and rank != _STANDALONE_RANK):
        return [], []
    # Each is what a match has too, and the number of a period that it is in or next to.
    places: list[tuple[str, int]] = []
    if (usage := call.last_usage) and usage.prompt:
        places.append((f"{usage.prompt} {usage.output}", call.start_ns // _LEAD_NS))
    end_ns = _end(call) if isinstance(call, CallRow) else call.span.end_ns
    if end_ns is not None and (has_id or call.is_langchain_stream):
        places.append(("end", end_ns // _NEAR_END_NS))

    def key(has_id: bool, shared: str, period: int) -> int:
        return hash64(f"{has_id} {shared} {period}".encode())

    sought = [key(not has_id, shared, period + step) for shared, period in places for step in (-1, 0, 1)]
    return [key(has_id, *place) for place in places], sought


def _pair(rows: Iterable[CallRow]) -> list[tuple[CallRow, CallRow]]:
    ended = [row for row in rows if row.duration_ns is not None]
    ended.sort(key=lambda row: (row.start_ns, row.run, row.span_id))
    pairs = list(_pair_by_counts(ended))
    paired = {id(row) for pair in pairs for row in pair}
    return pairs + list(_pair_by_times([row for row in ended if id(row) not in paired]))


def _pair_by_counts(rows: list[CallRow]) -> Iterator[tuple[CallRow, CallRow]]:
    """Pair each standalone call with the call without an id that lasts throughout it and has the same counts."""
    without_id: dict[object, list[CallRow]] = defaultdict(list)
    standalone = []
    for row in rows:
        usage = row.last_usage
        if usage is not None and usage.prompt:
            if row.key is None:
                without_id[usage.prompt, usage.output].append(row)
            else:
                standalone.append((row, (usage.prompt, usage.output)))
    for row, counts in standalone:
        alike = without_id.get(counts, [])
        begun = bisect_right(alike, row.start_ns + CLOCK_TOLERANCE_NS, key=lambda each: each.start_ns)
        for other in reversed(alike[max(0, begun - _IN_PROGRESS) : begun]):
            if other.run != row.run and _surrounds(other, row):
                yield other, row
                break


def _pair_by_times(rows: list[CallRow]) -> Iterator[tuple[CallRow, CallRow]]:
    """Pair LangChain's calls with the standalone calls of their service that began and ended with them."""
    standalone = sorted((row for row in rows if row.key is not None), key=_end)
    candidates = []
    for outer in (row for row in rows if row.is_langchain_stream):
        ended = bisect_right(standalone, _end(outer), key=_end)
        for inner in standalone[max(0, ended - _IN_PROGRESS) : ended + _IN_PROGRESS]:
            late_ns, early_ns = inner.start_ns - outer.start_ns, abs(_end(outer) - _end(inner))
            is_near = -CLOCK_TOLERANCE_NS <= late_ns <= _NEAR_START_NS and early_ns <= _NEAR_END_NS
            if is_near and inner.service == outer.service and inner.run != outer.run and _surrounds(outer, inner):
                candidates.append((abs(late_ns) + early_ns, outer, inner))
    taken: set[int] = set()
    for _, outer, inner in sorted(candidates, key=lambda each: each[0]):
        if taken.isdisjoint(both := (id(outer), id(inner))):
            taken.update(both)
            yield outer, inner


def _end(row: CallRow) -> int:
    return row.start_ns + (row.duration_ns or 0)


def _surrounds(outer: CallRow, inner: CallRow) -> bool:
    outer_end, inner_end = _end(outer), _end(inner)
    same_model = outer.name in inner.name or inner.name in outer.name
    return same_model and inner.start_ns - outer.start_ns <= _LEAD_NS and inner_end <= outer_end + CLOCK_TOLERANCE_NS
