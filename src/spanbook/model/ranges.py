"""What a record that is read back from a file must keep to. One that no column could hold would fail every fold."""

from spanbook.model.records import KINDS, LATEST_TIME_NS, LOG_LEVELS, Log, Record, Span

# Counts of dropped items are summed.
_MOST_DROPPED = 2**40


def check_ranges(record: Record) -> None:
    """Raises ValueError."""
    if isinstance(record, Span):
        if not (0 <= record.start_ns < LATEST_TIME_NS and 0 <= (record.end_ns or 0) < LATEST_TIME_NS):
            raise ValueError("a time is out of range")
        if record.events and not all(0 <= event.time_ns < LATEST_TIME_NS for event in record.events):
            raise ValueError("an event's time is out of range")
        if record.kind not in KINDS or record.status not in ("ok", "error") or not (record.trace_id and record.span_id):
            raise ValueError("its ids, kind or status are not valid")
        if not (0 <= record.revision | record.resolution_ns < 2**63 and 0 <= record.dropped < _MOST_DROPPED):
            raise ValueError("a count is out of range")
    elif not 0 <= record.time_ns < LATEST_TIME_NS:
        raise ValueError("a time is out of range")
    elif isinstance(record, Log) and record.level not in LOG_LEVELS:
        raise ValueError("its level is not valid")
