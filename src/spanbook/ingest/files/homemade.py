"""Spans and logs as home-made tracers write them: one JSON object each, under names of the author's choosing."""

import re
from functools import lru_cache
from typing import Any

from spanbook.ingest.files import homemade_names as names
from spanbook.ingest.files.homemade_names import squash
from spanbook.ingest.files.times import Instant, Zone, parse_instant
from spanbook.model import attrs
from spanbook.model.records import (
    AGENT_KINDS,
    LATEST_TIME_NS,
    MILLISECOND,
    SECOND,
    Attributes,
    Event,
    Link,
    Log,
    Span,
    log_level,
)
from spanbook.model.values import as_count, as_flag, as_list, as_text, dig
from spanbook.pricing.usage_reader import usage_attributes

ORIGIN = "jsonl"

_DURATION_UNITS = {"duration_ms": MILLISECOND, "duration_s": SECOND, "duration_us": 1000, "duration_ns": 1}
_FAILED_STATUS = re.compile(r"^(?!noerror).*(?:error|fail|timeout|timedout|exception|crash)|^(?:err|nok|notok|2)$")
_SOUND_STATUS = re.compile(
    r"(?:\w*code)?(?:ok|unset)|succe\w+|complete|completed|done|finished|pass|passed|noerrors?|true|[01]|[23]\d\d"
)
_OUTCOME_NAMES = frozenset({"error", "ok", "failed", "exit_code", attrs.TOOL_OK})
_HEX_ID = re.compile(r"(?:0x)?([0-9a-fA-F]{8,32})")
_ANTHROPIC_CACHE = ("cache_read_input_tokens", "cache_creation_input_tokens")
_CALL_ATTRIBUTES = frozenset({attrs.REQUEST_MODEL, attrs.TOOL_NAME, attrs.INPUT_TOKENS, attrs.OPERATION, "usage"})
_RESOURCE_NAMES = (attrs.SERVICE, attrs.RELEASE, attrs.ENVIRONMENT)

_HALF = re.compile(r"(?:span)?(?:(start|started|begin)|end|ended|finish|finished)")

Fields = dict[str, Any]
# By trace and span id, the start lines in a file whose end lines have not come yet.
Begun = dict[tuple[str, str], tuple[Fields, Attributes]]


def read_record(item: dict[str, Any], zone: Zone | None, begun: Begun) -> Span | Log | None:
    """Read an object as a span or log. None if it is neither. Raises ValueError if it cannot be read."""
    fields, others = _sort_keys(item)
    stated = squash(str(item.get("type", "")))
    is_timed = "end" in fields or "duration" in fields or not _DURATION_UNITS.keys().isdisjoint(fields)
    is_message = "event" in fields or "body" in fields
    half = _HALF.fullmatch(squash(str(fields["event"])) if "event" in fields else stated)
    if half and "trace" in fields and "span" in fields and "level" not in fields:
        key = _id(fields["trace"]), _id(fields["span"])
        fields.pop("event", None)
        if half[1]:
            begun[key] = fields, others
        elif key in begun:
            fields, others = _joined(begun.pop(key), fields, others)
        elif not is_timed:
            raise ValueError("it ends a span whose start is not earlier in the file")
        return _span(fields, others, zone)
    if stated in ("log", "event") or (is_message and _is_log(fields, others, is_timed)):
        return _log(fields, others, zone) if "trace" in fields or stated == "log" else None
    if "trace" in fields and ("span" in fields or is_timed or "parent" in fields):
        return _span(fields, others, zone)
    if stated == "span" or ("span" in fields and "start" in fields and is_timed and "name" in fields):
        raise ValueError("it has no trace id")
    return None


def _is_log(fields: Fields, others: Attributes, is_timed: bool) -> bool:
    """Whether a line with a message is a log line.

    A web server's has a duration too, and the id of the span that it was logged in.
    """
    if not is_timed:
        return "level" in fields or "name" not in fields
    is_described = any(name in fields for name in ("name", "kind", "parent", "event", "end"))
    return "level" in fields and not is_described and _CALL_ATTRIBUTES.isdisjoint(_known_names(others))


