"""OpenCode's sessions, messages and parts: as rows of SQLite or, in 1.1, as a tree of JSON files.

The database also holds credentials, so only those three tables are ever read.
"""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from glob import escape, glob
from hashlib import blake2b
from pathlib import Path
from typing import Any

from msgspec import Struct

from spanbook.ingest.coding_agents.lines import decode
from spanbook.ingest.coding_agents.session import Place
from spanbook.model.values import as_text

_SESSIONS = """SELECT id, coalesce(parent_id, ''), time_updated
    || ' ' || (SELECT count(*) || ' ' || total(time_updated) FROM message WHERE session_id = session.id)
    || ' ' || (SELECT count(*) || ' ' || total(time_updated) FROM part WHERE session_id = session.id)
    FROM session"""


class Row(Struct, gc=False):
    id: str
    data: bytes
    place: Place


class Stored(Struct):
    """One session, with its messages and parts not yet decoded."""

    directory: str | None
    version: str | None
    created_ms: int
    updated_ms: int
    messages: list[tuple[Row, list[Row]]]


def list_database(path: str) -> list[tuple[str, str, str]]:
    """Each session's id, parent and stamp. Raises ValueError if its tables are not the known ones."""
    with _database(path) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if "session_v2" in tables and database.execute("SELECT 1 FROM session_v2 LIMIT 1").fetchone():
            raise ValueError("it is from OpenCode 2, whose tables are not known")
        return list(database.execute(_SESSIONS)) if tables else []


def has_tables(path: str) -> bool:
    """Whether a database, under whatever name, has OpenCode's tables."""
    with suppress(OSError, ValueError), _database(path) as database:
        database.execute("SELECT slug, directory FROM session LIMIT 0")
        database.execute("SELECT message_id, session_id, data FROM part LIMIT 0")
        return True
    return False


def load_from_database(path: str, session_id: str) -> Stored | None:
    with _database(path) as database:
        # One transaction, so that the three tables agree while OpenCode writes.
        database.execute("BEGIN")
        sql = "SELECT directory, version, time_created, time_updated FROM session WHERE id = ?"
        if (found := database.execute(sql, [session_id]).fetchone()) is None:
            return None
        stored = Stored(as_text(found[0]), as_text(found[1]), _milliseconds(found[2]), _milliseconds(found[3]), [])
        parts: dict[str, list[Row]] = {}
        for table, owner in (("part", "message_id"), ("message", "id")):
            sql = f"SELECT id, {owner}, CAST(data AS BLOB), time_updated FROM {table} WHERE session_id = ? ORDER BY id"
            for row_id, message_id, data, updated in database.execute(sql, [session_id]):
                row, siblings = Row(row_id, data or b"", (path, 0)), parts.setdefault(message_id, [])
                stored.updated_ms = max(stored.updated_ms, _milliseconds(updated))
                if table == "part":
                    siblings.append(row)
                else:
                    stored.messages.append((row, siblings))
        return stored


def tree_stamp(path: str) -> str:
    """A stamp of all the files of the session whose own file is at `path`."""
    state = blake2b(digest_size=8)
    for message, parts in _tree_files(path):
        for each in (message, *parts):
            with suppress(OSError):
                status = os.stat(each)
                state.update(f"{each} {status.st_size} {status.st_mtime_ns}".encode(errors="replace"))
    return state.hexdigest()


def load_from_tree(path: str) -> Stored:
    about = decode(Path(path).read_bytes())
    if not isinstance(about, dict) or not isinstance(times := about.get("time"), dict):
        raise ValueError("the session has no times")
    return Stored(
        as_text(about.get("directory")),
        as_text(about.get("version")),
        _milliseconds(times.get("created")),
        _milliseconds(times.get("updated")),
        [(_row(message), [_row(part) for part in parts]) for message, parts in _tree_files(path)],
    )


def _tree_files(path: str) -> Iterator[tuple[str, list[str]]]:
    storage = escape(str(Path(path).parents[2]))
    for message in sorted(glob(os.path.join(storage, "message", escape(Path(path).stem), "*.json"))):
        yield message, sorted(glob(os.path.join(storage, "part", escape(Path(message).stem), "*.json")))


def _row(path: str) -> Row:
    return Row(Path(path).stem, Path(path).read_bytes(), (path, 1))


def _milliseconds(value: object) -> int:
    return int(value) if isinstance(value, int | float) else 0


@contextmanager
def _database(path: str) -> Iterator[Any]:
    import sqlite3

    # After a kill, every row may be in the write-ahead log. Without one, `ro` would create it beside the source.
    mode = "mode=ro" if os.path.exists(f"{path}-wal") else "mode=ro&immutable=1"
    try:
        with closing(sqlite3.connect(f"{Path(path).absolute().as_uri()}?{mode}", uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        if str(error).startswith(("no such table", "no such column")):
            raise ValueError(f"its format has changed: {error}") from None
        raise OSError(str(error)) from None
