"""Read what writers have appended since a cursor, and tell which writers are dead."""

import io
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import BinaryIO

import msgspec

from spanbook.errors import SpanbookError
from spanbook.files import is_locked, remove_file
from spanbook.journal.format import (
    VERSION,
    Access,
    Header,
    Loss,
    checked_json,
    is_for,
    is_intact_header,
    journal_folder,
    lock_path,
    writer_of,
)
from spanbook.model.ranges import check_ranges
from spanbook.model.records import LATEST_TIME_NS, Log, Record, Score, Span

# The offset that has been read in each journal file, by file name.
Cursors = Mapping[str, int]

_decode = msgspec.json.Decoder(Span | Log | Score | Loss | Access).decode
# Replaces a damaged header, since the records are still worth having. Those that have a checksum must still match it.
_UNKNOWN_HEADER = Header(1, {}, "", "sdk")


class Batch(msgspec.Struct):
    """What one read of the journal found, and where the next is to begin."""

    records: list[Record] = []
    accesses: list[Access] = []
    cursors: dict[str, int] = {}
    # Writers that have died and whose every record is now read. Their open spans will never end.
    dead_writers: set[str] = set()
    # Records that their writers could not write, and lines that could not be read.
    lost: int = 0
    damaged: int = 0
    more: bool = False


def closed(names: list[str]) -> list[str]:
    """The files that a live writer is done with. Its threads may still be writing to the one before its newest."""
    return names[:-2]


def read_lines(lines: Iterable[bytes], header: Header, writer: str, batch: Batch) -> None:
    """Add a writer's lines, each with its newline, to the batch. Damaged ones are skipped and counted."""
    for line in lines:
        try:
            entry = _decode(checked_json(line) or (line if header.version == 1 else b""))
            if isinstance(entry, (Span, Log, Score)):
                check_ranges(entry)
            elif not 0 <= (entry.records if isinstance(entry, Loss) else entry.time_ns) < LATEST_TIME_NS:
                raise ValueError("a number is out of range")
        except (ValueError, RecursionError):
            if line.strip():  # an erased line is blank
                batch.damaged += 1
            continue
        if isinstance(entry, (Span, Log)):
            if not entry.origin:
                entry.resource, entry.origin = header.resource, header.origin
                entry.scope = entry.scope or header.scope
                if isinstance(entry, Span) and entry.end_ns is None:
                    entry.writer = writer
            batch.records.append(entry)
        elif isinstance(entry, Score):
            batch.records.append(entry)
        elif isinstance(entry, Loss):
            batch.lost += entry.records
        else:
            batch.accesses.append(entry)


class Journal:
    def __init__(self, home: str, folder: str | None = None, *, store_tag: str | None = None) -> None:
        """Open a store's journal or, with `folder`, the second names that its files have in an outbox.

        With `store_tag`, what a collector acknowledged for another store is left out.
        """
        self._store_tag = store_tag
        self._locks = journal_folder(home)
        self.folder = folder or self._locks

    def sizes(self) -> dict[str, int]:
        return {name: self.size(name) for name in chain.from_iterable(self.files().values())}

    def has_news(self, cursors: Cursors, open_writers: Iterable[str]) -> bool:
        """Whether anything was appended or any writer has died."""
        sizes = self.sizes()
        if any(size > cursors.get(name, 0) for name, size in sizes.items()):
            return True
        return not all(map(self.lives, {*map(writer_of, sizes), *open_writers}))

    def read(self, cursors: Cursors, open_writers: Iterable[str], max_bytes: int, goal: Cursors) -> Batch:
        """Read about `max_bytes`. The batch says if there is more before the goal."""
        # Death is established before the files are listed: only then is what they hold final.
        known = {*self.files(), *open_writers}
        batch = Batch(dead_writers={writer for writer in known if not self.lives(writer)})
        for writer, names in self.files().items():
            for name in names:
                offset = batch.cursors[name] = cursors.get(name, 0)
                if self.size(name) <= offset or (offset >= goal.get(name, 0) and writer not in batch.dead_writers):
                    continue
                if max_bytes > 0:
                    max_bytes -= self.read_file(name, batch, max_bytes)
                if max_bytes <= 0:
                    batch.more = True
                    batch.dead_writers.discard(writer)
        return batch

    def mentions(self, text: bytes, since_ns: int) -> bool:
        """Whether a whole line holds some text, in a file that has been written to since a time."""
        with suppress(OSError):
            for name in chain.from_iterable(self.files().values()):
                with suppress(FileNotFoundError), open(os.path.join(self.folder, name), "rb") as file:
                    is_recent = os.fstat(file.fileno()).st_mtime_ns >= since_ns
                    if is_recent and any(text in line and line.endswith(b"}\n") for line in file):
                        return True
        return False

    def remove_read(self, batch: Batch) -> None:
        """Delete the files that a committed batch has finished with."""
        for writer, names in self.files().items():
            is_dead = writer in batch.dead_writers
            for name in names if is_dead else closed(names):
                if is_dead or batch.cursors.get(name, 0) >= self.size(name):
                    self.remove(name)
        for writer in batch.dead_writers:
            self.remove(lock_path(self.folder, writer))

    def files(self) -> dict[str, list[str]]:
        """The names of each writer's files, oldest first."""
        files = defaultdict(list)
        with suppress(FileNotFoundError):
            for name in sorted(os.listdir(self.folder)):
                writer = writer_of(name)
                if name.endswith(".jsonl") and (self._store_tag is None or is_for(self._store_tag, writer)):
                    files[writer].append(name)
        return files

    def size(self, name: str) -> int:
        try:
            return os.path.getsize(os.path.join(self.folder, name))
        except FileNotFoundError:  # another process has just ingested it, or dropped it at the disk cap
            return 0

    def remove(self, name: str) -> bool:
        """Delete a file, and say whether it is gone. One that stays keeps its cursor, and goes the next time."""
        return remove_file(os.path.join(self.folder, name))

    def lives(self, writer: str) -> bool:
        return is_locked(lock_path(self._locks, writer))

    def read_file(self, name: str, batch: Batch, max_bytes: int) -> int:
        """Add about `max_bytes` from the batch's cursor on, and return how many that were."""
        writer, data, header = writer_of(name), b"", None
        with suppress(FileNotFoundError), open(os.path.join(self.folder, name), "rb") as file:
            header = self._read_header(file)
            if header is _UNKNOWN_HEADER and not batch.cursors[name]:
                batch.damaged += 1
            start = file.seek(max(batch.cursors[name], file.tell()))
            data = file.read(max_bytes) + file.readline()
        if header is None:
            return 0
        lines = io.BytesIO(data).readlines()
        # A last line without its newline is still being written or was torn by a crash, unless only that is damaged.
        if lines and not data.endswith(b"\n") and not checked_json(lines[-1][:-1] + b"\n"):
            lines.pop()
        whole = sum(map(len, lines))
        batch.cursors[name] = start + whole
        self._read_lines(lines, header, writer, batch)
        return whole

    def _read_lines(self, lines: list[bytes], header: Header, writer: str, batch: Batch) -> None:
        read_lines(lines, header, writer, batch)

    def _read_header(self, file: BinaryIO) -> Header | None:
        line = file.readline()
        if not line.endswith(b"\n"):
            return None
        try:
            header = msgspec.json.decode(line, type=Header)
        except ValueError:
            return _UNKNOWN_HEADER
        if header.version > VERSION:
            raise SpanbookError(f"{file.name} was written by a newer Spanbook; upgrade to read it")
        return header if header.version == 1 or is_intact_header(line) else _UNKNOWN_HEADER
