"""Prepare a command's processes to record, and end the run that the command is."""

import os
import shutil
import signal
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import msgspec

import spanbook
from spanbook.launcher.child import run_child
from spanbook.model import attrs
from spanbook.model.values import storable
from spanbook.model.w3c import TraceContext
from spanbook.sdk.launched import NOTES_FILE, PLAN_FILE, Exited, Joined, Note, Opened, Plan, Traced, Untraced, open_root
from spanbook.sdk.lifecycle import shutdown, start
from spanbook.sdk.runs import Run
from spanbook.settings import Settings

# Signals that somebody sent on purpose. Any other is a crash.
_STOP_REASONS = {"SIGINT": "interrupted"} | dict.fromkeys(
    ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGALRM", "SIGXCPU"), "aborted"
)


class Launch(msgspec.Struct):
    # Negative if a signal killed the command.
    exit_code: int
    # The run to look at, and its store. None if no process was traced.
    run: str | None
    home: str
    more_runs: bool
    untraced: list[Untraced]
    # Whether the run holds nothing but the command's own start and end.
    is_empty: bool = False


def launch(command: Sequence[str], settings: Settings) -> Launch:
    with tempfile.TemporaryDirectory(prefix="spanbook-run-", ignore_cleanup_errors=True) as folder:
        now, root = time.time_ns(), TraceContext(os.urandom(16).hex(), os.urandom(8).hex())
        plan = Plan(storable(_program_name(command)), root, now, now - time.monotonic_ns(), settings)
        prepare_startup(Path(folder))
        Path(folder, PLAN_FILE).write_bytes(msgspec.json.encode(plan))
        with open(os.path.join(folder, NOTES_FILE), "rb") as notes:
            follower = _Follower(plan, notes)
            return follower.finish(run_child(command, environment_for(folder, settings), follower.read_notes))


def prepare_startup(folder: Path) -> None:
    shutil.copyfile(Path(__file__).with_name("startup.py"), folder / "sitecustomize.py")
    homes = [str(Path(package.__path__[0]).parent) for package in (spanbook, msgspec)]
    (folder / "packages").write_bytes(os.fsencode("\0".join(homes)))
    (folder / NOTES_FILE).touch()


def environment_for(folder: str, settings: Settings) -> dict[str, str]:
    path = os.pathsep.join(filter(None, (folder, os.environ.get("PYTHONPATH"))))
    # For a program that calls `init` itself.
    flags = {"SPANBOOK_HOME": settings.home} | ({"SPANBOOK_RECORD": "1"} if settings.record else {})
    return {**os.environ, **flags, "PYTHONPATH": path}


def _program_name(command: Sequence[str]) -> str:
    for before, word in zip(("", *command), command, strict=False):
        if before == "-m" and word.replace(".", "_").isidentifier():
            return word
        if word.endswith(".py") and before != "-c":
            return Path(word).stem
    return Path(command[0]).stem


class _Follower:
    """Reads what the command's processes say, and holds the process run open for as long as the command lives."""

    def __init__(self, plan: Plan, notes: BinaryIO) -> None:
        self._plan = plan
        self._notes = notes
        self._unfinished = b""
        self._root: Run | None = None
        self._home = plan.settings.home
        self._traced = False
        self._untraced: dict[str, Untraced] = {}
        self._opened: Opened | None = None
        self._opened_several = False
        self._last_exit: Exited | None = None
        self._last_failure: Exited | None = None
        self._dropped = 0
        self._blocked_ms = 0

    def read_notes(self) -> None:
        *lines, self._unfinished = (self._unfinished + self._notes.read()).split(b"\n")
        for line in lines:
            try:
                self._take(msgspec.json.decode(line, type=Note))
            except msgspec.DecodeError:
                continue  # torn by a full disk

    def finish(self, exit_code: int) -> Launch:
        self.read_notes()
        is_empty = self._root is None and self._traced and self._opened is None
        if is_empty:
            self._open(self._last_exit or Joined(self._plan.settings, {}))
        run, home = (self._opened.run, self._opened.home) if self._opened else (None, self._home)
        if self._root is not None:
            self._end(self._root, exit_code)
            if run is None or exit_code != 0:
                run, home = self._plan.root.trace_id, self._home
        several = self._opened_several or (self._opened is not None and self._root is not None)
        return Launch(exit_code, run, home, several, list(self._untraced.values()), is_empty)

    def _take(self, note: Note) -> None:
        if isinstance(note, Traced):
            self._traced = True
        elif isinstance(note, Untraced):
            self._untraced[note.python] = note
        elif isinstance(note, Opened):
            self._opened_several |= self._opened is not None and self._opened.run != note.run
            self._opened = note
        elif isinstance(note, Exited):
            self._last_exit = note
            self._last_failure = note if note.root.status == "error" else self._last_failure
            self._dropped += note.root.dropped
            self._blocked_ms = max(self._blocked_ms, note.root.attributes.get(attrs.LOOP_BLOCKED_MS, 0))
        elif self._root is None:
            self._open(note)

    def _open(self, note: Joined) -> None:
        resource = {attrs.SERVICE: self._plan.name} | note.resource
        self._root, self._home = open_root(self._plan, start(note.settings, resource)), note.settings.home
        # A later revision than the one of a process that may exit long before the command does.
        self._root.set()

    def _end(self, root: Run, exit_code: int) -> None:
        record = root.record
        if record is None:
            return
        if exit_code > 0 and self._last_failure is not None:
            failed = self._last_failure.root
            record.status, record.message, record.events = failed.status, failed.message, failed.events
            record.attributes |= failed.attributes
        elif exit_code > 0:
            root.fail(f"exit code {exit_code}")
        elif exit_code < 0:
            name = next((each.name for each in signal.Signals if each == -exit_code), f"signal {-exit_code}")
            root.fail(f"killed by {name}")
            root.set({attrs.STOP_REASON: _STOP_REASONS.get(name, "crashed")})
        root.set({attrs.EXIT_CODE: exit_code, attrs.LOOP_BLOCKED_MS: self._blocked_ms or None})
        record.dropped = self._dropped
        root.end()
        shutdown()
