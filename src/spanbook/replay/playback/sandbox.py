"""Refuse what would reach outside the process. This prevents accidents, and is no defence against an attacker."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial, wraps
from typing import Any, NoReturn
from urllib.parse import unquote, urlsplit

from spanbook.replay.recording.sources import is_own_module
from spanbook.sdk.imports import when_imported
from spanbook.sdk.stack import frames, is_called_by

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_HARMLESS_FILES = (os.devnull, "/dev/stdout", "/dev/stderr", "/dev/tty")
# The audit events that change a file: where each path is in their arguments, and its folder's descriptor.
_FILE_EVENTS: dict[str, tuple[tuple[int, int | None], ...]] = {
    "os.remove": ((0, 1),),
    "os.rmdir": ((0, 1),),
    "os.mkdir": ((0, 2),),
    "os.rename": ((0, 2), (1, 3)),
    "os.link": ((1, 3),),
    "os.symlink": ((1, 2),),
    "os.chmod": ((0, 2),),
    "os.chown": ((0, 3),),
    "os.utime": ((0, 3),),
    **dict.fromkeys(("os.truncate", "os.setxattr", "os.removexattr", "shutil.rmtree"), ((0, None),)),
}
_SOCKET_EVENTS = ("socket.connect", "socket.sendto", "socket.sendmsg")
LOOKUP_EVENTS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_PROCESS_EVENTS = (
    "subprocess.Popen", "os.system", "os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.startfile",
)  # fmt: skip
_OTHER_EVENTS = ("open", "sqlite3.connect", "duckdb.connect", "os.kill", "os.killpg")
# These only announce the path that `tempfile` is about to make.
TEMPORARY_EVENTS = ("tempfile.mkstemp", "tempfile.mkdtemp")
_WATCHED = frozenset(
    (*_FILE_EVENTS, *_SOCKET_EVENTS, *LOOKUP_EVENTS, *_PROCESS_EVENTS, *_OTHER_EVENTS, *TEMPORARY_EVENTS)
)
# These start a process only to learn about the machine, as client libraries do for their headers.
_INQUIRERS = ("platform", "ctypes.util", "uuid", "distro.distro")
# Every event loop needs a pair of sockets, which on Windows connect over loopback.
_SOCKET_PAIRS = ("socket.socketpair", "socket._fallback_socketpair")
# These write only a library's own settings and caches, and none of the program's data.
_HOUSEKEEPERS = (
    "crewai_core.paths", "crewai_core.settings", "crewai_core.token_manager", "crewai_core.user_data",
    "crewai.memory.storage.kickoff_task_outputs_storage", "crewai.memory.storage.lancedb_storage",
)  # fmt: skip
_GRPC_CALLS = [f"{kind}MultiCallable.__call__" for kind in ("UnaryUnary", "UnaryStream", "StreamUnary", "StreamStream")]
# Clients that connect in native code, which raises no audit event: a module, and the names that open a connection.
_NATIVE_CLIENTS: dict[str, Sequence[str]] = {
    "psycopg": ("connect", "Connection.connect", "AsyncConnection.connect"),
    "psycopg2": ("connect",),
    "MySQLdb.connections": ("Connection.__init__",),
    "pyodbc": ("connect",),
    "pymssql": ("connect",),
    "pymssql._mssql": ("connect",),
    # A channel connects at its first call, and clients make one whether or not they use it.
    "grpc._channel": (*(f"_{call}" for call in _GRPC_CALLS), "_UnaryUnaryMultiCallable.with_call"),
    "grpc.aio._channel": _GRPC_CALLS,
}

# Stops the replay, given what was tried and the line of the user's code that tried it.
Refuse = Callable[[str, str | None], NoReturn]


class Sandbox:
    def __init__(self, writable: Sequence[str], refuse: Refuse) -> None:
        self._writable = tuple(os.path.join(os.path.realpath(path), "") for path in writable)
        self._refuse = refuse

    def __enter__(self) -> None:
        global _active
        _install()
        self._bytecode_setting, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        _active = self

    def __exit__(self, *error: object) -> None:
        global _active
        _active, sys.dont_write_bytecode = None, self._bytecode_setting

    def judge(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in TEMPORARY_EVENTS and (attempt := self._attempt(event, args)) is not None:
            self._refuse(attempt, _own_line())

    def _attempt(self, event: str, args: tuple[Any, ...]) -> str | None:
        """Say in words what an audit event would do outside the process, or return None if it is harmless."""
        if event == "open":
            return self._write(args[0]) if args[2] & _WRITING else None
        if event in _FILE_EVENTS:
            if event == "os.mkdir" and os.path.isdir(args[0]):
                return None
            places = ((args[path], None if folder is None else args[folder]) for path, folder in _FILE_EVENTS[event])
            return next(filter(None, (self._write(*place) for place in places)), None)
        if event in ("sqlite3.connect", "duckdb.connect"):
            return self._database(os.fsdecode(args[0]))
        if event in _SOCKET_EVENTS:
            is_harmless = args[1] is None or is_called_by(*_SOCKET_PAIRS)
            return None if is_harmless else f"open a connection to {_address(args[1])}"
        if event in LOOKUP_EVENTS:
            this_host = os.uname().nodename if hasattr(os, "uname") else ""
            return None if args[0] in (None, "", this_host) else f"reach {_address(args)}"
        if event in ("os.kill", "os.killpg"):
            return None if args[1] == 0 or args[0] == os.getpid() else "signal another process"
        return None if is_called_by(*_INQUIRERS) else "start a process"

    def _database(self, name: str) -> str | None:
        if name.startswith("file:"):
            url = urlsplit(name)
            name = "" if {"mode=ro", "mode=memory"} & set(url.query.split("&")) else unquote(url.path)
        return None if not name or name.startswith(":memory:") else self._write(name)

    def _write(self, path: Any, folder: int | None = None) -> str | None:
        if isinstance(path, int) or (path := os.fsdecode(path)) in _HARMLESS_FILES:
            return None
        if folder is not None and folder >= 0:
            try:
                path = os.path.join(os.readlink(f"/proc/self/fd/{folder}"), path)
            except OSError:
                return None  # `rmtree` works so, and was judged as a whole
        is_writable = os.path.join(os.path.realpath(path), "").startswith(self._writable)
        # CrewAI indexes its knowledge anew in each process, in a folder that it removes at the exit.
        is_writable |= f"qdrant-pid{os.getpid()}" in path.split(os.sep)
        return None if is_writable or is_called_by(*_HOUSEKEEPERS) else f"write to {path}"


_active: Sandbox | None = None
_find_sandbox: Callable[[], Sandbox | None] | None = None


def choose_sandbox_with(find: Callable[[], Sandbox | None]) -> None:
    """Let a function choose the sandbox while none is entered, so that each thread or task can have its own."""
    global _find_sandbox
    _install()
    _find_sandbox = find


@cache
def _install() -> None:
    sys.addaudithook(_audit)
    # These act in C, where no audit event is raised.
    when_imported("multiprocessing.process", lambda module: _announce(module.BaseProcess, "start", _fork_event))
    when_imported("duckdb", lambda module: _announce(module, "connect", _duckdb_event))
    for client in _NATIVE_CLIENTS:
        when_imported(client, partial(_announce_connections, client))
    if sys.platform == "win32":
        when_imported(
            "asyncio.windows_events", lambda module: _announce(module.IocpProactor, "connect", _connect_event)
        )
    when_imported("litellm.rust_bridge.runtime", lambda module: _announce(module, "attempt", _litellm_event))
    when_imported("litellm.rust_bridge.runtime", lambda module: _announce(module, "aattempt", _litellm_event))


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event in _WATCHED and (sandbox := _active or (_find_sandbox and _find_sandbox())) is not None:
        sandbox.judge(event, args)


def _announce(owner: Any, name: str, event_of: Callable[..., tuple[Any, ...]]) -> None:
    """Patch a function so that each call is first judged as the audit event that `event_of` makes of its arguments."""
    is_class_method = isinstance(vars(owner).get(name), classmethod)
    original = getattr(owner, name).__func__ if is_class_method else getattr(owner, name)

    @wraps(original)
    def announced(*args: Any, **kwargs: Any) -> Any:
        _audit(*event_of(*args, **kwargs))
        return original(*args, **kwargs)

    setattr(owner, name, classmethod(announced) if is_class_method else announced)


def _announce_connections(client: str, module: Any) -> None:
    for path in _NATIVE_CLIENTS[client]:
        owner, _, name = path.rpartition(".")
        _announce(getattr(module, owner) if owner else module, name, partial(_native_event, client))


def _native_event(client: str, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    # Not the address, which may hold a password.
    return "socket.connect", (None, f"a server through {client.partition('.')[0]}")


def _connect_event(proactor: Any, socket: Any, address: Any) -> tuple[Any, ...]:
    return "socket.connect", (socket, address)


def _fork_event(process: Any) -> tuple[Any, ...]:
    return "os.fork", ()


def _duckdb_event(database: Any = "", read_only: bool = False, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    return "duckdb.connect", ("" if read_only else database,)


def _litellm_event(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
    return "socket.connect", (None, "a model from LiteLLM's Rust core")


def _address(address: Any) -> str:
    parts = address[:2] if isinstance(address, tuple) else [address]
    return ":".join(each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in parts)


def _own_line() -> str | None:
    """Describe the innermost line of the user's own code that is running."""
    for frame in frames():
        if is_own_module(frame.f_globals):
            file = frame.f_code.co_filename
            with suppress(ValueError):
                file = min(file, os.path.relpath(file), key=len)
            return f"{frame.f_code.co_qualname}, {file} line {frame.f_lineno}"
    return None
