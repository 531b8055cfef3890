"""The handle of a span: a context manager, a decorator, and what can be said about the work."""

from collections.abc import Iterable, Mapping
from sys import _getframe
from types import TracebackType
from typing import Any, Literal, Self, cast

from msgspec import Struct

from spanbook.model import attrs, records
from spanbook.model.records import CALL_KINDS, MILLISECOND, SECOND, ErrorClass, Event, Link
from spanbook.model.w3c import TraceContext
from spanbook.privacy.error_text import Source
from spanbook.sdk import activities, context, failures, interceptor, loop, process
from spanbook.sdk.context import GENERATOR_FLAGS, variable
from spanbook.sdk.literals import source_of
from spanbook.sdk.process import if_tracing
from spanbook.sdk.span_state import Hold, SpanState, Trace, held
from spanbook.sdk.tracer import Tracer
from spanbook.sdk.wrappers import F, wrap

# More than this on one span are dropped, and counted on it.
MAX_EVENTS = 1024

_get_current, _set_current = variable.get, variable.set


class Span(SpanState):
    """A timed piece of work. Use it as `with`, `async with` or a decorator; for callbacks, use `start` and `end`."""

    # Entering and leaving are written for speed: a call or an attribute more is a measurable share of a span.
    __slots__ = ("_attributes", "_name", "_relations")

    wants_result = False

    def __init__(
        self, name: str, kind: str, attributes: Mapping[str, Any] | None, relations: "Relations | None" = None
    ) -> None:
        self._name = name
        self.kind = kind
        self._attributes = attributes
        self._relations = relations
        self.record = None
        self.hold = None

    def __enter__(self) -> Self:
        tracer = process.active
        if tracer is None:
            return self
        try:
            previous = parent = _get_current()
            if held or (parent is not None and (parent is False or parent.hold is not None)):
                parent = context.current()
                # What a suspended generator left here is put back afterwards, but not if it has ended.
                if not previous or (previous.hold is not None and previous.hold.frame is None):
                    previous = parent
            self.previous = previous
            self._open(tracer, parent)
            if _getframe(1).f_code.co_flags & GENERATOR_FLAGS:
                self._hold_in(_getframe(1))
            _set_current(self)
        except Exception as error:
            tracer.fault(error)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self.record is None:
            return
        if self.hold is None:
            _set_current(self.previous)
            self.previous = None  # or a task that keeps starting its successor would keep every span alive
        else:
            self.hold.release()
            # A generator can be closed from anywhere, and must not disturb the context that closes it.
            if _get_current() is self:
                _set_current(self.previous)
        self.end(error)

    async def __aenter__(self) -> Self:
        self.__enter__()
        if self.record is not None and _getframe(1).f_code.co_flags & GENERATOR_FLAGS:
            self._hold_in(_getframe(1))
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)

    def __call__(self, function: F) -> F:
        """Trace each call of a function, coroutine function or generator."""
        return cast(F, wrap(function, lambda args, kwargs: self._copy()))

    def start(self, parent: "Span | None" = None) -> Self:
        """Begin the span without making it current."""
        if (tracer := process.active) is not None:
            try:
                self.previous = context.current()
                self._open(tracer, parent if parent is not None and parent.record else self.previous)
            except Exception as error:
                tracer.fault(error)
        return self

    def end(self, error: BaseException | None = None) -> None:
        """End the span. Later calls do nothing."""
        record = self.record
        if record is None or record.end_ns is not None:
            return
        trace = self.trace
        tracer = trace.tracer
        try:
            record.end_ns = tracer.clock.monotonic_ns() + trace.clock_offset
            if error is not None:
                self._note_exception(record, error)
            if self.parent is None:
                self._end_trace(record)
            self._journal.append(record)
        except Exception as fault:
            tracer.fault(fault)

    @if_tracing
    def set(self, attributes: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        """Add attributes. They are scrubbed and kept, so leave private text out of them."""
        if (record := self._open_record()) is not None:
            record.attributes = record.attributes | self._redacted({**(attributes or {}), **more})
            self._changed(record)

    @if_tracing
    def event(self, name: str, attributes: Mapping[str, Any] | None = None) -> None:
        if (record := self._open_record()) is not None:
            self._add_event(record, name, attributes or {})
            self._changed(record)

    def decide(self, decision: str, reason: str | None = None) -> None:
        """Say what a step, guard or approval decided and, in one line, why."""
        self.set({attrs.DECISION: decision, attrs.REASON: reason})

    def budget(self, *, steps: int | None = None, tokens: int | None = None, usd: float | None = None) -> None:
        """Say what is left to spend."""
        self.set({attrs.BUDGET_STEPS: steps, attrs.BUDGET_TOKENS: tokens, attrs.BUDGET_USD: usd})

    @if_tracing
    def result(self, value: Any = None, *, ok: bool = True) -> None:
        """Give a tool's result, which is content. `ok=False` means that it ran and reported a failure."""
        self.set({attrs.TOOL_RESULT: value, attrs.TOOL_OK: bool(ok)})

    @if_tracing
    def retry(
        self,
        cause: BaseException | str,
        *,
        delay: float | None = None,
        budget_left: float | None = None,
        fallback: str | None = None,
        error_class: ErrorClass | None = None,
        attributes: Mapping[str, Any] | None = None,
    ) -> None:
        """Record one failed attempt that will be tried again. `delay` and `budget_left` are in seconds."""
        details = {
            attrs.RETRY_DELAY_MS: None if delay is None else delay * 1000,
            attrs.RETRY_BUDGET_MS: None if budget_left is None else budget_left * 1000,
            attrs.RETRY_FALLBACK: fallback,
        }
        if self.record is not None:
            line, whole = self._reduced(failures.whole(cause), source_of(cause) if isinstance(cause, str) else None)
            kind = failures.classify(line if isinstance(cause, str) else cause, error_class)
            self.event(attrs.RETRY_EVENT, {**kind, **whole, **details, **(attributes or {})})

    @if_tracing
    def fail(
        self,
        cause: BaseException | str,
        *,
        error_class: ErrorClass | None = None,
        expected: bool | None = None,
        timeout_layer: str | None = None,
        gave_up: Literal["attempts", "time"] | None = None,
    ) -> None:
        """Mark the operation as failed. An exception that leaves the block does so by itself."""
        if (record := self._open_record()) is not None:
            self._note_failure(record, failures.whole(cause), source_of(cause))
            details = {
                attrs.EXPECTED_FAILURE: expected,
                attrs.TIMEOUT_LAYER: timeout_layer,
                attrs.GAVE_UP: gave_up,
                attrs.ERROR_LITERAL: record.attributes.get(attrs.ERROR_LITERAL),
            }
            self.set(failures.classify(record.message if isinstance(cause, str) else cause, error_class) | details)

    def returned(self, value: Any, *, in_pieces: bool = False) -> None:
        """Receive what a decorated function returned, or the list of what it yielded."""

    def _open(self, tracer: Tracer, parent: SpanState | None) -> None:
        links: tuple[Link, ...] = ()
        if parent is None:
            joins = self.kind != "run" or (process.launch is not None and process.launch.is_attempt)
            if joins and not (self._relations and self._relations.remote_parent):
                parent = activities.enclosing_run(tracer)
        elif (self.kind == "run" or (parent.trace.ended and _is_left_behind(parent))) and not parent.trace.is_attempt:
            # A run begins a new trace, and so does work that has outlived its run.
            is_background = self.kind != "run" and activities.is_background_work(parent)
            left, parent = parent, activities.enclosing_run(tracer) if is_background else None
            links = _links([left]) if parent is None else ()
        if self._relations is not None and (remote := self._relations.remote_parent) is not None:
            trace = Trace(tracer, remote.trace_id, remote.flags, remote.state)
            parent, parent_id, links = None, remote.span_id, ()
        elif parent is not None:
            trace, parent_id = parent.trace, parent.record.span_id  # type: ignore[union-attr]
        else:
            trace, parent_id = Trace(tracer, tracer.new_id() + tracer.new_id()), None
        self.parent = parent
        self.trace = trace
        redactor = tracer.redactor
        try:
            span_id = tracer.spare_ids.pop()
        except IndexError:
            span_id = tracer.new_id()
        record = records.Span(
            trace.id,
            span_id,
            parent_id,
            redactor.name(self._name or self._name_under(parent), self.kind),
            self.kind,
            tracer.clock.monotonic_ns() + trace.clock_offset,
            redactor.attributes(self._attributes, trace.id, True) if self._attributes else {},
        )
        if self._relations is not None or links:
            self._relate(record, links)
        if parent is None:
            activities.mark_root(tracer, record, is_run=self.kind == "run", is_caused=bool(links))
            if interceptor.current is not None:
                interceptor.current.label_root(record)
        self._journal = journal = tracer.journal
        self.record = record
        journal.append(record)

    def _relate(self, record: records.Span, links: tuple[Link, ...]) -> None:
        relations = self._relations or Relations()
        record.links = _links(relations.linked) + links
        record.remote_parent = relations.remote_parent is not None
        if relations.depends_on is not None:
            record.attributes[attrs.DEPENDS_ON] = [link.span_id for link in _links(relations.depends_on)]

    def _name_under(self, parent: SpanState | None) -> str:
        """Name an unnamed span by its kind, numbered among its siblings."""
        if parent is None:
            return self.kind
        parent.steps = getattr(parent, "steps", 0) + 1
        return f"{self.kind} {parent.steps}"

    def _hold_in(self, frame: Any) -> None:
        if context.yields_to_consumer(frame):
            self.hold = Hold(frame, self)

    def _end_trace(self, record: records.Span) -> None:
        trace, tracer = self.trace, self.trace.tracer
        trace.ended = True
        if interceptor.current is not None:
            interceptor.current.run_ended(trace.id)
        if (loop.blocks or loop.running) and (blocked := loop.blocked_ms(tracer, record.start_ns - trace.clock_offset)):
            record.attributes[attrs.LOOP_BLOCKED_MS] = blocked
        if (dropped := tracer.journal.dropped + tracer.faults - trace.dropped_before) > 0:
            record.dropped += dropped
        slept = tracer.clock.time_ns() - (record.end_ns or 0)
        if slept > SECOND:
            record.attributes[attrs.SLEPT_MS] = slept // MILLISECOND

    def _note_exception(self, record: records.Span, error: BaseException) -> None:
        if not failures.is_failure(error):
            return
        self._note_failure(record, failures.whole(error), source_of(error))
        record.attributes = self._redacted(failures.classify(error, None)) | record.attributes
        # The stack goes on calls and the innermost span, not on each one that the exception unwinds.
        identity = failures.identify(error)
        if self.trace.unwinding != (identity, record.span_id) or self.kind in CALL_KINDS:
            self._add_event(record, "exception", failures.describe(error))
        self.trace.unwinding = (identity, record.parent_id)

    def _note_failure(self, record: records.Span, text: str, source: Source | None = None) -> None:
        record.status = "error"
        record.message, whole = self._reduced(text, source)
        earlier = {name: value for name, value in record.attributes.items() if name != attrs.ERROR_TEXT}
        record.attributes = earlier | self._redacted(whole)

    def _reduced(self, text: str, source: Source | None) -> tuple[str, records.Attributes]:
        """Reduce an error's text to what is safe, and return that with its attributes."""
        redactor = self.trace.tracer.redactor
        line = redactor.error_message(text, source)
        has_literals = source is not None and redactor.error_message(line) != line
        return line, {attrs.ERROR_TEXT: None if line == text else text, attrs.ERROR_LITERAL: has_literals or None}

    def _add_event(self, record: records.Span, name: str, attributes: Mapping[str, Any]) -> None:
        if len(record.events) >= MAX_EVENTS:
            record.dropped += 1
            return
        event = Event(name, record.end_ns or self.now(), dict(attributes))
        record.events += (self.trace.tracer.redactor.event(event, record.trace_id, True),)

    def _redacted(self, attributes: Mapping[str, Any]) -> records.Attributes:
        return self.trace.tracer.redactor.attributes(attributes, self.trace.id, True)

    def _copy(self) -> Self:
        return type(self)(self._name, self.kind, self._attributes, self._relations)


class Relations(Struct):
    """How a span is tied to others, apart from the span that contains it."""

    remote_parent: TraceContext | None = None
    linked: Iterable[Span | TraceContext | None] = ()
    depends_on: Iterable[Span] | None = None


def remote_span(tracer: Tracer, remote: TraceContext) -> Span:
    """Build a placeholder for a parent in another process. It has an end, so nothing is written for it here."""
    span = Span("", "other", None)
    span.parent = span.previous = None
    span.trace = Trace(tracer, remote.trace_id, remote.flags, remote.state)
    span.record = records.Span(remote.trace_id, remote.span_id, None, "", "other", 0, {}, end_ns=0)
    return span


def _is_left_behind(parent: SpanState) -> bool:
    """Whether work under this span has outlived its run. The run of background work lasts through it all."""
    return parent.has_outlived_run() and not activities.owns(parent.trace)


def _links(spans: Iterable[SpanState | TraceContext | None]) -> tuple[Link, ...]:
    given = [spans] if isinstance(spans, Span | TraceContext) else spans
    contexts = (each.context if isinstance(each, SpanState) else each for each in given)
    return tuple(Link(each.trace_id, each.span_id) for each in contexts if each is not None)
