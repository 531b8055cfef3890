"""Checks that a record read from a file fits the store's columns. One that did not would fail every ingest."""

from spanbook.model.records import LATEST_TIME_NS, Record, Span

# Counts of dropped items are summed.
_MOST_DROPPED = 2**40


def check_ranges(record: Record) -> None:
    """Raise ValueError if a time or count is out of range."""
    if isinstance(record, Span):
        if not (0 <= record.start_ns < LATEST_TIME_NS and 0 <= (record.end_ns or 0) < LATEST_TIME_NS):
            raise ValueError("a time is out of range")
        if record.events and not all(0 <= event.time_ns < LATEST_TIME_NS for event in record.events):
            raise ValueError("an event's time is out of range")
        if not (
            0 <= record.revision < 2**63 and 0 <= record.resolution_ns < 2**63 and 0 <= record.dropped < _MOST_DROPPED
        ):
            raise ValueError("a count is out of range")
    elif not all(0 <= (time_ns or 0) < LATEST_TIME_NS for time_ns in (record.time_ns, getattr(record, "withdraws", 0))):
        raise ValueError("a time is out of range")
