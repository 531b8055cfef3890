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
    """set add create update edit modify change delete remove cancel send write save mark put post submit insert upsert
    append apply approve reject assign enable disable toggle reset restart reboot resume suspend activate deactivate
    revoke unlock freeze unfreeze escalate reschedule rename publish notify withdraw""".split()  # noqa: SIM905
)
# These begin the names of reads too, as in `refund_lookup` and `order_status`.
_OFTEN_WRITING = frozenset(
    """book reserve order buy sell purchase pay charge refund return exchange transfer deposit issue make place close
    lock block grant schedule move merge commit push patch replace deploy install upload register upgrade""".split()  # noqa: SIM905
)
_LOOKED_UP = frozenset("status detail details info history policy balance availability options".split())  # noqa: SIM905
# An agent's own list of things to do changes nothing outside it.
_NOTES_TO_SELF = (["todo", "write"], ["write", "todos"])
_CHECKS_THAT_WRITE = (["check", "in"], ["check", "out"])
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


def is_named_like_a_write(tool: str) -> bool:
    """Whether a tool that is not named like a read has a verb that writes, as `accountBalance` and `Bash` have not."""
    words = _words(tool)
    if words in _CHECKS_THAT_WRITE or not _WRITING.isdisjoint(words):
        return True
    return not _OFTEN_WRITING.isdisjoint(words) and words[-1] not in _LOOKED_UP


def _is_named_like_a_read(tool: str) -> bool:
    """Whether the first verb that is known reads."""
    words = _words(tool)
    if words in _NOTES_TO_SELF:
        return True
    if words in _CHECKS_THAT_WRITE:
        return False
    return next((word in _READING for word in words if word in _READING or word in _WRITING), False)


def _words(tool: str) -> list[str]:
    """Split a tool's own name. What comes before `__` is the name of an MCP server."""
    return [word.lower() for word in _WORD.findall(tool.rpartition("__")[2])]
