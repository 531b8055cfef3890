"""Prepare a command's processes to record, and end the run that the command is."""

import os
import signal
import time
from collections.abc import Callable, Mapping, Sequence
from io import FileIO
from pathlib import Path

import msgspec

from spanbook.journal.reader import Journal
from spanbook.model import attrs
from spanbook.model.activities import SHARED
from spanbook.model.records import MINUTE, Attributes
from spanbook.model.values import decode_lines, storable
from spanbook.model.w3c import TraceContext
from spanbook.sdk.launched import (
    Exited,
    Joined,
    Labelled,
    Note,
    Opened,
    Plan,
    Serving,
    Traced,
    Unstored,
    Untraced,
    open_root,
    unstored,
)
from spanbook.sdk.launcher.child import run_child
from spanbook.sdk.launcher.handover import hand_over
from spanbook.sdk.lifecycle import shutdown, start
from spanbook.sdk.resource import resource_from_environment
from spanbook.sdk.runs import Run
from spanbook.settings import Settings

# Signals that somebody sent on purpose. Any other is a crash.
_STOP_REASONS = {"SIGINT": "interrupted"} | dict.fromkeys(
    ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGALRM", "SIGXCPU"), "aborted"
)
# On Windows a crash is one of these exit codes, such as 0xC0000005 for an access violation.
_WINDOWS_FAULTS = range(0xC0000000, 0xD0000000)
_NOTE: msgspec.json.Decoder[Note] = msgspec.json.Decoder(Note)


class Launch(msgspec.Struct):
    # Negative if a signal killed the command.
    exit_code: int
    # The run to look at, and its store. None if the store has none of it.
    run: str | None
    home: str
    more_runs: bool
    untraced: list[Untraced]
    # Whether the run holds nothing but the command's own start and end.
    is_empty: bool = False
    # Why the command ran untraced, or why the store lacks some or all of its records.
    fault: str | None = None
    # Whether what the store lacks is known to have reached the endpoint. None without an endpoint or a fault.
    is_delivered: bool | None = None


# Changes the variables that the command gets.
Amend = Callable[[Mapping[str, str]], Mapping[str, str]]


def launch(command: Sequence[str], settings: Settings, resource: Attributes, amend: Amend = dict) -> Launch:
    now, root = time.time_ns(), TraceContext(os.urandom(16).hex(), os.urandom(8).hex())
    plan = Plan(storable(_program_name(command)), root, now, now - time.monotonic_ns(), settings, resource)
    with hand_over(plan) as handover:
        if isinstance(handover, OSError):
            fault = f"cannot make a temporary folder ({handover}); set TMPDIR"
            return launch_untraced(command, settings, fault, amend)
        follower = _Follower(plan, handover.notes)
        exit_code = run_child(command, amend(handover.environment), follower.read_notes)
        follower.read_notes(handover.latest.read() if handover.latest else b"")
        return follower.finish(exit_code)


def launch_untraced(command: Sequence[str], settings: Settings, fault: str, amend: Amend = dict) -> Launch:
    """Run the command without recording, since the program matters more than its record."""
    return Launch(run_child(command, amend(os.environ), lambda: None), None, settings.home, False, [], fault=fault)


def _program_name(command: Sequence[str]) -> str:
    for before, word in zip(("", *command), command, strict=False):
        if before == "-m" and word.replace(".", "_").isidentifier():
            return word
        if word.endswith(".py") and before != "-c":
            return Path(word).stem
    return Path(command[0]).stem