def ids_of(item: dict[str, Any]) -> tuple[str, str]:
    fields, _ = _sort_keys(item)
    return _id(fields.get("trace")), _id(fields.get("span"))


def is_trace_key(key: str) -> bool:
    return names.FIELDS.get(squash(key)) == "trace"


def states_kind(item: dict[str, Any]) -> bool:
    """Whether its `kind` is one of our words, which no other tool's format has there."""
    return "kind" in item and squash(str(item["kind"])) in names.KIND_WORDS


def is_marked_failure(span: Span) -> bool:
    """Whether the tracer itself says that this tool call failed."""
    failed = span.status == "error" or span.attributes.get(attrs.TOOL_OK) is False
    return span.kind == "tool" and failed and attrs.FAILURE_INFERRED not in span.attributes


def _sort_keys(item: dict[str, Any]) -> tuple[Fields, Attributes]:
    if isinstance(item.get("context"), dict):  # as OpenTelemetry's console exporter writes its ids
        item = item["context"] | {key: value for key, value in item.items() if key != "context"}
    fields: Fields = {}
    others: Attributes = {}
    for key, field in _plan(tuple(item)):
        value = item[key]
        if value is None:
            # A null error says that all went well, which a record without the field does not.
            if _meaning(key) == "error":
                others.setdefault("error", None)
            continue
        if field == "nest" and isinstance(value, dict):
            others.update(value)
        elif field and field != "nest" and field not in fields:
            fields[field] = value
        elif field == "kind" and squash(str(value)) in names.KIND_WORDS and not states_kind(fields):
            fields[field] = value  # the first may be OpenTelemetry's own, such as CLIENT
        elif key != "type":
            others[key] = value
    return fields, others


@lru_cache(maxsize=1024)
def _plan(keys: tuple[str, ...]) -> list[tuple[str, str | None]]:
    """Each key with the field that it names, the preferred names first. A file has few shapes of record."""
    ranked = sorted(keys, key=lambda key: names.FIELD_RANKS.get(squash(key), len(names.FIELD_RANKS)))
    return [(key, "nest" if squash(key) in names.NESTS else names.FIELDS.get(squash(key))) for key in ranked]


def _joined(start_line: tuple[Fields, Attributes], fields: Fields, others: Attributes) -> tuple[Fields, Attributes]:
    """Join a span's start and end lines.

    The start line says what the span is, and the end line how it went. Each has its own time as its `start`.
    """
    first, first_others = start_line
    ending = {"end": fields.get("end", fields.get("start", "")), "status": fields.get("status")}
    return fields | first | ending, first_others | others


def _span(fields: Fields, others: Attributes, zone: Zone | None) -> Span:
    trace_id, span_id = _id(fields.get("trace")), _id(fields.get("span"))
    if not trace_id or not span_id:
        raise ValueError(f"it has no {'span' if trace_id else 'trace'} id")
    start = _instant(fields, "start", zone)
    name = as_text(fields.get("name")) or ""
    attributes = _known_names(others)
    span = Span(trace_id, span_id, _id(fields.get("parent")) or None, name, "", start.time_ns, attributes)
    span.end_ns = _end(fields, start, zone)
    span.kind = _kind(fields, attributes)
    if span.parent_id in (span_id, "-1") or (span.kind == "run" and span.parent_id in ("0", "root")):
        span.parent_id = None  # some tracers mark a root so
    span.origin, span.resolution_ns, span.revision = ORIGIN, start.resolution_ns, start.revision
    span.resource = _resource(fields, attributes)
    span.events = tuple(_event(each, start, zone) for each in as_list(fields.get("events")) if isinstance(each, dict))
    links = (ids_of(each) for each in as_list(fields.get("links")) if isinstance(each, dict))
    span.links = tuple(Link(*ids) for ids in links if all(ids))
    attributes.update({field: fields[field] for field in ("event", "body", "level") if field in fields})
    if attrs.DEPENDS_ON in attributes and isinstance(attributes[attrs.DEPENDS_ON], list):
        attributes[attrs.DEPENDS_ON] = [_id(each) for each in attributes[attrs.DEPENDS_ON]]
    _note_usage(attributes)
    if span.kind == "llm":
        _lift_usage(attributes)
    _note_name(span)
    _note_outcome(span, fields.get("status", "error" if log_level(fields.get("level")) == "ERROR" else None))
    return span


