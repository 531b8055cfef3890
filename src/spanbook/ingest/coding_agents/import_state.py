"""Which of the agents' logs a store has read, and where to look for more. It holds paths and ids, and no content."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from glob import glob
from hashlib import blake2b

import msgspec

from spanbook.errors import SpanbookError
from spanbook.files import locked, replace_file
from spanbook.ingest.coding_agents import AGENT_LOGS_FILE
from spanbook.ingest.coding_agents.discovery import Listing, group_sessions
from spanbook.ingest.coding_agents.logs import Log
from spanbook.model.values import UUID_PATTERN

_WORD_FILTERS = "word-filters"


class ImportState(msgspec.Struct):
    version: int = 1
    # The ClickHouse database that the files were read into, if they were not read into this home.
    store: str = ""
    # Patterns for the folders that were imported, and the logs that were imported by name.
    places: list[str] = []
    named: list[str] = []
    files: dict[str, Listing] = {}
    # How much the redactor let through when each file was read: 0 the minimum, 1 the standard, 2 content too.
    kept: dict[str, int] = {}
    # The logs that could not be read when they were last tried, and so are missing from the bill.
    unread: list[str] = []

    def forget(self, is_forgotten: Callable[[str], bool]) -> None:
        """Drop what names these sessions. A log's path usually holds its session's id."""
        gone = {key[1]: logs for key, logs in group_sessions(self.files).items() if is_forgotten(key[1])}
        logs = {log for each in gone.values() for log in each}
        for path in {log.path for log in logs}:
            if others := [log for log in self.files[path].logs or () if log not in logs]:
                self.files[path] = Listing(self.files[path].stamp, others)
            else:
                del self.files[path]
                self.kept.pop(path, None)
        self.places = [place for place in self.places if not any(session_id in place for session_id in gone)]
        self.named = [path for path in self.named if not any(session_id in path for session_id in gone)]
        self.unread = [path for path in self.unread if not any(map(is_forgotten, re.findall(UUID_PATTERN, path)))]


class _Unread(msgspec.Struct):
    unread: list[str] = []


class ImportedLogs:
    """Finds the logs that a store's sessions were read from."""

    def __init__(self, home: str) -> None:
        self._sessions = group_sessions(read_import_state(home).files)

    def remaining(self, agent: str, session_id: str) -> list[Log]:
        """A session's logs that its agent has not deleted."""
        return [log for log in self._sessions.get((agent, session_id), []) if os.path.exists(log.path)]


def lock_import_state(home: str) -> AbstractContextManager[bool]:
    """Lock the import state. Imports write to the store under it, so never take it under the writer's lock."""
    return locked(os.path.join(home, "agent-logs.lock"))


def forget_logs(home: str, is_forgotten: Callable[[str], bool]) -> None:
    if os.path.exists(os.path.join(home, AGENT_LOGS_FILE)):
        with lock_import_state(home):
            state = read_import_state(home)
            state.forget(is_forgotten)
            write_import_state(home, state)


def read_import_state(home: str) -> ImportState:
    path = os.path.join(home, AGENT_LOGS_FILE)
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(), type=ImportState)
    except FileNotFoundError:
        return ImportState()
    except msgspec.DecodeError:
        raise SpanbookError(f"{path} is damaged; delete it and import again, which loses nothing") from None


def count_unread_logs(home: str) -> int:
    """Count the logs that could not be read, without decoding the rest of the state."""
    with suppress(FileNotFoundError, msgspec.DecodeError), open(os.path.join(home, AGENT_LOGS_FILE), "rb") as file:
        return len(msgspec.json.decode(file.read(), type=_Unread).unread)
    return 0


def checkpoint_path(home: str, session_id: str) -> str:
    return os.path.join(home, f"{_file_name(session_id)}.checkpoint")


def word_filter_path(home: str, session_id: str) -> str:
    return os.path.join(home, _WORD_FILTERS, _file_name(session_id))


def remove_word_filters(home: str, run_ids: Iterable[str]) -> None:
    if os.path.isdir(os.path.join(home, _WORD_FILTERS)):
        for run_id in run_ids:
            with suppress(FileNotFoundError):
                os.unlink(word_filter_path(home, run_id))


def _file_name(session_id: str) -> str:
    return blake2b(session_id.encode(errors="replace"), digest_size=8).hexdigest()


def write_import_state(home: str, state: ImportState) -> None:
    """Write the file, and delete the checkpoints and word filters of sessions that it no longer lists."""
    if names := glob("*.checkpoint*", root_dir=home) + glob(os.path.join(_WORD_FILTERS, "*"), root_dir=home):
        listed = {_file_name(session_id) for _, session_id in group_sessions(state.files)}
        for name in names:
            if os.path.basename(name).removesuffix(".checkpoint") not in listed:
                os.unlink(os.path.join(home, name))
    replace_file(os.path.join(home, AGENT_LOGS_FILE), msgspec.json.encode(state))
