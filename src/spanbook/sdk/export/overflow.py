"""Records that the store could not take, because it is full or read-only. They wait in memory to be delivered."""

from collections import deque

from spanbook.journal.format import Header
from spanbook.journal.reader import Batch, read_lines
from spanbook.model.records import Span
from spanbook.sdk.export.queue import BATCH_BYTES
from spanbook.sdk.export.sender import ExportBatch, export_batches
from spanbook.sdk.export.span_buffer import SpanBuffer

# Some 80,000 records. It is the program's memory, so it is far less than the disk's cap.
MAX_BYTES = 32 * 1024 * 1024


class Overflow:
    """A queue of journal lines in memory. The program's threads add, and the delivery thread does the rest."""

    def __init__(self, header: Header, writer: str, head_sample: float, cap: int) -> None:
        self.batches: deque[ExportBatch] = deque()
        self.lines: deque[bytes] = deque()
        self._header = header
        self._writer = writer
        self._cap = min(cap, MAX_BYTES)
        self._added_bytes = self._taken_bytes = 0
        self._is_loading = False
        self._buffer = SpanBuffer(head_sample, 0)

    def add(self, line: bytes) -> bool:
        """Queue a line. False if there is no room."""
        if self._added_bytes - self._taken_bytes + len(line) > self._cap:
            return False
        self._added_bytes += len(line)
        self.lines.append(line)
        return True

    def load(self, most: int, on_disk: SpanBuffer | None, *, hurry: bool) -> int:
        """Turn up to so many lines into batches, and return how many that were.

        `on_disk` has the spans that began while the store still had room. It must not wait for an end that is here.
        """
        lines: list[bytes] = []
        size, self._is_loading = 0, True
        while len(lines) < most and size < BATCH_BYTES:
            lines.append(self.lines.popleft())
            size += len(lines[-1])
        self._taken_bytes += size
        batch = Batch()
        read_lines(lines, self._header, self._writer, batch)
        if on_disk is not None:
            on_disk.forget(each.span_id for each in batch.records if isinstance(each, Span) and each.end_ns is not None)
        self._buffer.add(batch.records, "")
        self.batches += export_batches(*self._buffer.take_ready(hurry=hurry and len(lines) == most))
        self._is_loading = False
        return len(lines)

    @property
    def was_used(self) -> bool:
        return self._added_bytes > 0

    def has_full_batch(self) -> bool:
        return self._added_bytes - self._taken_bytes >= BATCH_BYTES

    def is_empty(self) -> bool:
        return not (self.lines or self._is_loading or self.batches)
