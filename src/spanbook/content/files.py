"""The spool: a file for each run, which writers append each distinct piece of content to, until an ingest moves it.

A list is stored as a chain: the list that it extends, and the items that it adds. A conversation
that is sent again with every call therefore takes space in proportion to its length.
"""

import os
from _blake2 import blake2b  # hashlib would load OpenSSL
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from spanbook.content.size_cap import BLOCK_BYTES, SizeCap
from spanbook.files import APPEND, make_folder, open_private, sync
from spanbook.model.messages import Chain
from spanbook.model.values import decode_lines
from spanbook.privacy.keys import load_secret
from spanbook.privacy.redactor import Redactor
from spanbook.settings import Settings

# Past this many runs, a writer forgets what it wrote for the idlest, and may then write that run's pieces again.
_REMEMBERED_RUNS = 4096
_FORGOTTEN = ".forgotten"
_OUTSIDE = ".outside.jsonl"
# Ends the name of a file that is being moved into the table.
LEAVING = ".leaving"
# A file that grows whenever content is deleted. It tells writers not to build on what they wrote before.
_DELETIONS = "deletions"


def content_folder(home: str) -> str:
    return os.path.join(home, "content")


def hashed_run(run: str) -> str:
    return blake2b(run.encode(), digest_size=16).hexdigest()


class Piece(msgspec.Struct, omit_defaults=True):
    fingerprint: str
    value: Any = None
    # For a list: a hash of all its items, and the hash of the stored list that `value` extends.
    chain: str = ""
    extends: str = ""
    run: str = ""


class _Label(msgspec.Struct):
    """A piece without its value."""

    fingerprint: str
    chain: str = ""
    extends: str = ""


_PIECE, _LABEL = msgspec.json.Decoder(Piece), msgspec.json.Decoder(_Label)


class ContentStore:
    def __init__(self, home: str, limit_mb: float | None = None) -> None:
        """Open a home's content. With `limit_mb`, a write raises NoRoom at that size or on a nearly full disk."""
        self._folder = content_folder(home)
        self._segments = os.path.join(home, "segments")
        self._size_cap = SizeCap(self._folder, self.counted_files, limit_mb)
        self._written: dict[str, set[str]] = {}
        self._deletions = 0

    def put(self, run: str, fingerprint: str, value: Any) -> None:
        """Append content that has been redacted."""
        if not os.path.exists(path := self.content_path(run)):
            if os.path.exists(path + _FORGOTTEN):
                return
            with suppress(FileNotFoundError):
                if (deletions := os.path.getsize(os.path.join(self._folder, _DELETIONS))) != self._deletions:
                    self._written, self._deletions = {}, deletions
        if fingerprint in (written := self._written_for(run)):
            return
        piece = _chained(fingerprint, value, written) if isinstance(value, list) else Piece(fingerprint, value)
        piece.run = run
        self._append(run, path, msgspec.json.encode(piece))
        written.update((fingerprint, piece.chain))

    def append_recording(self, run: str, lines: bytes) -> None:
        """Append to the run's recording, which is deleted with its other content."""
        if not os.path.exists(self.content_path(run) + _FORGOTTEN):
            self._append(run, self.recording_path(run), lines)

    def append_outside(self, owner: str, lines: bytes) -> None:
        """Append to what an activity read outside any run, or to a program's list of files."""
        if not os.path.exists(self.content_path(owner) + _FORGOTTEN):
            self._append(owner, self.outside_path(owner), lines)

    def outside_path(self, owner: str) -> str:
        return self.content_path(owner).removesuffix(".jsonl") + _OUTSIDE

    def path_named(self, file: str) -> str:
        name = os.path.basename(file)
        return os.path.join(self._folder, name[:2], name)

    def recording_path(self, run: str) -> str:
        return self.content_path(run).removesuffix(".jsonl") + ".recording.jsonl"

    def sync(self, runs: Iterable[str]) -> None:
        """Force these runs' content to the disk."""
        paths = set(filter(os.path.exists, _with_leaving(map(self.content_path, runs))))
        for path in (*paths, *{os.path.dirname(path) for path in paths}, *([self._folder] if paths else ())):
            with suppress(FileNotFoundError):
                sync(path)

    def delete(self, runs: Iterable[str]) -> None:
        self.remove(self._paths(runs))

    def remove(self, paths: Iterable[str]) -> None:
        if not (paths := list(paths)):
            return
        present = list(filter(os.path.exists, _with_leaving(paths)))
        delete_files(present)
        # A full disk must not fail a deletion.
        with suppress(OSError), open(os.path.join(self._folder, _DELETIONS), "ab", opener=open_private) as deletions:
            deletions.write(b"\n")
        if present:
            self._size_cap.recount()

    def existing(self, paths: Iterable[str]) -> set[str]:
        return {path for path in paths if os.path.exists(path) or os.path.exists(path + LEAVING)}

    def lines(self, path: str) -> Iterator[bytes]:
        for each in _with_leaving([path]):
            with suppress(FileNotFoundError, NotADirectoryError), open(each, "rb") as file:
                yield from file

    def has_any(self) -> bool:
        return os.path.isdir(self._folder)

    def files_of(self, runs: Iterable[str]) -> set[str]:
        return self.existing(self._paths(runs)) if self.has_any() else set()

    def owners_with_files(self, owners: Collection[str], but: Collection[str] = ()) -> set[str]:
        files = self.files_of(owners).difference(but)
        return {owner for owner in owners if not files.isdisjoint(self._paths([owner]))}

    def files_older_than(self, time_ns: int) -> set[str]:
        """The files last written before a time, which includes content whose run never arrived."""
        return {file.path.removesuffix(LEAVING) for file in self.files() if file.stat().st_mtime_ns < time_ns}

    def forget(self, runs: Collection[str]) -> None:
        """Delete their content, and leave an empty file that makes every process here refuse more of it."""
        for run in runs:
            make_folder(os.path.dirname(marker := self.content_path(run) + _FORGOTTEN))
            os.close(open_private(marker, APPEND))
        self.delete(runs)

    def read(self, run: str, fingerprints: set[str]) -> dict[str, Any]:
        """The content behind those of the fingerprints that were recorded."""
        found = whole_content(self.lines(self.content_path(run)))
        wanted = {fingerprint: found[fingerprint] for fingerprint in fingerprints if fingerprint in found}
        return {name: value.items() if isinstance(value, Chain) else value for name, value in wanted.items()}

    def has(self, run: str) -> bool:
        return bool(self.existing([self.content_path(run)]))

    def has_recording(self, run: str) -> bool:
        return bool(self.existing([self.recording_path(run)]))

    def _append(self, run: str, path: str, data: bytes) -> None:
        is_new = not os.path.exists(path)
        self._size_cap.take(len(data) + (BLOCK_BYTES if is_new else 1))
        if is_new:
            make_folder(os.path.dirname(path))
        while not _append_in_place(path, data):
            pass
        if os.path.exists(self.content_path(run) + _FORGOTTEN):  # it was forgotten during the write
            self.delete([run])

    def _paths(self, runs: Iterable[str]) -> Iterator[str]:
        return (
            path for run in runs for path in (self.content_path(run), self.recording_path(run), self.outside_path(run))
        )

    def content_path(self, run: str) -> str:
        name = hashed_run(run)
        return os.path.join(self._folder, name[:2], f"{name}.jsonl")

    def files(self) -> Iterator[os.DirEntry[str]]:
        for folder in os.scandir(self._folder) if os.path.isdir(self._folder) else ():
            if folder.is_dir():
                yield from (file for file in os.scandir(folder) if file.name.endswith((".jsonl", LEAVING)))

    def counted_files(self) -> Iterator[os.DirEntry[str]]:
        """List what counts toward the limit: the spool, and the embedded store's content and its index."""
        yield from self.files()
        with suppress(FileNotFoundError):
            yield from (file for file in os.scandir(self._segments) if ".content." in file.name)

    def _written_for(self, run: str) -> set[str]:
        """The fingerprints and chains that a run's file holds."""
        if (written := self._written.pop(run, None)) is None:
            if len(self._written) >= _REMEMBERED_RUNS:
                for idlest in list(self._written)[:100]:
                    self._written.pop(idlest, None)
            labels = decode_lines(self.lines(self.content_path(run)), _LABEL)
            written = {name for label in labels for name in (label.fingerprint, label.chain)}
        self._written[run] = written
        return written


