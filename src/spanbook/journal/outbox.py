"""The journal files that wait for one destination, and how far each writer's have been delivered."""

import os
import sys
from contextlib import closing, suppress

import msgspec

from spanbook.descriptors import HeldLock
from spanbook.files import CANNOT_WRITE, replace_file
from spanbook.journal.format import Header, checked_json, lock_path, outbox_folder, writer_of
from spanbook.journal.reader import Batch, Cursors, Journal


class Cursor(msgspec.Struct):
    """How far one writer's files have been delivered."""

    offsets: dict[str, int] = {}
    # By file, the ids of the spans before the offset that are still to be sent, such as open ones.
    held: dict[str, list[str]] = {}
    # The latest time among the spans before the offsets.
    last_heard_ns: int = 0

    def has_passed(self, name: str, size: int) -> bool:
        return self.offsets.get(name, 0) >= size and name not in self.held


class Outbox(Journal):
    def __init__(self, home: str, destination: str) -> None:
        super().__init__(home, outbox_folder(home, destination))

    def claim(self, writer: str) -> HeldLock | None:
        """Take the lock for delivering a writer's files. None if it is held, or the cursor could not be saved."""
        try:
            if os.access(self.folder, os.W_OK):
                return HeldLock.take(lock_path(self.folder, writer), wait=False)
        except OSError as error:
            if error.errno not in CANNOT_WRITE:
                raise
        return None

    def cursor(self, writer: str) -> Cursor:
        try:
            with open(self._cursor_path(writer), "rb") as file:
                return msgspec.json.decode(file.read(), type=Cursor)
        except (FileNotFoundError, msgspec.DecodeError):
            return Cursor()  # sending again is better than losing

    def save(self, writer: str, cursor: Cursor) -> None:
        replace_file(self._cursor_path(writer), msgspec.json.encode(cursor), synced=False)

    def remove_writer(self, writer: str, claim: HeldLock) -> None:
        """Delete the files, cursor and claim of a dead writer. The cursor stays for as long as a file does."""
        path = self._cursor_path(writer)
        if not all(map(self.remove, (*self.files()[writer], path, f"{path}.new"))):
            return
        if sys.platform == "win32":
            claim.close()  # an open file cannot be deleted there, which also protects the next claim
        self.remove(lock_path(self.folder, writer))
        # Ingest would not remove the lock of a writer that has files only here.
        self.remove(lock_path(self._locks, writer))

    def has_passed(self, writer: str, goal: Cursors) -> bool:
        """Whether a writer's files are delivered up to the goal."""
        offsets = self.cursor(writer).offsets
        sizes = {name: size for name, size in goal.items() if writer_of(name) == writer}
        return all(offsets.get(name, 0) >= min(size, self.size(name)) for name, size in sizes.items())

    def sweep(self, abandoned_before_ns: int) -> None:
        """Remove dead writers' files that are delivered, or were last written before a time."""
        for writer, names in self.files().items():
            if self.lives(writer) or (claim := self.claim(writer)) is None:
                continue
            with suppress(FileNotFoundError), closing(claim):
                cursor = self.cursor(writer)
                is_old = os.stat(os.path.join(self.folder, names[-1])).st_mtime_ns < abandoned_before_ns
                if is_old or all(cursor.has_passed(name, self.size(name)) for name in names):
                    self.remove_writer(writer, claim)

    def _read_lines(self, lines: list[bytes], header: Header, writer: str, batch: Batch) -> None:
        """Leave out an open span's line if its end follows. Only that is delivered, and decoding both is costly."""
        ended, wanted = set(), []
        for line in reversed(lines):
            type_and_ids = line.partition(b',"parent_id":')[0].lstrip(b"0123456789")
            if line.rfind(b'"end_ns":') > 0 and type_and_ids.startswith(b'{"type":"span"') and checked_json(line):
                ended.add(type_and_ids)
            elif type_and_ids in ended:
                continue
            wanted.append(line)
        super()._read_lines(wanted[::-1], header, writer, batch)

    def _cursor_path(self, writer: str) -> str:
        return os.path.join(self.folder, f"{writer}.sent")


def outboxes(home: str) -> list[Outbox]:
    folder = outbox_folder(home)
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return [Outbox(home, name) for name in names if os.path.isdir(os.path.join(folder, name))]
