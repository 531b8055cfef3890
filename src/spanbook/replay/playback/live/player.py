"""Serve a recording for as long as the program follows it, and from then on ask the real model."""

import inspect
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any, NamedTuple

import msgspec

from spanbook.content.recording import AnyEntry, JobEnd, Recording
from spanbook.errors import SpanbookError
from spanbook.model import attrs, records
from spanbook.model.message_parts import as_object, objects
from spanbook.privacy.plain_data import to_plain
from spanbook.replay.format.calls import NOUNS, Call
from spanbook.replay.playback.bindings import holds_dummy_value
from spanbook.replay.playback.differences import find_differences
from spanbook.replay.playback.live import permissions
from spanbook.replay.playback.live.options import LiveOptions
from spanbook.replay.playback.live.resending import rewriting_sender
from spanbook.replay.playback.live.rewriting import Rewrite, Rewriter
from spanbook.replay.playback.live.sandbox import LiveSandbox, sending
from spanbook.replay.playback.player import Player, here, served_tool
from spanbook.replay.playback.report import Difference, LiveResult, Outcome, Stop, WentLive
from spanbook.replay.playback.responses import RecordedReply, Reply, sender_for
from spanbook.replay.playback.serving import Serving
from spanbook.replay.recording import workers
from spanbook.replay.recording.dspy_cache import DSPY_CACHE
from spanbook.replay.recording.objects import comparable_arguments
from spanbook.replay.recording.requests import describe_http, describe_mcp, is_telemetry, mcp_transport
from spanbook.replay.recording.sources import Reader
from spanbook.sdk.capture.apis.base import Api
from spanbook.sdk.capture.exchange import Exchange
from spanbook.sdk.capture.request import Request
from spanbook.sdk.interceptor import Function, ToolDescriber
from spanbook.sdk.wrappers import is_async
from spanbook.settings import Settings

_MCP_HANDSHAKES = ("initialize", "server/discover")
# Between the results of tools in a thread pool. At the same instant, the new recording could get their order wrong.
_GAP_SECONDS = 0.01


class _Decision(NamedTuple):
    """What becomes of a request. Without a reply, it is sent."""

    reply: Reply | None = None
    rewrite: Rewrite | None = None


# A request is judged before its span begins, which must show any change, and sent after that.
_decision: ContextVar[_Decision | None] = ContextVar("spanbook.live_decision", default=None)


