"""The control database as a SQLite file in the home."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from spanbook.errors import SpanbookError, Unavailable, Unwritable
from spanbook.files import make_folder, open_private

FILE_NAME = "control.sqlite"
_WAIT_SECONDS = 60
_CANNOT_WRITE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR)
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class SqliteControl:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def rows(self, sql: str, *values: object) -> list[tuple[Any, ...]]:
        return self._connection.execute(sql, values).fetchall()

    def execute(self, sql: str, *values: object) -> int:
        return self._connection.execute(sql, values).rowcount

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.executemany(sql, rows)

    def has_table(self, name: str) -> bool:
        return bool(self.rows("SELECT 1 FROM sqlite_master WHERE name = ?", name))


@contextmanager
def in_memory() -> Iterator[SqliteControl]:
    with closing(sqlite3.connect(":memory:")) as connection:
        yield SqliteControl(connection)


@contextmanager
def transaction(home: str, *, writes: bool) -> Iterator[SqliteControl]:
    path = os.path.join(home, FILE_NAME)
    if not os.path.exists(path):
        if not writes:
            with in_memory() as control:
                yield control
            return
        _create_private(path)
    with _explained(path), closing(sqlite3.connect(path, _WAIT_SECONDS, isolation_level=None)) as connection:
        # What `forget` deletes must not stay in free pages. For the same reason there is no write-ahead log.
        connection.executescript("PRAGMA secure_delete = ON; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON")
        connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
        yield SqliteControl(connection)
        connection.execute("COMMIT")


def _create_private(path: str) -> None:
    try:
        make_folder(os.path.dirname(path))
        # Exclusively, since closing a descriptor of a database that this process has open would drop its locks.
        os.close(open_private(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        pass
    except OSError as error:
        raise Unwritable(f"cannot make the control database {path}: {error.strerror}") from None


@contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise Unavailable(f"another process has held the control database {path} for a minute") from None
        if code in _CANNOT_WRITE:
            raise Unwritable(f"cannot use the control database {path}: {error}; nothing in it was lost") from None
        if code in _DAMAGED:
            raise SpanbookError(f"the control database {path} is damaged; restore it from a backup") from None
        raise
