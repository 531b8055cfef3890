"""Read what writers have appended since a cursor, and tell which writers are dead."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import BinaryIO

import msgspec

from spanbook.errors import SpanbookError
from spanbook.files import take_lock
from spanbook.journal.format import VERSION, Header, Loss, journal_folder, lock_path, writer_of
from spanbook.model.records import Log, Record, Score, Span

# The offset that has been read in each journal file, by file name.
Cursors = Mapping[str, int]

_decode = msgspec.json.Decoder(Span | Log | Score | Loss).decode


class Batch(msgspec.Struct):
    records: list[Record] = []
    cursors: dict[str, int] = {}
    # Writers that have died and whose every record is now read. Their open spans will never end.
    dead_writers: set[str] = set()
    # Records that their writers could not write, and lines that could not be read.
    lost: int = 0
    damaged: int = 0
    more: bool = False


class Journal:
    def __init__(self, home: str) -> None:
        self._folder = journal_folder(home)

    def sizes(self) -> dict[str, int]:
        sizes = {}
        for name in chain.from_iterable(self._files().values()):
            with suppress(FileNotFoundError):  # another process has just folded it
                sizes[name] = self._size(name)
        return sizes

    def has_news(self, cursors: Cursors, open_writers: Iterable[str]) -> bool:
        """Whether anything was appended or any writer has died."""
        sizes = self.sizes()
        if any(size > cursors.get(name, 0) for name, size in sizes.items()):
            return True
        return not all(map(self._lives, {*map(writer_of, sizes), *open_writers}))

    def read(self, cursors: Cursors, open_writers: Iterable[str], max_bytes: int, goal: Cursors) -> Batch:
        """Read about `max_bytes`. The batch says if there is more before the goal."""
        # Death is established before the files are listed: only then is what they hold final.
        known = {*self._files(), *open_writers}
        batch = Batch(dead_writers={writer for writer in known if not self._lives(writer)})
        for writer, names in self._files().items():
            for name in names:
                offset = batch.cursors[name] = cursors.get(name, 0)
                if self._size(name) <= offset or (offset >= goal.get(name, 0) and writer not in batch.dead_writers):
                    continue
                if max_bytes > 0:
                    max_bytes -= self._read_file(name, batch, max_bytes)
                if max_bytes <= 0:
                    batch.more = True
                    batch.dead_writers.discard(writer)
        return batch

    def remove_read(self, batch: Batch) -> None:
        """Delete the files that a committed batch has finished with."""
        for writer, names in self._files().items():
            # A live writer's threads may still be inside a write to the file before its newest.
            for name in names if writer in batch.dead_writers else names[:-2]:
                if writer in batch.dead_writers or batch.cursors.get(name, 0) >= self._size(name):
                    os.unlink(os.path.join(self._folder, name))
        for writer in batch.dead_writers:
            with suppress(FileNotFoundError):
                os.unlink(lock_path(self._folder, writer))

    def _files(self) -> dict[str, list[str]]:
        files = defaultdict(list)
        with suppress(FileNotFoundError):
            for name in sorted(os.listdir(self._folder)):
                if name.endswith(".jsonl"):
                    files[writer_of(name)].append(name)
        return files

    def _size(self, name: str) -> int:
        return os.path.getsize(os.path.join(self._folder, name))

    def _lives(self, writer: str) -> bool:
        try:
            with open(lock_path(self._folder, writer), "rb") as lock:
                return not take_lock(lock.fileno(), shared=True, wait=False)
        except FileNotFoundError:
            return False

    def _read_file(self, name: str, batch: Batch, max_bytes: int) -> int:
        writer = writer_of(name)
        with open(os.path.join(self._folder, name), "rb") as file:
            header = self._read_header(file)
            if header is None:
                return 0
            start = max(batch.cursors[name], file.tell())
            file.seek(start)
            data = file.read(max_bytes) + file.readline()
        # A last line without its newline is still being written, or was torn by a crash.
        whole = data.rfind(b"\n") + 1
        batch.cursors[name] = start + whole
        for line in data[:whole].splitlines():
            try:
                record = _decode(line)
            except (ValueError, RecursionError):
                batch.damaged += bool(line)
                continue
            if isinstance(record, Loss):
                batch.lost += record.records
                continue
            if not isinstance(record, Score) and not record.origin:
                record.resource, record.origin = header.resource, header.origin
                record.scope = record.scope or header.scope
                if isinstance(record, Span) and record.end_ns is None:
                    record.writer = writer
            batch.records.append(record)
        return whole

    def _read_header(self, file: BinaryIO) -> Header | None:
        line = file.readline()
        if not line.endswith(b"\n"):
            return None
        try:
            header = msgspec.json.decode(line, type=Header)
        except msgspec.DecodeError:
            return Header(VERSION, {}, "", "sdk")  # the records are still worth having
        if header.version > VERSION:
            raise SpanbookError(f"{file.name} was written by a newer Spanbook; upgrade to read it")
        return header
