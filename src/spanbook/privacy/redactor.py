"""The redactor keeps what the allow-list names, scrubbed, and only a fingerprint of the rest."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from spanbook.model import attrs
from spanbook.model.empty_results import is_empty_for_its_query
from spanbook.model.naming import NAMES, normal_name
from spanbook.model.prefix import is_prefix
from spanbook.model.records import (
    NOTE_SCORE,
    OWN_SCOPE,
    VERDICT_SCORE,
    Attributes,
    Evaluation,
    Event,
    Link,
    Log,
    Record,
    Score,
    Span,
    run_of,
    verdict_of,
)
from spanbook.model.values import as_flag, as_number, as_structure
from spanbook.privacy.allow_list import Treatment, treatment
from spanbook.privacy.content_scrubber import ContentScrubber
from spanbook.privacy.error_text import LEFT_OUT, Source, safe_text
from spanbook.privacy.keys import Hasher, is_fingerprint
from spanbook.privacy.plain_data import to_plain
from spanbook.privacy.rules import rule_for_key
from spanbook.privacy.screening import HEX_DIGITS
from spanbook.privacy.scrub import CUT_MARK, Scrubber, rule_for
from spanbook.privacy.short_hashes import hash_arguments, hash_whole
from spanbook.settings import Settings

NAME_BYTES = 512
VALUE_BYTES = 4096
# A nested value as a whole: room for the ids of a step that waited on thousands of others.
STRUCTURE_BYTES = 256 * 1024
_ID_BYTES = 128
_STACK_FRAMES = 24
_REMEMBERED_CONTENT_BYTES = 16 * 1024 * 1024
# Labels repeat, so text that was found harmless is remembered. Both limits bound that memory.
_REMEMBERED_TEXTS = 20_000
_REMEMBERED_LENGTH = 200
# A longer value is mostly an id or a sentence. If the quick test passes it, remembering it would only push labels out.
_LABEL_LENGTH = 28

_NAMING = frozenset(key for keys in NAMES.values() for key in keys)
_SCALARS = frozenset({int, float, bool})
_KNOWN_EVENTS = (attrs.RETRY_EVENT, "exception")
# Python's frames, then those of JavaScript and Java. Source lines and messages can hold values.
_FRAME = (
    r'(?m)^[ |]{0,12}(File "[^"\n]{1,300}", line \d+, in [\w<>.]{1,100}'
    r"|\t?at (?:(?:async |new )?[\w$.<>/]{1,200}(?: \[as \w{1,80}\])? ?\([^\n?()]{1,300}:\d+\)"
    r"|(?:async )?[^\s?]{1,300}:\d+:\d+))\r?$"
)
# The name of a class, or a code.
_ERROR_TYPE = r"[A-Za-z_][A-Za-z0-9_.$:<>-]{0,199}|-?[0-9]{1,5}"
# Leaving something out can change how its neighbours read. This many passes settle that.
_ERROR_PASSES = 4

# Receives a run id, a fingerprint and the scrubbed content that it stands for.
ContentSink = Callable[[str, str, Any], None]


def is_label(text: str) -> bool:
    """Whether it is one word or id, and so no sentence."""
    return len(text) <= _REMEMBERED_LENGTH and text.isascii() and " " not in text and text.isprintable()


class Redactor:
    """Redacts records, and sends their content to `content` if that is given. Redacting twice changes nothing."""

    def __init__(self, settings: Settings, secret: str, content: ContentSink | None = None) -> None:
        self.hasher = Hasher(secret)
        self.scrubber = Scrubber(self.hasher, settings.scrub)
        self.minimal = settings.privacy == "minimal"
        self._keep = settings.keep
        self._content = content
        self._content_scrubber = ContentScrubber(self.scrubber, _REMEMBERED_CONTENT_BYTES)
        # Both are indexed by `own`. They hold each key's name and treatment, and the keys that are simply kept.
        self._treatments: tuple[dict[str, tuple[str, Treatment]], ...] = ({}, {})
        self._plain_keys: tuple[set[str], ...] = (set(), set())
        self._harmless: set[str] = set()
        self._last_resource: tuple[Attributes, bool, Attributes] = ({}, False, {})

    def record(self, record: Record) -> Record:
        """Redact a whole record, in place."""
        record.run = record.run and self.identifier(record.run)
        record.span_id = self.identifier(record.span_id)
        if isinstance(record, Score):
            self._score(record)
            return record
        own = record.scope == OWN_SCOPE
        record.trace_id = self.identifier(record.trace_id)
        if isinstance(record, Span) and record.message:
            self._error(record)
        record.attributes = self.attributes(record.attributes, record.run or record.trace_id, own)
        record.resource = self._resource(record.resource, own)
        record.scope = record.scope and self.text(record.scope, NAME_BYTES)
        if isinstance(record, Log):
            # The `logging` bridge has already made sure that its event is a literal.
            event, is_own = record.event, own or record.scope.startswith("logging:")
            record.event = self._event_name(event, "log", is_own)
            if record.body is None and not is_own and not is_label(event) and record.event != event:
                record.body = event or None
            has_body = record.body is not None and not self.minimal
            record.body = self.content(record.body, run_of(record)) if has_body else None
        else:
            self._span(record, own)
        return record

    def name(self, name: str, default: str) -> str:
        """Scrub the name of a span or an event. Under `minimal` privacy, `default` takes its place."""
        if self.minimal:
            return default
        return name if type(name) is str and name in self._harmless else self.text(str(to_plain(name)), NAME_BYTES)

    def error_message(self, message: str, source: Source | None = None) -> str:
        """The safe parts of an error's first line. Without a `source`, redacting the result again changes nothing."""
        if self.minimal:
            return ""
        if message.lstrip().startswith("Traceback (most recent call last)"):
            message = next((line for line in reversed(message.splitlines()) if re.match(r"[\w.]+(: |$)", line)), "")
        line = self.first_line(message)
        source = source and Source([self.text(each, VALUE_BYTES) for each in source.literals], source.names)
        for _ in range(_ERROR_PASSES):
            line, before = self.text(safe_text(line, source), NAME_BYTES), line
            if line == before or source is not None:
                return line
        return LEFT_OUT

    def first_line(self, text: str) -> str:
        # Scrubbed before it is split, because a secret can begin on the first line and go on.
        return self.text(self.text(text.strip(), VALUE_BYTES).partition("\n")[0].strip(), NAME_BYTES)

    def event(self, event: Event, run: str, own: bool) -> Event:
        name = event.name if event.name in _KNOWN_EVENTS else self._event_name(event.name, "event", own)
        return Event(name, event.time_ns, self.attributes(event.attributes, run, own))

    def attributes(self, attributes: Mapping[str, Any], run: str, own: bool) -> Attributes:
        """Redact attributes, each as the allow-list says. `own` means that they were set through Spanbook's SDK."""
        harmless, kept = self._harmless, {**attributes}
        # The usual case is decided in this loop, which is much of the cost of a span.
        if self._plain_keys[own].issuperset(kept):
            for key, value in kept.items():
                if type(value) is str:
                    if value not in harmless and not self._is_inert(value):
                        kept[key] = self._treat(key, "keep", value, run)
                elif type(value) is list:
                    kept[key] = self._treat(key, "keep", value, run)
                elif type(value) is not int and type(value) not in _SCALARS:
                    break
            else:
                return kept
        given, kept = {**attributes}, {}
        treatments = self._treatments[own]
        for key, value in given.items():
            name, how = treatments.get(key) or self._classify(key, own)
            if value is None or how == "drop":
                continue
            if (type(value) in _SCALARS and (how == "keep" or how == "numbers")) or (
                type(value) is str and how == "keep" and (value in harmless or self._is_inert(value))
            ):
                kept[name] = value
            elif how in ("error", "error_type", "stack"):
                kept |= self._error_attribute(name, how, str(to_plain(value)), given, run)
            elif how == "content" and name == attrs.TOOL_ARGUMENTS:
                kept |= self.arguments(value, run, is_read=given.get(attrs.SIDE_EFFECT) == "read")
            elif (treated := self._treat(name, how, value, run)) is not None:
                kept[name] = treated
                if name == attrs.TOOL_RESULT:
                    if is_empty_for_its_query(value):
                        kept[attrs.FOUND_NOTHING] = True
                    elif not own and not is_fingerprint(value):  # the SDK's resource says this once
                        kept[attrs.FOUND_NOTHING] = False
        return kept

    def content(self, value: Any, run: str) -> str:
        """The fingerprint of a piece of content, which is recorded if the record switch is on."""
        if is_fingerprint(value):
            return str(value)
        if type(value) is not str:
            value = to_plain(value)
        fingerprint = self.hasher.fingerprint(value)
        self._keep_content(run, fingerprint, value)
        return fingerprint

    def arguments(self, value: Any, run: str, *, is_read: bool = False) -> Attributes:
        """The fingerprint of a tool's arguments and, unless it only reads, the hashes that writes are compared by."""
        if is_read or is_fingerprint(value):
            return {attrs.TOOL_ARGUMENTS: self.content(value, run)}
        plain = value if isinstance(value, str) else to_plain(value)
        self._keep_content(run, fingerprint := self.hasher.fingerprint(plain), plain)
        hashes = hash_arguments(self.hasher, plain)
        return {attrs.TOOL_ARGUMENTS: fingerprint} | ({attrs.ARGUMENT_HASHES: hashes} if hashes else {})

    def text(self, text: str, max_bytes: int) -> str:
        if text in self._harmless:
            return text
        scrubbed = self.scrubber.text(text, max_bytes)
        self._remember_if_unchanged(text, scrubbed)
        return scrubbed

    def identifier(self, identifier: str) -> str:
        """An id as it is, or its hash if it is long or needs scrubbing: home-made tracers use even emails as ids."""
        is_hex = len(identifier) <= 32 and identifier.isascii() and not identifier.encode().translate(None, HEX_DIGITS)
        if is_hex:
            return identifier
        encoded = identifier.encode(errors="replace")
        is_kept = len(encoded) <= _ID_BYTES and self.text(identifier, _ID_BYTES) == identifier
        return identifier if is_kept else self.hasher.digest(encoded)

    def _keep_content(self, run: str, fingerprint: str, plain: Any) -> None:
        if self._content is not None:
            self._content(run, fingerprint, self._content_scrubber.scrub(plain))

    def _is_inert(self, text: str) -> bool:
        if (is_inert := self.scrubber.is_inert(text)) and len(text) <= _LABEL_LENGTH:
            self._remember(text)
        return is_inert

    def _remember_if_unchanged(self, text: str, scrubbed: str) -> None:
        # JSON in a string gets a closer look as a value than as a name, so it is never remembered as harmless.
        short = len(text) <= _REMEMBERED_LENGTH and (text.isascii() or len(text) * 4 <= NAME_BYTES)
        if scrubbed == text and short and "{" not in text and "\\" not in text:
            self._remember(text)

    def _remember(self, text: str) -> None:
        if len(self._harmless) >= _REMEMBERED_TEXTS:
            self._harmless.clear()
        self._harmless.add(text)

    def _score(self, score: Score) -> None:
        score.name = self.text(score.name, NAME_BYTES)
        if self.minimal and not is_label(score.name):
            score.name = "score"
        if score.author:
            author = self.first_line(score.author)
            score.author = LEFT_OUT if self.minimal and not is_label(author) else author
        score.comment = self.content(score.comment, score.run) if score.comment and not self.minimal else None
        if score.evaluation is not None:
            score.evaluation = self._evaluation(score.evaluation, score.run)
        if not self.minimal and score.name.partition(" ")[0] == NOTE_SCORE:
            score.label = score.label and self.text(score.label.strip(), VALUE_BYTES)
        elif not self.minimal or (score.name == VERDICT_SCORE and verdict_of(score.label)):
            score.label = score.label and self.first_line(score.label)
        elif score.label:
            score.label = LEFT_OUT if score.value is None else None

    def _evaluation(self, evaluation: Evaluation, run: str) -> Evaluation:
        return msgspec.structs.replace(
            evaluation,
            version=self.first_line(evaluation.version),
            error=evaluation.error and self.first_line(evaluation.error),
            unknown=evaluation.unknown and self.first_line(evaluation.unknown),
            reason=self.content(evaluation.reason, run) if evaluation.reason and not self.minimal else None,
        )

    def _event_name(self, name: str, default: str, own: bool) -> str:
        """Redact an event's or log's name. Some tracers put a whole message there, which is treated as an error."""
        return self.name(name, default) if own or self.minimal or is_label(name) else self.error_message(name)

    def _labels(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._labels(item) for item in value]
        return value if type(value) in _SCALARS or (type(value) is str and is_label(value)) else LEFT_OUT

    def _error(self, span: Span) -> None:
        whole = span.message
        span.message = self._error_line(whole, span.attributes)
        if span.message != whole and attrs.ERROR_TEXT not in span.attributes:
            span.attributes = span.attributes | {attrs.ERROR_TEXT: whole}

    def _error_line(self, text: str, beside: Mapping[str, Any]) -> str:
        was_reduced = beside.get(attrs.ERROR_LITERAL) is True and not self.minimal
        return self.first_line(text) if was_reduced else self.error_message(text)

    def _error_attribute(self, key: str, how: Treatment, text: str, beside: Mapping[str, Any], run: str) -> Attributes:
        """Keep the safe parts of an error attribute, and the whole as content unless `beside` has a fuller error."""
        if how == "stack":
            kept = self._frames(text)
        elif how == "error_type" and re.fullmatch(_ERROR_TYPE, text):
            kept = self.text(text, NAME_BYTES)
        else:
            kept = self._error_line(text, beside)
        treated = {key: kept} if kept else {}
        is_best = attrs.ERROR_TEXT not in beside and (how == "error" or not beside.get(attrs.EXCEPTION_MESSAGE))
        return treated | {attrs.ERROR_TEXT: self.content(text, run)} if is_best and kept != text else treated

    def _frames(self, stack: str) -> str:
        frames = re.findall(_FRAME, stack)[-_STACK_FRAMES:]
        return "\n".join(self.text(frame.strip(), NAME_BYTES) for frame in frames)

    def _span(self, span: Span, own: bool) -> None:
        span.name = self.name(span.name, span.kind)
        span.parent_id = span.parent_id and self.identifier(span.parent_id)
        if span.events:
            span.events = tuple(self.event(event, run_of(span), own) for event in span.events)
        if span.links:
            span.links = tuple(
                Link(self.identifier(link.trace_id), self.identifier(link.span_id)) for link in span.links
            )

    def _resource(self, resource: Attributes, own: bool) -> Attributes:
        # Neighbouring records share one resource.
        given, given_own, redacted = self._last_resource
        if own is not given_own or (resource is not given and resource != given):
            redacted = self.attributes(resource, "", own)
            self._last_resource = (resource, own, redacted)
        return redacted

    def _classify(self, key: object, own: bool) -> tuple[str, Treatment]:
        name = self.scrubber.text(str(key), NAME_BYTES)
        how = treatment(name, own=own, minimal=self.minimal, keep=self._keep)
        treatments = self._treatments[own]
        if len(treatments) >= _REMEMBERED_TEXTS:
            treatments.clear()
            self._plain_keys[own].clear()
        if type(key) is str and name == key:
            treatments[key] = (name, how)
            if how == "keep":
                self._plain_keys[own].add(key)
        return name, how

    def _treat(self, key: str, how: Treatment, value: Any, run: str) -> Any:
        """Apply a treatment to one attribute's value, and return what is to be stored, or None."""
        if key in _NAMING and isinstance(value, str):
            value = normal_name(value)
        if how == "content":
            return self.content(value, run)
        if how == "hash":
            return value if is_prefix(value) else hash_whole(self.hasher, to_plain(value))
        if how in ("keep", "labels") and type(value) is list and self.scrubber.are_inert(value):
            return value.copy() if how == "keep" else self._labels(value)
        if how == "keep" and key == attrs.PROMPT_PREFIX and is_prefix(value):
            self._remember_if_unchanged(value, value)
            return value
        if isinstance(value, BaseException):
            value = f"{type(value).__name__}: {self.error_message(to_plain(value).partition(': ')[2])}"
        elif type(value) is not str:
            value = to_plain(value)
        if how == "by_value" and (rule := rule_for(key, value)):
            return self.scrubber.by_key(rule, value)
        if how in ("keep", "by_value"):
            return value if self.scrubber.is_an_id(key, value) else self._metadata(value)
        if how == "labels":
            return self._labels(self._metadata(value))
        if how == "numbers":
            numbers = self._numbers(as_structure(value))
            return self.content(value, run) if numbers is None and not self.minimal else numbers
        if how == "line":
            return self.first_line(str(value))
        return self.scrubber.by_key("user" if how == "user" else rule_for_key(key) or "secret", value)

    def _metadata(self, value: Any) -> Any:
        scrubbed = self.scrubber.value(value, VALUE_BYTES)
        if type(value) is str:
            self._remember_if_unchanged(value, scrubbed)
        elif len(msgspec.json.encode(scrubbed)) > STRUCTURE_BYTES:
            return CUT_MARK
        return scrubbed

    def _numbers(self, value: Any, depth: int = 0) -> Any:
        """The numbers and flags in a value, with all text left out."""
        if type(value) in _SCALARS:
            return value
        if isinstance(value, str):
            if (number := as_number(value)) is None:
                return as_flag(value)
            return int(number) if number.is_integer() else number
        if depth < 4 and isinstance(value, list):
            return [each for item in value[:64] if (each := self._numbers(item, depth + 1)) is not None]
        if depth < 4 and isinstance(value, dict):
            kept = {}
            for key, item in value.items():
                if type(item) is int or (item := self._numbers(item, depth + 1)) is not None:
                    kept[key if key in self._harmless else self.text(str(key), 64)] = item
            return kept
        return None
