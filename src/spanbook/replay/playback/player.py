"""Serve a recording to the program. No call is ever let through."""

import inspect
import threading
from collections.abc import Callable
from contextlib import aclosing
from itertools import takewhile
from typing import Any, NoReturn
from urllib.parse import unquote

from spanbook.content.recording import Recording
from spanbook.model import records
from spanbook.model.wording import counted
from spanbook.privacy.placeholders import Placeholders
from spanbook.privacy.plain_data import to_plain
from spanbook.replay.format.calls import NOUNS, Call, read_calls, title
from spanbook.replay.format.deltas import delta
from spanbook.replay.playback import sleeps
from spanbook.replay.playback.bindings import Bindings
from spanbook.replay.playback.differences import find_differences
from spanbook.replay.playback.environment import in_scratch
from spanbook.replay.playback.mcp import patch_mcp_transports
from spanbook.replay.playback.report import Outcome, ReplayStopped, Stop, stop_at
from spanbook.replay.playback.responses import RecordedReply, Reply, sender_for
from spanbook.replay.playback.scheduler import Scheduler
from spanbook.replay.playback.serving import Serving
from spanbook.replay.playback.unmarked import UnmarkedTools
from spanbook.replay.playback.values import RecordedValues
from spanbook.replay.recording import workers
from spanbook.replay.recording.objects import comparable_arguments
from spanbook.replay.recording.recorder import patch_inputs
from spanbook.replay.recording.requests import describe_http, describe_mcp, is_telemetry, mcp_transport
from spanbook.replay.recording.sources import Reader
from spanbook.sdk import context
from spanbook.sdk.capture.apis.base import Api
from spanbook.sdk.capture.exchange import Exchange
from spanbook.sdk.capture.recognition import reader_for
from spanbook.sdk.capture.request import Request
from spanbook.sdk.interceptor import Function, ToolDescriber
from spanbook.sdk.wrappers import is_async
from spanbook.settings import Settings

_MARK_IT = (
    "Mark the function with @spanbook.tool and record again: a replay then serves its result, and does not run it."
)
_RECORD_AGAIN = (
    "If the change is meant, record again. If the code is the same, it read something that is not recorded, "
    "such as a file, or the time in several threads: mark the function that reads it with @spanbook.tool."
)
# Of the calls that were under way together, this many are compared in search of the one that was meant.
_MOST_COMPARED = 50


