"""Give each input to the live replay whose thread or task reads it, and record what comes of it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any

from spanbook.errors import ReplayDiverged
from spanbook.model import attrs, records
from spanbook.replay.playback import sandbox
from spanbook.replay.playback.live.permissions import declared_effect, tool_span
from spanbook.replay.playback.live.player import LivePlayer
from spanbook.replay.recording.sources import Reader
from spanbook.sdk import interceptor
from spanbook.sdk.capture.exchange import Exchange
from spanbook.sdk.capture.request import Request
from spanbook.sdk.imports import when_imported
from spanbook.sdk.interceptor import Function, Interceptor, ToolDescriber
from spanbook.settings import Settings

# The attribute of a Thread that holds the replay in which it was started.
_INHERITED = "_spanbook_replay"

_player: ContextVar[LivePlayer | None] = ContextVar("spanbook.live_replay")


class Router:
    """The interceptor of a process that has live replays. Outside them, it only records."""

    is_replay = False

    def __init__(self, recorder: Interceptor, whole_process: LivePlayer | None = None) -> None:
        self._recorder, self._whole_process = recorder, whole_process
        self._open: set[LivePlayer] = set()
        _follow_workers()
        sandbox.choose_sandbox_with(_current_sandbox)

    @property
    def player(self) -> LivePlayer | None:
        return _scoped_player() or self._whole_process

    @property
    def plays_back(self) -> bool:
        return self.player is not None

    @property
    def fakes_mcp(self) -> bool:
        return (player := self.player) is not None and player.fakes_mcp

    @contextmanager
    def playing(self, player: LivePlayer) -> Iterator[None]:
        """Put this thread or task under a replay. What it starts stays under it, even after the block."""
        outer = _scoped_player()
        _player.set(player)
        self._open.add(player)
        try:
            yield
        finally:
            self._open.discard(player)
            _player.set(outer)

    def adopt(self, settings: Settings) -> Settings:
        if (player := self.player) is not None:
            settings = player.adopt(settings)
        return self._recorder.adopt(settings)

    def label_root(self, root: records.Span) -> None:
        if (player := self.player) is not None:
            player.label_root(root)

    def rewrite(self, request: Request) -> Request:
        return request if (player := self.player) is None else player.rewrite(request)

    def listen(self, request: Request, exchange: Exchange | None) -> Any:
        if (player := self.player) is not None:
            player.listen(request, exchange)
        # The request as the program made it, so that the same code replays the new run.
        return self._recorder.listen(request, exchange)

    def sender(self, library: str, send: Function) -> Function:
        return send if (player := self.player) is None else player.sender(library, send)

    def tool(self, function: Function, describe: ToolDescriber) -> Function:
        if (player := self.player) is not None:
            function = player.tool(function, describe)
        elif self._open:
            self._refuse_stray(describe((), {})[0])
        return self._recorder.tool(function, describe)

    def enter_block(self, name: str, writes: bool) -> None:
        if (player := self.player) is not None:
            player.enter_block(name, writes)

    def tool_began(self, name: str) -> None:
        if (player := self.player) is not None:
            player.tool_began(name)

    async def mcp(self, method: str, params: Any, send: Callable[[], Any]) -> Any:
        if (player := self.player) is not None:
            send = partial(player.mcp, method, params, send)
        elif self._open and method == attrs.MCP_TOOL_CALL:
            self._refuse_stray(str(params.get("name")))
        return await self._recorder.mcp(method, params, send)

    def read(self, source: str, reader: Reader, live: Any) -> Any:
        if (player := self.player) is not None:
            live = player.read(source, reader, live)
        return self._recorder.read(source, reader, live)

    def run_ended(self, run: str) -> None:
        self._recorder.run_ended(run)

    def _refuse_stray(self, name: str) -> None:
        """Refuse a write on a thread of no replay, which may be doing one's work, as a queue's worker does."""
        if declared_effect(tool_span(name)) != "read":
            raise ReplayDiverged(
                f"the tool {name} was not run: a live replay is open, and this thread was started outside it"
            )


def _scoped_player() -> LivePlayer | None:
    try:
        return _player.get()
    except LookupError:
        # Not `current_thread`, which registers threads that Python did not start.
        return getattr(threading._active.get(threading.get_ident()), _INHERITED, None)  # type: ignore[attr-defined]


def _current_sandbox() -> sandbox.Sandbox | None:
    player = interceptor.current.player if isinstance(interceptor.current, Router) else None
    return None if player is None else player.sandbox


@cache
def _follow_workers() -> None:
    start = threading.Thread.start

    @wraps(start)
    def start_in_replay(thread: threading.Thread) -> None:
        vars(thread)[_INHERITED] = _scoped_player()
        start(thread)

    threading.Thread.start = start_in_replay  # type: ignore[assignment, method-assign]
    when_imported("concurrent.futures.thread", _patch_pool)


def _patch_pool(module: Any) -> None:
    submit = module.ThreadPoolExecutor.submit

    @wraps(submit)
    def submit_in_replay(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        player = _scoped_player()

        def run(*args: Any, **kwargs: Any) -> Any:
            _player.set(player)
            return function(*args, **kwargs)

        # The recorder tells a host's look-up by its name.
        run.__name__ = getattr(function, "__name__", "run")
        return submit(pool, run, *args, **kwargs)

    module.ThreadPoolExecutor.submit = submit_in_replay
