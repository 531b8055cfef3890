"""Decide which tools change something: by a setting, by what the call declares, or else by the tool's name."""

import re
from fnmatch import fnmatchcase

from spanbook.analysis.actions import READ, REPLY, UNDECLARED, WRITE
from spanbook.settings import Settings

_READING = frozenset(
    """get list find search read fetch lookup look query retrieve view show describe inspect browse check verify
    validate count calculate calculator compute estimate think reason plan grep glob ls is has""".split()  # noqa: SIM905
)
_WRITING = frozenset(
    "set add create update edit modify change delete remove cancel send write save mark put post submit".split()  # noqa: SIM905
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def tool_of(line: str) -> str:
    return line[2:]


def side_effect(line: str, settings: Settings) -> str:
    """Classify a line of `actions` as READ or WRITE, or as UNDECLARED if only its name suggests a write."""
    if line == REPLY:
        return READ
    tool = tool_of(line)
    for patterns, effect in ((settings.write_tools, WRITE), (settings.read_tools, READ)):
        if any(fnmatchcase(tool, pattern) for pattern in patterns):
            return effect
    return READ if line[0] == UNDECLARED and _is_named_like_a_read(tool) else line[0]


def _is_named_like_a_read(tool: str) -> bool:
    """Whether the first verb that is known reads. What comes before `__` is the name of an MCP server."""
    words = [word.lower() for word in _WORD.findall(tool.rpartition("__")[2])]
    return next((word in _READING for word in words if word in _READING or word in _WRITING), False)
