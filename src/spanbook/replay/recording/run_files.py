"""Which file an entry goes to. A run has its own, and so has each activity for what it read outside any run."""

import os
import sys
from functools import partial
from threading import RLock
from time import monotonic, time_ns
from typing import NamedTuple

from spanbook.content.recording import (
    VERSION,
    AnyEntry,
    Ask,
    Crash,
    Listed,
    Process,
    Values,
    command_hash,
    encode_lines,
)
from spanbook.content.size_cap import NoRoom
from spanbook.model.activities import REQUEST, kind_of
from spanbook.sdk import activities, process
from spanbook.sdk.activities import HeldInputs
from spanbook.sdk.span_state import SpanState
from spanbook.sdk.tracer import Tracer
from spanbook.settings import Settings

# What a process reads before its first run waits in memory, up to these limits, since it may never open one.
_MAX_EARLY_BYTES = 16 * 1024 * 1024
_MAX_SET_UP_ENTRIES = 2000
# So does what a served request reads before its run. Each request in progress may hold this much.
_MAX_HELD_BYTES = 4 * 1024 * 1024
_HANDSHAKES = ("initialize", "discover", "/list")
_REMEMBERED_FILES = 4096
# An activity's file is listed again as it grows, or retention would delete the list long before the file.
_RELIST_SECONDS = 60


class Owner(NamedTuple):
    """Whose file an entry is in: a run's or, for what is outside any, an activity's."""

    run: str | None
    activity: str = ""
    held: HeldInputs | None = None


class RunFiles:
    """Writes entries to their owners' files, and lists those for `forget` and a replay of the whole process."""

    def __init__(self, from_start: bool) -> None:
        self._from_start = from_start
        self._home = ""
        self.restart()

    def restart(self) -> None:
        self._process, self._started_ns = os.urandom(4).hex(), time_ns()
        self._lock = RLock()
        self._command = ""
        self._listed: dict[Owner, float] = {}
        self._latest: str | None = None
        self._early: list[tuple[Owner, bytes]] = []
        self._early_bytes = 0
        # What every run needs, and holds nothing of a user: the first values, and MCP handshakes.
        self._set_up: list[AnyEntry] = []
        self._handshakes: set[int] = set()

    def adopt(self, settings: Settings) -> Settings:
        if settings.home != self._home:
            self._home, self._listed, self._latest = settings.home, {}, None
        return settings

    def is_open(self) -> bool:
        return process.active is not None and process.active.settings.record is True

    def owner_of(self, span: SpanState | None) -> Owner:
        span = activities.span_or_run(span if span is not None and span.record is not None else None)
        if span is not None and span.record is not None:
            return Owner(span.trace.id)
        activity = activities.current()
        return Owner(None, activity.id, activity.held_inputs)

    def append(self, owner: Owner, entries: list[AnyEntry]) -> None:
        if (tracer := process.active) is None or not self.is_open():
            return
        with self._lock:
            if owner.held is None:
                self._append(tracer, owner, entries)
            else:
                self._hold(owner._replace(held=None), owner.held, entries)

    def _hold(self, owner: Owner, held: HeldInputs, entries: list[AnyEntry]) -> None:
        held.entries += entries
        held.size += len(self._lines(entries))
        held.write = partial(self._write_held, owner, held.entries)
        if held.is_released or held.size > _MAX_HELD_BYTES:
            held.release()

    def _write_held(self, owner: Owner, entries: list[AnyEntry]) -> None:
        with self._lock:
            self.append(owner, entries)
            entries.clear()

    def _append(self, tracer: Tracer, owner: Owner, entries: list[AnyEntry]) -> None:
        if owner.run is None and self._latest is None:
            self._keep_early(tracer, owner, entries)
            return
        if owner.run is not None and owner not in self._listed:
            self._write_early(tracer)
            entries = [self._first_entry(owner.run), *self._set_up, *entries]
            self._latest = owner.run
        if entries:
            self._write(tracer, owner, self._lines(entries))

    def _keep_early(self, tracer: Tracer, owner: Owner, entries: list[AnyEntry]) -> None:
        """Keep in memory what is read before the first run, and pick out of it what every run will need."""
        # What one request read would be served to every other in place of its own.
        is_shared = kind_of(owner.activity) != REQUEST
        for entry in entries if len(self._set_up) < _MAX_SET_UP_ENTRIES else ():
            if isinstance(entry, Ask) and entry.kind == "mcp" and entry.name.endswith(_HANDSHAKES):
                self._handshakes.add(entry.n)
            if (is_shared and isinstance(entry, Values)) or getattr(entry, "call", entry.n) in self._handshakes:
                self._set_up.append(entry)
        self._early.append((owner, lines := self._lines(entries)))
        self._early_bytes += len(lines)
        if self._early_bytes > _MAX_EARLY_BYTES:
            self._write_early(tracer)

    def _write_early(self, tracer: Tracer) -> None:
        early, self._early, self._early_bytes = self._early, [], 0
        for owner, lines in early:
            self._write(tracer, owner, lines)

    def _first_entry(self, run: str) -> Process:
        self._command = self._command or command_hash(sys.orig_argv[1:], self._process)
        return Process(
            version=VERSION,
            run=run,
            started_ns=self._started_ns,
            command=self._command,
            from_start=self._from_start,
            program=activities.program(),
        )

    def _lines(self, entries: list[AnyEntry]) -> bytes:
        for entry in entries:
            entry.process = self._process
        return encode_lines(entries)

    def _write(self, tracer: Tracer, owner: Owner, lines: bytes) -> None:
        content, listed = tracer.content, self._listed.get(owner)
        is_due = listed is None or (owner.run is None and monotonic() - listed > _RELIST_SECONDS)
        try:
            if is_due:
                file = os.path.basename(content.recording_path(owner.run)) if owner.run else ""
                # First, or `forget` could not find the file.
                content.append_outside(activities.program(), self._lines([Listed(file=file, activity=owner.activity)]))
            if owner.run is None:
                content.append_outside(owner.activity, lines)
            else:
                content.append_recording(owner.run, lines)
        except NoRoom as refusal:
            tracer.content_refused(owner.run or "", str(refusal), owner.activity)
            return
        if is_due:
            if len(self._listed) >= _REMEMBERED_FILES:
                del self._listed[next(iter(self._listed))]
            self._listed[owner] = monotonic()

    def close(self) -> None:
        """At exit, write what still waits for a run, and mark a crash."""
        if self._latest is None and process.launch is not None:
            self.append(Owner(process.launch.run_id), [])
        if self._latest is not None and hasattr(sys, "last_value"):
            self.append(Owner(self._latest), [Crash()])