def _log(fields: Fields, others: Attributes, zone: Zone | None) -> Log:
    trace_id = _id(fields.get("trace"))
    return Log(
        _instant(fields, "start", zone).time_ns,
        log_level(fields.get("level")) or "INFO",
        as_text(fields.get("event") or fields.get("name")) or "",
        others,
        trace_id,
        trace_id and _id(fields.get("span")),
        fields.get("body"),
        origin=ORIGIN,
    )


def _id(value: object) -> str:
    return _normal_id(as_text(value) or "")


@lru_cache(maxsize=1024)
def _normal_id(text: str) -> str:
    text = text.strip()
    if text.lower() in ("null", "none") or (len(text) > 7 and not text.strip("0x")):
        return ""
    return match[1].lower() if (match := _HEX_ID.fullmatch(text)) else text


def _instant(fields: Fields, field: str, zone: Zone | None) -> Instant:
    if field not in fields:
        raise ValueError(f"it has no {field} time")
    try:
        return parse_instant(fields[field], zone)
    except (ValueError, ArithmeticError) as error:
        raise ValueError(f"its {field} time {error}") from None


def _end(fields: Fields, start: Instant, zone: Zone | None) -> int | None:
    end = _instant(fields, "end", zone) if fields.get("end", "") != "" else None
    for field, unit in _DURATION_UNITS.items():
        # A stated duration is preferred where the end is only known to the second.
        if field in fields and (end is None or end.resolution_ns > MILLISECOND):
            try:
                end_ns = start.time_ns + round(float(fields[field]) * unit)
            except (TypeError, ValueError, OverflowError):
                raise ValueError("its duration is not a number") from None
            if not 0 < end_ns < LATEST_TIME_NS:
                raise ValueError("its duration is out of range")
            return end_ns
    if end is None and "duration" in fields:
        raise ValueError("its duration has no unit; name the field duration_ms or duration_s, or add an end time")
    return end.time_ns if end else None


def _known_names(others: Attributes) -> Attributes:
    attributes: Attributes = {}
    for key, value in others.items():
        name = _meaning(key)
        attributes[key if name is None or (name != key and name in others) else name] = value
    return attributes


@lru_cache(maxsize=4096)
def _meaning(key: str) -> str | None:
    if key.startswith(("gen_ai.", "spanbook.", "http.", "process.")):
        return None
    # Authors put their own namespace in front, as in `app.tool.ok`.
    return names.ATTRIBUTES.get(squash(key)) or (
        names.ATTRIBUTES.get(squash(rest)) if "." in (rest := key.partition(".")[2]) or key.startswith("app.") else None
    )


def _kind(fields: Fields, attributes: Attributes) -> str:
    """The kind that a span states or is named for. Empty leaves it to the dialects."""
    kind = names.KIND_WORDS.get(squash(str(fields.get("kind", ""))))
    if kind is not None or attrs.OPERATION in attributes:
        return kind or ""
    # Without a kind of its own, a name like `llm.call` or `tool:search` opens with one.
    return names.KIND_WORDS.get(squash(re.split(r"[ .:/]", str(fields.get("name", "")), maxsplit=1)[0]), "")


def _resource(fields: Fields, attributes: Attributes) -> Attributes:
    given = fields.get("resource")
    resource = given.get("attributes", given) if isinstance(given, dict) else {}
    named = {name: attributes.pop(name) for name in _RESOURCE_NAMES if name in attributes}
    return named | resource if isinstance(resource, dict) else named


def _event(item: dict[str, Any], start: Instant, zone: Zone | None) -> Event:
    fields, others = _sort_keys(item)
    moment = _instant(fields, "start", zone) if "start" in fields else start
    return Event(as_text(fields.get("name") or fields.get("event")) or "", moment.time_ns, _known_names(others))


