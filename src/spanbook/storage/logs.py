"""Give each log the id by which it is known when it is sent again."""

import msgspec

from spanbook.model.hashing import hash64
from spanbook.model.records import Log
from spanbook.storage.schema import LogRow

_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def log_rows(logs: list[Log]) -> list[LogRow]:
    """Make the distinct logs into rows, in the table's order."""
    rows = {}
    for log in logs:
        row = LogRow(*msgspec.structs.astuple(log))
        same_log = (log.time_ns, log.level, log.event, log.trace_id, log.span_id, log.body, log.attributes)
        row.id = hash64(_encode_sorted(same_log))
        rows[row.id] = row
    return sorted(rows.values(), key=lambda row: (row.run, row.time_ns))
