"""Add logs to their table, each once."""

from hashlib import blake2b

import msgspec

from spanbook.model.records import Log
from spanbook.storage.schema import LogRow
from spanbook.storage.segments import add_segment
from spanbook.storage.snapshot import Snapshot, one_of

_encode_sorted = msgspec.json.Encoder(order="sorted").encode


def write_logs(snapshot: Snapshot, logs: list[Log]) -> None:
    rows = {}
    for log in logs:
        row = LogRow(*msgspec.structs.astuple(log))
        same_log = (log.time_ns, log.level, log.event, log.trace_id, log.span_id, log.body, log.attributes)
        row.id = int.from_bytes(blake2b(_encode_sorted(same_log), digest_size=8).digest(), signed=True)
        rows[row.id] = row
    times = [log.time_ns for log in logs]
    condition = f"time_ns BETWEEN {min(times)} AND {max(times)} AND {one_of('id', rows)}"
    for (stored,) in snapshot.holding(rows).rows(f"SELECT DISTINCT id FROM logs WHERE {condition}"):
        del rows[stored]
    if rows:
        ordered = sorted(rows.values(), key=lambda row: (row.run, row.time_ns))
        add_segment(snapshot, {"logs": ordered})
