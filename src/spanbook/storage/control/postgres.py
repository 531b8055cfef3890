"""The control database in PostgreSQL, for several servers. No message repeats its URL, which may hold a password."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.sql import SQL, Identifier

from spanbook.errors import SpanbookError, Unavailable, Unwritable
from spanbook.settings import DEFAULT_WORKSPACE

# The advisory lock that makes changes take turns, as they do in SQLite: "spanbook" in ASCII.
_LOCK = int.from_bytes(b"spanbook")


class PostgresControl:
    def __init__(self, connection: psycopg.Connection[tuple[Any, ...]]) -> None:
        self._connection = connection

    def rows(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        return self._connection.execute(_with_placeholders(sql), values).fetchall()

    def execute(self, sql: str, *values: object) -> int:
        return self._connection.execute(_with_placeholders(sql), values).rowcount

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.cursor().executemany(_with_placeholders(sql), rows)

    def has_table(self, name: str) -> bool:
        return self.rows("SELECT to_regclass(?)", name) != [(None,)]


@contextmanager
def transaction(url: str, workspace: str, *, writes: bool) -> Iterator[PostgresControl]:
    try:
        with _connect(url) as connection:
            if writes:
                connection.execute("SET LOCAL lock_timeout = '60s'")
                connection.execute("SELECT pg_advisory_xact_lock(%s)", [_LOCK])
            else:
                connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            if workspace != DEFAULT_WORKSPACE:
                _use_schema(connection, f"workspace_{workspace}", create=writes)
            yield PostgresControl(connection)
    except (psycopg.errors.InsufficientPrivilege, psycopg.errors.ReadOnlySqlTransaction) as error:
        raise Unwritable(f"cannot use the control database: {_first_line(error)}") from None
    except psycopg.OperationalError as error:
        raise Unavailable(f"cannot reach the control database: {_first_line(error)}") from None


def _use_schema(connection: psycopg.Connection[tuple[Any, ...]], name: str, *, create: bool) -> None:
    """Make this the only schema in which the transaction finds or makes tables."""
    schema = Identifier(name)
    if create and not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", [name]).rowcount:
        connection.execute(SQL("CREATE SCHEMA {}").format(schema))
    connection.execute(SQL("SET LOCAL search_path = {}").format(schema))


def _connect(url: str) -> psycopg.Connection[tuple[Any, ...]]:
    try:
        options = {"connect_timeout": 10} | psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        raise SpanbookError(
            "the setting `control` is not of the form postgresql://user:password@host/database"
        ) from None
    return psycopg.connect(psycopg.conninfo.make_conninfo("", **options))


def _with_placeholders(sql: str) -> bytes:
    return sql.replace("%", "%%").replace("?", "%s").encode()


def _first_line(error: psycopg.Error) -> str:
    return str(error).partition("\n")[0]
