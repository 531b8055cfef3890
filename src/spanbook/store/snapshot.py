"""The tables as one manifest has them, through DuckDB."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import duckdb
import msgspec

from spanbook.store.manifest import Manifest, Segment, segments_folder
from spanbook.store.schema import ROW_TYPES, columns, empty_table, literal

# What queries and users see, by name: the stored table, and the rows of it that belong.
VIEWS = {
    "runs": ("runs", "is_run"),
    "traces": ("runs", "true"),
    "calls": ("calls", "counted"),
    "claims": ("calls", "true"),
    "spans": ("spans", "true"),
    "logs": ("logs", "true"),
    "scores": ("scores", "true"),
    "outlines": ("outlines", "true"),
    "audit": ("audit", "true"),
}
_VIEW_NAMES = re.compile(rf"\b(?:FROM|JOIN) ({'|'.join(VIEWS)})\b")
_FETCH_ROWS = 10_000
# DuckDB otherwise takes most of the machine's memory before it spills to disk.
_MEMORY_LIMIT = "640MB"

Parameters = Mapping[str, Any] | None


def connect(scratch: str) -> duckdb.DuckDBPyConnection:
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "memory_limit": _MEMORY_LIMIT,
        "temp_directory": scratch,
    }
    connection = duckdb.connect(config=config)
    connection.execute("SET enable_progress_bar = false")
    return connection


def one_of(column: str, values: Iterable[str | int]) -> str:
    """The SQL that tests a column against many values, in a way that lets row groups be skipped."""
    listed = sorted(values)
    if not listed:
        return "false"
    if len(listed) <= 8:
        return f"{column} IN ({', '.join(literal(each) if isinstance(each, str) else str(each) for each in listed)})"
    item_type = "VARCHAR" if isinstance(listed[0], str) else "BIGINT"
    as_json = literal(msgspec.json.encode(listed).decode())
    return f"{column} IN (SELECT unnest(from_json({as_json}, '[\"{item_type}\"]')))"


class Snapshot:
    """Queries name the views in VIEWS, after an upper-case FROM or JOIN. `file` is a row's Parquet file."""

    def __init__(self, home: str, manifest: Manifest, connection: duckdb.DuckDBPyConnection) -> None:
        self.home = home
        self.manifest = manifest
        self.connection = connection

    def path(self, segment: Segment, table: str) -> str:
        return os.path.join(segments_folder(self.home), segment.file_name(table))

    def within(self, segments: Iterable[Segment]) -> "Snapshot":
        """The same tables, narrowed to the segments that are known to hold what is wanted."""
        return Snapshot(self.home, Manifest(segments=list(segments)), self.connection)

    def segments_of(self, files: Iterable[str]) -> list[Segment]:
        names = {os.path.basename(file).partition(".")[0] for file in files}
        return [segment for segment in self.manifest.segments if segment.name in names]

    def rows(self, sql: str, parameters: Parameters = None) -> list[tuple[Any, ...]]:
        return self.connection.execute(self.with_views(sql), parameters).fetchall()

    def dicts(self, sql: str, parameters: Parameters = None) -> list[dict[str, Any]]:
        result = self.connection.execute(self.with_views(sql), parameters)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def structs(self, view: str, condition: str, parameters: Parameters = None) -> Iterator[Any]:
        """Whole rows as the structs that they were written from. `condition` may end in ORDER BY and LIMIT."""
        table = VIEWS[view][0]
        fields = ", ".join(f'"{column.name}"' for column in columns(table))
        sql = f"SELECT to_json(struct_pack({fields})) FROM {view} WHERE {condition}"
        decode = _decoder(table).decode
        with self.connection.cursor() as cursor:
            cursor.execute(self.with_views(sql), parameters)
            while rows := cursor.fetchmany(_FETCH_ROWS):
                yield from (decode(row[0]) for row in rows)

    def view(self, name: str) -> str:
        table, condition = VIEWS[name]
        return f"SELECT * FROM ({self.table(table)}) WHERE {condition}"

    def table(self, table: str) -> str:
        segments = [segment for segment in self.manifest.segments if table in segment.rows]
        parts = [
            f"{self._scan([segment], table)} WHERE NOT {one_of('run', segment.dead)}"
            for segment in segments
            if segment.dead
        ]
        if whole := [segment for segment in segments if not segment.dead]:
            parts.append(self._scan(whole, table))
        return " UNION ALL ".join(parts) or empty_table(table)

    def _scan(self, segments: list[Segment], table: str) -> str:
        paths = ", ".join(literal(escape_glob(self.path(segment, table))) for segment in segments)
        return f"SELECT *, filename AS file FROM read_parquet([{paths}], hive_partitioning = false)"

    def with_views(self, sql: str) -> str:
        named = sorted(set(_VIEW_NAMES.findall(sql)))
        views = ", ".join(f"{name} AS NOT MATERIALIZED ({self.view(name)})" for name in named)
        return f"WITH {views} {sql}" if named else sql


def escape_glob(path: str) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", path)


@cache
def _decoder(table: str) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(ROW_TYPES[table])
