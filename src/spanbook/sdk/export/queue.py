"""One writer's journal files, read as a queue."""

from collections import deque

from spanbook.descriptors import HeldLock
from spanbook.files import CANNOT_WRITE
from spanbook.journal.outbox import Cursor, Outbox
from spanbook.journal.reader import Batch, Cursors, closed
from spanbook.model.records import Span
from spanbook.sdk.export.sender import ExportBatch, export_batches
from spanbook.sdk.export.span_buffer import SpanBuffer

# How much of the journal goes into one request. This bounds the delivery's memory.
BATCH_BYTES = 512 * 1024


class Queue:
    """Reads a writer's files in batches. The cursor is saved only after sending, so a killed process resends."""

    def __init__(self, outbox: Outbox, writer: str, claim: HeldLock, head_sample: float) -> None:
        self.writer = writer
        self.batches: deque[ExportBatch] = deque()
        # Whether the writer is dead and all that it wrote has been read.
        self.is_exhausted = False
        self._outbox = outbox
        self._claim = claim
        self._is_saved = True
        self._saved = outbox.cursor(writer)
        self._offsets = dict(self._saved.offsets)
        self.buffer = SpanBuffer(head_sample, self._saved.last_heard_ns)

    def resume(self) -> None:
        """Load the spans that the last exporter was holding back."""
        for name, span_ids in sorted(self._saved.held.items()):
            batch, wanted, end = Batch(cursors={name: 0}), set(span_ids), self._offsets.get(name, 0)
            latest: dict[str, Span] = {}
            # A read goes on to the end of a line. The first takes only one, since the header adds to it.
            size = 0
            while size >= 0 and self._outbox.read_file(name, batch, size):
                latest |= {r.span_id: r for r in batch.records if isinstance(r, Span) and r.span_id in wanted}
                batch.records.clear()
                size = min(end - batch.cursors[name] - 1, BATCH_BYTES)
            self.buffer.add(latest.values(), name)

    def load(self, goal: Cursors, *, hurry: bool) -> bool:
        """Turn the next records into batches. Returns whether there may be more before the goal."""
        # Death is established before the files are listed: only then is what they hold final.
        is_dead = not self._outbox.lives(self.writer)
        wanted = (name for name in self.files() if is_dead or self._offsets.get(name, 0) < goal.get(name, 0))
        has_read = any(map(self._read, wanted))
        if is_dead and not has_read:
            self.buffer.abandon_open_spans()
            self.is_exhausted = True
        self.batches += export_batches(*self.buffer.take_ready(hurry=(hurry or is_dead) and not has_read))
        return has_read

    def commit(self) -> None:
        """Save the cursor, and remove the files that it has passed. There must be no batches."""
        if self.is_exhausted:
            self._outbox.remove_writer(self.writer, self._claim)
            return
        names = self.files()
        self._offsets = {name: self._offsets[name] for name in names if name in self._offsets}
        cursor = Cursor(dict(self._offsets), self.buffer.held(), self.buffer.last_heard_ns)
        if cursor != self._saved:
            try:
                self._outbox.save(self.writer, cursor)
                self._saved = cursor
            except OSError as error:
                # On a full disk, sending goes on. Only another process would send these records again.
                if error.errno not in CANNOT_WRITE:
                    raise
        self._is_saved = cursor == self._saved
        for name in closed(names):
            if cursor.has_passed(name, self._outbox.size(name)):
                self._outbox.remove(name)

    def drop(self, name: str) -> int:
        """Give up a file, and return how many spans and logs are lost by that."""
        dropped = 0
        # It is read all the same, to learn which spans began and ended in it.
        while self._read(name):
            spans, logs = self.buffer.take_ready(hurry=False)
            dropped += len(spans) + len(logs)
        self._outbox.remove(name)
        if not self.files():  # only a dead writer loses its last file
            dropped += sum(map(len, self.buffer.held().values()))
            self.buffer = SpanBuffer(1, 0)
            self._outbox.remove_writer(self.writer, self._claim)
        return dropped

    def files(self) -> list[str]:
        return self._outbox.files()[self.writer]

    def finish_if_unsaved(self) -> bool:
        """Send the rest at exit if a full disk has no room for the cursor, or another process would resend it all.

        So the open spans are given up now, and the files removed. Returns whether that has made batches.
        """
        if self._is_saved or self.batches or any(map(self._read, self.files())):
            return False
        self.buffer.abandon_open_spans()
        self.batches += export_batches(*self.buffer.take_ready(hurry=True))
        for name in self.files():
            self._outbox.remove(name)
        return bool(self.batches)

    def release(self) -> None:
        """Give up the claim on the writer's files. In a forked child this leaves the parent's claim in place."""
        self._claim.close()

    def _read(self, name: str) -> bool:
        batch = Batch(cursors={name: self._offsets.get(name, 0)})
        if self._outbox.size(name) <= batch.cursors[name]:
            return False
        size = self._outbox.read_file(name, batch, BATCH_BYTES)
        self._offsets |= batch.cursors
        self.buffer.add(batch.records, name)
        return size > 0
