"""Model calls and tool calls."""

import inspect
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, cast

from spanbook.model import attrs, records
from spanbook.model.records import MILLISECOND, SECOND
from spanbook.model.values import dig
from spanbook.pricing.replies import reply_attributes
from spanbook.pricing.usage_reader import merge_usage
from spanbook.privacy.plain_data import OPAQUE, to_plain
from spanbook.privacy.scrub import Scrubber
from spanbook.sdk import backlog, failures, interceptor
from spanbook.sdk.process import if_tracing
from spanbook.sdk.span_state import SpanState
from spanbook.sdk.spans import Span
from spanbook.sdk.tracer import Tracer
from spanbook.sdk.wrappers import F, wrap

_USAGE_PLACES = ("usage", "usageMetadata", "usage_metadata")


class ModelCall(Span):
    _timed_attempt = -1
    # As it was given, since the span keeps only its numbers.
    _raw_usage: Any = None

    @if_tracing
    def usage(
        self,
        raw: object = None,
        /,
        *,
        input: int | None = None,
        output: int | None = None,
        cache_read: int | None = None,
        cache_write: int | None = None,
        cache_write_1h: int | None = None,
        reasoning: int | None = None,
    ) -> None:
        """Give the provider's reply or its usage, or counts: `input` includes the cache, `output` the reasoning.

        Usage is cumulative, as in a stream: a later value replaces an earlier one, and None replaces nothing.
        """
        reported = {} if raw is None else self._read_usage(raw)
        counts = {
            attrs.INPUT_TOKENS: input,
            attrs.OUTPUT_TOKENS: output,
            attrs.CACHE_READ_TOKENS: cache_read,
            attrs.CACHE_WRITE_TOKENS: cache_write,
            attrs.CACHE_WRITE_1H_TOKENS: cache_write_1h,
            attrs.REASONING_TOKENS: reasoning,
        }
        self.set(reported | {name: count for name, count in counts.items() if count is not None})

    def _read_usage(self, raw: object) -> records.Attributes:
        """Read a reply or its usage object, on top of the usage that was given before."""
        if self.record is None:
            return {}
        reply, usage = {}, to_plain(raw)
        if isinstance(usage, dict) and (place := next((key for key in _USAGE_PLACES if key in usage), None)):
            reply, usage = usage, usage[place]
        if usage is None:
            return {}
        known = self.record.attributes
        self._raw_usage = merge_usage(self._raw_usage if attrs.RAW_USAGE in known else None, usage)
        reported = reply_attributes(reply, self._raw_usage)
        if tier := reply.get("service_tier") or dig(reply, "serviceTier", "type"):
            reported.setdefault(attrs.SERVICE_TIER, tier)
        if attrs.USAGE_EXTRAS in known:
            reported.setdefault(attrs.USAGE_EXTRAS, {})
        return reported

    @if_tracing
    def response(
        self,
        output: Any = None,
        *,
        id: str | None = None,
        model: str | None = None,
        finish_reason: str | None = None,
        tool_calls: Iterable[tuple[str, str]] = (),
        cached: bool | None = None,
    ) -> None:
        """Record the reply: `output` is content, `tool_calls` are (id, name), `cached` means no provider was asked."""
        self.set(
            {
                attrs.OUTPUT_MESSAGES: output,
                attrs.RESPONSE_ID: id,
                attrs.RESPONSE_MODEL: model,
                attrs.FINISH_REASONS: finish_reason and [finish_reason],
                attrs.TOOL_REQUESTS: [list(call) for call in tool_calls] or None,
                attrs.CACHED_LOCALLY: cached,
            }
        )

    @if_tracing
    def first_token(self) -> None:
        """Set the time to first token, once in each attempt. Call it on every chunk with content."""
        record = self.record
        if record is None:
            return
        retries = [event for event in record.events if event.name == attrs.RETRY_EVENT]
        if len(retries) != self._timed_attempt:
            self._timed_attempt = len(retries)
            began = record.start_ns
            if retries:
                began = retries[-1].time_ns + retries[-1].attributes.get(attrs.RETRY_DELAY_MS, 0) * MILLISECOND
            self.set({attrs.TTFT_SECONDS: max(0, self.now() - began) / SECOND})