def _lift_usage(attributes: Attributes) -> None:
    """Read the usage in a provider's reply that the tracer kept. Its own counts may lack the cache."""
    for name in ("response", "output", attrs.TOOL_RESULT):
        if isinstance(usage := dig(attributes.get(name), "usage"), dict):
            lifted: Attributes = {"usage": usage}
            _note_usage(lifted)
            if attrs.INPUT_TOKENS not in attributes or lifted.get(attrs.CACHE_READ_TOKENS):
                attributes.update(lifted)


def _note_usage(attributes: Attributes) -> None:
    raw = attributes.get("usage")
    if any(name in attributes for name in _ANTHROPIC_CACHE):
        raw = {name: attributes.pop(name, None) for name in _ANTHROPIC_CACHE}
        raw["input_tokens"] = attributes.pop(attrs.INPUT_TOKENS, None)
        raw["output_tokens"] = attributes.pop(attrs.OUTPUT_TOKENS, None)
    if not isinstance(raw, dict):
        return
    attributes.pop("usage", None)
    # Short names such as `in` and `cached` mean tokens here.
    by_name = {_meaning(key) or _meaning(f"{key}_tokens") or "": value for key, value in raw.items()}
    found = {name: count for name, count in by_name.items() if name.startswith("gen_ai.usage.")}
    found |= usage_attributes(raw) or {attrs.RAW_USAGE: raw}
    for name, value in found.items():
        attributes.setdefault(name, value)


def _note_name(span: Span) -> None:
    """Take the name of the model, tool or agent from the span's, unless an attribute gives it."""
    attributes = span.attributes
    if not (name := _without_kind(span.name)):
        return
    if span.kind == "llm" and attrs.RESPONSE_MODEL not in attributes:
        attributes.setdefault(attrs.REQUEST_MODEL, name)
    elif span.kind == "tool":
        attributes.setdefault(attrs.TOOL_NAME, name)
    elif span.kind in AGENT_KINDS:
        attributes.setdefault(attrs.AGENT_NAME, name)


@lru_cache(maxsize=1024)
def _without_kind(name: str) -> str:
    first, *rest = re.split(r"[ :]+", name, maxsplit=1)
    name = rest[0] if rest and squash(first) in names.KIND_WORDS else name
    return "" if squash(name) in names.KIND_WORDS else name


def _note_outcome(span: Span, status: Any) -> None:
    attributes = span.attributes
    is_flagged = not _OUTCOME_NAMES.isdisjoint(attributes)
    error = attributes.pop("error", None)
    error = None if error in ("None", "null") else error
    if span.kind == "tool" and status is None and not is_flagged:
        raised = attributes.get(attrs.ERROR_TYPE) or any(event.name == "exception" for event in span.events)
        status = "error" if raised else attributes.get("status", attributes.get("tool.status"))
    if isinstance(status, dict):
        error = error or status.get("description") or status.get("message")
        status = status.get("status_code", status.get("code"))
    word = squash("" if status is None else str(status))
    is_http_error = word.isdigit() and (as_count(status) or 0) >= 400
    reported_failure = (
        as_flag(attributes.pop("ok", None)) is False
        or as_flag(attributes.pop("failed", None))
        or as_count(attributes.pop("exit_code", None))
        or word == "toolerror"
        or status is False
    )
    if span.kind == "tool" and reported_failure:
        attributes[attrs.TOOL_OK] = False
    elif reported_failure or (error and word != "ok") or _FAILED_STATUS.search(word) or is_http_error:
        span.status = "error"
    elif span.kind == "tool" and not is_flagged and not _SOUND_STATUS.fullmatch(word):
        attributes[attrs.OUTCOME_UNKNOWN] = True
    if isinstance(error, dict):
        attributes.setdefault(attrs.ERROR_TYPE, as_text(error.get("type") or error.get("code")))
        error = error.get("message")
    span.message = error if isinstance(error, str) else ""
    stated = attributes.pop(attrs.STOP_REASON, None)
    if span.kind in AGENT_KINDS or (span.parent_id is None and span.kind != "llm"):
        reason = names.STOP_WORDS.get(squash(str(stated)), "unknown") if stated else names.STOP_WORDS.get(word)
        if reason is not None and (reason != "done" or span.status == "ok"):
            attributes[attrs.STOP_REASON] = reason
