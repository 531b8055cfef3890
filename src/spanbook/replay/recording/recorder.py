"""Record a program's inputs: HTTP and MCP calls, marked tools, times and random values."""

import atexit
import os
from collections import deque
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import count
from threading import RLock
from typing import Any, NamedTuple

import msgspec

from spanbook.content.recording import AnyEntry, Ask, JobEnd, Values
from spanbook.model import records
from spanbook.privacy.plain_data import to_plain
from spanbook.privacy.rules import rule_for_key
from spanbook.replay.format.deltas import delta
from spanbook.replay.recording import tools, workers
from spanbook.replay.recording.entry_writer import Destination, EntryWriter
from spanbook.replay.recording.listener import Listener
from spanbook.replay.recording.objects import comparable_arguments
from spanbook.replay.recording.pending_call import PendingCall, leave_open_streams
from spanbook.replay.recording.requests import (
    describe_http,
    describe_mcp,
    fills_a_cache,
    is_telemetry,
    mcp_transport,
    patch_mcp,
)
from spanbook.replay.recording.run_files import Owner, RunFiles
from spanbook.replay.recording.sources import STOPWATCHES, Reader, patch_sources
from spanbook.sdk import activities, backlog, context, interceptor
from spanbook.sdk.capture.exchange import Exchange
from spanbook.sdk.capture.request import Request
from spanbook.sdk.interceptor import Function, ToolDescriber
from spanbook.sdk.process import catch_faults
from spanbook.sdk.recording_redactor import size_of
from spanbook.sdk.span_state import SpanState
from spanbook.settings import Settings

# Values wait for the next call's write, or until there are this many.
_WAITING_VALUES = 4096
# Of one function in one run. A busy loop would otherwise fill the disk; what it reads later is live in a replay.
_MAX_VALUES = 100_000
# The runs whose latest requests are remembered, and how many of each: conversations may interleave.
_REMEMBERED_RUNS = 256
_REMEMBERED_REQUESTS = 32
_REMEMBERED_WORKERS = 4096
_SMALL_BYTES = 400
# A larger request is an upload, not a conversation, and is not held for the next to be compared with.
_REMEMBERED_BYTES = 16 * 1024 * 1024

# A call's name, the size of its request, and what gives that request.
_Described = tuple[str, int, Callable[[], Any]]

_rule_for_header = lru_cache(maxsize=1024)(rule_for_key)


class _Sent(NamedTuple):
    n: int
    name: str
    request: Any
    size: int


class _RunState:
    def __init__(self) -> None:
        self.requests: deque[_Sent] = deque(maxlen=_REMEMBERED_REQUESTS)
        self.values_read: dict[tuple[str, str], int] = {}


def patch_inputs() -> None:
    patch_sources()
    patch_mcp()
    workers.patch_pools()


