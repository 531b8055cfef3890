"""Look for signs that a home-made file says more than was read from it: usage, parents, kinds or ends."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from spanbook.ingest.files.homemade import states_kind
from spanbook.ingest.files.homemade_names import FIELDS, KIND_WORDS, squash
from spanbook.model.records import Log, Span
from spanbook.model.values import as_count, as_structure, as_text
from spanbook.pricing.usage import read_usage

# An object of the file, and the record that was made of it, after the dialects.
Reading = tuple[dict[str, Any], Span | Log]
_Spans = Sequence[tuple[dict[str, Any], Span]]

_DEPTH = 8
# Content can quote anything. What a model answered may hold its usage, but what it was asked cannot.
_ASKED = frozenset({"args", "arguments", "input", "inputs", "messages", "prompt", "request", "question", "toolinput"})
_ANSWERED = frozenset({"result", "output", "outputs", "response", "tooloutput", "toolresult"})
_IS_COUNT = re.compile(r"tok|usage|evalcount").search
_NOT_A_COUNT = re.compile(
    r"max|limit|budget|estimat|cost|price|usd|time|first|per(?:sec|min)|ms$|rate$|ratio$|saved"
    r"|expect|remaining|cacheable|tokenizer"
).search
_BUCKETS = {
    "cache": re.compile(r"^(?!.*(?:uncach|nocach|noncach|miss)).*cach").search,
    "output": re.compile(r"output|completion|candidates|generated|received|(?:^|\.)evalcount|out(?:tok\w*)?$").search,
    "input": re.compile(r"input|prompt|sent|(?:\.|tokens?)in$|intok").search,
}
_PARENT = re.compile(r"parent|childof|caller|^pid$").search
_KIND = re.compile(r"^(?!.*(?:error|exception)).*(?:type|kind|category)$").search
_KIND_PARTS = {"llm": re.compile(r"llm|chatmodel|modelcall").search, "tool": re.compile(r"tool(?!s)").search}
_END = re.compile(
    r"^(?:end|stop|finish|complet|close|done)(?:ed|e)?(?:at|time|ts|ms|ns|utc|iso|unix)|duration|elapsed|latency"
    r"|^(?:dur|finish|finished|took|starttimestamp|responsetime\w*)$"
).search
_IS_LIMIT = re.compile(r"max|limit|budget|expect|timeout").search
_CHILDREN = re.compile(r"child|spans$|^(?:steps|calls|observations)$").search
# A shorter id, such as `1`, is also the value of fields that have nothing to do with it.
_TELLING_ID = 8


def find_unread(readings: Sequence[Reading]) -> str | None:
    """Why the records would misstate the file, and how to fix that. None if there is no sign that they would."""
    spans = [(item, record) for item, record in readings if isinstance(record, Span)]
    if not spans:
        return _usage_in_logs(readings)
    checks = (_nested_spans, _usage, _parents, _kinds, _ends)
    return next(filter(None, (check(spans) for check in checks)), None)


def _usage(spans: _Spans) -> str | None:
    has_calls = any(span.kind == "llm" or read_usage(span.attributes) for _, span in spans)
    for item, span in spans:
        if span.kind in ("tool", "retrieval") or (has_calls and span.kind != "llm"):
            continue
        usage = read_usage(span.attributes)
        read = usage and {"cache": usage.cache_read or usage.cache_write, "output": usage.output, "input": usage.prompt}
        for path, bucket in _counts(item, _ASKED | _ANSWERED if usage else _ASKED):
            if not (read and read[bucket]):
                name = "cached" if bucket == "cache" else bucket
                return f"the count in `{path}` is not read; give it as `{name}_tokens`"
    return None


def _usage_in_logs(readings: Sequence[Reading]) -> str | None:
    for item, _ in readings:
        if not any(FIELDS.get(squash(key)) == "level" for key in item) and item.get("type") != "log":
            for path, _ in _counts(item, _ASKED):
                return f"`{path}` counts a call, but no line is a span; give each call a `span_id` and a `duration_ms`"
    return None


def _parents(spans: _Spans) -> str | None:
    if any(span.parent_id for _, span in spans):
        return None
    ids = {(span.trace_id, span.span_id) for _, span in spans}
    for item, span in spans:
        for path, value in _leaves(item, _ASKED | _ANSWERED):
            other = as_text(value) or ""
            if other == span.span_id or (span.trace_id, other) not in ids:
                continue
            is_reference = "depends" in path.lower() or path.startswith("links") or other == span.trace_id
            if _PARENT(squash(path)) or (len(other) >= _TELLING_ID and not is_reference):
                return f"the parents in `{path}` are not read; give them as `parent_id`"
    return None


def _kinds(spans: _Spans) -> str | None:
    absent = _KIND_PARTS.keys() - {span.kind for _, span in spans}
    for item, span in spans:
        is_kindless = absent and span.kind == "other" and not states_kind(item)
        for path, value in _leaves(item, _ASKED | _ANSWERED, 2) if is_kindless else ():
            if isinstance(value, str) and _KIND(squash(path)):
                for kind in absent:
                    if KIND_WORDS.get(word := squash(value)) == kind or _KIND_PARTS[kind](word):
                        return f"a kind in `{path}` is not read; give it as a `kind` of `{kind}`"
    return None


def _ends(spans: _Spans) -> str | None:
    if any(span.end_ns is not None for _, span in spans):
        return None
    for item, _ in spans:
        for path, value in _leaves(item, _ASKED | _ANSWERED, 2):
            if value not in (None, "") and _END(name := squash(path.rpartition(".")[2])) and not _IS_LIMIT(name):
                return f"the times in `{path}` are not read; give them as `end` or `duration_ms`"
    starts: dict[tuple[str, str], int] = {}
    if any(starts.setdefault((span.trace_id, span.span_id), span.start_ns) != span.start_ns for _, span in spans):
        return "its lines seem to be events of spans; write one line for each span, or `span_start` and `span_end`"
    return None


def _nested_spans(spans: _Spans) -> str | None:
    # Where spans name their parents, a list of things without ids only describes its span.
    marks = ("span",) if any(span.parent_id for _, span in spans) else ("span", "kind")
    for item, _ in spans:
        for key, value in item.items():
            if isinstance(value, list) and value and isinstance(value[0], dict) and _CHILDREN(squash(key)):
                fields = {FIELDS.get(squash(name)) for name in value[0]}
                if "start" in fields and not fields.isdisjoint(marks):
                    return f"the spans inside `{key}` are not read; list them beside their parent, with a `parent_id`"
    return None


def _counts(item: dict[str, Any], skipped: frozenset[str]) -> Iterator[tuple[str, str]]:
    """The path and bucket of each token count that is not zero."""
    for path, value in _leaves(item, skipped):
        if (bucket := _bucket(path)) and (as_count(value) or 0) > 0:
            yield path, bucket


@lru_cache(maxsize=4096)
def _bucket(path: str) -> str | None:
    *outer, last = (squash(name) for name in path.split("."))
    name = ".".join([*outer[-1:], last]) if not _IS_COUNT(last) else last
    if not _IS_COUNT(name) or _NOT_A_COUNT(name):
        return None
    return next((bucket for bucket, matches in _BUCKETS.items() if matches(name)), None)


def _leaves(value: Any, skipped: frozenset[str], depth: int = _DEPTH, path: str = "") -> Iterator[tuple[str, Any]]:
    """The numbers and texts in an object, by their paths. JSON in a text is opened if it may hold counts."""
    if isinstance(value, str) and value.startswith("{") and "token" in value.lower():
        value = as_structure(value)
    if not isinstance(value, dict | list):
        yield path, value
    elif depth and isinstance(value, list):
        for inner in value:
            yield from _leaves(inner, skipped, depth - 1, path)
    elif depth and isinstance(value, dict):
        for key, inner in value.items():
            if not _is_content(key, skipped) or isinstance(inner, int):
                yield from _leaves(inner, skipped, depth - 1, f"{path}.{key}" if path else key)


@lru_cache(maxsize=4096)
def _is_content(key: str, skipped: frozenset[str]) -> bool:
    """Whether a path holds content, also under a dialect's name such as `input.value`."""
    return not _IS_COUNT(key.lower()) and any(squash(part) in skipped for part in key.split("."))
