"""Define the tables, and the materialized views that fill some of them."""

from functools import cache
from typing import get_args
from zlib import crc32

import msgspec

from spanbook.model.records import DAY, MINUTE, UNREADABLE_SCORE, VERDICT_SCORE
from spanbook.storage.clickhouse.translation.values import constant
from spanbook.storage.schema import ROW_TYPES, columns

# Spans and runs are sorted by the slot in which they start. New rows then overlap few old ones, so FINAL costs little.
SLOT_NS = 5 * MINUTE
NOW_NS = "toUnixTimestamp64Nano(now64(9))"
SLOTS_IN_AN_HOUR = 12
HOUR = f"toInt32(intDiv(slot, {SLOTS_IN_AN_HOUR}))"
# The number of values of `run_hash`.
HASHES = 2**32
# The scores that a run's summary depends on.
DECIDING_SCORES = (VERDICT_SCORE, UNREADABLE_SCORE)

_TYPES = {
    "VARCHAR": "String",
    "JSON": "String",
    "BIGINT": "Int64",
    "BOOLEAN": "Bool",
    "DOUBLE": "Float64",
    "VARCHAR[]": "Array(String)",
}
# As `merge_spans` does: the latest form of a span, and then the one with the fewest values fingerprinted.
_SPAN_VERSION = """bitShiftLeft(toUInt128(revision), 64) + bitShiftLeft(toUInt64(end_ns IS NOT NULL), 63)
    + bitShiftLeft(toUInt64(abandoned), 62) + length(attributes) + length(resource) + length(events)
    + bitShiftLeft(toUInt64(greatest(0, JSONLength(attributes) + JSONLength(resource)
        - countSubstrings(attributes, '":"fp:') - countSubstrings(resource, '":"fp:'))), 32)"""
_BY_RUN_HASH = {"run_hash": "UInt32 DEFAULT CRC32(run)"}
_IN_SLOTS = {"slot": f"Int32 DEFAULT intDiv(start_ns, {SLOT_NS})", **_BY_RUN_HASH, "is_deleted": "UInt8 DEFAULT 0"}
_DAY_OF_SLOT = f"intDiv(slot, {DAY // SLOT_NS})"
_BY_RUN_AND_TIME = ("by_run run TYPE bloom_filter(0.001)", "by_start start_ns TYPE minmax")
_BY_TIME = ("by_time time_ns TYPE minmax",)


class Table(msgspec.Struct, frozen=True):
    # Each with its type, and perhaps a DEFAULT.
    columns: dict[str, str]
    order: str
    # The engine of the MergeTree family, and its arguments.
    engine: tuple[str, ...] = ("ReplacingMergeTree",)
    partition: str = ""
    indexes: tuple[str, ...] = ()
    granule: int = 1024
    ttl: str = ""
    # If not, all its rows are on the first shard.
    is_sharded: bool = True


def run_hash(run_id: str) -> int:
    """Hash a run's id as the column `run_hash` does. Workers share the runs by it."""
    return crc32(run_id.encode())


@cache
def column_types(table: str) -> dict[str, str]:
    """Give the type of each field of a table's struct."""
    types = {}
    for field, column in zip(msgspec.structs.fields(ROW_TYPES[table]), columns(table), strict=True):
        is_optional = type(None) in get_args(field.type) or field.default is None
        types[column.name] = f"Nullable({_TYPES[column.sql_type]})" if is_optional else _TYPES[column.sql_type]
    return types


@cache
def defaults(table: str) -> dict[str, str]:
    """Give the SQL for each field's default, if it has one besides null."""
    types = column_types(table)
    with_default = (each for each in columns(table) if each.default is not None)
    return {each.name: f"CAST({constant(each.default)}, '{types[each.name]}')" for each in with_default}


@cache
def as_json(table: str) -> str:
    """Write a row as the JSON of its struct. A column that holds JSON already goes in as it is."""
    parts: list[str] = []
    for column in columns(table):
        value = f"`{column.name}`" if column.sql_type == "JSON" else f"toJSONString(`{column.name}`)"
        parts.append(f"""'{"," if parts else "{"}"{column.name}":', ifNull({value}, 'null')""")
    return f"concat({', '.join(parts)}, '}}')"


def _fields(table: str) -> dict[str, str]:
    given = defaults(table)
    return {
        name: kind + f" DEFAULT {given[name]}" if name in given else kind for name, kind in column_types(table).items()
    }


def _calls() -> dict[str, str]:
    arrays = {}
    for name, kind in column_types("calls").items():
        default = defaults("calls").get(name)
        filled = f" DEFAULT arrayMap(each -> {default}, `calls.span_id`)" if default else ""
        arrays[f"calls.{name}"] = f"Array({kind}){filled}"
    del arrays["calls.run"]
    return arrays


