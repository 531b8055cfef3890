"""Find the agents' logs, and group them into sessions."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from glob import escape, glob
from itertools import product
from pathlib import Path

import msgspec

from spanbook.ingest.coding_agents import (
    claude,
    codex,
    copilot,
    gemini,
    kilo,
    kimi,
    kimi_cli,
    openclaw,
    opencode,
    pi,
    qwen,
    zcode,
)
from spanbook.ingest.coding_agents.lines import is_being_written
from spanbook.ingest.coding_agents.logs import Head, Log, Reader
from spanbook.ingest.coding_agents.opencode_storage import tree_stamp
from spanbook.ingest.coding_agents.session import Session
from spanbook.ingest.files import foreign
from spanbook.ingest.files.folders import walk

READERS: dict[str, Reader] = {
    reader.NAME: reader
    for reader in (kimi, kimi_cli, openclaw, kilo, zcode, opencode, qwen, claude, codex, gemini, copilot, pi)
}

# In a folder, only files with such a name are opened to see whether they are logs.
_SUFFIXES = (".jsonl", ".jsonl.zst", ".jsonl.gz", ".jsonl.record", ".db")
_UNFINISHED = " unfinished"
_CREDENTIALS = (".credentials.json", "auth.json", "mcp-auth.json", "oauth_creds.json", "google_accounts.json")


class Listing(msgspec.Struct, array_like=True, gc=False):
    """What a file held when it had this stamp. `logs` is None if it is no agent's."""

    stamp: str
    logs: list[Log] | None


class Scan:
    """The logs in some places. A file is opened only if it has changed since `known` was made."""

    def __init__(self, known: Mapping[str, Listing]) -> None:
        self.files: dict[str, Listing] = {}
        # Logs that could not be opened, and why.
        self.failures: dict[str, str] = {}
        self._known = known

    def add(self, pattern: str) -> list[str]:
        """Add and return the logs that the pattern matches, or that are in the folders that it matches."""
        return [path for match in sorted(glob(pattern)) for path in _candidates(match) if self._is_log(path)]

    def add_session_of(self, path: str) -> list[str]:
        """Add and return the file, if it is a log, and the other logs of its sessions."""
        if not self._is_log(path):
            return []
        logs = [log for log in self.files[path].logs or () if log.thread]
        around = Scan(self._known)
        around.files[path] = self.files[path]
        for pattern in {pattern for log in logs for pattern in READERS[log.agent].relatives(log)}:
            around.add(pattern)
        family = [each for each in group_sessions(around.files).values() if any(log.path == path for log in each)]
        paths = sorted({path, *(log.path for each in family for log in each)})
        self.files |= {each: around.files[each] for each in paths}
        return paths

    def covers(self, path: str) -> bool:
        """Whether a file is a log, or is kept with one: a tool's saved output, or a part of an OpenCode session."""
        return (
            any(self._has_logs(each) for each in (path, path.removesuffix("-wal").removesuffix("-shm")))
            or path in self.failures
            or any(self._has_logs(f"{folder}.jsonl") or _is_tree(folder) for folder in map(str, Path(path).parents[:4]))
        )

    def newly_empty(self) -> list[str]:
        """The logs of no bytes that `known` does not have, and that no agent has only just created."""
        changed = {path: each.stamp for path, each in self.files.items() if each != self._known.get(path)}
        empty = (path for path, stamp in changed.items() if stamp.startswith("0 ") and not stamp.endswith(_UNFINISHED))
        return [path for path in empty if path.endswith(".jsonl") and self._has_logs(path)]

    def _has_logs(self, path: str) -> bool:
        return path in self.files and self.files[path].logs is not None

    def _is_log(self, path: str) -> bool:
        if path not in self.files:
            try:
                stamp, known = _stamp(path), self._known.get(path)
                if not (known and known.stamp == stamp) and path.endswith(".jsonl") and is_being_written(path):
                    # So the stamp changes once the writer is given up on, and the log's end is then reported.
                    stamp += _UNFINISHED
                self.files[path] = known if known and known.stamp == stamp else Listing(stamp, _identify(path, stamp))
            except FileNotFoundError:
                return False
            except OSError as error:
                self.failures[path] = f"it cannot be read: {error.strerror or error}"
                return False
        return self.files[path].logs is not None


def usual_folders() -> list[tuple[Reader, str]]:
    """Where each agent keeps its data on this machine, whether or not it is installed."""
    return [
        (reader, os.path.abspath(os.path.expanduser(folder.strip())))
        for reader in READERS.values()
        for folder in reader.folders() or [f"~/{name}" for name in reader.HOMES]
    ]