class LivePlayer(Player):
    is_replay = False

    def __init__(
        self,
        recording: Recording,
        settings: Settings,
        options: LiveOptions,
        writable: Sequence[str],
        on_stop: Callable[[], None] = lambda: None,
    ) -> None:
        # A job's end is the new recording's to note.
        entries: list[AnyEntry] = [entry for entry in recording.entries if not isinstance(entry, JobEnd)]
        super().__init__(Recording(recording.header, entries), settings, on_stop)
        options.check(self._calls)
        self._record = settings.record
        self._from_call, self._rewriter = options.from_call, Rewriter(options)
        self._permissions = permissions.Permissions(options)
        # A call that a crash cut off, or that could not be kept, is treated as one that was not recorded.
        self._pending = dict.fromkeys(call for call in self._calls if _is_whole(call))
        self._served: list[Call] = []
        self._model_calls = 0
        self._spacing = threading.Lock()
        self._ran_live: Counter[str] = Counter()
        self._result = LiveResult()
        self.fakes_mcp = not any(map(self._permissions.names, _mcp_tools(self._calls)))
        self.sandbox = LiveSandbox(writable, self.refuse, self._lifts_sandbox)

    def adopt(self, settings: Settings) -> Settings:
        """Keep the new run where its source is, and recorded, whatever the program's own `init` says."""
        super().adopt(settings)
        record = settings.privacy != "minimal" and self._record
        return msgspec.structs.replace(settings, home=self._home, record=record)

    def serve_values(self) -> None:
        """Serve times and random values from now on, without waiting for the program to call `init`."""
        self._serves_values = True

    def label_root(self, root: records.Span) -> None:
        root.attributes |= labels_for(self._header.run)
        if root.kind == "run" and root.trace_id not in self._result.new_runs:
            self._result.new_runs.append(root.trace_id)

    def rewrite(self, request: Request) -> Request:
        _decision.set(None)
        _decision.set(decision := self._decide(request))
        return request if decision.rewrite is None else decision.rewrite.applied_to(request)

    def listen(self, request: Request, exchange: Exchange | None) -> Exchange | None:
        if exchange is not None and (decision := _decision.get()) and (record := exchange.span.record):
            # A retry shares its span with the attempt before, which may have been served.
            record.attributes.pop(attrs.CACHED_LOCALLY, None)
            exchange.span.note({attrs.CACHED_LOCALLY: decision.reply is not None or None})
        return super().listen(request, exchange)

    def sender(self, library: str, send: Function) -> Function:
        decision = _decision.get()
        _decision.set(None)
        if decision is None:
            message = "The program sent a request that could not be judged, since tracing is off or has failed."
            self.stop(Stop("incomplete", "unusable_input", message, here()))
        if (reply := decision.reply) is not None:
            return sender_for(library, lambda request: reply)
        send = send if decision.rewrite is None else rewriting_sender(library, send, decision.rewrite)

        def send_live(*args: Any, **kwargs: Any) -> Any:
            with sending():
                return send(*args, **kwargs)

        async def send_live_async(*args: Any, **kwargs: Any) -> Any:
            with sending():
                return await send(*args, **kwargs)

        return send_live_async if library.startswith(("async", "aio")) else send_live

    def tool(self, function: Function, describe: ToolDescriber) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            name, arguments = describe(args, kwargs)
            serving = self._serve_tool(str(name), comparable_arguments(arguments))
            if serving is None:
                return function(*args, **kwargs)
            result = served_tool(function, lambda *_: serving)(*args, **kwargs)
            if workers.job.number:
                with self._spacing:
                    threading.Event().wait(_GAP_SECONDS)
            return result

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            return await call(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Any:
            return (yield from call(*args, **kwargs))

        async def generate_async(*args: Any, **kwargs: Any) -> Any:
            async with aclosing(call(*args, **kwargs)) as parts:
                async for part in parts:
                    yield part

        if inspect.isgeneratorfunction(function):
            return generate
        if inspect.isasyncgenfunction(function):
            return generate_async
        return call_async if is_async(function) else call

    def enter_block(self, name: str, writes: bool) -> None:
        if self._permissions.allows_tool(name, "write") or (permissions.is_in_running_tool() and not writes):
            self._ran_live[name] += 1
            self.unmarked.note_marked(name)
        else:
            super().enter_block(name, writes)

    async def mcp(self, method: str, params: Any, send: Callable[[], Any]) -> Any:
        if method in _MCP_HANDSHAKES and not self.fakes_mcp:
            return await send()
        name, request = describe_mcp(method, to_plain(params))
        tool = str(request.get("name")) if method == attrs.MCP_TOOL_CALL else None
        if (serving := self._take("mcp", name, request)) is not None:
            return await serving.answer_async()
        is_allowed = not self.fakes_mcp and (tool is None or self._permissions.allows_tool(tool, "write"))
        self._let_through("mcp", tool or name, request, is_allowed, tool)
        return await send()

    def read(self, source: str, reader: Reader, live: Any) -> Any:
        # A cached answer may be another model's or prompt's, so here DSPy's cache always misses.
        if source == DSPY_CACHE or permissions.signs_requests(reader.name) or permissions.is_in_running_tool():
            return live
        return super().read(source, reader, live)

    def outcome(self, error: BaseException | None = None) -> Outcome:
        outcome = super().outcome(error)
        self._result.ran_live = dict(self._ran_live)
        outcome.calls_served, outcome.live = len(self._served), self._result
        return outcome

    def _unused(self) -> None:
        """Find nothing: a program that is meant to differ need not make every recorded call."""

    def _lifts_sandbox(self) -> bool:
        return self._permissions.lifts_sandbox() or (not self.fakes_mcp and mcp_transport() is not None)

    def _decide(self, request: Request) -> _Decision:
        """Decide whether a request is served, sent or changed. One that may not be sent stops the replay."""
        self.check()
        is_mcp = mcp_transport() is not None
        if is_telemetry(request) or (is_mcp and self.fakes_mcp):
            return _Decision(self._reply_to(request))
        if is_mcp or permissions.asks_for_token(request):
            return _Decision()
        api = self._model_api(request)
        if permissions.is_in_running_tool():
            if api is not None:
                self._result.model_calls_live += 1
            return _Decision()
        name, _, read_request = describe_http(request, api is not None)
        described = read_request()
        if api is not None:
            return self._decide_model_call(request, api, name, described)
        is_allowed = self._permissions.allows_request(request)
        if (serving := self._take("http", name, described, again=name != "GET" or not is_allowed)) is not None:
            return _Decision(RecordedReply(serving))
        self._let_through("http", f"{name} {request.host}", described, is_allowed, request.host)
        return _Decision()

    def _decide_model_call(self, request: Request, api: Api, name: str, described: Any) -> _Decision:
        with self._lock:
            self._model_calls += 1
            is_due = self._result.went_live is not None or self._model_calls >= (self._from_call or 0)
            rewrite = self._rewritten(request, api) if is_due else None
            if self._result.went_live is None:
                if rewrite is not None:
                    self._go_live(WentLive(self._model_calls, "replaced", here()))
                elif self._model_calls == self._from_call:
                    self._go_live(WentLive(self._model_calls, "chosen", here()))
                elif (serving := self._take("model", name, described, again=False)) is not None:
                    return _Decision(RecordedReply(serving))
                else:
                    self._go_live(self._departure(name, described))
            if api.unrecognised:  # it only looks like a model call, and may be a write
                is_allowed = self._permissions.allows_request(request)
                self._let_through("http", f"{name} {request.host}", {}, is_allowed, request.host)
            self._bind_next_model_call(described)
            self._result.model_calls_live += 1
            if rewrite is not None:
                self._result.calls_changed += 1
            self._result.sent_placeholders |= holds_dummy_value(described)
        return _Decision(rewrite=rewrite)

    def _rewritten(self, request: Request, api: Api) -> Rewrite | None:
        try:
            return self._rewriter.rewrite(request, api)
        except SpanbookError as error:
            advice = "Nothing was sent. Make the change in the code, and replay live without that option."
            self.stop(Stop("incomplete", "cannot_change", str(error), here(), advice=advice))

    def _departure(self, name: str, described: Any) -> WentLive:
        """Describe how a model call that the recording cannot serve departs from it."""
        mismatch = self._mismatch("model", name, described)
        if mismatch.cause == "changed_request":
            return WentLive(self._model_calls, "changed_request", here(), mismatch.differences)
        return WentLive(self._model_calls, "unrecorded_call", here())

    def _go_live(self, went_live: WentLive) -> None:
        self._result.went_live = went_live
        self.scheduler.open()

    def _bind_next_model_call(self, described: Any) -> None:
        """Learn real values from what a live request shares with the recorded one that it stands in for."""
        if (call := next((call for call in self._pending if call.ask.kind == "model"), None)) is not None:
            self.bindings.bind_parts(call.request, described)
            del self._pending[call]

    def _serve_tool(self, name: str, arguments: Any) -> Serving | None:
        span = permissions.tool_span(name)
        effect = permissions.declared_effect(span)
        is_allowed = self._permissions.allows_tool(name, effect)
        if (serving := self._take("tool", name, arguments, again=effect != "read" or not is_allowed)) is None:
            self._let_through("tool", name, arguments, is_allowed, name)
        if span is not None and serving is None:
            permissions.mark_running(span)
        elif span is not None and span.record is not None:
            span.record.attributes[attrs.CACHED_LOCALLY] = True
        return serving

    def _take(self, kind: str, name: str, request: Any, *, again: bool = True) -> Serving | None:
        """Serve the recorded call that matches. With `again`, one that was served before will do."""
        self.check()
        self.unmarked.note_call(kind, name)
        with self._lock:
            if (call := self._match(kind, name, request)) is not None:
                del self._pending[call]
            elif again:
                same = (each for each in reversed(self._served) if each.ask.kind == kind)
                call = next((c for c in same if self.bindings.fills([c.ask.name, c.request], [name, request])), None)
            if call is None:
                return None
            self._served.append(call)
        return Serving(self, call)

    def _let_through(self, kind: str, name: str, request: Any, is_allowed: bool, allow_as: str | None) -> None:
        """Count a call that the recording lacks and that is about to be made, or stop the replay."""
        subject = f"The {NOUNS[kind]} {self._masked(name)}"
        if not is_allowed:
            advice = allow_as and f"To let it run for real, allow it by name: --allow {self._masked(allow_as)}"
            stop = Stop("diverged", "side_effect", f"{subject} is not in the recording, and was not made.", here())
            stop.differences, stop.advice = self._difference_from_nearest(kind, name, request), advice
            self.stop(stop)
        if holds_dummy_value(request):
            message = f"{subject} holds a made-up value in place of one that was scrubbed, and was not made."
            self.stop(Stop("incomplete", "unusable_input", message, here()))
        self._ran_live[self._masked(name)] += 1
        self.scheduler.open()

    def _difference_from_nearest(self, kind: str, name: str, request: Any) -> list[Difference]:
        namesakes = (call for call in self._calls if call.ask.kind == kind and name in call.ask.name.split())
        nearest = min(namesakes, key=lambda call: call not in self._pending, default=None)
        return find_differences(nearest.request if nearest else {}, request, self.bindings)

    def _stalled(self, call: Call, missed: list[Call]) -> None:
        """Stop keeping the recorded order, which the program has left."""
        self.scheduler.open()


def labels_for(source: str | None) -> records.Attributes:
    """Return the attributes that keep a trial run out of production's figures, and link it to its source."""
    return {attrs.ENVIRONMENT: attrs.EXPERIMENT_ENVIRONMENT} | ({attrs.REPLAYED_RUN: source} if source else {})


def _is_whole(call: Call) -> bool:
    if call.answer is None or call.answer.lost or call.answer.left:
        return False
    return not call.stream.lost if call.stream is not None else call.head is None


def _mcp_tools(calls: list[Call]) -> set[str]:
    """Name the tools that the recorded program called on MCP servers, or that these listed."""
    names = set()
    for call in calls:
        if call.ask.kind == "mcp" and call.ask.name.startswith(attrs.MCP_TOOL_CALL):
            names.add(str(call.request.get("name")))
        elif call.ask.kind == "mcp" and call.answer is not None:
            names |= {str(tool.get("name")) for tool in objects(as_object(call.answer.value).get("tools"))}
    return names
