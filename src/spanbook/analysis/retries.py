"""What retries added to a run: the failed attempts, and all that was done before the next one."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate

from msgspec import Struct, structs

from spanbook.analysis.calls import Attempt, Call
from spanbook.analysis.run import Run
from spanbook.analysis.timing import TimeSplit, Work, find_work, split_time
from spanbook.model import attrs
from spanbook.model.records import MILLISECOND
from spanbook.model.values import as_number

_Interval = tuple[int, int]
# What a program may do between two attempts, while the span of a call that holds its retries as events stays open.
_BETWEEN_ATTEMPTS = frozenset({"llm", "retrieval", "wait"})
# How many spans that began before an attempt failed are passed over. It bounds the search among parallel calls.
_IN_PROGRESS = 512


class Retries(Struct, gc=False):
    # The span ids of the model and retrieval calls made between two attempts of another call.
    redone: set[str]
    # The run's time as it would be split without them, if its times can be trusted.
    without: TimeSplit | None
    # The calls whose last attempt began at an unknown time, so that it cannot be told from the back-off before it.
    blurred: list[Call]
    # The split without these too.
    without_blurred: TimeSplit | None


def find_retries(run: Run, calls: list[Call]) -> Retries | None:
    retried = [call for call in calls if call.retried]
    if not retried:
        return None
    spans = run.tree.spans
    others = sorted((span.end_ns or span.start_ns, span.start_ns) for span in spans if span.kind in _BETWEEN_ATTEMPTS)
    windows: list[_Interval] = []
    pauses: dict[int, list[_Interval]] = {}
    for call in retried:
        between = [_pause(call, number, others) for number in range(len(call.retried))]
        windows.append((call.start_ns, between[-1][1]))
        pauses.setdefault(call.lane, []).extend(between)
    paused = {lane: _merged(intervals) for lane, intervals in pauses.items()}
    redone = {
        call.span.span_id
        for call in calls
        if call.kind != "tool" and _within(paused.get(call.lane, []), call.start_ns, call.span.end_ns)
    }
    blurred = [call for call in retried if _is_blurred(call) and call.span.span_id not in redone]
    if run.split is None:
        return Retries(redone, None, blurred, None)
    without = _split_without(run, _merged(windows))
    whole_calls = [(call.start_ns, call.span.end_ns or call.start_ns) for call in blurred]
    return Retries(
        redone, without, blurred, _split_without(run, _merged(windows + whole_calls)) if blurred else without
    )


def _is_blurred(call: Call) -> bool:
    failed = call.retried[-1]
    return failed.span_id == call.span.span_id and attrs.RETRY_DELAY_MS not in failed.attributes


def _pause(call: Call, number: int, others: list[_Interval]) -> _Interval:
    """From the end of a failed attempt to the start of the next. `others` are the ends and starts of other work."""
    failed, span = call.retried[number], call.span
    last = Attempt(span.span_id, span.start_ns, span.end_ns, {})
    following = call.retried[number + 1] if number + 1 < len(call.retried) else last
    start = following.start_ns if failed.end_ns is None else failed.end_ns
    if following.span_id != failed.span_id:
        return start, following.start_ns
    # A `retry` event does not say when the next attempt began, only how long it was put off.
    delay = max(0, as_number(failed.attributes.get(attrs.RETRY_DELAY_MS)) or 0)
    end = following.end_ns or start
    resumed = start + int(delay * MILLISECOND)
    # What happens inside a model call is its attempts, not work between them.
    if call.kind != "llm":
        ended = bisect_left(others, (end, 0))
        latest = reversed(others[max(bisect_left(others, (resumed, 0)), ended - _IN_PROGRESS) : ended])
        resumed = next((finish for finish, began in latest if start <= began < end), resumed)
    return start, min(end, resumed)


def _merged(intervals: list[_Interval]) -> list[_Interval]:
    merged: list[_Interval] = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        elif end > start:
            merged.append((start, end))
    return merged


def _within(intervals: list[_Interval], start: int, end: int | None) -> bool:
    position = bisect_right(intervals, (start, 2**63))
    return position > 0 and end is not None and start < end <= intervals[position - 1][1]


def _split_without(run: Run, windows: list[_Interval]) -> TimeSplit:
    shift, outcome = _skipping(windows), run.outcome
    work = [
        Work(each.number, each.part, shift(each.start_ns), shift(each.end_ns), each.outer)
        for each in find_work(run.tree, outcome)
    ]
    return split_time(work, structs.replace(outcome, start_ns=shift(outcome.start_ns), end_ns=shift(outcome.end_ns)))


def _skipping(windows: list[_Interval]) -> Callable[[int], int]:
    """A clock that stands still during the windows."""
    starts = [start for start, _ in windows]
    skipped = list(accumulate(end - start for start, end in windows))

    def shift(time_ns: int) -> int:
        position = bisect_right(starts, time_ns) - 1
        return time_ns if position < 0 else max(time_ns, windows[position][1]) - skipped[position]

    return shift
