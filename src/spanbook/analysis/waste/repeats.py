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
    for first, *again in _failing_streaks(history):
        found.update({tool.number: ("failing_command", first) for tool in again})
    return found


def arguments_of(tool: Call) -> str:
    return str(tool.attributes.get(attrs.TOOL_ARGUMENTS) or "")


def command_of(tool: Call) -> str:
    """What attempts at the same thing share: a shell command without its flags and paths, or else the arguments."""
    return str(tool.attributes.get(attrs.COMMAND_HASH) or arguments_of(tool))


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


def _failing_streaks(history: History) -> list[list[Call]]:
    """The failures of each command that kept failing, with no success of it and no progress in between."""
    streaks: list[list[Call]] = []
    unbroken: dict[tuple[str, str], list[Call]] = {}
    edited_ns = 0
    for prompt in history:
        for tool in prompt.asked:
            command = tool.name, command_of(tool)
            if not tool.failed or tool.is_expected_failure or not arguments_of(tool):
                unbroken.pop(command, None)
                edited_ns = tool.start_ns if attrs.EDITS_FILE in tool.attributes else edited_ns
            elif (streak := unbroken.get(command)) is None or _is_progress(streak[-1], tool, edited_ns):
                streaks.append([tool])
                unbroken[command] = streaks[-1]
            # Calls that were asked for together are no answer to each other's failure.
            elif streak[-1].number < prompt.asked[0].number:
                streak.append(tool)
    return [streak for streak in streaks if len(streak) >= _FAILURES_IN_A_ROW]


def _is_progress(before: Call, after: Call, edited_ns: int) -> bool:
    """Whether a command fails in a new way since a file was edited, as tests do while they are being fixed."""
    is_new = before.attributes.get(attrs.TOOL_RESULT) != after.attributes.get(attrs.TOOL_RESULT)
    return is_new and edited_ns > before.start_ns
