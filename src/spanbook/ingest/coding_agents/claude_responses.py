"""The responses in a Claude Code transcript: their counts, and their lines. A relay may give many of them one id."""

from typing import Any

from msgspec import Struct

from spanbook.ingest.coding_agents.session import Response, Turn
from spanbook.ingest.coding_agents.settled import recent_ids
from spanbook.model import attrs
from spanbook.model.records import Attributes
from spanbook.model.values import as_count, is_long_id
from spanbook.pricing.extras import INNER_CALLS
from spanbook.pricing.usage_reader import usage_attributes


class AnswerLine(Struct, gc=False):
    """What tells one assistant line's response from another's."""

    thread: str
    message_id: str
    uuid: str | None
    request_id: str | None
    # Zero where a gateway counts the prompt only at the end.
    prompt_tokens: int
    has_stop_reason: bool
    asks_for_tool: bool
    turn: Turn | None
    # How many the thread had by then, results of tools among them.
    user_lines: int


class Responses:
    """The responses of a session. A side question repeats some of the main thread's in a file of its own."""

    def __init__(self) -> None:
        # The first response under each message id, and the helper calls.
        self.by_id: dict[str, Response] = {}
        self._first_names: dict[str, str] = {}
        self._reused: set[str] = set()
        self._by_line: dict[tuple[str, str | None], Response] = {}
        self._by_prompt: dict[tuple[str, int], Response] = {}
        self._tool_askers: dict[str, Response] = {}
        self._latest: dict[tuple[str, str], tuple[AnswerLine, Response]] = {}

    def only(self, responses: list[Response]) -> "Responses":
        """A copy, for a bookmark, that can find only these."""
        kept, wanted = Responses(), set(map(id, responses))
        kept.by_id = recent_ids(self.by_id, lambda response: id(response) in wanted)
        names = set(kept.by_id)
        kept._first_names = {name: own for name, own in self._first_names.items() if name in names}
        kept._reused = self._reused & names
        kept._by_line = {key: each for key, each in self._by_line.items() if key[0] in names}
        kept._by_prompt = {key: each for key, each in self._by_prompt.items() if key[0] in names}
        kept._latest = {key: each for key, each in self._latest.items() if key[1] in names}
        kept._tool_askers = {key: each for key, each in self._tool_askers.items() if id(each) in wanted}
        return kept

    def find(self, line: AnswerLine) -> Response | None:
        """The response that a line continues or repeats, or None if it begins one."""
        name = line.message_id
        if (first := self.by_id.get(name)) is None:
            return None
        if line.uuid and (repeated := self._by_line.get((name, line.uuid))):
            return repeated
        latest = self._latest.get((line.thread, name))
        if latest and (latest[0].user_lines, latest[0].prompt_tokens) == (line.user_lines, line.prompt_tokens):
            return latest[1]  # the usual case
        is_trusted = name not in self._reused and is_long_id(name)
        if latest is not None and _continues(latest[0], line, is_trusted):
            return latest[1]
        if not is_trusted:
            return None
        return self._by_prompt.get((name, line.prompt_tokens)) if line.prompt_tokens else first

    def add(self, line: AnswerLine, response: Response) -> None:
        """Name a new response. Where its message id cannot, its first line does, which a fork copies unchanged."""
        name, own_name = line.message_id, f"{line.message_id} {line.uuid or response.end_ns}"
        if name not in self.by_id:
            self.by_id[name], self._first_names[name] = response, own_name
            response.key, response.id = name, name if is_long_id(name) else own_name
            return
        response.key = response.id = own_name
        self.by_id[name].id = self._first_names[name]
        self._reused.add(name)

    def note(self, line: AnswerLine, response: Response) -> None:
        name = line.message_id
        self._by_line[name, line.uuid] = self._by_prompt[name, line.prompt_tokens] = response
        self._latest[line.thread, name] = line, response

    def tool_key(self, message_id: str, response: Response, call_id: str) -> str:
        """What names a tool call in the session. A relay may repeat the call's id as well as the message's."""
        key = f"{message_id} {call_id}"
        return key if self._tool_askers.setdefault(key, response) is response else f"{response.key} {call_id}"


def _continues(earlier: AnswerLine, line: AnswerLine, is_trusted: bool) -> bool:
    has_other_prompt = 0 != line.prompt_tokens != earlier.prompt_tokens != 0
    if has_other_prompt and earlier.has_stop_reason:
        return False
    if line.user_lines == earlier.user_lines:
        return True
    if line.request_id and line.request_id == earlier.request_id:
        return True
    # A tool runs as soon as it is asked for, so its result can come before the same response's next tool call.
    may_interleave = line.asks_for_tool and line.turn is earlier.turn
    if has_other_prompt:
        return may_interleave and is_trusted
    return is_trusted or (may_interleave and line.prompt_tokens > 0)


def read_counts(usage: Any) -> Attributes:
    """Read a response's usage. Raises ValueError for usage that lacks a main count."""
    if not isinstance(usage, dict) or as_count(usage.get("input_tokens")) is None:
        raise ValueError("a response has no input count")
    counts = usage_attributes(usage)
    if attrs.OUTPUT_TOKENS not in counts:
        raise ValueError("a response has no output count")
    if attrs.USAGE_EXTRAS in counts:
        counts[attrs.USAGE_EXTRAS].pop(INNER_CALLS, None)  # each becomes a helper call
    # The redactor would drop the text, and sections that are all zeros are most of the rest.
    counts[attrs.RAW_USAGE] = {
        name: item for name, item in usage.items() if type(item) is int or (type(item) is dict and any(item.values()))
    }
    return counts
