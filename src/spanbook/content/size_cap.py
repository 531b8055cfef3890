"""Caps the size of a home's recorded content. Each writing process enforces the cap by itself.

Writers share a tally: a file with one byte for each block of content. Appending to it needs no lock. It errs on the
high side, so near the limit the files are counted again.
"""

import os
from _thread import allocate_lock
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from math import ceil
from time import monotonic

from spanbook.files import APPEND, make_folder, open_private
from spanbook.model.activities import OUTSIDE_RUN
from spanbook.model.records import OWN_SCOPE, Log

# The event of the log that marks a run whose content is not all there.
NOT_KEPT = "spanbook.content_not_kept"
# Likewise, for a run whose content is whole in the program's store, but not on the server.
NOT_DELIVERED = "spanbook.content_not_delivered"
BLOCK_BYTES = 4096
MB = 1024 * 1024
# A writer adds up to this much to the tally ahead of its need.
DRAWN_BYTES = 16 * BLOCK_BYTES
# Content leaves this much of the disk to the journal and to everything else, or a twentieth of a small one.
_RESERVE_BYTES = 1024 * MB
_NEARLY = 0.9
_REMEMBERED_RUNS = 4096
# A count goes on by this many files with each write, so that a large store holds no call up.
_FILES_AT_A_TIME = 2000


class NoRoom(Exception):
    """Content was not written, because of the cap or a nearly full disk. The rest of the record is kept."""


class Refusals:
    """Makes the warning log that says content was not kept: one for each run, or activity outside a run."""

    def __init__(self, event: str = NOT_KEPT) -> None:
        self._event = event
        self._told: set[tuple[str, str]] = set()

    def __bool__(self) -> bool:
        return bool(self._told)

    def logs(self, run: str, why: str, time_ns: int, activity: str = "") -> list[Log]:
        if (run, activity) in self._told:
            return []
        if len(self._told) >= _REMEMBERED_RUNS:
            self._told.clear()
        self._told.add((run, activity))
        fields = {"why": why} | ({OUTSIDE_RUN: activity} if activity else {})
        return [Log(time_ns, "WARN", self._event, fields, trace_id=run, scope=OWN_SCOPE)]


class SizeCap:
    def __init__(self, folder: str, files: Callable[[], Iterator[os.DirEntry[str]]], limit_mb: float | None) -> None:
        """Track the size of a content folder. Without a limit, it only keeps the tally."""
        self._folder = folder
        self._tally = os.path.join(folder, "tally")
        self._files = files
        self._limit_mb = limit_mb
        # The bytes that this writer has added to the tally and not yet used, and those that it has used.
        self._drawn = self._taken = 0
        self._lock = allocate_lock()
        self._count: Iterator[None] | None = None
        self._next_count = 0.0

    def take(self, size: int) -> None:
        """Count this much as written, or raise NoRoom."""
        if size > self._drawn:
            if self._limit_mb is not None and (refusal := self._check(size, self._limit_mb)):
                raise NoRoom(refusal)
            make_folder(self._folder)
            blocks = ceil(max(size, min(self._taken, DRAWN_BYTES)) / BLOCK_BYTES)
            with open(open_private(self._tally, APPEND), "wb") as tally:
                tally.write(bytes(blocks))
            self._drawn += blocks * BLOCK_BYTES
        self._drawn -= size
        self._taken += size

    def recount(self) -> None:
        """Count the files again, after a deletion. Errors are ignored, so that a full disk cannot fail the deletion."""
        with suppress(OSError):
            for _ in self._counting():
                pass

    def _tallied(self) -> int:
        try:
            return os.path.getsize(self._tally) * BLOCK_BYTES
        except FileNotFoundError:
            return 0

    def _check(self, size: int, limit_mb: float) -> str | None:
        """Say why this much more may not be written, or return None."""
        make_folder(self._folder)
        # With no tally, there may be content from before there was one.
        if self._count is not None or not 0 < self._tallied() <= _NEARLY * limit_mb * MB - size:
            self._go_on_counting()
        return why_full(self._folder, self._tallied() + size, limit_mb)

    def _go_on_counting(self) -> None:
        if monotonic() >= self._next_count and self._lock.acquire(blocking=False):
            try:
                self._count = self._count or self._counting()
                next(self._count)
            except StopIteration:
                self._count = None
            finally:
                self._lock.release()

    def _counting(self) -> Iterator[None]:
        """Measure the files and set the tally to their size. It pauses, by yielding, after each batch of them."""
        files, before, size, spent = self._files(), self._tallied(), 0, 0.0
        while True:
            began = monotonic()
            part = list(islice(files, _FILES_AT_A_TIME))
            size += sum(size_on_disk(file.path) for file in part)
            spent += monotonic() - began
            if len(part) < _FILES_AT_A_TIME:
                break
            yield
        with open(open_private(self._tally, APPEND), "wb") as tally:
            tally.truncate((size + max(0, self._tallied() - before)) // BLOCK_BYTES)
        # Counting takes at most a hundredth of the program's time.
        self._next_count = monotonic() + 100 * spent


def size_on_disk(path: str) -> int:
    try:
        return ceil(os.path.getsize(path) / BLOCK_BYTES) * BLOCK_BYTES
    except OSError:
        return 0


def why_full(folder: str, size: int, limit_mb: float) -> str | None:
    """Why a content folder may not grow to this size, or None."""
    from shutil import disk_usage

    if size > limit_mb * MB:
        return f"recorded content reached the limit of {limit_mb:,g} MB that `content_mb` sets"
    disk = disk_usage(folder)
    return "the store's disk is nearly full" if disk.free < min(_RESERVE_BYTES, disk.total // 20) else None
