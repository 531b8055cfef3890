"""Start recording in a process that `spanbook run` started, and send notes back to the launcher."""

import atexit
import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import wraps
from typing import Any

import msgspec

from spanbook.files import open_private
from spanbook.journal.format import SENT_BY_PROGRAM
from spanbook.model import attrs, records
from spanbook.model.records import Attributes
from spanbook.model.w3c import TraceContext, format_headers, parse_headers
from spanbook.sdk import activities, context, interceptor, loop, process
from spanbook.sdk.imports import when_imported
from spanbook.sdk.lifecycle import dropped, start
from spanbook.sdk.process import if_tracing
from spanbook.sdk.runs import Run
from spanbook.sdk.spans import Span, remote_span
from spanbook.sdk.tracer import Tracer
from spanbook.settings import Settings, load_settings

PLAN_FILE = "plan.json"
NOTES_FILE = "notes.jsonl"
# One `Opened` note, which each new run overwrites, so that the notes of a server do not grow.
LATEST_FILE = "latest.json"
# Without a temporary folder, this holds the plan. A program may print its variables, so some settings are left out.
PLAN_VARIABLE = "SPANBOOK_LAUNCH"
SECRET_SETTINGS = ("key", "store", "control", "endpoint", "read_token", "write_token")
# The span that started this process, as a `traceparent`.
_PARENT_VARIABLE = "SPANBOOK_STARTED_IN"


class Plan(msgspec.Struct):
    """Describes the process run, which stands for the whole command if any of its work is outside another run."""

    name: str
    root: TraceContext
    start_ns: int
    # Shared, so that all the command's processes are on one clock.
    clock_offset: int
    settings: Settings
    # From `--service`, `--release` and `--environment`.
    resource: Attributes
    # Whether the command is an experiment's attempt, of which any run that it opens is a part.
    is_attempt: bool = False


class Piped(msgspec.Struct):
    """The plan, where no folder holds it, and the name and inode of the pipe that takes the notes."""

    plan: Plan
    packages: list[str]
    notes: str
    inode: int


class Traced(msgspec.Struct, tag=True):
    """A process began to record."""


class Untraced(msgspec.Struct, tag=True):
    python: str
    reason: str


class Opened(msgspec.Struct, tag=True):
    """The program opened a run of its own."""

    run: str
    home: str


class Serving(msgspec.Struct, tag=True):
    """A process took a request or task from outside. Such a program runs until it is told to stop."""


class Labelled(msgspec.Struct, tag=True):
    """The program gave the process run these attributes, which are redacted."""

    attributes: Attributes


class Joined(msgspec.Struct, tag=True):
    """A process put work into the process run. Its `init` may have changed the settings."""

    settings: Settings
    resource: Attributes


class Exited(Joined, tag=True):
    # The process run as this process would end it: redacted, with any exception that nothing caught.
    root: records.Span


class Unstored(msgspec.Struct, tag=True):
    """The store could not take a process's records. A later note of the same process replaces this one."""

    pid: int
    home: str
    reason: str
    # None if there is no endpoint, and true only once all has arrived.
    is_delivered: bool | None


Note = Traced | Untraced | Unstored | Opened | Serving | Labelled | Joined | Exited


def open_root(plan: Plan, tracer: Tracer) -> Run:
    """Build the root span of the process run, without writing it."""
    run = Run("", "run", None)
    run.parent, run.trace, run._journal = None, remote_span(tracer, plan.root).trace, tracer.journal
    run.trace.clock_offset = plan.clock_offset
    name = tracer.redactor.name(f"invoke_agent {plan.name}", "run")
    attributes = run._redacted({attrs.OPERATION: "invoke_agent", attrs.AGENT_NAME: plan.name})
    run.record = records.Span(plan.root.trace_id, plan.root.span_id, None, name, "run", plan.start_ns, attributes)
    return run