class Player:
    is_replay = plays_back = fakes_mcp = True

    def __init__(self, recording: Recording, settings: Settings, on_stop: Callable[[], None] = lambda: None) -> None:
        """Prepare a replay. `settings` name a scratch store, and `on_stop` is called once, at the first stop."""
        self._header, self._calls, self._values = recording.header, read_calls(recording), RecordedValues(recording)
        self._home = settings.home
        self._on_stop = on_stop
        self._pending = dict.fromkeys(self._calls)
        # A recording may be older than the knowledge that a path is a model's.
        self._plain_paths = self._paths_of("http") - self._paths_of("model")
        self._lock = threading.RLock()
        self._stop: Stop | None = None
        self._blocks_run = 0
        self._serves_values = self._header.from_start
        self.is_complete = self._header.complete
        self.bindings = Bindings(settings.scrub)
        self.unmarked = UnmarkedTools()
        self.scheduler = Scheduler(self._calls, self._stalled)
        patch_inputs()
        patch_mcp_transports()
        sleeps.patch_sleeps()

    @property
    def has_stopped(self) -> bool:
        return self._stop is not None

    def adopt(self, settings: Settings) -> Settings:
        self._serves_values = True
        self.bindings.rules = settings.scrub
        return in_scratch(settings, self._home)

    def label_root(self, root: records.Span) -> None:
        pass

    def rewrite(self, request: Request) -> Request:
        return request

    def listen(self, request: Request, exchange: Exchange | None) -> Exchange | None:
        if exchange is not None:
            with self._lock:
                self.unmarked.note_model_call(request, exchange)
        return exchange

    def sender(self, library: str, send: Function) -> Function:
        return sender_for(library, self._reply_to)

    def tool(self, function: Function, describe: ToolDescriber) -> Function:
        def serve(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Serving:
            name, arguments = describe(args, kwargs)
            return self._serve("tool", str(name), comparable_arguments(arguments))

        return served_tool(function, serve)

    def enter_block(self, name: str, writes: bool) -> None:
        if writes:
            message = f"The tool {self._masked(name)} writes, and is a `with` block, which a replay cannot skip."
            self.stop(Stop("diverged", "side_effect", message, here(), advice=_MARK_IT))
        self._blocks_run += 1

    def tool_began(self, name: str) -> None:
        self.unmarked.note_span(name)

    async def mcp(self, method: str, params: Any, send: Callable[[], Any]) -> Any:
        return await self._serve("mcp", *describe_mcp(method, to_plain(params))).answer_async()

    def read(self, source: str, reader: Reader, live: Any) -> Any:
        return self._values.take(source, reader.name, workers.job.number, live) if self._serves_values else live

    def run_ended(self, run: str) -> None:
        pass

    def refuse(self, attempt: str, line: str | None) -> NoReturn:
        advice = _MARK_IT
        if attempt.startswith("write"):
            advice += " If the write is harmless, as to a log, allow its path instead (--allow-write)."
        elif attempt.startswith(("open", "reach")):
            advice += " Only the requests of httpx, aiohttp, requests, urllib3, urllib, DSPy and Bedrock are recorded."
        message = f"The program tried to {self._masked(attempt)}, which was refused."
        self.stop(Stop("diverged", "side_effect", message, line or here(), advice=advice))

    def stop(self, stop: Stop) -> NoReturn:
        """Stop the replay. The first stop is the one reported, whatever the program makes of the exception."""
        with self._lock:
            if self._stop is None:
                self._stop = stop
                self._on_stop()
        self.scheduler.open()
        raise ReplayStopped(self._stop.message)

    def check(self) -> None:
        if self._stop is not None:
            raise ReplayStopped(self._stop.message)

    def outcome(self, error: BaseException | None = None) -> Outcome:
        """Say how the replay went. `error` is what the program ended with, if nothing caught it."""
        stop = self._stop
        if stop is None and error is not None and not self._header.failed:
            message = f"The program raised {type(error).__name__}, which it did not when it was recorded."
            stop = Stop("diverged", "program_failed", message)
        with self._lock:
            ran = {self._masked(name): count for name, count in self.unmarked.ran().items()}
            unseen = [self._masked(name) for name in self.unmarked.may_have_run()]
        return Outcome(len(self._calls) - len(self._pending), self._blocks_run, stop or self._unused(), ran, unseen)

    def _paths_of(self, kind: str) -> set[str]:
        return {str(call.request.get("path")) for call in self._calls if call.ask.kind == kind}

    def _unused(self) -> Stop | None:
        """Describe the first recorded input that the program did not read, if there is one."""
        if calls := [call for call in self._pending if call.required]:
            message = f"The program ended without making {counted(len(calls), 'recorded call')}."
            return stop_at(calls[0], "unused_input", message)
        if unused := self._values.first_unused():
            source, reader, number = unused
            message = f"The program ended without reading {counted(number, 'recorded value')} of {source}."
            return Stop("diverged", "unused_input", message, f"the function {reader}")
        return None

    def _reply_to(self, request: Request) -> Reply:
        if is_telemetry(request):
            return Reply("application/json", b"{}")
        if mcp_transport() == "mcp.client.sse":
            return Reply("text/event-stream", b"event: endpoint\ndata: /messages\n\n", stays_open=True)
        is_model_call = self._model_api(request) is not None
        name, _, read_request = describe_http(request, is_model_call)
        return RecordedReply(self._serve("model" if is_model_call else "http", name, read_request()))

    def _model_api(self, request: Request) -> Api | None:
        return None if unquote(request.path) in self._plain_paths else reader_for(request)

    def _serve(self, kind: str, name: str, request: Any) -> Serving:
        self.check()
        sleeps.note_call()
        self.unmarked.note_call(kind, name)
        with self._lock:
            call = self._match(kind, name, request)
            if call is None:
                self.stop(self._mismatch(kind, name, request))
            del self._pending[call]
        return Serving(self, call)

    def _match(self, kind: str, name: str, request: Any) -> Call | None:
        """Find the recorded call for a live one. Of like calls made together, a pool's job gets its own."""
        fills, job, first = self.bindings.fills, workers.job.number, None
        for call in self._pending:
            if first is not None and not (call.concurrent and job):
                break
            if call.ask.kind == kind and not call.ask.lost and fills([call.ask.name, call.request], [name, request]):
                if call.ask.job == job or first is None:
                    first = call
                if call.ask.job == job or not call.concurrent:
                    break
        if first is not None:
            self.bindings.bind([first.ask.name, first.request], [name, request])
        return first

    def _mismatch(self, kind: str, name: str, request: Any) -> Stop:
        """Explain why no recorded call matches a live one."""
        pending = [call for call in self._pending if call.required]
        due = pending[:1] + list(takewhile(lambda call: call.concurrent, pending[1:_MOST_COMPARED]))
        for call in (*due, *(call for call in self._pending if not call.required)):
            if call.ask.lost and call.ask.kind == kind and self.bindings.fills(call.ask.name, name):
                message = f"This call's request was not recorded: {call.ask.lost}."
                return stop_at(call, "unusable_input", message, "incomplete")
        if alike := [call for call in due if call.ask.kind == kind and self.bindings.fills(call.ask.name, name)]:
            meant = min(alike, key=lambda call: len(repr(delta(call.request, request))))
            stop = stop_at(meant, "changed_request", f"This {NOUNS[kind]} differs from the recorded one.")
            stop.differences, stop.advice = find_differences(meant.request, request, self.bindings), _RECORD_AGAIN
            return stop
        made = f"the {NOUNS[kind]} {self._masked(title(kind, name, request))}"
        if pending:
            stop = stop_at(pending[0], "unrecorded_call", f"The program made {made} in place of this call.")
        elif self.is_complete:
            message = f"The program made {made} after the last recorded call."
            stop = Stop("diverged", "unrecorded_call", message, here())
        else:
            return Stop("incomplete", "recording_ends", f"The recording ends before {made}.", here())
        stop.differences, stop.advice = find_differences({}, request, self.bindings), _RECORD_AGAIN
        return stop

    def _masked(self, text: str) -> str:
        return str(Placeholders(self.bindings.rules).mask(text))

    def _stalled(self, call: Call, missed: list[Call]) -> None:
        """Stop if one worker's calls have changed places. Calls that raced may come in any order."""
        for earlier in missed:
            if earlier in self._pending and earlier.ask.worker == call.ask.worker and earlier.ask.n < call.ask.n:
                message = f"The program skipped this call, and made {call.label} in its place."
                self.stop(stop_at(earlier, "changed_order", message))


def served_tool(function: Function, serve: Callable[[tuple[Any, ...], dict[str, Any]], Serving]) -> Function:
    """Make a function of the same kind as a tool, which gives what `serve` finds for its arguments."""

    def generate(*args: Any, **kwargs: Any) -> Any:
        (serving := serve(args, kwargs)).answer()
        return (yield from serving.parts(serving.decoded))

    async def generate_async(*args: Any, **kwargs: Any) -> Any:
        await (serving := serve(args, kwargs)).answer_async()
        async with aclosing(serving.parts_async(serving.decoded)) as parts:
            async for part in parts:
                yield part

    if inspect.isgeneratorfunction(function):
        return generate
    if inspect.isasyncgenfunction(function):
        return generate_async
    if is_async(function):
        return lambda *args, **kwargs: serve(args, kwargs).answer_async()
    return lambda *args, **kwargs: serve(args, kwargs).answer()


def here() -> str | None:
    return workers.place_of(context.current()) or None
