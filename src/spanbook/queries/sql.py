"""The user's own SQL. It can read the store's tables and nothing else."""

from typing import Any

import duckdb
import msgspec

from spanbook.errors import SpanbookError
from spanbook.model.values import decode_json
from spanbook.store.embedded.tables import ParquetSnapshot
from spanbook.store.manifest import Manifest, segments_folder
from spanbook.store.snapshot import VIEWS, Snapshot, connect, escape_glob

# The result is held in memory. `export` streams.
MAX_ROWS = 1_000_000
# These make rows from their arguments. Many of the others read files or change the engine.
TABLE_FUNCTIONS = ("generate_series", "json_each", "json_tree", "range", "unnest")
_TREE = "(SELECT json_serialize_sql($query::VARCHAR) AS tree)"


class SqlResult(msgspec.Struct):
    columns: list[str]
    rows: list[list[Any]]


def run_sql(snapshot: Snapshot, query: str) -> SqlResult:
    # A connection of its own, because locking it down cannot be undone.
    with connect(scratch="") as connection:
        # Whichever engine has the rows, DuckDB says whether the query is sound, and what its columns are.
        tables = (
            snapshot
            if isinstance(snapshot, ParquetSnapshot)
            else ParquetSnapshot(snapshot.home, Manifest(), connection)
        )
        for name in VIEWS:
            connection.execute(f"CREATE VIEW {name} AS SELECT * EXCLUDE (file) FROM ({tables.view(name)})")
        folder = segments_folder(snapshot.home)
        connection.execute("SET allowed_directories = $folders", {"folders": [folder, escape_glob(folder)]})
        connection.execute("SET enable_external_access = false; SET lock_configuration = true")
        try:
            _check(connection, query)
            relation = connection.sql(query)
            is_local = tables is snapshot or not _reads_rows(connection, query)
            rows = _rows(relation) if is_local else _rows_on_clickhouse(snapshot, query, relation)
        except duckdb.Error as error:
            lines = [line.strip() for line in str(error).partition("\nLINE ")[0].splitlines() if line.strip()]
            raise SpanbookError(f"the query failed: {' '.join(lines[:2])}") from None
        if len(rows) > MAX_ROWS:
            raise SpanbookError(f"the result has over {MAX_ROWS:,} rows; add a LIMIT, or use `spanbook export`")
        return SqlResult(relation.columns, rows)


def _rows(relation: duckdb.DuckDBPyRelation) -> list[list[Any]]:
    # Through JSON, every type that DuckDB has arrives as plain data.
    cells = ", ".join(f"#{position + 1}" for position in range(len(relation.columns)))
    return [decode_json(row) for (row,) in relation.limit(MAX_ROWS + 1).project(f"json_array({cells})").fetchall()]


def _reads_rows(connection: duckdb.DuckDBPyConnection, query: str) -> bool:
    """DESCRIBE and SHOW do not, nor does a query that names no table."""
    [(names, shown)] = connection.execute(
        f"SELECT tree ->> '$..table_name', tree ->> '$.statements[0].node.from_table.show_type' FROM {_TREE}",
        {"query": query},
    ).fetchall()
    return shown in (None, "SUMMARY") and bool(names)


def _rows_on_clickhouse(snapshot: Snapshot, query: str, relation: duckdb.DuckDBPyRelation) -> list[list[Any]]:
    from spanbook.store.clickhouse.tables import PartitionSnapshot
    from spanbook.store.translation import Untranslatable

    assert isinstance(snapshot, PartitionSnapshot)
    try:
        rows = snapshot.user_rows(query, MAX_ROWS + 1)
    except Untranslatable as error:
        raise SpanbookError(f"on ClickHouse, `sql` has no sure translation for {error}") from None
    is_json = [str(kind) == "JSON" for kind in relation.types]
    return [
        [decode_json(cell) if nested and cell is not None else cell for cell, nested in zip(row, is_json, strict=True)]
        for row in msgspec.json.decode(msgspec.json.encode(rows))
    ]


def _check(connection: duckdb.DuckDBPyConnection, query: str) -> None:
    statements = connection.extract_statements(query)
    [(is_unread, functions)] = connection.execute(
        f"SELECT (tree -> 'error')::BOOLEAN, tree ->> '$..function.function_name' FROM {_TREE}",
        {"query": query},
    ).fetchall()
    if is_unread or len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise SpanbookError(f"give exactly one SELECT; the tables are {', '.join(VIEWS)}")
    if refused := [name for name in functions if name.lower() not in TABLE_FUNCTIONS]:
        raise SpanbookError(f"`sql` reads only the store's tables and {', '.join(TABLE_FUNCTIONS)}, not {refused[0]}")
