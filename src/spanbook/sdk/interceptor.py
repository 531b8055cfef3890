"""The hook by which a recorder or a player sees a program's inputs. Neither is loaded until it is needed."""

from collections.abc import Callable
from typing import Any, Protocol

from spanbook.model.records import Span
from spanbook.settings import Settings

Function = Callable[..., Any]
# Gives a tool's name and its arguments by name, from those of one call.
ToolDescriber = Callable[[tuple[Any, ...], dict[str, Any]], tuple[str, dict[str, Any]]]


class Interceptor(Protocol):
    """A recorder or a player."""

    # Nothing is sent, so a program need not wait or connect.
    is_replay: bool

    @property
    def plays_back(self) -> bool:
        """Whether this thread or task gets its inputs from a recording, wholly or until it goes live."""

    @property
    def fakes_mcp(self) -> bool:
        """Whether MCP's transports stay idle, so that no server is started or reached."""

    def adopt(self, settings: Settings) -> Settings:
        """Return the settings for a tracer that is about to start."""

    def label_root(self, root: Span) -> None:
        """Add to the attributes of a trace's first span in this process."""

    def rewrite(self, request: Any) -> Any:
        """Return a `Request` as it is to be sent, which is what its span shows."""

    def listen(self, request: Any, exchange: Any) -> Any:
        """Return the `Exchange` that is to observe the response to a `Request`, if any."""

    def sender(self, library: str, send: Function) -> Function:
        """Return the function that is to send an HTTP library's request."""

    def tool(self, function: Function, describe: ToolDescriber) -> Function:
        """Return the function that is to be called for a marked tool."""

    def enter_block(self, name: str, writes: bool) -> None:
        """Note that a `with` block marked as a tool begins. Python cannot skip it."""

    def tool_began(self, name: str) -> None:
        """Note the span of a tool call, marked or not."""

    async def mcp(self, method: str, params: Any, send: Callable[[], Any]) -> Any:
        """Return the result of an MCP request."""

    def read(self, source: str, reader: Any, live: Any) -> Any:
        """Return the time or random value that the program is to get."""

    def run_ended(self, run: str) -> None: ...


current: Interceptor | None = None
# Takes `from_start`. The `spanbook` package sets it, since recording is built on the SDK.
start_recorder: Callable[[bool], Interceptor] | None = None
# Writes what the recorder still holds in memory.
finish_recording: Callable[[], None] | None = None


def is_replaying() -> bool:
    return current is not None and current.is_replay


def is_playing_back() -> bool:
    return current is not None and current.plays_back


def sender(library: str, send: Function) -> Function:
    return send if current is None else current.sender(library, send)


def callee(function: Function, describe: ToolDescriber | None) -> Function:
    return function if current is None or describe is None else current.tool(function, describe)


def adopt(settings: Settings, *, from_start: bool = False) -> Settings:
    """Begin to record inputs if the settings say so, and return those that the tracer is to have."""
    global current
    if current is None and settings.record is True and start_recorder is not None:
        current = start_recorder(from_start)
    return settings if current is None else current.adopt(settings)