def read_pieces(lines: Iterable[bytes]) -> Iterator[Piece]:
    return decode_lines(lines, _PIECE)


def whole_content(lines: Iterable[bytes]) -> dict[str, Any]:
    """Read a file's content, by fingerprint. A list is a `Chain`, so that a resent conversation is held once."""
    found, chains = dict[str, Any](), dict[str, Chain]()
    for piece in read_pieces(lines):
        if not piece.chain:
            found[piece.fingerprint] = piece.value
        elif not piece.extends or piece.extends in chains:
            found[piece.fingerprint] = chains.setdefault(piece.chain, Chain(chains.get(piece.extends), piece.value))
    return found


def holds_pieces(name: str) -> bool:
    """Whether a file of this name holds content, and not a recording."""
    return name.count(".") == 1


def count_runs(paths: Iterable[str]) -> int:
    return len({os.path.basename(path).partition(".")[0] for path in paths if not path.endswith(_OUTSIDE)})


def delete_files(paths: Iterable[str]) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            os.unlink(path)


def _with_leaving(paths: Iterable[str]) -> Iterator[str]:
    return (each for path in paths for each in (path + LEAVING, path))


def _append_in_place(path: str, data: bytes) -> bool:
    """Append a line. False if the file was removed meanwhile: the caller repeats it, so a line may occur twice."""
    descriptor = open_private(path, APPEND)
    try:
        # The leading newline ends any line that a full disk or a crash left torn.
        if os.write(descriptor, b"\n" + data) <= len(data):
            raise OSError(f"{path} could not be written in full")
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except FileNotFoundError:
        return False
    finally:
        os.close(descriptor)


def _chained(fingerprint: str, items: list[Any], written: set[str]) -> Piece:
    """Make the piece for a list, which holds only the items after its longest start that is already written."""
    state = blake2b(digest_size=12)
    extends, shared = "", 0
    for count, item in enumerate(items, 1):
        state.update(msgspec.json.encode(item) + b"\n")
        if (chain := state.hexdigest()) in written:
            extends, shared = chain, count
    return Piece(fingerprint, items[shared:], state.hexdigest(), extends)


def open_redactor(settings: Settings) -> Redactor:
    """The redactor of a store, wired to its content files if the record switch is on."""
    return Redactor(settings, load_secret(settings), ContentStore(settings.home).put if settings.record else None)
