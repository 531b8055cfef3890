"""Detectors of repeated tool calls. They compare fingerprints, so no content is needed."""

import operator
from collections import Counter, defaultdict
from itertools import groupby

from spanbook.analysis.calls import Call
from spanbook.analysis.findings.finding import Evidence, Finding, by_lane, span_ids
from spanbook.model import attrs

_SPIN_CALLS = 3
_LOOP_CALLS = 4
_CYCLE_REPEATS = 3
_LONGEST_CYCLE = 8


def spinning(evidence: Evidence) -> Finding | None:
    streaks = _streaks(evidence)
    if not streaks:
        return None
    longest = max(streaks, key=len)
    fact = f"{longest[0].name} was called {len(longest):,} times in a row with the same arguments and the same result."
    if len(streaks) > 1:
        fact += f" The run has {len(streaks):,} such streaks."
    if longest[0].failed:
        hypothesis = "The error does not tell the model what to change, and nothing stops it from repeating the call."
    else:
        hypothesis = "The model does not take in the result, or is polling for a change."
    return Finding("spinning", "high", fact, span_ids(call for streak in streaks for call in streak), hypothesis)


def suspected_loop(evidence: Evidence) -> Finding | None:
    if len(evidence.tool_calls) < _LOOP_CALLS:
        return None
    for calls in by_lane(evidence.tool_calls):
        # A streak is reported as `spinning`, so here it counts as one call.
        repeats: dict[object, list[Call]] = defaultdict(list)
        firsts, signatures = [], []
        for signature, group in groupby(calls, _signature):
            streak = list(group)
            repeats[signature] += streak
            firsts.append(streak[0])
            signatures.append(signature)
        if len(repeats) == len(firsts):
            continue
        if cycle := _cycle(firsts, signatures):
            period, members = cycle
            names = " > ".join(call.name for call in members[:period])
            fact = f"This may be a loop: {names} repeated {len(members) // period:,} times with the same results."
            return Finding("suspected_loop", "medium", fact, span_ids(members))
        apart = Counter(signatures)
        same = max((group for key, group in repeats.items() if apart[key] > 1), key=len, default=[])
        if len(same) >= _LOOP_CALLS:
            fact = f"This may be a loop: {same[0].name} gave the same result to the same arguments {len(same):,} times."
            return Finding("suspected_loop", "medium", fact, span_ids(same))
    return None


def _signature(call: Call) -> object:
    """A value that is equal for calls known to be the same. It is unique if the arguments or result are missing."""
    arguments, result = call.attributes.get(attrs.TOOL_ARGUMENTS), call.attributes.get(attrs.TOOL_RESULT)
    if result is None and call.failed:
        # Two errors may differ only in what was left out of them.
        result = call.attributes.get(attrs.ERROR_TEXT) or call.error or None
    return call.number if arguments is None or result is None else (call.name, str(arguments), str(result))


def _streaks(evidence: Evidence) -> list[list[Call]]:
    if len(evidence.tool_calls) < _SPIN_CALLS:
        return []
    streaks = (list(streak) for calls in by_lane(evidence.tool_calls) for _, streak in groupby(calls, _signature))
    return [streak for streak in streaks if len(streak) >= _SPIN_CALLS]


def _cycle(calls: list[Call], signatures: list[object]) -> tuple[int, list[Call]] | None:
    for period in range(2, min(_LONGEST_CYCLE, len(calls) // _CYCLE_REPEATS) + 1):
        start = 0
        for repeats, stretch in groupby(map(operator.eq, signatures, signatures[period:])):
            length = sum(1 for _ in stretch)
            if repeats and length >= period * (_CYCLE_REPEATS - 1):
                return period, calls[start : start + length + period]
            start += length
    return None
