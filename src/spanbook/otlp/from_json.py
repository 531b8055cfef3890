"""Decodes OTLP JSON. Its ids are hex, so protobuf's own JSON parser, which expects base64, misreads them."""

import re
from base64 import b64decode
from typing import Any

import msgspec
from msgspec import Raw, Struct

from spanbook.model import attrs
from spanbook.model.records import Attributes, Event, Link, Log, Span, log_level, severity_level
from spanbook.model.sampling import sample_weight
from spanbook.model.values import as_count, decode_json
from spanbook.otlp.request import ORIGIN, REMOTE_PARENT, STATUS_ERROR, Decoded, check_count

SIGNAL_KEYS = ("resourceSpans", "resourceLogs", "resourceMetrics")


class _Message(Struct, rename="camel", gc=False):
    """The base of OTLP's JSON messages. Any field may be null, which means its default."""


class _Value(_Message):
    string_value: str | None = None
    int_value: int | None = None
    bool_value: bool | None = None
    double_value: float | None = None
    bytes_value: str | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Map | None" = None


class _Pair(_Message):
    key: str = ""
    value: _Value | None = None


class _Array(_Message):
    values: list[_Value] | None = None


class _Map(_Message):
    values: list[_Pair] | None = None


class _Named(_Message):
    """A resource, a scope or an event."""

    name: str | None = None
    time_unix_nano: int | None = None
    attributes: list[_Pair] | None = None


class _Status(_Message):
    code: int | str | None = None
    message: str | None = None


class _Ids(_Message):
    trace_id: str | None = None
    span_id: str | None = None


class _Span(_Ids):
    parent_span_id: str | None = None
    name: str | None = None
    flags: int | None = None
    trace_state: str | None = None
    start_time_unix_nano: int | None = None
    end_time_unix_nano: int | None = None
    attributes: list[_Pair] | None = None
    events: list[_Named] | None = None
    links: list[_Ids] | None = None
    status: _Status | None = None
    dropped_attributes_count: int | None = None
    dropped_events_count: int | None = None


class _Log(_Ids):
    time_unix_nano: int | None = None
    observed_time_unix_nano: int | None = None
    severity_number: int | str | None = None
    severity_text: str | None = None
    event_name: str | None = None
    body: _Value | None = None
    attributes: list[_Pair] | None = None


class _Scope(_Message):
    # Records stay undecoded here, so that a bad one spoils no other.
    scope: _Named | None = None
    instrumentation_library: _Named | None = None
    spans: list[Raw] | None = None
    log_records: list[Raw] | None = None
    metrics: list[Raw] | None = None


class _Resource(_Message):
    resource: _Named | None = None
    scope_spans: list[_Scope] | None = None
    scope_logs: list[_Scope] | None = None
    scope_metrics: list[_Scope] | None = None
    # The name before OTLP 0.15, which Tempo's downloads still have.
    instrumentation_library_spans: list[_Scope] | None = None

    @property
    def scopes(self) -> tuple[_Scope, ...]:
        spans = self.scope_spans or self.instrumentation_library_spans
        return (*(spans or ()), *(self.scope_logs or ()), *(self.scope_metrics or ()))


class _Request(_Message):
    resource_spans: list[_Resource] | None = None
    resource_logs: list[_Resource] | None = None
    resource_metrics: list[_Resource] | None = None


# Not strict, because 64-bit integers come as strings or as numbers.
_REQUEST = msgspec.json.Decoder(_Request, strict=False)
_SPAN = msgspec.json.Decoder(_Span, strict=False)
_LOG = msgspec.json.Decoder(_Log, strict=False)
_IDS = msgspec.json.Decoder(_Ids)
_HEX = re.compile(r"[0-9a-fA-F]*").fullmatch


