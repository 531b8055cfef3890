"""Where a program's inputs pass, to be recorded or to be served from a recording. Until then, nothing is loaded."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.replay.recording.sources import Reader
    from spanbook.sdk.capture.exchange import Exchange
    from spanbook.sdk.capture.request import Request

Function = Callable[..., Any]
# Gives a tool's name and its arguments by name, from those of one call.
ToolDescriber = Callable[[tuple[Any, ...], dict[str, Any]], tuple[str, dict[str, Any]]]


class Tape(Protocol):
    """A recorder or a player."""

    is_replay: bool

    def adopt(self, settings: Settings) -> Settings:
        """The settings for a tracer that is about to start."""

    def listen(self, request: "Request", exchange: "Exchange | None") -> "Exchange | None":
        """What is told about the response to an HTTP request."""

    def sender(self, library: str, send: Function) -> Function:
        """What sends an HTTP library's request."""

    def tool(self, function: Function, describe: ToolDescriber) -> Function:
        """What is called for a marked tool."""

    def enter_block(self, name: str, writes: bool) -> None:
        """A `with` block that is marked as a tool begins. Python cannot skip it."""

    async def mcp(self, method: str, params: Any, send: Callable[[], Any]) -> Any:
        """The result of an MCP request."""

    def read(self, source: str, reader: "Reader", live: Any) -> Any:
        """The time or random value that the program gets."""

    def run_ended(self, run: str) -> None: ...


current: Tape | None = None


def is_replaying() -> bool:
    return current is not None and current.is_replay


def sender(library: str, send: Function) -> Function:
    return send if current is None else current.sender(library, send)


def callee(function: Function, describe: ToolDescriber | None) -> Function:
    return function if current is None or describe is None else current.tool(function, describe)


def adopt(settings: Settings, *, from_start: bool = False) -> Settings:
    """Begin to record inputs if the settings say so, and return those that the tracer is to have."""
    global current
    if current is None and settings.record:
        from spanbook.replay.recording.recorder import Recorder
        from spanbook.replay.recording.run_files import RunFiles

        current = Recorder(files := RunFiles(from_start))
        files.follow_process(current)
    return settings if current is None else current.adopt(settings)
