"""Read and write segments as Parquet files."""

import copy
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, Self

import duckdb
import msgspec

from spanbook.analysis.rows import RunRow
from spanbook.files import open_private, sync
from spanbook.storage.parquet import checksums, run_index, stored_totals
from spanbook.storage.parquet.behind import marked, with_appended
from spanbook.storage.parquet.manifest import WORD_INDEX, Manifest, Segment, segments_folder
from spanbook.storage.parquet.segment_snapshot import SegmentSnapshot
from spanbook.storage.parquet.sorting import in_slices
from spanbook.storage.schema import (
    Column,
    column_list,
    columns,
    literal,
    row_decoder,
    without_withdrawn,
)
from spanbook.storage.snapshot import ALL_VIEWS, Parameters, latest_first, one_of, views_in

# DuckDB otherwise takes most of the machine's memory before it spills to disk.
_MEMORY_LIMIT = "640MB"
_FETCH_ROWS = 1000
_LONG_READ_ROWS = 30_000
_LINES_AT_ONCE = 2000
# Rows are in run order, so reading one run touches one group of this many.
_ROW_GROUP = defaultdict(lambda: 32768, runs=8192, calls=16384, spans=8192, outlines=2048, content=2048)
# On random ids, this level is both the quickest and smaller than the default.
_COMPRESSION = "COMPRESSION zstd, COMPRESSION_LEVEL 1"
_SLICE_FORMAT = "FORMAT parquet, COMPRESSION lz4, ROW_GROUP_SIZE 8192, USE_TMP_FILE false"
_FIRST_FEW = re.compile(r"ORDER BY [\w, ]+ LIMIT \d+$")

_encoder = msgspec.json.Encoder()


def connect(scratch: str) -> duckdb.DuckDBPyConnection:
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        # It keeps an entry for each file that was ever read, and a server writes new ones every second.
        "enable_external_file_cache": False,
        # Eight more threads for each connection, which only pay off on remote files.
        "async_threads": 0,
        "memory_limit": _MEMORY_LIMIT,
        "temp_directory": scratch,
    }
    connection = duckdb.connect(config=config)
    # In Jupyter without ipywidgets the bar is off already, and DuckDB refuses to be told so.
    with suppress(duckdb.InvalidInputException):
        connection.execute("SET enable_progress_bar = false")
    return connection


def _release_freed_memory(connection: duckdb.DuckDBPyConnection) -> None:
    """Make DuckDB give back the 60 MB or so that a long read leaves behind. It does so whenever its limit is set."""
    with suppress(duckdb.OutOfMemoryException):  # another query is at the limit
        connection.execute(f"SET memory_limit = '{_MEMORY_LIMIT}'")


def escape_glob(path: str) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", path)


def scratch_folder(home: str) -> str:
    return os.path.join(home, "scratch")


