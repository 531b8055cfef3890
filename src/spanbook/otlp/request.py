"""The result of decoding a request, and the checks that JSON and protobuf share."""

from msgspec import Struct

from spanbook.model.records import LATEST_TIME_NS, UNREADABLE_SCORE, Log, Record, Score, Span

# Bits of a span's `flags`.
HAS_REMOTE_BIT = 0x100
REMOTE_PARENT = 0x200
STATUS_ERROR = 2
ORIGIN = "otlp"


class TooManyRecords(ValueError):
    """Raised before any record is built, so that a refusal takes little time or memory."""


class Rejection(Struct):
    """One record that could not be read. The others are unaffected."""

    place: str
    reason: str
    trace_id: str = ""
    span_id: str = ""

    def gap(self) -> Score | None:
        """The score that tells a run's digest that this span is missing, if the span's ids could be read."""
        if not self.trace_id or not self.span_id:
            return None
        return Score(self.trace_id, UNREADABLE_SCORE, 0, label=self.reason, span_id=self.span_id)


class Decoded(Struct):
    records: list[Record] = []
    rejections: list[Rejection] = []
    # Metrics are accepted and counted, but not stored.
    metrics: int = 0

    def add_span(self, span: Span) -> None:
        if not _is_id(span.trace_id, 32):
            self.reject("span", "its trace id is not 16 bytes, or is all zeros")
        elif not _is_id(span.span_id, 16):
            self.reject("span", "its span id is not 8 bytes, or is all zeros", span.trace_id)
        elif not 0 < span.start_ns < LATEST_TIME_NS or not 0 <= (span.end_ns or 0) < LATEST_TIME_NS:
            self.reject("span", "its start time is missing, or a time is out of range", span.trace_id, span.span_id)
        else:
            if span.parent_id is not None and not span.parent_id.strip("0"):
                span.parent_id = None
            if span.events:
                # Event times reach 64-bit columns too, where one that did not fit would fail every ingest.
                events = tuple(event for event in span.events if 0 <= event.time_ns < LATEST_TIME_NS)
                span.events, span.dropped = events, span.dropped + len(span.events) - len(events)
            self.records.append(span)

    def add_log(self, log: Log) -> None:
        if not 0 < log.time_ns < LATEST_TIME_NS:
            self.reject("log record", "its time is missing or out of range")
            return
        if not _is_id(log.trace_id, 32):
            log.trace_id = ""
        if not log.trace_id or not _is_id(log.span_id, 16):
            log.span_id = ""
        if not log.event and isinstance(name := log.attributes.pop("event.name", None), str):
            log.event = name
        self.records.append(log)

    def reject(self, noun: str, reason: str, trace_id: str = "", span_id: str = "") -> None:
        place = f"{noun} {len(self.records) + len(self.rejections) + 1}"
        self.rejections.append(Rejection(place, reason, trace_id, span_id))


def check_count(records: int, most: int | None) -> None:
    if most is not None and records > most:
        raise TooManyRecords(f"it holds {records:,} records, and the limit is {most:,}")


def _is_id(text: str, digits: int) -> bool:
    return len(text) == digits and bool(text.strip("0"))
