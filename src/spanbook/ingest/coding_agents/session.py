"""A coding session as every reader gives it. It holds the log's text, which must never reach a disk."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from msgspec import Struct, field

from spanbook.ingest.coding_agents.settled import NeedsWholeLog
from spanbook.model import attrs
from spanbook.model.messages import Message, read_messages
from spanbook.model.records import LATEST_TIME_NS, MILLISECOND, Attributes, Event, StopReason

# A file and a line in it. A database has no lines, and gives 0.
Place = tuple[str, int]
# When a file was edited, which, whether that worked, and whether it changed anything.
Edit = tuple[int, str, bool, bool]
Read = tuple[int, str]

# Why a tool call failed, where the log gives no exit code.
FAILED = "failed"
REFUSED = "refused or stopped"


class Response(Struct, gc=False):
    # The id that the response has in every copy of the session.
    id: str
    model: str | None
    start_ns: int
    end_ns: int | None
    # The usage attributes, and any others that the reader knows.
    attributes: Attributes
    place: Place
    # Repeated from the session that this one was forked from.
    is_copy: bool = False
    retries: tuple[Event, ...] = ()
    # What names it within the session, where its id can still change.
    key: str = ""


class ToolCall(Struct, gc=False):
    # Unique in the session, which the model's own id need not be.
    key: str
    id: str
    name: str
    arguments: Any
    start_ns: int
    place: Place
    is_copy: bool = False
    end_ns: int | None = None
    result: Any = None
    # Why it failed, in words that are ours and not the log's.
    failure: str | None = None
    # From before a bookmark, and so without its text.
    is_settled: bool = False
    # The model asked for it, and the agent is known not to have started it.
    never_ran: bool = False

    def finish(self, end_ns: int, result: Any, failure: str | None) -> None:
        if self.is_settled:
            raise NeedsWholeLog
        self.end_ns, self.result, self.failure = max(end_ns, self.start_ns), result, self.failure or failure


class Failure(Struct, gc=False):
    """A request that the agent gave up on. Nothing was served, so it is no model call."""

    start_ns: int
    end_ns: int
    message: str
    place: Place


class Turn(Struct):
    key: str
    start_ns: int
    place: Place
    # None if something other than a person set the agent going again, such as a finished background task.
    prompt: str | None = None
    is_copy: bool = False
    responses: list[Response] = []
    tools: list[ToolCall] = []
    failure: Failure | None = None
    # None while the log does not say that the turn is over.
    ending: StopReason | None = None
    # The time of the last line that is known to belong to it.
    last_ns: int = 0
    # The start and end of the calls that a bookmark left out.
    settled: tuple[int, ...] = ()
    # Set by a bookmark, which keeps only a fingerprint of the prompt.
    prompt_length: int = 0

    def extent(self) -> tuple[int, int]:
        """Its start and end. Times in a log can run backwards, so a turn is stretched around what it holds."""
        held: list[Any] = [*self.responses, *self.tools, *filter(None, [self.failure])]
        start = min([self.start_ns, *self.settled, *(each.start_ns for each in held)])
        return start, max([start, self.last_ns, *self.settled, *(each.end_ns or each.start_ns for each in held)])

    def end(self, ending: StopReason, time_ns: int) -> None:
        self.ending, self.last_ns = ending, max(self.last_ns, time_ns)

    def fail(self, start_ns: int, end_ns: int, message: str, place: Place) -> None:
        self.failure = Failure(min(start_ns, end_ns), end_ns, message, place)
        self.end("error", end_ns)


class Speech(Struct, gc=False):
    """Text that is not a turn's prompt: the model's words and reasoning, or what the user added during a turn."""

    # Its turn, if the log does not show the response until later.
    source: Response | Turn
    time_ns: int
    message: Message


class Thread(Struct):
    """One agent's conversation."""

    id: str
    name: str = "sub-agent"
    turns: list[Turn] = []
    compactions: list[int] = []
    # Work that the agent's program starts for itself, such as warming the cache.
    is_helper: bool = False
    # How many turns a bookmark left out, and when the last of them ended.
    dropped: int = 0
    dropped_end_ns: int = 0

    def begin_turn(self, key: str, time_ns: int, place: Place, prompt: str | None = None) -> Turn:
        self.turns.append(turn := Turn(key, time_ns, place, prompt))
        return turn


class Fault(Struct, gc=False):
    """Something that the log should say and does not, so that the session's totals may be low."""

    place: Place
    reason: str


