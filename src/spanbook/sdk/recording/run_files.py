"""Which run's file an entry goes to. Each run has its own, so that deleting the run deletes what it read."""

import atexit
import os
import sys
from time import time_ns
from typing import TYPE_CHECKING

from spanbook.content.pieces import ContentStore
from spanbook.content.recording import (
    VERSION,
    AnyEntry,
    Ask,
    Crash,
    Process,
    Sibling,
    Values,
    command_line,
    encode_lines,
)
from spanbook.sdk import process
from spanbook.sdk.process import contained
from spanbook.sdk.recording.take import leave_open_streams
from spanbook.sdk.spans import Span
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.sdk.recording.recorder import Recorder

# What a process reads before its first run waits in memory, up to this many entries.
_MAX_EARLY_ENTRIES = 2000
_REMEMBERED_RUNS = 4096


class RunFiles:
    """What is read outside any run goes to the latest run, or waits for the first."""

    def __init__(self, from_start: bool) -> None:
        self._from_start = from_start
        self._home = ""
        self._restart()

    def _restart(self) -> None:
        self._process, self._started_ns = os.urandom(4).hex(), time_ns()
        self._begun: dict[str, None] = {}
        self._latest: str | None = None
        self._early: list[AnyEntry] = []

    def follow_process(self, recorder: "Recorder") -> None:
        atexit.register(self._exit, recorder)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=recorder.reset)
            os.register_at_fork(after_in_child=self._restart)

    def adopt(self, settings: Settings) -> Settings:
        if settings.home != self._home:
            self._home, self._content = settings.home, ContentStore(settings.home)
            self._begun, self._latest = {}, None
        return settings

    def is_open(self) -> bool:
        return process.active is not None and process.active.settings.record

    def run_of(self, span: Span | None) -> str | None:
        if span is not None and span.record is not None:
            return span.trace.id
        # Work outside any span is part of the process run, once there is one.
        launch = process.launch
        return self._latest if launch is not None and self._latest == launch.plan.root.trace_id else None

    def file_for(self, run: str | None) -> str | None:
        return run or self._latest

    def append(self, run: str | None, entries: list[AnyEntry]) -> None:
        if not self.is_open():
            return
        if (run := run or self._latest) is None:
            if len(self._early) < _MAX_EARLY_ENTRIES:
                self._early += entries
            elif any(isinstance(entry, Ask) for entry in entries):
                raise OSError("too many calls were made before the first run")
            return
        if run not in self._begun:
            entries = self._begin(run) + entries
        if entries:
            self._write(run, entries)

    def _begin(self, run: str) -> list[AnyEntry]:
        assert process.active is not None
        command = process.active.gate.hasher.digest(command_line(sys.orig_argv[1:]))
        first = Process(
            version=VERSION, run=run, started_ns=self._started_ns, command=command, from_start=self._from_start
        )
        entries: list[AnyEntry] = [first, *self._early]
        if self._latest is not None:
            entries.append(self._sibling(self._latest))
            self._write(self._latest, [self._sibling(run)])
        else:
            self._early = _set_up(self._early)
        if len(self._begun) >= _REMEMBERED_RUNS:
            del self._begun[next(iter(self._begun))]
        self._begun[run], self._latest = None, run
        return entries

    def _sibling(self, run: str) -> Sibling:
        return Sibling(file=os.path.relpath(self._content.recording_path(run), self._home))

    def _write(self, run: str, entries: list[AnyEntry]) -> None:
        for entry in entries:
            entry.process = self._process
        self._content.append_recording(run, encode_lines(entries))

    @contained
    def _exit(self, recorder: "Recorder") -> None:
        leave_open_streams()
        if self._latest is None and process.launch is not None:
            self.append(process.launch.plan.root.trace_id, [])
        recorder.flush()
        if hasattr(sys, "last_value"):
            self.append(None, [Crash()])


def _set_up(early: list[AnyEntry]) -> list[AnyEntry]:
    """What every later run needs too, and holds nothing of the first one's user: values, and MCP handshakes."""
    calls = {
        entry.n
        for entry in early
        if isinstance(entry, Ask) and entry.kind == "mcp" and entry.name.endswith(("initialize", "discover", "/list"))
    }
    return [entry for entry in early if isinstance(entry, Values) or getattr(entry, "call", entry.n) in calls]
