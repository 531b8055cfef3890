"""One `write` call per record and no buffer, so a killed process has lost nothing."""

import os
from _thread import RLock
from collections.abc import Callable
from contextlib import suppress
from os import write
from weakref import WeakSet

import msgspec

from spanbook.files import APPEND, make_folder, open_private, take_lock
from spanbook.journal.format import Access, Header, Loss, file_name, journal_folder, lock_path, outbox_folder
from spanbook.model.records import Record

# A folded file is deleted once its writer has moved on, so this bounds what a long-lived process leaves behind.
ROTATE_BYTES = 16 * 1024 * 1024

_encode_lines = msgspec.json.Encoder().encode_lines
_writers: "WeakSet[JournalWriter]" = WeakSet()


def close_inherited() -> None:
    """For a forked child, which would otherwise keep its dead parent's locks alive."""
    for writer in list(_writers):
        writer.close()


class JournalWriter:
    """Safe to share between threads. It creates no file until the first record, and counts what it cannot write.

    With a destination, each file gets a second name in that outbox. The fold and the delivery each remove their own
    name, so the file goes once both have passed it.
    """

    def __init__(self, home: str, header: Header, on_drop: Callable[[OSError], None], destination: str = "") -> None:
        self.dropped = 0
        self.name = os.urandom(8).hex() + (destination and f"-{destination}")
        self.rotate_bytes = ROTATE_BYTES
        self._outbox = destination and outbox_folder(home, destination)
        self._on_drop = on_drop
        self._folder = journal_folder(home)
        self._header = _encode_lines((header,))
        self._number = 0
        self._lock_descriptor = -1
        self._descriptor = -1
        # Zero or less sends the next record down the slow path, which opens, rotates or recovers.
        self._room = 0
        self._unreported = 0
        self._closed = False
        self._mutex = RLock()
        _writers.add(self)

    def __del__(self) -> None:
        with suppress(Exception):  # at exit, this module's names may be gone already
            self.close()

    def append(self, record: Record | Loss | Access) -> None:
        line = _encode_lines((record,))
        size = len(line)
        try:
            if self._room <= 0 and not self._make_room():
                return
            self._room -= size
            if write(self._descriptor, line) < size:
                raise OSError(f"a write to {self._folder} was cut short; the disk may be full")
        except OSError as error:
            with self._mutex:
                self.dropped += 1
                self._unreported += 1
                self._room = 0
            self._on_drop(error)

    def sync(self) -> None:
        if self._descriptor >= 0:
            os.fsync(self._descriptor)

    def close(self) -> None:
        """Stop for good. In a forked child this leaves the parent's lock in place."""
        self._closed = True
        self._room = 0
        self._mutex = RLock()  # a fork may have caught another thread holding the old one
        descriptors = (self._descriptor, self._lock_descriptor)
        self._descriptor = self._lock_descriptor = -1
        for descriptor in descriptors:
            if descriptor >= 0:
                os.close(descriptor)

    def _make_room(self) -> bool:
        with self._mutex:
            if self._closed:
                return False
            if self._room > 0:
                return True
            status = os.fstat(self._descriptor) if self._descriptor >= 0 else None
            size = status.st_size if status and status.st_nlink else self.rotate_bytes
            if size >= self.rotate_bytes:
                self._start_file()
                size = 0
            if self._unreported:
                # The first newline ends the line that the failed write may have left torn.
                self._write_whole(self._descriptor, b"\n" + _encode_lines((Loss(self._unreported),)))
                self._unreported = 0
            self._room = self.rotate_bytes - size
            return True

    def _start_file(self) -> None:
        make_folder(self._folder)
        self._hold_lock()
        path = os.path.join(self._folder, file_name(self.name, self._number + 1))
        descriptor = open_private(path, APPEND | os.O_TRUNC)
        try:
            self._write_whole(descriptor, self._header)
            if self._outbox:
                make_folder(self._outbox)
                os.link(path, os.path.join(self._outbox, os.path.basename(path)))
        except OSError:
            os.close(descriptor)
            raise
        self._number += 1
        if self._descriptor < 0:
            self._descriptor = descriptor
        else:
            # The number stays valid throughout, so other threads need no lock to write.
            os.dup2(descriptor, self._descriptor, inheritable=False)
            os.close(descriptor)

    def _hold_lock(self) -> None:
        """Taken before the first file exists, so a file whose lock is free has a dead writer."""
        while self._lock_descriptor < 0 or not os.fstat(self._lock_descriptor).st_nlink:
            descriptor = open_private(lock_path(self._folder, self.name), os.O_RDONLY | os.O_CREAT)
            previous, self._lock_descriptor = self._lock_descriptor, descriptor
            if previous >= 0:
                os.close(previous)
            take_lock(descriptor)

    def _write_whole(self, descriptor: int, data: bytes) -> None:
        if write(descriptor, data) < len(data):
            raise OSError(f"a write to {self._folder} was cut short; the disk may be full")