@cache
def tables() -> dict[str, Table]:
    return {
        # `twin` tells apart spans that share an id and a start. `received_ns` is 0 for one that was copied here.
        "spans": Table(
            _fields("spans")
            | _IN_SLOTS
            | {"twin": "UInt32 DEFAULT 0", "received_ns": f"Int64 DEFAULT {NOW_NS}"}
            | {"version": f"UInt128 DEFAULT {_SPAN_VERSION}"},
            "slot, run_hash, run, start_ns, span_id, twin",
            ("ReplacingMergeTree", "version", "is_deleted"),
            _DAY_OF_SLOT,
            _BY_RUN_AND_TIME,
        ),
        # A run's summary, calls and outline are one row, so that they are replaced in one step. The version is the
        # time at which its analysis began. `slots` are those of its spans, and `reporter` the collector whose metrics
        # count it. Of a run with an outline, the spans received up to `pruned_ns` are deleted, or about to be.
        # `as_json` repeats the summary, since planning a read of its hundred columns takes longer than any small read.
        "runs": Table(
            _fields("runs")
            | _calls()
            | _IN_SLOTS
            | {"marks": "String", "pruned_ns": "Int64", "slots": "Array(Int32)", "reporter": "String"}
            | {"version": "Int64", "as_json": f"String DEFAULT {as_json('runs')}"},
            "slot, run_hash, run",
            ("ReplacingMergeTree", "version", "is_deleted"),
            _DAY_OF_SLOT,
            _BY_RUN_AND_TIME,
            granule=512,
        ),
        # When the runs of each hour were last written, so that a total of one that has not changed can be kept.
        "run_writes": Table(
            {"hour": "Int32", "at_ns": "Int64"}, "hour", ("ReplacingMergeTree", "at_ns"), is_sharded=False
        ),
        "run_slots": Table(
            {"run": "String", "slot": "Int32", "spans": "Int64"},
            "run, slot",
            ("SummingMergeTree", "(spans)"),
            granule=256,
        ),
        # The keys of each run's calls, which an analysis inserts before it looks for other runs that have them.
        "call_keys": Table(
            {"key": "Int64", "run": "String", "version": "Int64"},
            "key, run",
            ("ReplacingMergeTree", "version"),
            granule=256,
        ),
        # A change is inserted with 1, and once it is handled with -1. One that is handled twice leaves a remainder.
        "changes": Table(
            {"run": "String", **_BY_RUN_HASH, "kind": "String", "at_ns": f"Int64 DEFAULT {NOW_NS}", "pending": "Int64"},
            "run_hash, run, kind, at_ns",
            ("SummingMergeTree", "(pending)"),
            ttl="toDateTime(intDiv(at_ns, 1000000000)) + INTERVAL 1 HOUR DELETE WHERE pending < 0",
        ),
        "scores": Table(
            _fields("scores")
            | {"form": "UInt64 DEFAULT cityHash64(toString((value, label, span_id, author, withdraws)))"},
            "run, name, time_ns, form",
        ),
        "logs": Table(
            _fields("logs") | {"reporter": "String"},
            "run, time_ns, id",
            partition=f"intDiv(time_ns, {DAY})",
            indexes=_BY_TIME,
        ),
        "content": Table(
            _fields("content") | {"form": "UInt64 DEFAULT cityHash64(lines)"},
            "run, time_ns, form",
            partition=f"intDiv(time_ns, {DAY})",
            indexes=("by_words words TYPE ngrambf_v1(4, 8192, 2, 0)",),
            granule=64,
        ),
        "audit": Table(_fields("audit"), "number", indexes=_BY_TIME, granule=8192, is_sharded=False),
        # Entries that are not in the chain yet. `pending` is as in `changes`.
        "audit_queue": Table(
            {"entry": "String", "at_ns": f"Int64 DEFAULT {NOW_NS}", "pending": "Int64"},
            "at_ns, entry",
            ("SummingMergeTree", "(pending)"),
            ttl="toDateTime(intDiv(at_ns, 1000000000)) + INTERVAL 1 HOUR DELETE WHERE pending < 0",
            is_sharded=False,
        ),
        # Only ever added to, so that its number of rows tells whether a process knows them all.
        "tombstones": Table({"name": "String", "time_ns": "Int64"}, "name", ("MergeTree",), is_sharded=False),
        "state": Table(
            {"name": "String", "value": "String", "at_ns": f"Int64 DEFAULT {NOW_NS}"},
            "name",
            ("ReplacingMergeTree", "at_ns"),
            is_sharded=False,
        ),
        "heartbeats": Table(
            {"name": "String", "role": "String", "at_ns": f"Int64 DEFAULT {NOW_NS}"},
            "name",
            ("ReplacingMergeTree", "at_ns"),
            ttl="toDateTime(intDiv(at_ns, 1000000000)) + INTERVAL 1 HOUR",
            is_sharded=False,
        ),
    }


# By name: the table that it reads, the one that it fills, and its SELECT with a gap for the first.
MATERIALIZED_VIEWS = {
    "slots_of_spans": (
        "spans",
        "run_slots",
        "SELECT run, slot, toInt64(count()) AS spans FROM {} WHERE NOT is_deleted GROUP BY run, slot",
    ),
    "writes_of_runs": ("runs", "run_writes", f"SELECT DISTINCT {HOUR} AS hour, {NOW_NS} AS at_ns FROM {{}}"),
    "changes_of_spans": (
        "spans",
        "changes",
        """SELECT DISTINCT run, 'arriving' AS kind, received_ns AS at_ns, 1 AS pending FROM {}
        WHERE received_ns > 0 AND NOT is_deleted""",
    ),
}
