"""Finds the tool calls that brought nothing new. It compares fingerprints, so no text is needed."""

import re

from spanbook.analysis.calls import Call
from spanbook.analysis.context import History
from spanbook.analysis.waste.items import Kind
from spanbook.model import attrs

_FAILURES_IN_A_ROW = 3
_LONGEST_CYCLE = 8
# A shorter result is a status that is being polled, rather than a file.
_SMALLEST_READ_TOKENS = 100
_READING_TOOL = re.compile(r"(?:^|[_.])(?:read|view|fetch|get|open)", re.IGNORECASE)


# The kind of waste that each needless tool call is, and the call that its item is named for, by its span's number.
Needless = dict[int, tuple[Kind, Call]]


def find_repeats(history: History) -> Needless:
    """Find needless tool calls. The first of its like is never one, and a loop is named for its first step."""
    found: Needless = {tool.number: ("loop", loop[0]) for loop in _loops(history) for tool in loop}
    found.update({tool.number: ("repeated_read", tool) for tool in _read_again(history)})
    found.update({tool.number: ("failing_command", tool) for tool in _failing_again(history)})
    return found


def arguments_of(tool: Call) -> str:
    return str(tool.attributes.get(attrs.TOOL_ARGUMENTS) or "")


def _signature(tool: Call) -> object:
    """A value that is equal only for calls that are known to have the same arguments and result."""
    arguments, result = arguments_of(tool), tool.attributes.get(attrs.TOOL_RESULT)
    return (tool.name, arguments, str(result)) if arguments and result is not None else tool.number


def _loops(history: History) -> list[list[Call]]:
    """Calls that go twice more through the same few steps, with nothing new and no reply to the user in between."""
    stretches: list[list[Call]] = [[]]
    recent: list[object] = []
    for prompt in history:
        if not prompt.asked:
            recent = []
        for tool in prompt.asked:
            if (signature := _signature(tool)) in recent:
                stretches[-1].append(tool)
            elif stretches[-1]:
                stretches.append([])
            recent = [*recent[1 - _LONGEST_CYCLE :], signature]
    return [each for each in stretches if len(each) >= 2 * len(set(map(_signature, each)))]


def _read_again(history: History) -> list[Call]:
    """Reads whose very result the prompt already held."""
    seen, again = set(), []
    for prompt in history:
        for tool, tokens in prompt.arrived:
            if tokens < _SMALLEST_READ_TOKENS or tool.failed:
                continue
            if (signature := _signature(tool)) in seen and _is_read(tool):
                again.append(tool)
            seen.add(signature)
    return again


def _is_read(tool: Call) -> bool:
    attributes = tool.attributes
    is_declared = attributes.get(attrs.READS_FILE) or attributes.get(attrs.SIDE_EFFECT) == "read"
    return bool(is_declared or tool.kind == "retrieval" or _READING_TOOL.search(tool.name))


def _failing_again(history: History) -> list[Call]:
    """Failures of a command that kept failing, with no success of it in between."""
    streaks: list[list[Call]] = []
    unbroken: dict[tuple[str, str], list[Call]] = {}
    for prompt in history:
        for tool in prompt.asked:
            if tool.failed and not tool.is_expected_failure and arguments_of(tool):
                unbroken.setdefault((tool.name, arguments_of(tool)), []).append(tool)
            elif unbroken:
                streaks.append(unbroken.pop((tool.name, arguments_of(tool)), []))
    long = (streak for streak in (*streaks, *unbroken.values()) if len(streak) >= _FAILURES_IN_A_ROW)
    return [tool for streak in long for tool in streak[1:]]
