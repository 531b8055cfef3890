"""The JSON Lines that `spanbook export` writes: records as they are stored."""

from typing import Any

import msgspec

from spanbook.model.ranges import check_ranges
from spanbook.model.records import KINDS, LOG_LEVELS, Log, Record, Score, Span
from spanbook.model.values import as_count

# Each exported line has this key, whose value is the version of the format.
MARK = "spanbook"
VERSION = 1


def read_record(item: dict[str, Any]) -> Record | None:
    """Read a line of an export. None if it is not one. Raises ValueError if it is, but is damaged."""
    # Also as 1.0 or "1": such an export would otherwise be misread as a home-made tracer's.
    if (version := as_count(item.get(MARK))) is None:
        return None
    if version > VERSION:
        raise ValueError("it was exported by a newer Spanbook; upgrade to read it")
    record: Record = msgspec.convert(item, Span | Log | Score)
    check_ranges(record)
    if isinstance(record, Span):
        if record.kind not in KINDS or record.status not in ("ok", "error") or not (record.trace_id and record.span_id):
            raise ValueError("its ids, kind or status are not valid")
        # Whether that process lives cannot be told from here.
        record.writer = ""
    elif isinstance(record, Log) and record.level not in LOG_LEVELS:
        raise ValueError("its level is not valid")
    if not isinstance(record, Score):
        record.origin = record.origin[:16] if record.origin.replace("-", "").isalpha() else "export"
    return record
