"""Append records with one `write` call each and no buffer, so that a killed process has lost nothing."""

import os
from _thread import RLock
from collections.abc import Callable
from contextlib import suppress
from os import lseek
from weakref import WeakSet
from zlib import crc32

import msgspec

from spanbook.descriptors import AppendedFile, HeldLock, append_to
from spanbook.files import APPEND, is_locked, make_folder, sync
from spanbook.journal.format import (
    Entry,
    Header,
    Loss,
    encode,
    entry_lines,
    file_name,
    header_line,
    journal_folder,
    lock_path,
    outbox_folder,
)
from spanbook.model.records import Span

# An ingested file is deleted once its writer has moved on, so this bounds what a long-lived process leaves behind.
ROTATE_BYTES = 16 * 1024 * 1024

_encode_lines = msgspec.json.Encoder().encode_lines
_writers: "WeakSet[JournalWriter]" = WeakSet()


def close_inherited() -> None:
    """Close the writers that a forked child inherited, which would keep its dead parent's locks alive."""
    for writer in list(_writers):
        writer.leave_parent()


class JournalWriter:
    """Appends records from any thread. It creates no file until the first, and counts what it cannot write.

    With a destination, each file gets a second name in that outbox. Ingest and delivery each remove their own
    name, so the file goes once both have passed it. Unless it `is_ingested`, a file is only in the outbox.
    """

    def __init__(
        self,
        home: str,
        header: Header,
        on_drop: Callable[[OSError], None],
        destination: str = "",
        *,
        is_ingested: bool = True,
    ) -> None:
        self.dropped = 0
        self.name = os.urandom(8).hex() + (f"-{destination}" if destination else "")
        self.rotate_bytes = ROTATE_BYTES
        # Is offered each line that cannot be written, and says whether it has taken it.
        self.divert: Callable[[bytes, OSError], bool] | None = None
        # While it is set, it is called before each record.
        self.before_append: Callable[[], None] | None = None
        self._outbox = outbox_folder(home, destination) if destination else ""
        self._on_drop = on_drop
        self._folder = journal_folder(home)
        self._files_folder = self._folder if is_ingested else self._outbox
        self._header = header_line(header)
        self._number = 0
        self._lock: HeldLock | None = None
        self._file: AppendedFile | None = None
        # Zero or less sends the next record down the slow path, which opens, rotates or recovers.
        self._room = 0
        self._unreported = 0
        self._diverted = 0
        self._closed = False
        # While the slow path runs, what a signal handler or a finaliser records on the same thread.
        self._deferred: list[Entry] | None = None
        self._mutex = RLock()
        _writers.add(self)

    def __del__(self) -> None:
        with suppress(Exception):  # at exit, this module's names may be gone already
            self.close()

    def append(self, record: Entry) -> None:
        # `entry_lines` and the start of `is_ours` are spelt out, since a call is a measurable share of a span.
        line = _encode_lines((record,))
        line = encode(crc32(line)) + line
        file = self._file
        try:
            if file is not None and self._room > 0 and (lseek(file.number, 0, 1) == file.mark or file.is_ours()):
                size = append_to(file.number, line, 0)
                self._room -= size
                if size < len(line):
                    self._fail(line, self._cut_short())
                return
        except OSError:
            pass  # nothing was written: the descriptor is gone, or the disk is full
        self._append_slowly(record)

    def sync(self) -> None:
        """Flush the file to the disk by its name, which holds whatever has become of its descriptor."""
        if (file := self._file) is not None:
            with suppress(FileNotFoundError):
                sync(file.path)

    def has_written(self) -> bool:
        return self._number > 0

    def lives(self) -> bool:
        """Whether the process that made this writer still holds its lock. In doubt, it does."""
        try:
            return is_locked(lock_path(self._folder, self.name))
        except OSError:  # as after the process has given up its rights
            return True

    def close(self) -> None:
        """Stop for good."""
        with self._mutex:
            self._closed, self._room = True, 0
            file, lock, self._file, self._lock = self._file, self._lock, None, None
        for each in (file, lock):
            if each is not None:
                each.close()

    def leave_parent(self) -> None:
        """Close a forked child's copy. The parent's lock stays in place."""
        self._deferred = None
        self._mutex = RLock()  # the fork may have caught another thread holding the old one
        self.close()

    def _append_slowly(self, record: Entry) -> None:
        if (before := self.before_append) is not None:
            before()
        with self._mutex:
            if self._deferred is not None:
                self._deferred.append(record)
                return
            deferred = self._deferred = []
            try:
                failure = None if self._closed else self._write_to_ready_file(record)
            finally:
                self._deferred = None
        if failure is not None:
            self._fail(entry_lines((record,)), failure)
        for each in deferred:
            self.append(each)

    def _write_to_ready_file(self, record: Entry) -> OSError | None:
        try:
            dropped, file = self.dropped, self._ready_file()
            # A run counts what was dropped before it ends, which is too early for what has only now come to light.
            if isinstance(record, Span) and record.kind == "run" and record.end_ns is not None:
                record.dropped += self.dropped - dropped
            line = entry_lines((record,))
            self._room -= len(line)
            self._write_whole(file, line)
        except OSError as error:
            return error.with_traceback(None)
        return None

    def _ready_file(self) -> AppendedFile:
        """Return the file to append to. It is opened, reopened or rotated as needed, and told of any lost records."""
        file = self._file
        if file is not None and not file.is_ours():
            file = self._reopen(file)
        status = file and file.status()
        size = status.st_size if status else 0
        if file is None or status is None or size >= self.rotate_bytes:
            file, size = self._start_file(), 0
        if self._unreported:
            # The first newline ends the line that the failed write may have left torn.
            self._write_whole(file, b"\n" + entry_lines((Loss(self._unreported),)))
            # From here on the store has a gap, whatever became of the lines that were diverted.
            self.dropped += self._diverted
            self._unreported = self._diverted = 0
        self._room = 0 if self.before_append else self.rotate_bytes - size
        return file

    def _reopen(self, lost: AppendedFile) -> AppendedFile | None:
        """Open the file again after the program has closed its descriptor, or put a file of its own there."""
        self._hold_lock()
        with suppress(FileNotFoundError):
            self._file = AppendedFile(lost.path, APPEND & ~os.O_CREAT)
            return self._file
        return None

    def _start_file(self) -> AppendedFile:
        make_folder(self._folder)
        self._hold_lock()
        make_folder(self._files_folder)
        path = os.path.join(self._files_folder, file_name(self.name, self._number + 1))
        file = AppendedFile(path, APPEND | os.O_TRUNC)
        try:
            self._write_whole(file, self._header)
            if self._outbox and self._outbox != self._files_folder:
                make_folder(self._outbox)
                os.link(path, os.path.join(self._outbox, os.path.basename(path)))
        except OSError:
            file.close()
            raise
        self._number += 1
        if self._file is not None:
            file.replace(self._file)
        self._file = file
        return file

    def _hold_lock(self) -> None:
        """Take the writer's lock. That comes before the first file, so a file whose lock is free has a dead writer."""
        if self._lock is not None and not self.lives():
            self._lock.close()
            self._lock = None
        while self._lock is None:
            self._lock = HeldLock.take(lock_path(self._folder, self.name), wait=True)

    def _fail(self, line: bytes, error: OSError) -> None:
        """Divert a line that could not be written, or else count it as dropped."""
        is_diverted = self.divert is not None and self.divert(line, error)
        with self._mutex:
            self._unreported += 1
            if is_diverted:
                self._diverted += 1
            else:
                self.dropped += 1
            self._room = 0
        if not is_diverted:
            self._on_drop(error)

    def _write_whole(self, file: AppendedFile, data: bytes) -> None:
        if append_to(file.number, data, 0) < len(data):
            raise self._cut_short()

    def _cut_short(self) -> OSError:
        return OSError(f"a write to {self._folder} was cut short; the disk may be full")