class ToolCall(Span):
    wants_result = True
    # For a decorated function: what judges its result, and what makes its idempotency key from its arguments.
    is_ok: Callable[[Any], bool] | None = None
    make_key: Callable[..., str] | None = None

    def __call__(self, function: F) -> F:
        """Trace each call of a function as a call of this tool."""
        target = getattr(function, "__func__", function)
        declared = dict(self._attributes or {})
        name = declared.setdefault(attrs.TOOL_NAME, getattr(target, "__name__", type(target).__name__))
        parameters = _positional_names(function if callable(function) else target)

        def make_span(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Span:
            attributes = declared.copy()
            self._note_arguments(attributes, parameters, args, kwargs)
            call = ToolCall(f"execute_tool {name}", "tool", attributes, self._relations)
            call.is_ok = self.is_ok
            return call

        return cast(F, wrap(function, make_span, lambda args, kwargs: (name, _by_name(parameters, args, kwargs))))

    @if_tracing
    def returned(self, value: Any, *, in_pieces: bool = False) -> None:
        record = self._open_record()
        if record is None:
            return
        # A returned None is a result too, and must not read as one that was never recorded.
        outcome = {attrs.TOOL_RESULT: "null" if value is None else _comparable(value)}
        tracer = self.trace.tracer
        if in_pieces and tracer.settings.record and _straddles_pieces(value, tracer.redactor.scrubber):
            # Content is scrubbed item by item, so only the recording, which scrubs a stream whole, may hold this.
            outcome[attrs.TOOL_RESULT] = tracer.redactor.hasher.fingerprint(to_plain(value))
        if self.is_ok is not None:
            outcome[attrs.TOOL_OK] = bool(self.is_ok(value))
        # The span ends next, so it need not be written in between.
        record.attributes = self._redacted(outcome) | record.attributes

    def _open(self, tracer: Tracer, parent: SpanState | None) -> None:
        if interceptor.current is not None:
            interceptor.current.tool_began(str((self._attributes or {}).get(attrs.TOOL_NAME)))
        super()._open(tracer, parent)

    @if_tracing
    def _note_arguments(
        self, attributes: dict[str, Any], parameters: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        arguments = _by_name(parameters, args, kwargs)
        attributes[attrs.TOOL_ARGUMENTS] = _comparable(arguments)
        key = self.make_key(*args, **kwargs) if self.make_key else arguments.get("idempotency_key")
        if key is not None:
            attributes[attrs.IDEMPOTENCY_KEY] = str(key)

    def _note_exception(self, record: records.Span, error: BaseException) -> None:
        super()._note_exception(record, error)
        if decision := failures.decision_of(error):
            record.attributes.setdefault(attrs.DECISION, decision)


class ToolBlock(ToolCall):
    """A tool call in a `with` block, which a replay cannot skip. A function that it decorates gets plain calls."""

    def _open(self, tracer: Tracer, parent: SpanState | None) -> None:
        if interceptor.current is not None:
            known = self._attributes or {}
            interceptor.current.enter_block(str(known.get(attrs.TOOL_NAME)), known.get(attrs.SIDE_EFFECT) == "write")
        super()._open(tracer, parent)


def _by_name(parameters: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    arguments = dict(zip(parameters, args, strict=False)) | kwargs
    if len(args) > len(parameters):
        arguments["*"] = args[len(parameters) :]
    if parameters[:1] in (["self"], ["cls"]):
        arguments.pop(parameters[0], None)
    return arguments


def _comparable(value: Any) -> Any:
    """Convert a value to plain data. None if part of it is opaque, since two values would then share a fingerprint."""
    if isinstance(value, str):
        return value
    plain = to_plain(value)
    return None if OPAQUE in repr(plain) else plain


def _straddles_pieces(items: list[Any], scrubber: Scrubber) -> bool:
    """Whether a secret or an identity may begin in one yielded text and end in another."""
    texts = [item for item in items if isinstance(item, str)]
    if sum(map(len, texts)) > backlog.LARGE_BYTES:
        return True  # finding out would hold the program up
    scrub = partial(scrubber.text, max_bytes=sys.maxsize)
    return scrub("".join(texts)) != "".join(map(scrub, texts))


def _positional_names(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
