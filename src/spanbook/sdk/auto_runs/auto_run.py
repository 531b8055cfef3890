"""A request, test, task or cell, whose run is opened by the first span that needs it."""

import os
import time
from _thread import RLock
from collections.abc import Mapping
from typing import Any

from spanbook.model import attrs, records
from spanbook.model.activities import BACKGROUND, OF_RUN, OUTSIDE_RUN, REQUEST, SHARED
from spanbook.model.records import MINUTE, Link
from spanbook.sdk import activities, context, process
from spanbook.sdk.activities import Activity, HeldInputs
from spanbook.sdk.auto_runs.queues import follow_shared_queues
from spanbook.sdk.auto_runs.redis_hook import follow_redis_lists
from spanbook.sdk.process import if_tracing
from spanbook.sdk.runs import Run
from spanbook.sdk.span_state import Trace
from spanbook.sdk.tracer import Tracer

# A loop that one request happened to start, such as a timer's, must not make one run grow for ever.
_LONGEST_BACKGROUND_NS = 60 * MINUTE


def is_enabled(tracer: Tracer | None) -> bool:
    """Whether runs are opened automatically. Unless the setting says, they are under `spanbook run` alone."""
    if tracer is None or tracer.clock is not time:
        return False
    setting = tracer.settings.auto_runs
    return process.launch is not None if setting is None else setting


def is_needed() -> bool:
    """Whether a request, task or cell that begins now gets a run. In a test it is part of the test's."""
    return activities.running_test is None and is_enabled(process.active)


class AutoRun(Activity):
    """Until it does agent work, it writes nothing. What it leaves running is `BackgroundWork`, and not in its run."""

    is_auto_run = True
    # How many this process has begun.
    begun = 0

    def __init__(self, name: str = "", attributes: Mapping[str, Any] | None = None, *, is_served: bool = False) -> None:
        """`is_served` if it came from outside the process, so that a replay of the command would not repeat it."""
        super().__init__(REQUEST, is_for_a_run=Activity.serves_runs)
        self.name = name
        self._attributes = attributes or {}
        # From `spanbook.label`.
        self._labels: dict[str, Any] = {}
        self._run: Run | None = None
        self._has_own_run = False
        self._is_findable = False
        self._background: BackgroundWork | None = None
        self._start_ns = time.monotonic_ns()
        self._pid = os.getpid()
        self._lock = RLock()
        self.queues_read, self.redis_items_sent = set(), set()
        if is_served:
            self.held_inputs = HeldInputs()
            if process.launch is not None:
                process.launch.note_serving()

    def begin(self) -> None:
        """Make this the current activity."""
        follow_shared_queues()
        follow_redis_lists()
        AutoRun.begun += 1
        span, previous = context.current(), activities.known()
        # A connection that is kept alive hands one request's context on to the next. And where no span was ever
        # set, a pool's thread would give the one that started it.
        if span is None or span.has_outlived_run() or (previous is not None and previous.owns(span.trace)):
            context.variable.set(None)
        activities.variable.set(self)

    @if_tracing
    def end(self, error: BaseException | None = None) -> None:
        with self._lock:
            if self.end_ns is None:
                self.end_ns = time.monotonic_ns()
                self._end_run(error)

    @if_tracing
    def fail(self, cause: BaseException | str) -> None:
        """Note an error that the framework caught."""
        if self._run is not None:
            self._run.fail(cause)

    def opened_run(self) -> Run | None:
        if self._takes_work():
            return self._run
        return None if self._background is None else self._background.opened_run()

    def open_run(self, tracer: Tracer) -> Run | None:
        if not is_enabled(tracer) or self._is_forked():
            return None
        with self._lock:
            return self._own_run(tracer) if self._takes_work() else self._background_work(tracer).open_run(tracer)

    def label(self, labels: Mapping[str, Any]) -> bool:
        if self._is_forked() or (tracer := process.active) is None:
            return False
        with self._lock:
            if not self._takes_work():
                return self._background_work(tracer).label(labels)
            self._labels |= labels
            if self._run is not None:
                self._run._relabel(labels)
        return True

    def note_own_run(self, tracer: Tracer, root: records.Span) -> None:
        """Give the labels to a run that the program opened, and mark the rest as work that `forget` takes with it."""
        with self._lock:
            if self._takes_work():
                root.attributes = tracer.redactor.attributes(self._labels, root.trace_id, True) | root.attributes
            elif not self._is_forked():
                self._keep_findable(tracer)
            self._has_own_run = True
            self._release_inputs()
            if self._run and (record := self._run.record) and record.attributes.pop(OF_RUN, None):
                record.attributes[OUTSIDE_RUN] = self.id
                self._run._relabel({})

    def _describe(self) -> dict[str, Any]:
        """Return the run's attributes, which may be better known at its end than at its start."""
        return dict(self._attributes)

    def _links(self) -> tuple[Link, ...]:
        return ()

    def _release_inputs(self) -> None:
        if self.held_inputs is not None:
            self.held_inputs.release()

    def _takes_work(self) -> bool:
        return self.end_ns is None and not self._is_forked()

    def _is_forked(self) -> bool:
        """A forked pool's workers serve every request, and could not end this run."""
        return self._pid != os.getpid()

    def _own_run(self, tracer: Tracer) -> Run:
        # Another `init` may have named another store.
        if self._run is None or self._run.trace.tracer is not tracer:
            self._end_run()
            self._run = self._write_root(tracer)
            self._release_inputs()
        return self._run

    def _background_work(self, tracer: Tracer) -> "BackgroundWork":
        if self._background is None or not self._background._takes_work():
            self._keep_findable(tracer)
            self._release_inputs()
            self._background = BackgroundWork(self, {})
        return self._background

    def _keep_findable(self, tracer: Tracer) -> None:
        """Write down whom a request without a run named, since `forget` finds what it left running through that."""
        if self._run or self._has_own_run or self._is_findable or not _names_someone(self._labels):
            return
        self._is_findable = True
        self._describe()  # which settles its name
        trace = Trace(tracer, tracer.new_id() + tracer.new_id())
        attributes = tracer.redactor.attributes(self._labels, trace.id, True) | self._activity_attributes()
        name, start_ns = tracer.redactor.name(self.name, "run"), self._start_ns + trace.clock_offset
        # It is no agent's work, so its trace does not count as a run.
        record = records.Span(trace.id, tracer.new_id(), None, name, "other", start_ns, attributes)
        record.end_ns = (self.end_ns or self._start_ns) + trace.clock_offset
        tracer.journal.append(record)

    def _activity_attributes(self) -> dict[str, Any]:
        return {OUTSIDE_RUN if self._has_own_run else OF_RUN: self.id}

    def _write_root(self, tracer: Tracer) -> Run:
        run = Run("", "run", None)
        run.parent, run.trace, run._journal = None, Trace(tracer, tracer.new_id() + tracer.new_id()), tracer.journal
        start_ns = self._start_ns + run.trace.clock_offset
        record = run.record = records.Span(run.trace.id, tracer.new_id(), None, "", "run", start_ns, {})
        record.links = self._links()
        record.attributes |= self._activity_attributes()
        if self.end_ns is not None:
            record.end_ns, run.trace.ended = self.end_ns + run.trace.clock_offset, True
        self._fill_in(run, record)
        tracer.journal.append(record)
        return run

    def _end_run(self, error: BaseException | None = None) -> None:
        if self._run is not None and (record := self._run._open_record()) is not None:
            self._fill_in(self._run, record)
            self._run.end(error)

    def _fill_in(self, run: Run, record: records.Span) -> None:
        attributes = self._describe() | {attrs.OPERATION: "invoke_agent", attrs.AGENT_NAME: self.name} | self._labels
        record.name = run.trace.tracer.redactor.name(f"invoke_agent {self.name}", "run")
        record.attributes = record.attributes | run._redacted(attributes)


