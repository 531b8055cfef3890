"""Move content from the home's spool into the table. A file is deleted only once a commit has all its lines."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from spanbook.content.files import LEAVING, delete_files, hashed_run, holds_pieces, read_pieces
from spanbook.model.batches import batched_by_size
from spanbook.model.hashing import hash64
from spanbook.model.words import BREAK, texts_in, words_of
from spanbook.storage.engine import Progress
from spanbook.storage.schema import ContentRow
from spanbook.storage.snapshot import Snapshot, one_of

if TYPE_CHECKING:
    from spanbook.storage.store import Store
    from spanbook.storage.transaction import Transaction

# How much is held in memory, and makes a transaction.
_BATCH_BYTES = 32 * 1024 * 1024


def move_content(store: "Store", paths: Collection[str], progress: Progress | None) -> None:
    """Move these files, which are given from the oldest."""
    waiting, owners = list(paths)[::-1], None
    while waiting:
        with store.writing() as transaction:
            owners = owners or Owners(transaction.snapshot)
            owners.snapshot = transaction.snapshot
            taken, size = [], 0
            while waiting and size < _BATCH_BYTES:
                # A writer that finds its file gone writes its line again. On Windows, an open file must wait.
                if not os.path.exists(leaving := (path := waiting.pop()) + LEAVING):
                    with suppress(FileNotFoundError):
                        _rename(path, leaving)
                elif os.path.exists(path):
                    waiting.append(path)
                    size = _BATCH_BYTES
                with suppress(FileNotFoundError):
                    size += os.path.getsize(leaving)
                    taken.append(leaving)
            # In parts, since one file may be far larger than a batch.
            rows = _rows_of_files(transaction, taken, owners)
            for part in batched_by_size(rows, lambda row: len(row.lines), 1.5 * _BATCH_BYTES):
                transaction.append("content", part)
            transaction.commit()
            delete_files(taken)
        if progress is not None:
            progress(len(paths) - len(waiting), len(paths))


class Owners:
    """Finds the run of a file of content that an earlier version wrote, whose lines do not name it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    def of(self, name: str) -> str:
        return self._by_hash.get(name.partition(".")[0], "")

    @cached_property
    def _by_hash(self) -> dict[str, str]:
        return {hashed_run(run): run for (run,) in self.snapshot.rows("SELECT run FROM traces")}


def content_rows(name: str, time_ns: int, lines: Iterable[bytes], owners: Owners) -> Iterator[ContentRow]:
    """Make the rows for some lines of a file. A nanosecond between each two keeps them in order."""
    has_pieces = holds_pieces(name)
    for number, line in enumerate(filter(None, map(bytes.strip, lines))):
        row, identity = ContentRow(name, time_ns + number, line.decode(errors="replace")), line
        for piece in read_pieces([line]) if has_pieces else ():
            identity = f"{piece.fingerprint} {piece.chain}".encode()
            row.owner = piece.run if name.startswith(hashed_run(piece.run)) else owners.of(name)
            row.words = BREAK.join([words_of(text) for _, text in texts_in(piece.value)])
        row.id = hash64(name.encode() + identity)
        yield row


def _rename(path: str, leaving: str) -> None:
    try:
        os.rename(path, leaving)
    except PermissionError:
        if os.name != "nt":
            raise


def _rows_of_files(transaction: "Transaction", paths: list[str], owners: Owners) -> Iterator[ContentRow]:
    """Yield the rows that are not stored yet. Writers repeat themselves, and so does a move that was killed."""
    names = {os.path.basename(path).removesuffix(LEAVING): path for path in paths}
    known, tables = transaction.snapshot.content_files(names)
    stored = tables.rows(f"SELECT run, time_ns, id FROM content WHERE {one_of('run', known)}") if known else []
    seen, latest = {row_id for *_, row_id in stored}, {name: time_ns for name, time_ns, _ in sorted(stored)}
    for name, path in names.items():
        if not transaction.tombstones.has_hash(name.partition(".")[0]):
            with open(path, "rb") as file:
                # After the rows before, even if the clock is coarse or was set back.
                time_ns = max(os.fstat(file.fileno()).st_mtime_ns, latest.get(name, 0) + 1)
                for row in content_rows(name, time_ns, file, owners):
                    if row.id not in seen:
                        seen.add(row.id)
                        yield row