def decode_json_request(text: str | bytes, max_records: int | None = None) -> Decoded:
    """Decode a request of any signal. Raises ValueError if it cannot be read as a whole."""
    request = decode_json(text, _REQUEST)
    decoded = Decoded()
    groups = [*(request.resource_spans or ()), *(request.resource_logs or ()), *(request.resource_metrics or ())]
    sizes = (len(scope.spans or ()) + len(scope.log_records or ()) for group in groups for scope in group.scopes)
    check_count(sum(sizes), max_records)
    for group in groups:
        resource = _attributes(group.resource and group.resource.attributes)
        for scope in group.scopes:
            named = scope.scope or scope.instrumentation_library
            scope_name = (named and named.name) or ""
            decoded.metrics += len(scope.metrics or ())
            for raw in scope.spans or ():
                try:
                    decoded.add_span(_span(_SPAN.decode(raw), resource, scope_name))
                except (ValueError, RecursionError) as error:
                    decoded.reject("span", str(error), *_ids_of(raw))
            for raw in scope.log_records or ():
                try:
                    decoded.add_log(_log(_LOG.decode(raw), resource, scope_name))
                except (ValueError, RecursionError) as error:
                    decoded.reject("log record", str(error))
    return decoded


def _span(given: _Span, resource: Attributes, scope: str) -> Span:
    span = Span(
        _id(given.trace_id),
        _id(given.span_id),
        _id(given.parent_span_id) or None,
        given.name or "",
        "",
        given.start_time_unix_nano or 0,
        _attributes(given.attributes),
        given.end_time_unix_nano or None,
        resource=resource,
        scope=scope,
        origin=ORIGIN,
        remote_parent=(given.flags or 0) & REMOTE_PARENT != 0,
        dropped=min(abs(given.dropped_attributes_count or 0) + abs(given.dropped_events_count or 0), 2**32),
    )
    if given.status is not None and given.status.code in (STATUS_ERROR, "2", "STATUS_CODE_ERROR"):
        span.status, span.message = "error", given.status.message or ""
    if given.trace_state and (weight := sample_weight(given.trace_state)):
        span.attributes[attrs.SAMPLE_WEIGHT] = weight
    if given.events:
        span.events = tuple(Event(e.name or "", e.time_unix_nano or 0, _attributes(e.attributes)) for e in given.events)
    if given.links:
        span.links = tuple(Link(_id(link.trace_id), _id(link.span_id)) for link in given.links)
    return span


def _log(given: _Log, resource: Attributes, scope: str) -> Log:
    return Log(
        given.time_unix_nano or given.observed_time_unix_nano or 0,
        _level(given),
        given.event_name or "",
        _attributes(given.attributes),
        _id(given.trace_id),
        _id(given.span_id),
        _value(given.body),
        resource,
        scope,
        ORIGIN,
    )


def _level(given: _Log) -> str:
    """Read a log's level from its severity, which is a number or that number's name, or else from its text."""
    severity = given.severity_number
    named = log_level(str(severity).removeprefix("SEVERITY_NUMBER_").rstrip("234"))
    return named or severity_level(as_count(severity) or 0, given.severity_text or "")


def _ids_of(raw: Raw) -> tuple[str, str]:
    try:
        ids = _IDS.decode(raw)
        return _id(ids.trace_id), _id(ids.span_id)
    except (ValueError, RecursionError):
        return "", ""


def _id(text: str | None) -> str:
    if not text or _HEX(text):
        return (text or "").lower()
    # Protobuf's own JSON printer writes base64. For ids of these lengths it always ends in padding.
    if text.endswith("="):
        return b64decode(text, validate=True).hex()
    raise ValueError("an id is not hexadecimal")


def _attributes(pairs: list[_Pair] | None) -> Attributes:
    return {pair.key: _value(pair.value) for pair in pairs or ()}


def _value(value: _Value | None) -> Any:
    if value is None:
        return None
    if value.string_value is not None:
        return value.string_value
    if value.array_value is not None:
        return [_value(item) for item in value.array_value.values or ()]
    if value.kvlist_value is not None:
        return _attributes(value.kvlist_value.values)
    for scalar in (value.int_value, value.bool_value, value.double_value):
        if scalar is not None:
            return scalar
    return value.bytes_value
