"""OpenCode: where its logs are, and which make up a session."""

import os
import re
from collections.abc import Sequence
from glob import escape
from hashlib import blake2b

from spanbook.ingest.coding_agents import OPENCODE
from spanbook.ingest.coding_agents import opencode_storage as storage
from spanbook.ingest.coding_agents.logs import Head, Log, by_thread
from spanbook.ingest.coding_agents.opencode_2 import rewrite_messages
from spanbook.ingest.coding_agents.opencode_messages import note_unreadable, read_messages
from spanbook.ingest.coding_agents.opencode_storage import Row
from spanbook.ingest.coding_agents.session import Session

NAME = OPENCODE
PLACES: tuple[str, ...] = ("opencode*.db", "storage/session")
HOMES: tuple[str, ...] = (".local/share/opencode",)

_IN_TREE = re.compile(r"[/\\]session[/\\][^/\\]+[/\\](ses_\w+)\.json$")
# Stands for a database of which some sessions cannot be listed, so that it shows as an unreadable run.
_UNREADABLE = "opencode-unreadable-"


def folders() -> list[str]:
    data = os.environ.get("XDG_DATA_HOME")
    return [os.path.join(data, "opencode")] if data else []


def named_database(folder: str) -> str | None:
    """The database that `OPENCODE_DB` names. A relative name is inside OpenCode's folder."""
    return os.path.join(folder, os.path.expanduser(name)) if (name := os.environ.get("OPENCODE_DB")) else None


def identify(path: str, head: Head) -> list[Log] | None:
    if inside := _IN_TREE.search(path):
        parent = re.search(rb'"parentID":\s*"(\w+)"', b"".join(head.lines))
        return [Log(NAME, path, inside[1], parent[1].decode() if parent else "")]
    if not re.fullmatch(r"opencode[\w.-]*\.db", os.path.basename(path)):
        is_database = ".json" not in path[-13:] and b"".join(head.lines[:1]).startswith(b"SQLite format 3")
        if not (is_database and storage.has_tables(path)):
            return None
    return database_logs(NAME, path)


def database_logs(agent: str, path: str) -> list[Log]:
    stamps, error = storage.list_database(path)
    logs = [Log(agent, path, session_id, parent, stamp) for session_id, (parent, stamp) in stamps.items()]
    if error is not None:
        logs.append(Log(agent, path, _UNREADABLE + blake2b(os.fsencode(path), digest_size=4).hexdigest()))
    return logs


def relatives(log: Log) -> list[str]:
    return [escape(os.path.dirname(os.path.dirname(log.path)))] if is_in_tree(log.path) else []


def is_in_tree(path: str) -> bool:
    return _IN_TREE.search(path) is not None


def read(session: Session, logs: Sequence[Log]) -> None:
    for thread_id, paths in by_thread(session, logs).items():
        created_ms = 0
        # An upgrade copies the tree into the database and leaves it in place. The database is then the newer.
        rows: dict[str, tuple[Row, list[Row]]] = {}
        for path in sorted(paths, key=lambda path: not is_in_tree(path)):
            if (stored := _load(session, path, thread_id)) is not None:
                session.project = session.project or stored.directory
                session.version = session.version or stored.version
                created_ms = stored.created_ms
                # OpenCode 2 copies the older messages under the same ids, and leaves some of their usage out.
                for messages in (rewrite_messages(session, stored.messages_2), stored.messages):
                    rows |= {message.id: (message, parts) for message, parts in messages}
        read_messages(session, session.add_thread(thread_id), rows.values(), created_ms)


def _load(session: Session, path: str, thread_id: str) -> storage.Stored | None:
    try:
        if thread_id.startswith(_UNREADABLE):
            raise storage.list_database(path)[1] or ValueError("its tables have changed")
        stored = storage.load_from_tree(path) if is_in_tree(path) else storage.load_from_database(path, thread_id)
        if stored is not None:
            session.clock(stored.updated_ms)
            session.created_ns = session.created_ns or session.clock(stored.created_ms)
        return stored
    except ValueError as error:
        note_unreadable(session, error, (path, 0))
        return None
