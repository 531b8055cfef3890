"""A journal that reaches the disk before it answers. Appends that arrive during one sync share the next."""

import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import BinaryIO

from spanbook.files import locked, make_folder, open_private, sync, sync_descriptor
from spanbook.journal.format import Header, collector_name, file_name, header_line, journal_folder, lock_path


class SyncedJournal:
    """The collector's journal: short-lived writers of one file each, since ingest deletes an ended writer's files."""

    def __init__(self, home: str, header: Header, store_tag: str) -> None:
        self._store_tag = store_tag
        self._home = home
        self._header = header_line(header)
        self._waiting: deque[tuple[Sequence[bytes], Future[None]]] = deque()
        self._thread = ThreadPoolExecutor(1, "journal")
        self._held = ExitStack()
        self._file: BinaryIO | None = None

    def append(self, lines: Sequence[bytes]) -> Future[None]:
        """Queue lines. The future is done once they are on the disk; after an OSError, any part may be."""
        future: Future[None] = Future()
        # From here on it cannot be cancelled, so the thread can always answer it.
        future.set_running_or_notify_cancel()
        self._waiting.append((lines, future))
        self._thread.submit(self._write_waiting)
        return future

    def seal(self) -> Future[None]:
        """End the writer that holds everything appended so far."""
        return self._thread.submit(self._end_writer)

    def close(self) -> None:
        self.seal()
        self._thread.shutdown()

    def _write_waiting(self) -> None:
        group = [self._waiting.popleft() for _ in range(len(self._waiting))]
        if not group:
            return
        try:
            file = self._file or self._start_writer()
            for lines, _ in group:
                file.writelines(lines)
            file.flush()
            sync_descriptor(file.fileno())
        except Exception as error:
            # The file may end in a torn line, and a second sync would not report what the first one lost.
            self._end_writer()
            for _, future in group:
                future.set_exception(error)
        else:
            for _, future in group:
                future.set_result(None)

    def _start_writer(self) -> BinaryIO:
        folder, name = journal_folder(self._home), collector_name(self._store_tag)
        make_folder(folder)
        self._held.enter_context(locked(lock_path(folder, name)))
        path = os.path.join(folder, file_name(name, 1))
        file = self._file = self._held.enter_context(open(path, "ab", opener=open_private))  # noqa: SIM115
        file.write(self._header)
        sync(folder)
        sync(self._home)
        return file

    def _end_writer(self) -> None:
        self._file = None
        with suppress(OSError):  # only what was never acknowledged can be left to flush
            self._held.close()