class BackgroundWork(AutoRun):
    """What a request left running. That may be a worker for every user, so it has none of the request's labels.

    Nothing says when such work is over, so its run ends at once, and each span lengthens it.
    """

    def __init__(self, request: AutoRun, labels: Mapping[str, Any]) -> None:
        request._describe()  # which settles its name
        super().__init__(f"{request.name} (background)")
        self.end_ns = self._start_ns
        self._request = request
        self._labels = dict(labels)

    def open_run(self, tracer: Tracer) -> Run | None:
        run = super().open_run(tracer)
        may_serve_others = AutoRun.begun > 1 and not _names_someone(self._labels)
        if may_serve_others and run and run.record and SHARED not in run.record.attributes:
            run._relabel({SHARED: True})
        return run

    def label(self, labels: Mapping[str, Any]) -> bool:
        """A user or session begins a new job, which gets a run of its own in this thread or task."""
        if not _names_someone(labels) or labels.items() <= self._labels.items():
            return super().label(labels)
        activities.variable.set(BackgroundWork(self._request, labels))
        context.variable.set(None)
        return True

    def _takes_work(self) -> bool:
        return time.monotonic_ns() - self._start_ns < _LONGEST_BACKGROUND_NS and not self._is_forked()

    def _background_work(self, tracer: Tracer) -> "BackgroundWork":
        self._background = self._request._background_work(tracer)
        return self._background

    def _links(self) -> tuple[Link, ...]:
        started_in = self._request._run and self._request._run.context
        return (Link(started_in.trace_id, started_in.span_id),) if started_in else ()

    def _activity_attributes(self) -> dict[str, Any]:
        owner = super()._activity_attributes() if _names_someone(self._labels) else {OUTSIDE_RUN: self._request.id}
        return owner | {BACKGROUND: self._pid}


def _names_someone(labels: Mapping[str, Any]) -> bool:
    return attrs.USER in labels or attrs.SESSION in labels