class Recorder(EntryWriter):
    is_replay = plays_back = fakes_mcp = False

    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        self.reset()
        patch_inputs()

    def reset(self) -> None:
        """Start afresh in a new or forked process."""
        self._lock = RLock()
        self._runs: dict[str | None, _RunState] = {}
        self._waiting: dict[tuple[Any, ...], Values] = {}
        self._waiting_count = 0
        self._workers: dict[tuple[int, ...], int] = {}
        self._next_worker = count().__next__

    def adopt(self, settings: Settings) -> Settings:
        backlog.finish()
        self.flush()
        self.placeholders.use_rules(settings.scrub)
        return self._destination.adopt(settings)

    def label_root(self, root: records.Span) -> None:
        pass

    def rewrite(self, request: Request) -> Request:
        return request

    @catch_faults
    def _listen(self, request: Request, exchange: Exchange | None) -> Exchange | None:
        # Among botocore's other requests are those for credentials, in forms that no rule knows.
        is_aws = type(request.original).__module__.startswith("botocore")
        if exchange is None and (is_aws or is_telemetry(request) or fills_a_cache(request) or mcp_transport()):
            return None
        for name, value in request.headers.items():  # type: ignore[attr-defined]
            if _rule_for_header(name) == "secret":
                self.placeholders.follow(str(value).rpartition(" ")[2])
        span = context.current() if exchange is None else exchange.span
        kind = "http" if exchange is None else "model"
        pending = self._begin(kind, span, describe_http, request, exchange is not None)
        return None if pending is None else Listener(pending, exchange)

    def listen(self, request: Request, exchange: Exchange | None) -> Exchange | None:
        return (self._destination.is_open() and self._listen(request, exchange)) or exchange

    def sender(self, library: str, send: Function) -> Function:
        return send

    def tool(self, function: Function, describe: ToolDescriber) -> Function:
        def described(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Described:
            name, arguments = describe(args, kwargs)
            return _described(name, comparable_arguments(arguments))

        def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> PendingCall | None:
            pending = self._begin("tool", span := context.current(), described, args, kwargs)
            if pending is not None and span is not None and span.kind == "tool":
                vars(span)["is_recorded"] = True
            return pending

        return tools.recorded(function, begin)

    def enter_block(self, name: str, writes: bool) -> None:
        pass

    def tool_began(self, name: str) -> None:
        pass

    async def mcp(self, method: str, params: Any, send: Callable[[], Any]) -> Any:
        pending = self._begin("mcp", context.current(), lambda: _described(*describe_mcp(method, to_plain(params))))
        return await tools.awaited(pending, send)

    def read(self, source: str, reader: Reader, live: Any) -> Any:
        self._keep_value(source, reader, live)
        return live

    @catch_faults
    def _end_job(self, owner: Owner, call: int) -> None:
        # Numbered under the lock, so that a job which is numbered later cannot overtake this one while it writes.
        with self._lock:
            self.write(owner, JobEnd(n=self.next_number(), at=self.now(), call=call))

    @catch_faults
    def run_ended(self, run: str) -> None:
        if self._destination.is_open():
            with self._lock:
                # Even a run that read nothing has a recording.
                self._destination.append(Owner(run), [])
                self.flush()
                self._runs.pop(run, None)

    def finish(self) -> None:
        """Write all that is still in memory."""
        leave_open_streams()
        backlog.finish()
        self.flush()

    @catch_faults
    def flush(self) -> None:
        with self._lock:
            waiting, self._waiting, self._waiting_count = self._waiting, {}, 0
            by_owner: dict[Owner, list[AnyEntry]] = {}
            for (owner, *_), values in waiting.items():
                by_owner.setdefault(owner, []).append(values)
            for owner, entries in by_owner.items():
                self._destination.append(owner, entries)

    @catch_faults
    def _begin(
        self, kind: str, span: SpanState | None, describe: Callable[..., _Described], *given: Any
    ) -> PendingCall | None:
        if not self._destination.is_open() or workers.is_inside_tool(span):
            return None
        name, size, read_request = describe(*given)
        name, owner = self.placeholders.mask(str(name)), self._destination.owner_of(span)
        with self._lock:
            self.flush()
            ask = Ask(n=self.next_number(), at=self.now(), kind=kind, name=name, request={})
            ask.place, ask.outside_run = workers.place_of(span), owner.run is None
            ask.span = span.record.span_id if span and span.record and span.kind in ("llm", "tool") else ""
            ask.worker, ask.job = self._worker(), workers.job.number
            earlier = self._state(owner.run).requests

        def fill() -> None:
            ask.request = self.placeholders.mask(read_request())
            # A delta and its base must be in one file, and what is outside a run may be left out of a replay.
            if owner.run is not None and size <= _REMEMBERED_BYTES:
                with self._lock:
                    _shorten(ask, earlier)

        self.write_masked(owner, ask, size, fill)
        workers.job.at_end = partial(self._end_job, owner, ask.n)
        return PendingCall(self, owner, ask.n)

    @catch_faults
    def _keep_value(self, source: str, reader: Reader, value: Any) -> None:
        if not self._destination.is_open() or workers.is_inside_tool(span := context.current()):
            return
        owner, job = self._destination.owner_of(span), workers.job.number
        with self._lock:
            counts = self._state(owner.run).values_read
            read = counts[source, reader.name] = counts.get((source, reader.name), 0) + 1
            if read > _MAX_VALUES:
                return
            if (values := self._waiting.get(key := (owner, source, reader, job))) is None:
                # A test may import a module long before it replays.
                optional = not reader.own or source in STOPWATCHES or reader.name.startswith("<module>")
                values = Values(source=source, reader=reader.name, values=[], job=job, optional=optional)
                values.n, values.outside_run = self.next_number(), owner.run is None
                # What this function read in another run must stay before this, and what it reads next after.
                if self._waiting and next(iter(self._waiting))[0] != owner:
                    self.flush()
                self._waiting[key] = values
            values.values.append(value)
            self._waiting_count += 1
            if self._waiting_count >= _WAITING_VALUES:
                self.flush()

    def _state(self, run: str | None) -> _RunState:
        if run not in self._runs and len(self._runs) >= _REMEMBERED_RUNS:
            del self._runs[next(iter(self._runs))]
        return self._runs.get(run) or self._runs.setdefault(run, _RunState())

    def _worker(self) -> int:
        if (worker := workers.worker()) not in self._workers:
            if len(self._workers) >= _REMEMBERED_WORKERS:
                self._workers.clear()
            self._workers[worker] = self._next_worker()
        return self._workers[worker]


def start_recorder(from_start: bool) -> Recorder:
    """Start recording the inputs of this process, and of its forks, until it exits."""
    recorder = Recorder(files := RunFiles(from_start))
    activities.follow_queues()

    @atexit.register
    @catch_faults
    def finish() -> None:
        recorder.finish()
        files.close()

    interceptor.finish_recording = finish
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=recorder.reset)
        os.register_at_fork(after_in_child=files.restart)
    return recorder


def _described(name: str, request: Any) -> _Described:
    return name, size_of(request), lambda: request


def _shorten(ask: Ask, earlier: deque[_Sent]) -> None:
    """Store the request as a change to the one that it is most like. If it only extends that, it takes its place."""
    sent = _Sent(ask.n, ask.name, ask.request, size := len(msgspec.json.encode(ask.request)))
    if size <= _SMALL_BYTES:
        return
    for candidate in reversed(earlier):
        if candidate.name == sent.name and candidate.n < sent.n:
            change = delta(candidate.request, sent.request)
            if (changed := len(msgspec.json.encode(change))) < size:
                size, ask.request, ask.base = changed, change, candidate.n
            if changed <= max(0, sent.size - candidate.size) + _SMALL_BYTES:
                earlier.remove(candidate)
                break
    earlier.append(sent)
