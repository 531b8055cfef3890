"""Run a user's own SQL, so that it can read the store's tables and nothing else."""

import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
from duckdb.sqltypes import DuckDBPyType

from spanbook.errors import SpanbookError
from spanbook.model.values import decode_json
from spanbook.storage.parquet.tables import ParquetSnapshot, connect, empty_table, escape_glob
from spanbook.storage.snapshot import VIEWS, Snapshot

# The result is held in memory. `export` streams.
MAX_ROWS = 1_000_000
# From ClickHouse, for a query that only DuckDB can answer. They take some 50 bytes each on disk.
MAX_FETCHED = 20_000_000
# What a sort, join or grouping may put on disk once memory is full. A query can ask for any amount.
_MOST_SPILLED = "8GB"
# These make rows from their arguments. Many of the others read files or change the engine.
TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "unnest")
_TREE = "(SELECT json_serialize_sql($query::VARCHAR) AS tree)"

# The columns' names, and the rows as plain data.
_Result = tuple[list[str], list[list[Any]]]


def run_user_sql(snapshot: Snapshot, query: str) -> _Result:
    try:
        if isinstance(snapshot, ParquetSnapshot):
            try:
                result = _run_here(snapshot, query, snapshot.view)
            except duckdb.OutOfMemoryException:
                result = _run_here(snapshot, query, snapshot.view_in_one_scan)
        else:
            result = _run_on_clickhouse(snapshot, query)
    except duckdb.Error as error:
        lines = [line.strip() for line in str(error).partition("\nLINE ")[0].splitlines() if line.strip()]
        raise SpanbookError(f"the query failed: {' '.join(lines[:2])}") from None
    if len(result[1]) > MAX_ROWS:
        raise SpanbookError(f"the result has over {MAX_ROWS:,} rows; add a LIMIT, or use `spanbook export`")
    return result


def _run_here(snapshot: ParquetSnapshot, query: str, view: Callable[[str], str]) -> _Result:
    # A view's files are verified when it is made, so one that the query does not mention is left empty.
    sources = {name: view(name) if name in query.lower() else empty_table(VIEWS[name][0]) for name in VIEWS}
    views = {name: f"SELECT * EXCLUDE (file) FROM ({source})" for name, source in sources.items()}
    # Not the whole folder, where a query could name a file of content.
    segments = snapshot.manifest.all_segments()
    paths = [snapshot.path(segment, table) for segment in segments for table in segment.rows if table != "content"]
    with _confined(views, paths) as connection:
        return _result(connection, _checked(connection, query))


def _run_on_clickhouse(snapshot: Snapshot, query: str) -> _Result:
    """Translate and run the query. DuckDB checks it, types its columns, and answers what cannot be translated."""
    from spanbook.storage.clickhouse.snapshot import ClickHouseSnapshot
    from spanbook.storage.clickhouse.translation import Untranslatable

    assert isinstance(snapshot, ClickHouseSnapshot)
    views = {name: f"SELECT * EXCLUDE (file) FROM ({empty_table(table)})" for name, (table, _) in VIEWS.items()}
    with TemporaryDirectory(prefix="spanbook-") as folder:
        with _confined(views, []) as connection:
            relation = _checked(connection, query)
            if not (named := _views_read(connection, query)):
                return _result(connection, relation)
            try:
                rows = snapshot.user_rows(query, MAX_ROWS + 1)
            except Untranslatable as error:
                obstacle = error
            else:
                readers = [_cell_reader(kind) for kind in relation.types]
                cells = ((read(cell) for read, cell in zip(readers, row, strict=True)) for row in rows)
                return relation.columns, list(map(list, cells))
        if sum(map(snapshot.most_rows, named)) > MAX_FETCHED:
            raise SpanbookError(
                f"on ClickHouse, `sql` has no sure translation for {obstacle}, and the tables have too many rows "
                f"(over {MAX_FETCHED:,}) to fetch; write it another way, or use `spanbook export`"
            )
        for name in named:
            views[name] = snapshot.fetch(name, os.path.join(folder, name))
        with _confined(views, [os.path.join(folder, name) for name in named]) as connection:
            return _result(connection, connection.sql(query))


@contextmanager
def _confined(views: Mapping[str, str], paths: list[str]) -> Iterator[duckdb.DuckDBPyConnection]:
    # A connection of its own, because locking it down cannot be undone.
    with TemporaryDirectory(prefix="spanbook-") as scratch, connect(scratch) as connection:
        connection.execute(f"SET max_temp_directory_size = '{_MOST_SPILLED}'")
        for name, definition in views.items():
            connection.execute(f"CREATE VIEW {name} AS {definition}")
        # The overlay of a read-only store has links to its files.
        allowed = {form(path) for path in paths for form in (str, escape_glob, os.path.realpath)}
        connection.execute("SET allowed_paths = $paths", {"paths": list(allowed)})
        connection.execute("SET enable_external_access = false; SET lock_configuration = true")
        yield connection


def _result(connection: duckdb.DuckDBPyConnection, relation: duckdb.DuckDBPyRelation) -> _Result:
    # Through JSON, every type that DuckDB has arrives as plain data.
    cells = ", ".join(f"#{position + 1}" for position in range(len(relation.columns)))
    # In a thread, since DuckDB may not notice Ctrl-C until the query ends, and this one need not ever.
    with ThreadPoolExecutor(1) as pool:
        fetching = pool.submit(relation.limit(MAX_ROWS + 1).project(f"json_array({cells})").fetchall)
        try:
            return relation.columns, [decode_json(row) for (row,) in fetching.result()]
        finally:
            while not fetching.done():
                connection.interrupt()
                wait([fetching], 0.05)


def _cell_reader(kind: DuckDBPyType) -> Callable[[Any], Any]:
    """Return a function that makes ClickHouse's cells of this type equal to those of `_result`."""
    if kind.id == "list":
        read_item = _cell_reader(kind.child)
        return lambda cell: cell and list(map(read_item, cell))
    if str(kind) == "JSON":
        return lambda cell: cell and decode_json(cell)
    if kind.id in ("double", "decimal"):
        return lambda cell: None if cell is None else float(cell)
    return lambda cell: cell


def _views_read(connection: duckdb.DuckDBPyConnection, query: str) -> set[str]:
    """Name the views whose rows the query reads. DESCRIBE and SHOW read none."""
    [(names, shown)] = connection.execute(
        f"SELECT tree ->> '$..table_name', tree ->> '$.statements[0].node.from_table.show_type' FROM {_TREE}",
        {"query": query},
    ).fetchall()
    return {name.lower() for name in names if name}.intersection(VIEWS) if shown in (None, "SUMMARY") else set()


def _checked(connection: duckdb.DuckDBPyConnection, query: str) -> duckdb.DuckDBPyRelation:
    statements = connection.extract_statements(query)
    [(is_unread, functions)] = connection.execute(
        f"SELECT (tree -> 'error')::BOOLEAN, tree ->> '$..function.function_name' FROM {_TREE}",
        {"query": query},
    ).fetchall()
    if is_unread or len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise SpanbookError(f"give exactly one SELECT; the tables are {', '.join(VIEWS)}")
    if refused := [name for name in functions if name.lower() not in TABLE_FUNCTIONS]:
        raise SpanbookError(f"`sql` reads only the store's tables and {', '.join(TABLE_FUNCTIONS)}, not {refused[0]}")
    return connection.sql(query)
