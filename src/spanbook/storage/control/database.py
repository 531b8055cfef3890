"""Open the control database, which is SQLite in the home, or PostgreSQL where the setting `control` names one.

Each workspace has tables of its own: a file in its folder, or a schema.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from spanbook.errors import SpanbookError
from spanbook.settings import Settings
from spanbook.storage.control.migrations import MIGRATIONS


class Control(Protocol):
    """One transaction. In its SQL, `?` stands for a value."""

    def rows(self, sql: str, *values: object) -> list[tuple[Any, ...]]: ...

    def execute(self, sql: str, *values: object) -> int:
        """Run a statement, and return how many rows it changed."""

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None: ...

    def has_table(self, name: str) -> bool: ...


@contextmanager
def read_control(settings: Settings) -> Iterator[Control]:
    """Yield a consistent view. A database that does not exist reads as empty, and is not made."""
    with _transaction(settings, writes=False) as control:
        version = _version(control)
        if version == len(MIGRATIONS):
            yield control
            return
    if version:
        with change_control(settings) as control:
            yield control
    else:
        from spanbook.storage.control.sqlite import in_memory

        with in_memory() as control:
            _migrate(control)
            yield control


@contextmanager
def change_control(settings: Settings) -> Iterator[Control]:
    """Yield a transaction that commits unless the block raises. Other changes wait for it, so keep it short."""
    with _transaction(settings, writes=True) as control:
        _migrate(control)
        yield control


def _transaction(settings: Settings, *, writes: bool) -> AbstractContextManager[Control]:
    if settings.control is None:
        from spanbook.storage.control import sqlite

        return sqlite.transaction(settings.home, writes=writes)
    try:
        from spanbook.storage.control import postgres
    except ModuleNotFoundError as error:
        raise SpanbookError(f"SPANBOOK_CONTROL needs the `postgres` extra: {error.name} is not installed") from None
    return postgres.transaction(settings.control, settings.workspace, writes=writes)


def _version(control: Control) -> int:
    if not control.has_table("migrations"):
        return 0
    [(version,)] = control.rows("SELECT count(*) FROM migrations")
    if version > len(MIGRATIONS):
        raise SpanbookError(f"the control database has version {version}, from a newer Spanbook; upgrade to open it")
    return int(version)


def _migrate(control: Control) -> None:
    version = _version(control)
    if not version:
        control.execute("CREATE TABLE migrations (number BIGINT PRIMARY KEY)")
    for number, statements in enumerate(MIGRATIONS[version:], version + 1):
        for statement in statements:
            control.execute(statement)
        control.execute("INSERT INTO migrations VALUES (?)", number)
