"""One append-only file per run, which holds each distinct piece of content once.

A list is stored as a chain: the list that it extends, and the items that it adds. A conversation
that is sent again with every call therefore takes space in proportion to its length.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b
from typing import Any

import msgspec

from spanbook.files import APPEND, make_folder, open_private, sync
from spanbook.privacy.gate import Gate
from spanbook.privacy.keys import load_secret
from spanbook.settings import Settings

# Past this many runs, a writer forgets what it wrote and reads the run's file again when it next needs to.
_REMEMBERED_RUNS = 256
_FORGOTTEN = ".forgotten"


class _Piece(msgspec.Struct, omit_defaults=True):
    fingerprint: str
    value: Any = None
    # For a list: a hash of all its items, and the hash of the stored list that `value` extends.
    chain: str = ""
    extends: str = ""


class ContentStore:
    def __init__(self, home: str) -> None:
        self._folder = os.path.join(home, "content")
        self._written: dict[str, set[str]] = {}

    def put(self, run: str, fingerprint: str, value: Any) -> None:
        """Append content that has passed the gate."""
        written, path = self._written_for(run), self._path(run)
        if not os.path.exists(path):
            if os.path.exists(path + _FORGOTTEN):
                return
            written.clear()  # another process may have pruned what this one wrote
        if fingerprint in written:
            return
        piece = _link(fingerprint, value, written) if isinstance(value, list) else _Piece(fingerprint, value)
        self._append(run, path, msgspec.json.encode(piece))
        written.update((fingerprint, piece.chain))

    def append_recording(self, run: str, lines: bytes) -> None:
        """Append to the run's recording, which is deleted with its other content."""
        if not os.path.exists(self._path(run) + _FORGOTTEN):
            self._append(run, self.recording_path(run), lines)

    def recording_path(self, run: str) -> str:
        return self._path(run).removesuffix(".jsonl") + ".recording.jsonl"

    def sync(self, runs: Iterable[str]) -> None:
        """Force these runs' content to the disk."""
        paths = {path for run in runs if os.path.exists(path := self._path(run))}
        for path in (*paths, *{os.path.dirname(path) for path in paths}, *([self._folder] if paths else ())):
            with suppress(FileNotFoundError):
                sync(path)

    def delete(self, runs: Iterable[str]) -> None:
        delete_files(self._paths(runs))

    def has_any(self) -> bool:
        return os.path.isdir(self._folder)

    def files_of(self, runs: Iterable[str]) -> set[str]:
        return set(filter(os.path.exists, self._paths(runs))) if self.has_any() else set()

    def files_older_than(self, time_ns: int) -> set[str]:
        """By their last write, which also reaches content whose run never arrived."""
        return {file.path for file in self._files() if file.stat().st_mtime_ns < time_ns}

    def forget(self, run: str) -> None:
        """Delete a run's content, and leave an empty file that makes every process refuse more of it."""
        make_folder(os.path.dirname(marker := self._path(run) + _FORGOTTEN))
        os.close(open_private(marker, APPEND))
        self.delete([run])

    def read(self, run: str, fingerprints: set[str]) -> dict[str, Any]:
        """The content behind those of the fingerprints that were recorded."""
        pieces = self._pieces(run)
        chains: dict[str, _Piece] = {}
        for piece in pieces:
            chains.setdefault(piece.chain, piece)
        return {piece.fingerprint: _unlink(piece, chains) for piece in pieces if piece.fingerprint in fingerprints}

    def has(self, run: str) -> bool:
        return os.path.exists(self._path(run))

    def has_recording(self, run: str) -> bool:
        return os.path.exists(self.recording_path(run))

    def _append(self, run: str, path: str, data: bytes) -> None:
        make_folder(os.path.dirname(path))
        descriptor = open_private(path, APPEND)
        try:
            # The leading newline ends any line that a full disk or a crash left torn.
            if os.write(descriptor, b"\n" + data) <= len(data):
                raise OSError(f"{path} could not be written in full")
        finally:
            os.close(descriptor)
        if os.path.exists(self._path(run) + _FORGOTTEN):  # it was forgotten during the write
            self.delete([run])

    def _paths(self, runs: Iterable[str]) -> Iterator[str]:
        return (path for run in runs for path in (self._path(run), self.recording_path(run)))

    def _path(self, run: str) -> str:
        name = blake2b(run.encode(), digest_size=16).hexdigest()
        return os.path.join(self._folder, name[:2], f"{name}.jsonl")

    def _files(self) -> Iterator[os.DirEntry[str]]:
        for folder in os.scandir(self._folder) if self.has_any() else ():
            if folder.is_dir():
                yield from (file for file in os.scandir(folder) if file.name.endswith(".jsonl"))

    def _written_for(self, run: str) -> set[str]:
        written = self._written.get(run)
        if written is None:
            if len(self._written) >= _REMEMBERED_RUNS:
                self._written.clear()
            written = {name for piece in self._pieces(run) for name in (piece.fingerprint, piece.chain)}
            self._written[run] = written
        return written

    def _pieces(self, run: str) -> list[_Piece]:
        pieces = []
        with suppress(FileNotFoundError, NotADirectoryError), open(self._path(run), "rb") as file:
            for line in file:
                try:
                    pieces.append(msgspec.json.decode(line, type=_Piece))
                except msgspec.DecodeError:
                    continue  # blank or torn; its fingerprint then reads as not recorded
        return pieces


def count_runs(paths: Iterable[str]) -> int:
    return len({os.path.basename(path).partition(".")[0] for path in paths})


def delete_files(paths: Iterable[str]) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            os.unlink(path)


def _link(fingerprint: str, items: list[Any], written: set[str]) -> _Piece:
    state = blake2b(digest_size=12)
    extends, shared = "", 0
    for count, item in enumerate(items, 1):
        state.update(msgspec.json.encode(item) + b"\n")
        if (chain := state.hexdigest()) in written:
            extends, shared = chain, count
    return _Piece(fingerprint, items[shared:], state.hexdigest(), extends)


def _unlink(piece: _Piece, chains: dict[str, _Piece]) -> Any:
    if not piece.chain:
        return piece.value
    parts = [piece.value]
    while piece.extends in chains and piece.extends and len(parts) <= len(chains):
        piece = chains[piece.extends]
        parts.append(piece.value)
    return [item for part in reversed(parts) for item in part]


def open_gate(settings: Settings) -> Gate:
    """The gate of a store, wired to its content files if the record switch is on."""
    return Gate(settings, load_secret(settings), ContentStore(settings.home).put if settings.record else None)
