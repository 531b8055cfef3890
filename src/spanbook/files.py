"""Files that only their owner can read, and locks that die with their process."""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

T = TypeVar("T")

_BINARY = getattr(os, "O_BINARY", 0)
APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND
# The disk is full or read-only, or the files are.
CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EPERM)
# On Windows, how long to wait for another process, such as a reader or a virus scanner, to close a file.
_IN_USE_SECONDS = 5
_SHARING_VIOLATION = 32
_COPY_BYTES = 1024 * 1024


def make_folder(path: str | os.PathLike[str]) -> None:
    """Create a private folder. Unlike `os.makedirs`, its missing parents are private too."""
    if not os.path.isdir(path):
        make_folder(os.path.dirname(os.path.abspath(path)))
        os.makedirs(path, 0o700, exist_ok=True)


def open_private(path: str | os.PathLike[str], flags: int) -> int:
    """Open a descriptor. Also serves as the `opener` of the built-in `open`."""
    return os.open(path, flags | _BINARY, 0o600)


def sync(path: str | os.PathLike[str]) -> None:
    """Force a file, or the list of a folder's files, to the disk."""
    if sys.platform == "win32" and os.path.isdir(path):
        return
    descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
    try:
        sync_descriptor(descriptor)
    finally:
        os.close(descriptor)


def sync_descriptor(descriptor: int) -> None:
    """Force an open file to the disk. On macOS, `fsync` alone leaves it in the drive's cache."""
    if sys.platform == "darwin":
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            # Some file systems, such as network shares, lack it.
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(descriptor)


def when_not_in_use(action: Callable[[], T]) -> T:
    """Do something to a file. Windows refuses to replace one that is open, and to open one that is being replaced."""
    if sys.platform == "win32":
        for _ in range(_IN_USE_SECONDS * 100):
            with suppress(PermissionError):
                return action()
            time.sleep(0.01)
    return action()


def remove_file(path: str) -> bool:
    """Delete a file, which may be absent. False means that it stays, because it is open and this is Windows."""
    try:
        os.unlink(path)
    except FileNotFoundError:
        pass
    except PermissionError as error:
        if getattr(error, "winerror", None) != _SHARING_VIOLATION:
            raise
        return False
    return True


def replace_file(path: str, data: bytes, *, synced: bool = True) -> None:
    """Replace a file atomically and, if `synced`, durably. Only one process may write it at a time."""
    with open(f"{path}.new", "wb", opener=open_private) as file:
        file.write(data)
        if synced:
            file.flush()
            sync_descriptor(file.fileno())
    when_not_in_use(lambda: os.replace(f"{path}.new", path))


def copy_file(path: str, target: str) -> None:
    """Copy a file, which may be absent, to a private one on the disk. Of one that grows, take what it has now."""
    try:
        source = when_not_in_use(lambda: open(path, "rb"))  # noqa: SIM115
    except FileNotFoundError:
        return
    with source, open(target, "wb", opener=open_private) as copy:
        status = os.fstat(source.fileno())
        while chunk := source.read(min(_COPY_BYTES, status.st_size - copy.tell())):
            copy.write(chunk)
        copy.flush()
        sync_descriptor(copy.fileno())
    # Retention goes by the age of content that waits.
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


if sys.platform == "win32":
    import ctypes
    import msvcrt
    import struct

    def take_lock(descriptor: int, *, shared: bool = False, wait: bool = True) -> bool:
        flags = (0 if shared else 2) | (0 if wait else 1)
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor))
        # A locked byte can be neither read nor written, so it is one at 4 GiB, far past the file's end.
        overlapped = ctypes.create_string_buffer(struct.pack("PPIIP", 0, 0, 0, 1, 0))
        return bool(ctypes.windll.kernel32.LockFileEx(handle, flags, 0, 1, 0, overlapped))

else:
    import fcntl

    def take_lock(descriptor: int, *, shared: bool = False, wait: bool = True) -> bool:
        """Lock a file until the descriptor is closed. False means that someone else holds it."""
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            return False
        return True


def is_locked(path: str) -> bool:
    """Whether anyone holds an exclusive lock on a file, which may be absent."""
    try:
        with when_not_in_use(lambda: open(path, "rb")) as file:
            return not take_lock(file.fileno(), shared=True, wait=False)
    except FileNotFoundError:
        return False


@contextmanager
def locked(path: str | os.PathLike[str], *, shared: bool = False, wait: bool = True) -> Iterator[bool]:
    """Hold a lock for the length of a block, and yield whether it was taken."""
    descriptor = open_private(path, os.O_RDONLY | os.O_CREAT)
    try:
        yield take_lock(descriptor, shared=shared, wait=wait)
    finally:
        os.close(descriptor)


@contextmanager
def locked_if_possible(path: str | os.PathLike[str], *, shared: bool = False) -> Iterator[None]:
    """Hold a reader's lock, or go on without it if its file cannot be made: then nobody is writing either."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(path, shared=shared))
        except OSError as error:
            if error.errno not in CANNOT_WRITE:
                raise
        yield
