"""What the readers of other tools' exports share: typed reads of fields, and building spans and scores."""

import ast
import re
from collections.abc import Iterator
from datetime import UTC
from typing import Any

from spanbook.ingest.dialects.editing import as_json
from spanbook.ingest.files.times import Instant, Zone, parse_instant
from spanbook.model import attrs
from spanbook.model.message_parts import Json, as_object
from spanbook.model.records import SECOND, VERDICT_SCORE, Attributes, Event, Score, Span, make_score, verdict_of
from spanbook.model.values import as_structure, as_text
from spanbook.privacy.redactor import is_label

# These tools write UTC, often without saying so.
_UTC = Zone(UTC, revision=0)
_NAME_WORDS = 5
# Chinese and Japanese have no spaces to count, but have marks of their own. A URL's query may be text too.
_SENTENCE_MARK = re.compile("[?\n\uff1f\uff0c\uff01\u3001\u3002]").search


class Source:
    """What is remembered of one file while it is read."""

    def __init__(self, zone: Zone | None) -> None:
        self.zone = zone
        # By id, the parts of records whose other parts have not come yet.
        self.halves: dict[str, Json] = {}
        self._labels: dict[str, tuple[str, Attributes]] = {}
        self._roots: dict[str, Span] = {}
        self._endings: dict[str, tuple[int, str, str, str]] = {}

    def label(self, trace_id: str, name: object, attributes: Attributes) -> None:
        """Note the name and attributes of a trace that has no span of its own."""
        self._labels[trace_id] = span_name(name), present(attributes)

    def adopt(self, span: Span) -> None:
        """Put a span under a root that stands for its trace and lasts as long as all such spans."""
        trace_id = span.parent_id = span.trace_id
        if (root := self._roots.get(trace_id)) is None:
            root = self._roots[trace_id] = Span(trace_id, trace_id, None, "", "run", span.start_ns, {})
            root.resource, root.origin, root.resolution_ns = span.resource, span.origin, span.resolution_ns
        root.start_ns = min(root.start_ns, span.start_ns)
        root.end_ns = max(root.end_ns or 0, span.end_ns or span.start_ns)

    def conclude(self, agent: Span) -> None:
        """Note how an agent ended. The last to end gives its trace's outcome."""
        ending = agent.end_ns or 0, agent.status, agent.message, agent.attributes.get(attrs.STOP_REASON, "")
        self._endings[agent.trace_id] = max(ending, self._endings.get(agent.trace_id, ending))

    def roots(self) -> Iterator[Span]:
        for root in self._roots.values():
            name, attributes = self._labels.get(root.trace_id, ("", {}))
            _, root.status, root.message, reason = self._endings.get(root.trace_id, (0, "ok", "", ""))
            root.name, root.attributes = name or "trace", attributes | present({attrs.STOP_REASON: reason or None})
            # Of the roots from several files, the longest stands.
            root.revision = max(0, (root.end_ns or 0) - root.start_ns)
            yield root


def new_span(trace: object, span: object, parent: object, name: object, start: object, end: object) -> Span:
    """Build a span that has no kind or attributes yet. Raises ValueError if an id or a time cannot be read."""
    trace_id, span_id = as_text(trace), as_text(span)
    if not trace_id or not span_id:
        raise ValueError(f"it has no {'span' if trace_id else 'trace'} id")
    began = instant(start, "start time")
    made = Span(trace_id, span_id, as_text(parent), span_name(name), "", began.time_ns, {})
    made.end_ns, made.resolution_ns = instant(end, "end time").time_ns if end else None, began.resolution_ns
    made.name = made.name or "span"
    return made


def span_name(name: object) -> str:
    """A span's name, or nothing if it is a sentence: programs often name a trace after what the user asked."""
    text = as_text(name) or ""
    return "" if len(text.split()) > _NAME_WORDS or _SENTENCE_MARK(text) else text


def instant(value: object, noun: str) -> Instant:
    if value is None:
        raise ValueError(f"it has no {noun}")
    try:
        return parse_instant(value, _UTC)
    except (ValueError, ArithmeticError) as error:
        raise ValueError(f"its {noun} {error}") from None


def seconds_until(span: Span, first_token: object) -> float:
    return (instant(first_token, "first token's time").time_ns - span.start_ns) / SECOND


def new_event(name: object, time: object, attributes: object) -> Event:
    return Event(as_text(name) or "", instant(time, "event's time").time_ns, {**as_object(attributes)})


def note_status(span: Span, code: object, message: object) -> None:
    if str(code).upper().endswith("ERROR"):
        span.status, span.message = "error", as_text(message) or ""


def new_scores(run: object, span_id: object, name: object, value: object, time: object) -> Iterator[Score]:
    """The score for a number, a flag or a one-word label. Free text gives none, since it is content."""
    is_plain = isinstance(value, int | float) or (isinstance(value, str) and value and is_label(value))
    if is_plain and as_text(run) and (name := span_name(name)) and (name != VERDICT_SCORE or verdict_of(value)):
        assert isinstance(value, int | float | str)
        score = make_score(str(run), name, value, instant(time, "score's time").time_ns)
        score.span_id, score.author = as_text(span_id) or "", "import"
        yield score


def first(item: Json, *keys: str) -> Any:
    """The value of the first of these fields that is set."""
    return next((item[key] for key in keys if item.get(key) not in (None, "")), None)


def present(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}


def structure(value: Any) -> Any:
    """The object or list that text holds, as JSON or as Python prints it, which is how pandas writes a cell."""
    value = as_structure(value)
    if isinstance(value, str) and value.startswith(("{'", "[{'", "['")):
        try:
            return as_structure(as_json(ast.literal_eval(value)))
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            pass
    return value


def unflattened(row: Json) -> Json:
    """Rebuild the objects that pandas' `json_normalize` spread over columns such as `usage.input`."""
    whole = {name: value for name, value in row.items() if "." not in name}
    for name, value in row.items():
        if "." not in name or value is None:
            continue
        # The names of OpenTelemetry's attributes have dots of their own.
        has_attributes = name.startswith(("metadata.attributes.", "metadata.resourceAttributes."))
        *path, last = name.split(".", 2 if has_attributes else -1)
        holder = whole
        for part in path:
            if not isinstance(holder.get(part), dict):
                holder[part] = {}
            holder = holder[part]
        holder[last] = structure(value)
    return whole


def as_payload(value: Any) -> Any:
    """An input or output as the dialects get it from a sender: text, or JSON in a string."""
    return value if value is None or isinstance(value, str) else as_json(value)


def prefixed(prefix: str, metadata: Json) -> Attributes:
    """A user's metadata as attributes. Their names are stored, so a key that is no single word is left out."""
    return {prefix + key: as_payload(value) for key, value in metadata.items() if is_label(key)}
