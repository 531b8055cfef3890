"""Define and create the tables in ClickHouse. Each shard is told in turn, so no Keeper is needed."""

import os
from contextlib import suppress
from functools import cache
from typing import get_args

import msgspec
from clickhouse_connect.driver.exceptions import DatabaseError

from spanbook.errors import SpanbookError
from spanbook.storage.clickhouse.servers import Server
from spanbook.storage.clickhouse.translation.values import constant
from spanbook.storage.manifest import FORMAT_VERSION, check_version
from spanbook.storage.schema import ORDER, ROW_TYPES, columns

# The name of a table without rows says which manifest is the store's, and who may write the next.
FIRST_HEAD = "head_0_0_0_free"
_TYPES = {
    "VARCHAR": "String",
    "JSON": "String",
    "BIGINT": "Int64",
    "BOOLEAN": "Bool",
    "DOUBLE": "Float64",
    "VARCHAR[]": "Array(String)",
}
# A journal is deleted after a commit, and `forget` returns once the old parts are gone.
_DURABLE = "fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 0"
# A part with a file for each column takes a hundred syncs, which only a large one repays.
_SEGMENTS = f"{_DURABLE}, min_bytes_for_wide_part = 67108864"
_GRANULE = {"runs": 1024, "outlines": 1024, "content": 64}
_ON_FIRST_SHARD = {
    "manifests": f"""(turn Int64, parent Int64, body String CODEC(ZSTD(1)), at DateTime64(3) DEFAULT now64())
        ENGINE = MergeTree PARTITION BY turn ORDER BY turn SETTINGS {_DURABLE}""",
    "tombstones": f"(name String, time_ns Int64) ENGINE = MergeTree ORDER BY name SETTINGS {_DURABLE}",
    "presence": """(token String, role String, turn Int64, at DateTime64(6) DEFAULT now64(6))
        ENGINE = Memory SETTINGS min_rows_to_keep = 1000, max_rows_to_keep = 1000""",
}
_KEYS = f"""(era LowCardinality(String), key UInt64 CODEC(NONE), turn Int64) ENGINE = MergeTree PARTITION BY era
    ORDER BY key SETTINGS {_DURABLE}, index_granularity = 256, min_compress_block_size = 2048"""


class Layout(msgspec.Struct):
    """The store's format and shards. Every shard has a copy, so that the URL may name any of them."""

    version: int
    cluster: str
    shards: int


@cache
def column_types(table: str) -> dict[str, str]:
    fields = msgspec.structs.fields(ROW_TYPES[table])
    types = {}
    for field, column in zip(fields, columns(table), strict=True):
        is_optional = type(None) in get_args(field.type) or field.default is None
        types[column.name] = f"Nullable({_TYPES[column.sql_type]})" if is_optional else _TYPES[column.sql_type]
    return types


@cache
def defaults(table: str) -> dict[str, str]:
    """The SQL for each column's default."""
    types = column_types(table)
    return {each.name: f"CAST({constant(each.default)}, '{types[each.name]}')" for each in columns(table)}


def read_layout(server: Server) -> Layout | None:
    if "layout" not in server.tables():
        return None
    [(text,)] = server.rows(f"SELECT * FROM {server.database}.layout")
    check_version(text, str(server.address))
    return msgspec.json.decode(text, type=Layout)


def create(shards: list[Server], cluster: str, key_check: str, secret: str) -> None:
    """Create the store. Several processes may do so at once, and only the first takes the last step."""
    layout, first = Layout(FORMAT_VERSION, cluster, len(shards)), shards[0]
    database = first.database
    for shard in shards:
        _create_tables(shard, layout)
    for name, definition in _ON_FIRST_SHARD.items():
        first.run(f"CREATE TABLE IF NOT EXISTS {database}.{name} {definition}")
    draft = f"{database}.draft_{os.urandom(8).hex()}"
    first.run(f"CREATE VIEW {draft}_key AS SELECT {constant(key_check)} AS key_check, {constant(secret)} AS secret")
    first.run(f"CREATE TABLE {draft}_head (nothing UInt8) ENGINE = Null")
    try:
        first.run(f"RENAME TABLE {draft}_key TO {database}.key, {draft}_head TO {database}.{FIRST_HEAD}")
    except DatabaseError:
        if "key" not in first.tables():
            raise
        with suppress(DatabaseError):
            first.run(f"DROP TABLE {draft}_key, {draft}_head")