class _Follower:
    """Reads what the command's processes say, and holds the process run open for as long as the command lives."""

    def __init__(self, plan: Plan, notes: FileIO) -> None:
        self._plan = plan
        self._notes = notes
        self._unfinished = b""
        self._root: Run | None = None
        self._home = plan.settings.home
        self._traced = False
        self._untraced: dict[str, Untraced] = {}
        self._unstored: dict[int, Unstored] = {}
        self._opened: Opened | None = None
        self._opened_several = False
        self._is_serving = False
        self._last_exit: Exited | None = None
        self._last_failure: Exited | None = None
        self._labels: Attributes = {}
        self._dropped = 0
        self._blocked_ms = 0

    def read_notes(self, more: bytes = b"") -> None:
        *lines, self._unfinished = (self._unfinished + (self._notes.read() or b"") + more).split(b"\n")
        for note in decode_lines(lines, _NOTE):
            self._take(note)

    def finish(self, exit_code: int) -> Launch:
        # That is how a server is meant to end.
        is_stopped = self._is_serving and exit_code in (-signal.SIGINT, -signal.SIGTERM)
        is_empty = self._root is None and self._traced and self._opened is None
        if is_empty:
            self._open(self._last_exit or Joined(self._plan.settings, {}))
        run, home = (self._opened.run, self._opened.home) if self._opened else (None, self._home)
        if self._root is not None:
            self._end(self._root, exit_code, is_stopped)
            if run is None or (exit_code != 0 and not is_stopped):
                run, home = self._plan.root.trace_id, self._home
        several = self._opened_several or (self._opened is not None and self._root is not None)
        result = Launch(exit_code, run, home, several, list(self._untraced.values()), is_empty)
        if faults := list(self._unstored.values()):
            result.fault = f"cannot write to {faults[0].home} ({faults[0].reason})"
            delivered = [each.is_delivered for each in faults]
            result.is_delivered = all(delivered) if any(each is not None for each in delivered) else None
            # A file's time may be coarser than the clock.
            if run is not None and not Journal(home).mentions(run.encode(), self._plan.start_ns - MINUTE):
                result.run = None
        return result

    def _take(self, note: Note) -> None:
        if isinstance(note, Traced):
            self._traced = True
        elif isinstance(note, Untraced):
            self._untraced[note.python] = note
        elif isinstance(note, Unstored):
            self._unstored[note.pid] = note
        elif isinstance(note, Opened):
            self._opened_several |= self._opened is not None and self._opened.run != note.run
            self._opened = note
        elif isinstance(note, Serving):
            self._is_serving = self._labels[SHARED] = True
            self._write_root()
        elif isinstance(note, Labelled):
            self._labels |= note.attributes
            self._write_root()
        elif isinstance(note, Exited):
            self._last_exit = note
            if note.root.status == "error":
                self._last_failure = note
            self._dropped += note.root.dropped
            self._blocked_ms = max(self._blocked_ms, note.root.attributes.get(attrs.LOOP_BLOCKED_MS, 0))
        elif self._root is None:
            self._open(note)

    def _open(self, note: Joined) -> None:
        resource = {attrs.SERVICE: self._plan.name} | resource_from_environment() | self._plan.resource | note.resource
        self._root, self._home = open_root(self._plan, start(note.settings, resource)), note.settings.home
        self._write_root()

    def _write_root(self) -> None:
        if self._root is not None and (record := self._root.record) is not None:
            record.attributes |= self._labels
            # A later revision than the one of a process that may exit long before the command does.
            self._root.set()

    def _end(self, root: Run, exit_code: int, is_stopped: bool) -> None:
        record = root.record
        if record is None:
            return
        if exit_code in _WINDOWS_FAULTS:
            root.fail(f"exit code 0x{exit_code:X}")
            root.set({attrs.STOP_REASON: "crashed"})
        elif exit_code > 0 and self._last_failure is not None:
            failed = self._last_failure.root
            record.status, record.message, record.events = failed.status, failed.message, failed.events
            record.attributes |= failed.attributes
        elif exit_code > 0:
            root.fail(f"exit code {exit_code}")
        elif exit_code < 0 and not is_stopped:
            name = next((each.name for each in signal.Signals if each == -exit_code), f"signal {-exit_code}")
            root.fail(f"killed by {name}")
            root.set({attrs.STOP_REASON: _STOP_REASONS.get(name, "crashed")})
        root.set({attrs.EXIT_CODE: exit_code, attrs.LOOP_BLOCKED_MS: self._blocked_ms or None})
        record.dropped = self._dropped
        root.end()
        if (tracer := root.trace.tracer).store_fault is not None:
            self._take(unstored(tracer, is_final=True))
        shutdown()