def usual_places() -> list[str]:
    places = [place for reader, folder in usual_folders() if os.path.isdir(folder) for place in _places(reader, folder)]
    named = (opencode.named_database(folder) for reader, folder in usual_folders() if reader is opencode)
    return places + [escape(path) for path in named if path]


def own_places(folder: str) -> list[str]:
    """If this is an agent's own folder, where its logs are. Nothing else in such a folder is ever opened."""
    usual = {each: reader for reader, each in usual_folders()}
    for reader, path in product(READERS.values(), (folder, os.path.realpath(folder))):
        if usual.get(path) is reader or path.replace(os.sep, "/").endswith(tuple(f"/{n}" for n in reader.HOMES)):
            return _places(reader, folder)
    return []


def places_under(folder: str) -> list[str]:
    """The folder itself and, in case it is a home folder or a copy of one, the agents' hidden folders in it."""
    hidden = [(reader, os.path.join(folder, name)) for reader in READERS.values() for name in reader.HOMES]
    inside = [place for reader, each in hidden if os.path.isdir(each) for place in _places(reader, each)]
    return [escape(folder), *inside]


def group_sessions(files: Mapping[str, Listing]) -> dict[tuple[str, str], list[Log]]:
    """The logs of each agent and session id."""
    logs = [log for listing in files.values() for log in listing.logs or () if log.thread]
    parents = {(log.agent, log.thread): log.parent for log in logs if log.parent}
    sessions: dict[tuple[str, str], list[Log]] = {}
    for log in logs:
        # Only a thread's own parent is sure: Claude Code gives one sub-agent id to threads of different sessions.
        root, seen = log.parent or log.thread, set()
        while (log.agent, root) in parents and root not in seen:
            seen.add(root)
            root = parents[log.agent, root]
        sessions.setdefault((log.agent, root), []).append(log)
    return sessions


def read_session(
    agent: str, session_id: str, logs: Iterable[Log], begun: Session | None = None, *, with_speech: bool = False
) -> Session:
    """Read a session's logs, into `begun` if that is given. Raises OSError if one cannot be read."""
    session = begun or Session(agent, session_id, with_speech=with_speech)
    ordered = sorted(logs, key=lambda log: (os.path.getmtime(log.path), log.path))
    READERS[agent].read(session, ordered)
    # A log in which not even a time can be read is still shown, as of when it was written.
    session.last_ns = session.last_ns or os.stat(ordered[-1].path).st_mtime_ns
    return session


def holds_credentials(path: str) -> bool:
    """Whether a file is named like an agent's credentials. A copy of its folder can have any name."""
    return os.path.basename(path) in _CREDENTIALS


def _is_tree(folder: str) -> bool:
    return all(os.path.isdir(os.path.join(folder, name)) for name in ("part", "message", "session"))


def _places(reader: Reader, folder: str) -> list[str]:
    return [os.path.join(escape(folder), *place.split("/")) for place in reader.PLACES]


def _candidates(path: str, *, enters_homes: bool = True) -> Iterator[str]:
    """The files that may be logs. Of a linked folder that is an agent's own, only the places of its logs are read."""
    if not os.path.isdir(path):
        yield path
        return
    for folder, subfolders, names in walk(path):
        # OpenCode's tree has a file for each part of each message. They are found through their session.
        if "part" in subfolders and _is_tree(folder):
            subfolders[:] = ["session"]
        if folder != path and os.path.islink(folder) and (own := own_places(folder)):
            subfolders.clear()
            places = (match for place in own if enters_homes for match in sorted(glob(place)))
            yield from (each for place in places for each in _candidates(place, enters_homes=False))
            continue
        is_chat = f"{os.sep}chats{os.sep}" in folder + os.sep
        for name in names:
            is_document = name.endswith(".json") and (is_chat or name.startswith(("ses_", "session-")))
            if is_document or name.endswith(_SUFFIXES):
                yield os.path.join(folder, name)


def _stamp(path: str) -> str:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise FileNotFoundError(path)  # a pipe can be read only once
    stamp = f"{status.st_size} {status.st_mtime_ns}"
    if not path.endswith((".jsonl", ".json")) and os.path.exists(f"{path}-wal"):
        return f"{stamp} {_stamp(f'{path}-wal')}"
    return f"{stamp} {tree_stamp(path)}" if opencode.is_in_tree(path) else stamp


def _identify(path: str, stamp: str) -> list[Log] | None:
    if foreign.agent_at(path):
        return None
    head = Head(path)
    for reader in READERS.values():
        if (logs := reader.identify(path, head)) is not None:
            if head.error is not None:
                raise head.error
            return [msgspec.structs.replace(log, stamp=log.stamp or stamp) for log in logs]
    return None