@contextmanager
def interruptible(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """Stop the query at Ctrl-C. DuckDB would raise an error of its own and leave it running."""
    try:
        yield
    except RuntimeError as error:
        if str(error) != "Query interrupted":
            raise
        connection.interrupt()
        raise KeyboardInterrupt from None


class ParquetSnapshot(SegmentSnapshot):
    # A segment with this many rows is not merged further, which bounds the cost of rewriting one.
    full_rows = 250_000

    def __init__(self, home: str, manifest: Manifest, connection: duckdb.DuckDBPyConnection) -> None:
        super().__init__(home, manifest)
        self.connection = connection

    def content_files(self, names: Collection[str]) -> tuple[set[str], Self]:
        if not (names and (segments := self.manifest.layers("content"))):
            return set(), self
        from spanbook.storage.parquet.word_index import files_among

        listed = msgspec.json.encode(list(names)).decode()
        found = [(segment, files_among(self.path(segment, WORD_INDEX), listed)) for segment in segments]
        return {name for _, held in found for name in held}, self.within(segment for segment, held in found if held)

    def runs_saying(self, wanted: str, parameter: str) -> tuple[str, dict[str, str]]:
        from concurrent.futures import ThreadPoolExecutor

        from spanbook.storage.parquet.word_index import runs_with

        def search(segment: Segment) -> Iterable[str]:
            checksums.verify(self.home, [segment], WORD_INDEX)
            return runs_with(self.path(segment, WORD_INDEX), wanted)

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            found = [run for runs in pool.map(search, self.manifest.layers("content")) for run in runs]
        # As a parameter, a long list is not parsed as SQL.
        listed = f"""SELECT unnest(from_json(${parameter}, '["VARCHAR"]'))"""
        return f"run IN ({listed})", {parameter: msgspec.json.encode(found).decode()}

    def rows(self, sql: str, parameters: Parameters = None) -> list[tuple[Any, ...]]:
        return self._execute(sql, parameters).fetchall()

    def dicts(self, sql: str, parameters: Parameters = None) -> list[dict[str, Any]]:
        result = self._execute(sql, parameters)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def structs(
        self, view: str, condition: str, parameters: Parameters = None, *, fields: Collection[str] = ()
    ) -> Iterator[Any]:
        table = ALL_VIEWS[view][0]
        if not any(table in segment.rows for segment in self.manifest.segments):
            return
        source = f"FROM {view} WHERE {condition}"
        if _FIRST_FEW.search(condition):
            # Or every row would be made into JSON before the few are chosen.
            source = f"FROM (SELECT * {source})"
        selected = ", ".join(f'"{name}"' for name in fields) or column_list(table)
        sql = f"SELECT to_json(struct_pack({selected})) {source}"
        decode = row_decoder(table).decode
        with self.connection.cursor() as cursor, interruptible(cursor):
            cursor.execute(self.with_views(sql), parameters)
            count = 0
            while rows := cursor.fetchmany(_FETCH_ROWS):
                count += len(rows)
                yield from (decode(row[0]) for row in rows)
            if count >= _LONG_READ_ROWS:
                _release_freed_memory(cursor)

    def holding_runs(self, run_ids: Collection[str]) -> Self:
        return run_index.holding_runs(self, run_ids) if self.manifest is self._whole else self

    def with_prefix(self, prefix: str) -> tuple[list[RunRow], Self]:
        return run_index.traces_with_prefix(self, prefix)

    def latest_runs(self, limit: int, offset: int = 0) -> tuple[list[str], Self, int | None]:
        if indexed := run_index.latest_runs(self, limit, offset):
            return indexed
        likely = self.within(stored_totals.holders_of_latest(self.manifest.segments, offset + limit))
        return *likely.choose_runs("runs", latest_first(limit, offset)), None

    def totals(self, view: str, cuts_ns: Collection[int] = ()) -> str:
        return stored_totals.totals_sql(self, view, cuts_ns)

    def view(self, name: str) -> str:
        return self._with_behind(name, ParquetSnapshot._stored)

    def view_in_one_scan(self, name: str) -> str:
        """Define a view without unions, so that DuckDB can spill a grouping of it. It is slower than `view`."""
        return self._with_behind(name, ParquetSnapshot._stored_in_one_scan)

    def _with_behind(self, name: str, stored: Callable[["ParquetSnapshot", str], str]) -> str:
        table, behind = ALL_VIEWS[name][0], self.manifest.behind()
        source = stored(self.within(each for each in self.manifest.segments if not each.appended), name)
        if behind and table == "spans":
            appended = self.within(each for each in self._whole.segments if each.appended)
            return with_appended(source, stored(appended, name), behind)
        return marked(source, table, behind) if behind and table in ("runs", "calls") else source

    def _stored(self, name: str) -> str:
        table, condition = ALL_VIEWS[name]
        # With no subquery, since each costs a millisecond to plan over a table this wide.
        segments = self.manifest.layers(table)
        parts = [
            self.scan([segment], table, f"{condition} AND NOT {one_of('run', segment.dead)}")
            for segment in segments
            if segment.dead
        ]
        if whole := [segment for segment in segments if not segment.dead]:
            parts.append(self.scan(whole, table, condition))
        source = " UNION ALL ".join(parts) or empty_table(table)
        return without_withdrawn(source) if name == "scores" else source

    def _stored_in_one_scan(self, name: str) -> str:
        table, condition = ALL_VIEWS[name]
        segments = self.manifest.layers(table)
        dead = [segment.file_name(table) + run_id for segment in segments for run_id in segment.dead]
        if not dead or name == "scores":
            return self._stored(name)
        is_dead = one_of("(parse_filename(filename) || run)", dead)
        return self.scan(segments, table, f"{condition} AND NOT {is_dead}")

    def with_views(self, sql: str, view: Callable[[str], str] | None = None) -> str:
        views = ", ".join(f"{name} AS NOT MATERIALIZED ({(view or self.view)(name)})" for name in views_in(sql))
        return f"WITH {views} {sql}" if views else sql

    def path(self, segment: Segment, table: str) -> str:
        return os.path.join(segments_folder(self.home), segment.file_name(table))

    def verify(self) -> None:
        checksums.verify(self.home, self.manifest.all_segments())

    def write_rows(self, tables: Mapping[str, Sequence[Any]], *, beside: str = "") -> Segment:
        """Write each table's structs, which are in order, as a segment. `beside` names the one that it amends."""
        segment = Segment(f"{beside}.{os.urandom(8).hex()}".lstrip("."), {})
        staging = os.path.join(scratch_folder(self.home), "rows.json")
        for table, rows in tables.items():
            longest = 0
            with open(staging, "wb", opener=open_private) as file:
                for first in range(0, len(rows), _LINES_AT_ONCE):
                    longest = max(longest, file.write(_encoder.encode_lines(rows[first : first + _LINES_AT_ONCE])))
            self.write_table(_read_rows_file(table, escape_glob(staging), longest), segment, table)
            os.unlink(staging)
        return segment

    def write_selected(self, queries: Mapping[str, str]) -> Segment:
        """Write what each table's query gives as a segment."""
        segment = Segment(os.urandom(8).hex(), {})
        # Each thread of a sort holds buffers of its own, which would be the peak of a large import.
        self.connection.execute("SET threads = 1")
        try:
            for table, query in queries.items():
                self._write_slices(in_slices(self.connection, table, self.with_views(query)), segment, table)
        finally:
            self.connection.execute("RESET threads")
        return segment

    def _for_another_thread(self) -> Self:
        other = copy.copy(self)
        other.connection = self.connection.cursor()
        return other

    def _write_slices(self, slices: list[str], segment: Segment, table: str) -> None:
        """Write the rows of several queries as one file. In one statement, DuckDB would hold them all."""
        if len(slices) == 1:
            self.write_table(slices[0], segment, table)
            return
        paths = [os.path.join(scratch_folder(self.home), f"slice-{number}") for number in range(len(slices))]
        for query, path in zip(slices, paths, strict=True):
            self.connection.execute(f"COPY ({query}) TO $path ({_SLICE_FORMAT})", {"path": path})
        listed = ", ".join(literal(escape_glob(path)) for path in paths)
        self.write_table(f"FROM read_parquet([{listed}], hive_partitioning = false)", segment, table)

    def _execute(self, sql: str, parameters: Parameters) -> duckdb.DuckDBPyConnection:
        try:
            return self.connection.execute(self.with_views(sql), parameters)
        except duckdb.OutOfMemoryException:
            return self.connection.execute(self.with_views(sql, self.view_in_one_scan), parameters)

    def scan(self, segments: list[Segment], table: str, condition: str = "true") -> str:
        checksums.verify(self.home, segments, table)
        paths_by_fields: dict[str, list[str]] = defaultdict(list)
        for segment in segments:
            fields = _with_defaults(table, tuple(segment.lacks[table])) if table in segment.lacks else "*"
            paths_by_fields[fields].append(literal(escape_glob(self.path(segment, table))))
        return " UNION ALL ".join(
            f"SELECT {fields}, filename AS file FROM read_parquet([{', '.join(paths)}], hive_partitioning = false) "
            f"WHERE {condition}"
            for fields, paths in paths_by_fields.items()
        )

    def write_table(self, query: str, segment: Segment, table: str) -> None:
        path = self.path(segment, table)
        # Made first so that it is never readable by others.
        os.close(open_private(path, os.O_WRONLY | os.O_CREAT))
        options = f"FORMAT parquet, {_COMPRESSION}, ROW_GROUP_SIZE {_ROW_GROUP[table]}, USE_TMP_FILE false"
        [(count,)] = self.connection.execute(f"COPY ({query}) TO $path ({options})", {"path": path}).fetchall()
        sync(path)
        if count:
            segment.rows[table] = count
            segment.checksums[table] = checksums.checksum(path)
            if table == "content":
                self._index_words(segment)

    def _index_words(self, segment: Segment) -> None:
        from spanbook.model.words import BREAK
        from spanbook.storage.parquet.word_index import write_index

        sizes = "SELECT owner, string_agg(words, $break), sum(strlen(lines)) FROM content GROUP BY owner"
        found = self.within([segment])._execute(sizes, {"break": BREAK}).fetchall()
        files = (name for (name,) in self.within([segment]).rows("SELECT DISTINCT run FROM content"))
        write_index(path := self.path(segment, WORD_INDEX), [(run, words) for run, words, _ in found if run], files)
        segment.checksums[WORD_INDEX] = checksums.checksum(path)
        segment.content_bytes = sum(size for *_, size in found)


def empty_table(table: str) -> str:
    fields = ", ".join(f'NULL::{column.sql_type} AS "{column.name}"' for column in columns(table))
    return f"SELECT {fields}, NULL::VARCHAR AS file WHERE false"


@cache
def _with_defaults(table: str, lacking: tuple[str, ...]) -> str:
    """The table's columns in today's order, with the default in place of each that a file lacks."""
    return ", ".join(
        f'{_default(each)} AS "{each.name}"' if each.name in lacking else f'"{each.name}"' for each in columns(table)
    )


def _default(column: Column) -> str:
    return f"{'NULL' if column.default is None else literal(column.default)}::{column.sql_type}"


def _read_rows_file(table: str, path: str, longest_line: int) -> str:
    """The SQL that reads a table's structs from a file of JSON Lines."""
    fields, read_as = [], []
    for column in columns(table):
        value, sql_type = f'"{column.name}"', column.sql_type
        if column.name.endswith("_nanos"):
            # Absurd counts can cost more than 64 bits hold. That is then unknown, rather than failing every ingest.
            value, sql_type = f"try_cast({value} AS BIGINT)", "HUGEINT"
        if column.default is not None:
            value = f"coalesce({value}, {_default(column)})"
        fields.append(f'{value} AS "{column.name}"')
        read_as.append(f"'{column.name}': '{sql_type}'")
    types = ", ".join(read_as)
    options = f"format = 'newline_delimited', maximum_object_size = {max(longest_line + 1024, 2**20)}"
    return f"SELECT {', '.join(fields)} FROM read_json({literal(path)}, columns = {{{types}}}, {options})"
