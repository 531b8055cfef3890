"""Write segments, and merge them so that they stay few."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from spanbook.files import open_private, sync
from spanbook.store.manifest import Segment
from spanbook.store.schema import ROW_TYPES, read_rows_file
from spanbook.store.snapshot import Snapshot, escape_glob

# A segment with this many rows is not merged further, which bounds the cost of rewriting one.
FULL_ROWS = 250_000
# This many segments of about one size are merged, so each row is rewritten only a few times.
MERGE_WIDTH = 6
# Every query filters a segment's dead runs, so past this many it is rewritten without them.
MAX_DEAD_RUNS = 512
# Rows are in run order, so reading one run touches one group of this many.
_ROW_GROUP = dict.fromkeys(ROW_TYPES, 32768) | {"spans": 8192, "outlines": 2048}
_ORDER = {"runs": "run", "outlines": "run", "audit": "number"}
_ORDER |= dict.fromkeys(("spans", "calls"), "run, start_ns") | dict.fromkeys(("logs", "scores"), "run, time_ns")
_LINES_AT_ONCE = 2000

_encoder = msgspec.json.Encoder()


def write_segment(snapshot: Snapshot, scratch: str, tables: Mapping[str, Sequence[Any]]) -> Segment:
    """`tables` holds each table's structs, in run order."""
    segment = Segment(os.urandom(8).hex(), {table: len(rows) for table, rows in tables.items() if rows})
    staging = os.path.join(scratch, "rows.json")
    for table in segment.rows:
        rows, longest = tables[table], 0
        with open(staging, "wb", opener=open_private) as file:
            for first in range(0, len(rows), _LINES_AT_ONCE):
                longest = max(longest, file.write(_encoder.encode_lines(rows[first : first + _LINES_AT_ONCE])))
        _copy(snapshot, read_rows_file(table, escape_glob(staging), longest), segment, table)
        os.unlink(staging)
    return segment


def compact(snapshot: Snapshot) -> None:
    """Bring the snapshot's manifest back into shape. The caller commits it."""
    segments = snapshot.manifest.segments
    segments[:] = [each for each in segments if not each.dead or len(each.dead) < each.rows["runs"]]
    while group := _next_merge(segments):
        replace_segments(snapshot, group)


def rows_of(snapshot: Snapshot, group: list[Segment], table: str) -> str:
    """The SQL for the rows of one table that are alive in these segments."""
    return f"SELECT * EXCLUDE (file) FROM ({snapshot.within(group).table(table)})"


def replace_segments(snapshot: Snapshot, group: list[Segment], queries: Mapping[str, str] | None = None) -> None:
    """Put one segment in their place, with their living rows or else what `queries` gives for each table."""
    merged = Segment(os.urandom(8).hex(), {}, hot=group[0].hot)
    merged.review_ns = min((each.review_ns for each in group if each.review_ns is not None), default=None)
    merged.writers = sorted({writer for each in group for writer in each.writers})
    if queries is None:
        queries = {table: rows_of(snapshot, group, table) for each in group for table in each.rows}
    # Each thread of a sort holds buffers of its own, which would be the peak of a large import.
    snapshot.connection.execute("SET threads = 1")
    try:
        for table, query in queries.items():
            if count := _copy(snapshot, f"SELECT * FROM ({query}) ORDER BY {_ORDER[table]}", merged, table):
                merged.rows[table] = count
    finally:
        snapshot.connection.execute("RESET threads")
    segments = snapshot.manifest.segments
    segments[:] = [*(each for each in segments if each not in group), *([merged] if merged.rows else ())]


def delete_rows(snapshot: Snapshot, table: str, condition: str) -> int:
    """From a table that has its own segments. Returns how many."""
    counts = dict(snapshot.rows(f"SELECT file, count(*) FROM {table} WHERE {condition} GROUP BY file"))
    for segment in snapshot.segments_of(counts):
        remaining = f"SELECT * FROM ({rows_of(snapshot, [segment], table)}) WHERE NOT ({condition})"
        replace_segments(snapshot, [segment], {table: snapshot.with_views(remaining)})
    return sum(counts.values())


def _next_merge(segments: list[Segment]) -> list[Segment]:
    tiers: dict[tuple[str, bool, int], list[Segment]] = {}
    for segment in segments:
        if len(segment.dead) > MAX_DEAD_RUNS:
            return [segment]
        if segment.size < FULL_ROWS:
            # Segments within a factor of eight share a tier, as do all the small ones.
            family = "runs" if "runs" in segment.rows else next(iter(segment.rows))
            tier = tiers.setdefault((family, segment.hot, (segment.size >> 12).bit_length() // 3), [])
            tier.append(segment)
            if len(tier) >= MERGE_WIDTH or sum(each.size for each in tier) >= 2 * FULL_ROWS:
                return tier
    return []


def _copy(snapshot: Snapshot, query: str, segment: Segment, table: str) -> int:
    path = snapshot.path(segment, table)
    # Made first so that it is never readable by others.
    os.close(open_private(path, os.O_WRONLY | os.O_CREAT))
    options = f"FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE {_ROW_GROUP[table]}, USE_TMP_FILE false"
    [(count,)] = snapshot.connection.execute(f"COPY ({query}) TO $path ({options})", {"path": path}).fetchall()
    sync(path)
    return int(count)
