"""OpenClaw: pi's entries, as rows of one database for each agent, or in files if they are archived or older.

The database also holds credentials, so only its transcripts are ever read.
"""

import io
import os
import re
from collections.abc import Sequence
from glob import escape
from hashlib import blake2b

from spanbook.ingest.coding_agents import OPENCLAW, faults, pi
from spanbook.ingest.coding_agents.lines import decode, is_of_another_type, read_lines, zstd_module
from spanbook.ingest.coding_agents.logs import Head, Log, folders_in
from spanbook.ingest.coding_agents.opencode_storage import open_database
from spanbook.ingest.coding_agents.session import Place, Session
from spanbook.ingest.files.json_values import MAX_REQUEST_BYTES
from spanbook.model.values import UUID_PATTERN

NAME = OPENCLAW
_DATABASE = "openclaw-agent.sqlite"
PLACES: tuple[str, ...] = (f"agents/*/agent/{_DATABASE}", "agents/*/sessions/*.jsonl*")
HOMES: tuple[str, ...] = (".openclaw",)

_AT_HOME = re.compile(r"[/\\]agents[/\\][^/\\]+[/\\]sessions[/\\][^/\\]+$")
_FILE_NAME = re.compile(rf"({UUID_PATTERN})\.jsonl(?:$|\.reset\.|\.deleted\.)")
# Stands for a database whose sessions cannot be listed, so that it shows as an unreadable run.
_UNREADABLE = "openclaw-unreadable-"
_LISTING = "SELECT session_id, count(*) || ' ' || total(created_at) FROM transcript_events GROUP BY session_id"


def folders() -> list[str]:
    homes = [os.path.join(home, ".openclaw") for home in folders_in("OPENCLAW_HOME")]
    return folders_in("OPENCLAW_STATE_DIR") or homes


def identify(path: str, head: Head) -> list[Log] | None:
    if os.path.basename(path) == _DATABASE:
        try:
            with open_database(path) as database:
                return [Log(NAME, path, session_id, "", stamp) for session_id, stamp in database.execute(_LISTING)]
        except ValueError:
            return [Log(NAME, path, _UNREADABLE + blake2b(os.fsencode(path), digest_size=4).hexdigest())]
    if not _AT_HOME.search(path):
        return None
    if path.endswith(".trajectory.jsonl") or ".checkpoint." in os.path.basename(path):
        return []  # each repeats calls of a transcript
    if logs := pi.identify(path, head):
        return [Log(NAME, path, logs[0].thread)]
    return [Log(NAME, path, named[1])] if (named := _FILE_NAME.match(os.path.basename(path))) else None


def relatives(log: Log) -> list[str]:
    agent = escape(os.path.dirname(os.path.dirname(log.path)))
    return [os.path.join(agent, "agent", _DATABASE), os.path.join(agent, "sessions", f"{escape(log.thread)}*.jsonl*")]


def read(session: Session, logs: Sequence[Log]) -> None:
    entries = _Entries(session)
    for log in logs:
        if os.path.basename(log.path) != _DATABASE:
            read_lines(session, [log.path], pi.ENTRY, entries, pi.TYPES)
            continue
        try:
            _read_rows(session, log.path, entries)
        except ValueError as error:
            session.note_fault((log.path, 0), faults.explain(error))


def _read_rows(session: Session, path: str, entries: pi.Entries) -> None:
    with open_database(path) as database:
        columns = {column[1] for column in database.execute("PRAGMA table_info(transcript_events)")}
        packed = "event_zstd" if "event_zstd" in columns else "NULL"
        sql = f"SELECT CAST(event_json AS BLOB), {packed} FROM transcript_events WHERE session_id = ? ORDER BY seq"
        for plain, compressed in database.execute(sql, [session.id]):
            data = b""
            try:
                data = plain or _decompress(compressed)
                entries.take(decode(data, pi.ENTRY), (path, 0))
            except ValueError as error:
                if not is_of_another_type(data, error, pi.TYPES):
                    session.note_fault((path, 0), faults.explain(error))
            session.size += len(data)


def _decompress(data: bytes | None) -> bytes:
    zstd = zstd_module()
    try:
        with zstd.ZstdFile(io.BytesIO(data or b"")) as file:
            return bytes(file.read(MAX_REQUEST_BYTES))
    except (EOFError, zstd.ZstdError):
        raise ValueError("its compressed data is cut short or damaged") from None


class _Entries(pi.Entries):
    LATEST_VERSION = 4

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        # A session can be in both the database and an archive.
        self._seen: set[str | None] = set()
        self._delegated_tools: set[str] = set()

    def take(self, entry: pi.Entry, place: Place) -> None:
        if entry.id and entry.id in self._seen:
            return
        self._seen.add(entry.id)
        message = entry.message
        if message and message.api == "cli":
            # Another agent, such as Claude Code, did this work. It is counted from that agent's log.
            blocks = [] if isinstance(message.content, str) else message.content
            self._delegated_tools.update(block.id for block in blocks if block.id)
            if message.stop_reason in ("stop", "aborted"):
                now = self._session.clock(entry.timestamp)
                self._dialogue.end("done" if message.stop_reason == "stop" else "interrupted", now)
        elif message and message.provider == "openclaw":
            pass  # no model's answer, but a note such as the copy of a reply that was delivered
        elif message is None or message.tool_call_id not in self._delegated_tools:
            super().take(entry, place)
