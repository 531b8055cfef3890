"""Descriptors that stay open inside the traced program, which may close any of them and reuse its number."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache, wraps
from typing import Any

from spanbook.files import open_private, take_lock

# Far above the numbers that a program is given next, and below 1024, the usual limit.
_HIGH_NUMBER = 768


def moved_high(number: int) -> int:
    """Move a descriptor to a number that the program is unlikely to be given, should it close this one."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):  # none is free up there
            lowest = min(_HIGH_NUMBER, abs(os.sysconf("SC_OPEN_MAX")) * 3 // 4)
            low, number = number, fcntl.fcntl(number, fcntl.F_DUPFD_CLOEXEC, lowest)
            os.close(low)
    return number


@cache
def pause_on_closerange(pause: Callable[[], AbstractContextManager[object]]) -> None:
    """Make `os.closerange` run inside `pause()`, which holds back a thread of ours that opens files for a moment.

    Such a file has the lowest free number, which is the very one that the program would be given next.
    """
    closerange = os.closerange

    @wraps(closerange)
    def closerange_in_pause(low: int, high: int, /) -> None:
        with pause():
            closerange(low, high)

    os.closerange = closerange_in_pause


class OwnedFile:
    """An open file that is used and closed only while its descriptor is still ours.

    It is recognised by its position, which is set to a random mark and never moves. Asking for that takes a quarter
    of the time of `fstat`, and is not fooled by a new file that was given a deleted one's inode.
    """

    def __init__(self, path: str, flags: int) -> None:
        self.path = path
        self.number = moved_high(open_private(path, flags))
        # Between 2 and 4 GiB, which every file system allows.
        self.mark = 2**31 + int.from_bytes(os.urandom(4)) % (2**31 - 1)
        try:
            os.lseek(self.number, self.mark, os.SEEK_SET)
        except OSError:
            os.close(self.number)
            raise

    def is_ours(self) -> bool:
        try:
            return os.lseek(self.number, 0, os.SEEK_CUR) == self.mark
        except OSError:
            return False

    def status(self) -> os.stat_result | None:
        """The file's `fstat`, or None once the descriptor has been taken from us or the file deleted."""
        status = os.fstat(self.number) if self.is_ours() else None
        return status if status and status.st_nlink else None

    def replace(self, old: "OwnedFile") -> None:
        """Close another file by taking over its number, which so stays valid for a thread that is about to write."""
        if old.is_ours():
            spare, self.number = self.number, os.dup2(self.number, old.number, inheritable=False)
            os.close(spare)

    def close(self) -> None:
        is_ours, number, self.number = self.is_ours(), self.number, -1
        if is_ours:
            os.close(number)


if sys.platform == "linux":
    # With O_APPEND, Linux writes at the end whatever the offset, and leaves the position at its mark.
    AppendedFile = OwnedFile
    append_to = os.pwrite

else:

    class AppendedFile(OwnedFile):
        """A file that is recognised by its inode, since outside Linux an append moves the position."""

        def __init__(self, path: str, flags: int) -> None:
            super().__init__(path, flags)
            self._opened = os.fstat(self.number)

        def is_ours(self) -> bool:
            try:
                return os.path.samestat(os.fstat(self.number), self._opened)
            except OSError:
                return False

    def append_to(number: int, data: bytes, offset: int, /) -> int:
        return os.write(number, data)


class HeldLock:
    """An exclusive lock on a file, held until it is closed or the process ends.

    On Linux it outlasts its descriptor: the file is also mapped, and a mapping keeps the lock.
    """

    def __init__(self, file: OwnedFile) -> None:
        self._file = file
        self._address = _map(file.number)

    @classmethod
    def take(cls, path: str, *, wait: bool) -> "HeldLock | None":
        """Take the lock. None if someone else holds it, or has just deleted the file."""
        file, lock = OwnedFile(path, os.O_RDONLY | os.O_CREAT), None
        try:
            if take_lock(file.number, wait=wait) and file.status() is not None:
                lock = cls(file)
        finally:
            if lock is None:
                file.close()
        return lock

    def close(self) -> None:
        """Release the lock. In a forked child this leaves the parent's lock in place."""
        address, self._address = self._address, None
        if address is not None:
            _libc().munmap(address, 1)
        self._file.close()


def _map(number: int) -> int | None:
    """Map the file, to keep its lock. The mmap module would keep a descriptor of its own and close it unchecked."""
    if sys.platform == "linux":
        with suppress(ImportError, OSError, AttributeError):
            no_access, private = 0, 2
            address: int = _libc().mmap(None, 1, no_access, private, number, 0)
            return None if address == -1 else address
    return None


@cache
def _libc() -> Any:
    from ctypes import CDLL, c_int, c_long, c_size_t, c_ssize_t, c_void_p

    libc = CDLL(None)
    libc.mmap.argtypes, libc.mmap.restype = (c_void_p, c_size_t, c_int, c_int, c_int, c_long), c_ssize_t
    libc.munmap.argtypes = (c_ssize_t, c_size_t)
    return libc