class Launched:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._pipe: Piped | None = None
        try:
            with open(os.path.join(folder, PLAN_FILE), "rb") as file:
                self.plan = msgspec.json.decode(file.read(), type=Plan)
        except FileNotFoundError:
            self._pipe = msgspec.json.decode(os.fsencode(os.environ[PLAN_VARIABLE]), type=Piped)
            self.plan, own = self._pipe.plan, load_settings()
            secrets = {name: getattr(own, name) for name in SECRET_SETTINGS}
            self.plan.settings = msgspec.structs.replace(self.plan.settings, **secrets)
        self.name, self.run_id, self.resource = self.plan.name, self.plan.root.trace_id, self.plan.resource
        self.is_attempt = self.plan.is_attempt
        self._run: Span | None = None
        # When it first put work into the process run, on the monotonic clock.
        self.joined_ns = 0
        self.is_serving = False
        self._runs_opened = 0

    def run(self, tracer: Tracer) -> Span | None:
        """The parent for work outside any span. None under a test's clock, or once the command has ended."""
        if tracer.clock is not time or not self._command_lives():
            return None
        if self._run is None or self._run.trace.tracer is not tracer:
            self.joined_ns = self.joined_ns or time.monotonic_ns()
            self.note(Joined(tracer.settings, tracer.resource))
            # The launcher writes it too, but not yet, and may be killed first.
            if (root := open_root(self.plan, tracer).record) is not None:
                root.attributes[SENT_BY_PROGRAM] = True
                tracer.journal.append(root)
            self._run = self.on_shared_clock(remote_span(tracer, self.plan.root))
        return self._run

    def label(self, tracer: Tracer, labels: Mapping[str, Any]) -> None:
        if tracer.clock is time:
            self.note(Labelled(tracer.redactor.attributes(labels, self.run_id, True)))

    def on_shared_clock(self, span: Span) -> Span:
        if span.trace.id == self.plan.root.trace_id:
            span.trace.clock_offset, span.trace.is_attempt = self.plan.clock_offset, self.is_attempt
        return span

    def note_trace(self, tracer: Tracer, trace_id: str) -> None:
        if trace_id == self.plan.root.trace_id or tracer.clock is not time:
            return
        opened = Opened(trace_id, tracer.settings.home)
        self._runs_opened += 1
        # Two tell the launcher that there are several. A pipe is emptied as it is read.
        if self._runs_opened <= 2 or self._pipe is not None:
            self.note(opened)
        if self._pipe is None:
            _write(os.path.join(self.folder, LATEST_FILE), 0, opened)

    def note_serving(self) -> None:
        if not self.is_serving:
            self.is_serving = True
            self.note(Serving())

    def note_unstored(self, tracer: Tracer, *, is_final: bool = False) -> None:
        self.note(unstored(tracer, is_final=is_final))

    def note(self, note: Note) -> None:
        if self._pipe is None:
            _write(os.path.join(self.folder, NOTES_FILE), os.O_APPEND, note)
        elif self._command_lives():
            _write(self._pipe.notes, os.O_NONBLOCK, note)

    def _command_lives(self) -> bool:
        if self._pipe is None:
            return os.path.isdir(self.folder)
        try:
            return os.stat(self._pipe.notes).st_ino == self._pipe.inode
        except OSError:
            return False


def _write(path: str, flags: int, note: Note) -> None:
    # The folder is gone if this process has outlived the command.
    with suppress(OSError):
        descriptor = open_private(path, os.O_WRONLY | flags)
        try:
            # The first newline ends a line that a full disk or pipe left torn.
            os.write(descriptor, b"\n" + msgspec.json.encode(note) + b"\n")
        finally:
            os.close(descriptor)


def unstored(tracer: Tracer, *, is_final: bool) -> Unstored:
    """Build the note that the store failed. With `is_final`, delivery is first brought to its end."""
    exporter, is_delivered = tracer.exporter, None
    if exporter is not None:
        is_delivered = is_final and exporter.close() and not (exporter.dropped or tracer.journal.dropped)
    return Unstored(os.getpid(), tracer.settings.home, tracer.store_fault or "", is_delivered)


def boot(folder: str) -> None:
    """Start recording, before the program's own code runs."""
    if process.launch is not None:
        return  # `spanbook run` inside another
    launch = process.launch = Launched(folder)
    tracer = start(interceptor.adopt(launch.plan.settings, from_start=True), {})
    if (parent := parse_headers([("traceparent", os.environ.get(_PARENT_VARIABLE, ""))])) is not None:
        context.variable.set(launch.on_shared_clock(remote_span(tracer, parent)))
    when_imported("subprocess", _patch_subprocess)
    when_imported("mcp.client.stdio", lambda stdio: _patch_mcp_environment(stdio, folder))
    atexit.register(_note_exit, launch)
    launch.note(Traced())


@if_tracing
def _note_exit(launch: Launched) -> None:
    if (tracer := process.active) is None:
        return
    run = open_root(launch.plan, tracer)
    if (root := run.record) is not None:
        if isinstance(error := getattr(sys, "last_value", None), BaseException):
            run._note_exception(root, error)
        if launch.joined_ns and (blocked := loop.blocked_ms(tracer, launch.joined_ns)):
            root.attributes[attrs.LOOP_BLOCKED_MS] = blocked
        root.dropped = dropped()
        launch.note(Exited(tracer.settings, tracer.resource, root))
    if tracer.store_fault is not None:
        launch.note_unstored(tracer, is_final=True)


def _patch_subprocess(subprocess: Any) -> None:
    create = subprocess.Popen.__init__

    @wraps(create)
    def create_in_span(popen: Any, *args: Any, **options: Any) -> None:
        # With more positional arguments, `env` could be one of them.
        if len(args) < 11:
            _pass_span(options)
        create(popen, *args, **options)

    subprocess.Popen.__init__ = create_in_span


@if_tracing
def _pass_span(options: dict[str, Any]) -> None:
    span, given = activities.current_span(), options.get("env")
    environment = os.environ if given is None else given
    if process.launch and span and span.context and process.launch.folder in str(environment.get("PYTHONPATH")):
        options["env"] = {**environment, _PARENT_VARIABLE: format_headers(span.context)["traceparent"]}


def _patch_mcp_environment(stdio: Any, folder: str) -> None:
    """Pass the variables that start tracing to MCP servers, which are otherwise given only a few."""
    default = stdio.get_default_environment
    ours = {"PYTHONPATH": folder} | {name: os.environ[name] for name in (PLAN_VARIABLE,) if name in os.environ}
    stdio.get_default_environment = wraps(default)(lambda: ours | default())