def add_columns(shards: list[Server], cluster: str) -> None:
    """Give the tables today's columns, and the store today's format. This rewrites no rows, and can be redone."""
    layout = Layout(FORMAT_VERSION, cluster, len(shards))
    for shard in shards:
        present = set(shard.rows(f"SELECT table, name FROM system.columns WHERE {shard.is_ours}"))
        for table in ROW_TYPES:
            for name in dict.fromkeys((local_name(table, bool(cluster)), f"stored_{table}")):
                if changes := [
                    f"ADD COLUMN IF NOT EXISTS `{column}` {kind} DEFAULT {defaults(table)[column]} CODEC(ZSTD(1))"
                    for column, kind in column_types(table).items()
                    if (name, column) not in present
                ]:
                    shard.run(f"ALTER TABLE {shard.database}.{name} {', '.join(changes)}")
        if read_layout(shard) != layout:
            shard.run(f"CREATE OR REPLACE VIEW {shard.database}.layout AS {_as_view(layout)}")


def _as_view(layout: Layout) -> str:
    return f"SELECT {constant(msgspec.json.encode(layout).decode())}"


def _create_tables(shard: Server, layout: Layout) -> None:
    database = shard.database
    if not shard.rows(f"SELECT 1 FROM system.databases WHERE name = {constant(shard.address.database)}"):
        shard.run(f"CREATE DATABASE IF NOT EXISTS {database} ENGINE = Atomic")
    if (names := shard.tables()) and "layout" not in names:
        raise SpanbookError(f"{shard.address} has tables that are not Spanbook's; name a database of its own")
    shard.run(f"CREATE VIEW IF NOT EXISTS {database}.layout AS {_as_view(layout)}")
    if read_layout(shard) != layout:
        raise SpanbookError(f"{shard.address} already holds a store of another cluster; choose another database")
    for table, definition in {**{table: _definition(table) for table in ROW_TYPES}, "keys": _KEYS}.items():
        local = local_name(table, bool(layout.cluster))
        shard.run(f"CREATE TABLE IF NOT EXISTS {database}.{local} {definition}")
        if layout.cluster:
            where = ", ".join(map(constant, (layout.cluster, shard.address.database, local)))
            engine = f"Distributed({where}, {'key' if table == 'keys' else 'cityHash64(run)'})"
            shard.run(f"CREATE TABLE IF NOT EXISTS {database}.stored_{table} AS {database}.{local} ENGINE = {engine}")


def partitions(shard: Server) -> list[tuple[str, str, int]]:
    """The table, name and number of rows of each. That includes any that were dropped and are still on the disk."""
    names = [local_name(table, is_cluster) for table in (*ROW_TYPES, "keys") for is_cluster in (False, True)]
    ours = f"{shard.is_ours} AND rows > 0 AND table IN {constant([*names, 'manifests'])}"
    return shard.rows(f"SELECT table, partition, sumIf(rows, active) FROM system.parts WHERE {ours} GROUP BY ALL")


def local_name(table: str, is_cluster: bool) -> str:
    """The table with one shard's rows. `stored_...` has those of all."""
    return f"shard_{table}" if is_cluster else f"stored_{table}"


def _definition(table: str) -> str:
    fields = [f"`{name}` {kind} CODEC(ZSTD(1))" for name, kind in column_types(table).items()]
    fields.append("file LowCardinality(String)")
    fields += [f"INDEX by_{name} {name} TYPE minmax" for name in ("start_ns", "time_ns") if name in column_types(table)]
    return f"""({", ".join(fields)}) ENGINE = MergeTree PARTITION BY file ORDER BY ({ORDER[table]})
        SETTINGS {_SEGMENTS}, index_granularity = {_GRANULE.get(table, 4096)}"""