class Earlier(Struct):
    """What the run's own span and its sub-agents need of the turns and calls that a bookmark left out."""

    extent: tuple[int, ...] = ()
    calls: int = 0
    requests: list[Turn] = []
    spawning: list[ToolCall] = []
    # With fingerprints for file names.
    edits: list[Edit] = []
    reads: list[Read] = []


class Position(Struct):
    """Where the reading of a session's own log begins, and how to bookmark it."""

    # Given the reader after each line past `save_from`, until it returns True.
    save: Callable[[Any, "Position"], bool]
    save_from: int
    # The reader that has read this far.
    reader: Any = None
    offset: int = 0
    lines: int = 0
    checksum: int = 0


class Session(Struct):
    agent: str
    id: str
    # None if only the logs of its sub-agents are left.
    main: Thread | None = None
    sub_agents: list[Thread] = []
    # The call that started each sub-agent, by the sub-agent's id.
    spawners: dict[str, ToolCall] = {}
    # Model calls that belong to no turn, such as a compaction between two.
    helper_calls: list[Response] = []
    # What marks the first response that had each id.
    first_responses: dict[str, object] = {}
    project: str | None = None
    version: str | None = None
    faults: list[Fault] = []
    # Files that are not whole yet, and that the next import will read again.
    torn: list[str] = []
    # Known only where the first turn can later be deleted from the log.
    created_ns: int = 0
    # The latest time in its logs, and how many bytes of them were read. Both only ever grow.
    last_ns: int = 0
    size: int = 0
    position: Position | None = None
    earlier: Earlier = field(default_factory=Earlier)
    # Gives a file name or prompt the form that those in `earlier` have.
    mask: Callable[[str], str] = str
    # Whether to collect `speeches`, which no figure needs.
    with_speech: bool = False
    speeches: list[Speech] = []
    # Whether to read only the ends of each log, and its titles. The figures are then of no use.
    is_skimmed: bool = False
    # For lists, which read them from the log. Neither is stored.
    title: str | None = None
    branch: str | None = None
    # The length of each MCP server's tool definitions, until one of them is called. None if the log has not said.
    unused_servers: dict[str, int] | None = None
    # The length of all tool definitions, if the log has them.
    tools_length: int | None = None

    @property
    def threads(self) -> list[Thread]:
        return self.sub_agents if self.main is None else [self.main, *self.sub_agents]

    def resumed_reader(self, thread_id: str) -> Any:
        return self.position.reader if self.position and thread_id == self.id else None

    def add_thread(self, thread_id: str) -> Thread:
        thread = Thread(thread_id)
        if thread_id == self.id:
            self.main = thread
        else:
            self.sub_agents.append(thread)
        return thread

    def say(self, source: Response | Turn, time_ns: int, message: Any) -> None:
        """Add a message's text and reasoning. Its tool calls are read by themselves."""
        self.speeches += [Speech(source, time_ns, each) for each in read_messages(message) if not each.tool]

    def note_fault(self, place: Place, reason: str) -> None:
        self.faults.append(Fault(place, reason))

    def clock(self, moment: datetime | float | None) -> int:
        """A time from the log, as a date or in epoch milliseconds. Raises ValueError if it is unusable."""
        if moment is None or (isinstance(moment, datetime) and moment.tzinfo is None):
            raise ValueError("it has no time with a zone")
        time_ns = round(moment.timestamp() * 1000 if isinstance(moment, datetime) else moment) * MILLISECOND
        if time_ns > self.last_ns or time_ns <= 0:
            if not 0 < time_ns < LATEST_TIME_NS:
                raise ValueError("its time is before 1970 or after 2200")
            self.last_ns = time_ns
        return time_ns


def token_attributes(raw: Any, prompt: int, output: int, read: int, write: int, reasoning: int) -> Attributes:
    """Usage attributes from an agent's own counts. The prompt includes the cache, and the output reasoning."""
    return {
        attrs.INPUT_TOKENS: prompt,
        attrs.OUTPUT_TOKENS: output,
        attrs.CACHE_READ_TOKENS: read,
        attrs.CACHE_WRITE_TOKENS: write,
        attrs.REASONING_TOKENS: reasoning,
        attrs.RAW_USAGE: raw,
    }


def exit_failure(exit_code: int | None) -> str | None:
    return f"exit code {exit_code}" if exit_code else None


def version_number(version: object) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", str(version))))
