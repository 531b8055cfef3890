"""The thread that delivers this process's journal, and those that other processes have left."""

import _thread
import atexit
import os
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from spanbook.descriptors import pause_on_closerange
from spanbook.errors import safe_cause
from spanbook.journal.format import Header, Loss, writer_of
from spanbook.journal.outbox import Outbox
from spanbook.journal.reader import Cursors, Journal
from spanbook.journal.writer import JournalWriter
from spanbook.model.records import Log
from spanbook.sdk.export.closerange import no_file_open, opening_files, pause_delivery
from spanbook.sdk.export.content_delivery import ContentDelivery
from spanbook.sdk.export.destination import Destination
from spanbook.sdk.export.disk_cap import FILES_PER_CAP, trim
from spanbook.sdk.export.overflow import Overflow
from spanbook.sdk.export.queue import Queue
from spanbook.sdk.export.sender import ExportBatch, Sender, export_batches
from spanbook.sdk.export.unpatched import unpatched
from spanbook.sdk.stderr import warn
from spanbook.settings import Settings

TICK_SECONDS = 0.5
_FLUSH_TICK_SECONDS = 0.05
# A flush polls, since a sleep lets other greenlets run and a wait for the thread would not.
_POLL_SECONDS = 0.002
_TRIM_SECONDS = 2.0
# Each claim takes a descriptor from the program's allowance.
_MAX_QUEUES = 16

OnError = Callable[[OSError], None]

_exporters: "weakref.WeakSet[Exporter]" = weakref.WeakSet()


class Exporter:
    """Sends journals over OTLP in a thread. The program waits only in `flush` and `close`, and sees no fault."""

    def __init__(self, settings: Settings, destination: Destination) -> None:
        self.name = destination.name
        self.traces_target = destination.traces
        self._settings = settings
        self._cap = int(settings.queue_mb * 2**20)
        self._outbox = Outbox(settings.home, self.name)
        self._warned: set[str] = set()
        self._sender = Sender(destination, self._warn_once)
        self._content: ContentDelivery | None = None
        if settings.send_content and destination.traces:
            self._content = ContentDelivery(settings, self.name, destination.traces, self._warn_once)
        # The name of the journal that holds this process's content.
        self.content_writer = ""
        self._reset()
        _exporters.add(self)
        pause_on_closerange(pause_delivery)

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._queues: dict[str, Queue] = {}
        self._is_closed = False
        self._is_worth_waiting = True
        self._is_leaving = self._has_left_nothing = False
        self._overflow: Overflow | None = None
        self._mutex = _thread.RLock()
        # The thread sleeps on this lock. Releasing it wakes the thread.
        self._alarm = unpatched(_thread, "allocate_lock")()
        self._alarm.acquire()
        # Each flush takes a number. These are the latest taken, tried, completed and found undeliverable.
        self._asked: int = 0
        self._tried = 0
        self._served: int = 0
        self._failed: int = 0
        self._waiters: int = 0
        self._dropped_at_cap = 0
        self._trim_at = 0.0
        self._seen: set[str] = set()

    @property
    def dropped(self) -> int:
        return self._sender.dropped + self._dropped_at_cap + (self._content.sender.dropped if self._content else 0)

    @property
    def has_unsent_in_memory(self) -> bool:
        return self._overflow is not None and not self._overflow.is_empty()

    def open_journal(self, header: Header, on_drop: OnError, on_unstored: OnError) -> JournalWriter:
        """Start delivering a new journal. A forked child calls this again.

        `on_unstored` is told of each record that the store cannot take, and that waits in memory instead.
        """
        self.leave_parent()
        journal = JournalWriter(self._settings.home, header, on_drop, self.name)
        journal.rotate_bytes = min(journal.rotate_bytes, self._cap // FILES_PER_CAP)
        # Held weakly: once a later `init` has replaced the journal and its last span has ended, the thread ends.
        self._own, self._journal = journal.name, weakref.ref(journal)
        overflow = self._overflow = Overflow(header, journal.name, self._settings.head_sample, self._cap)

        def divert(line: bytes, error: OSError) -> bool:
            if is_kept := not self._is_closed and overflow.add(line):
                on_unstored(error)
                if overflow.has_full_batch():
                    self._wake()
            return is_kept

        journal.divert = divert
        try:
            unpatched(_thread, "start_new_thread")(self._work, ())
        except RuntimeError as error:
            self._is_closed = True
            warn(f"cannot deliver ({error}); records wait on disk")
        atexit.register(self.close)
        return journal

    def leave_parent(self) -> None:
        """In a forked child, let go of what belongs to the parent's thread. Elsewhere, do nothing."""
        if self._pid != os.getpid():
            for queue in self._queues.values():
                queue.release()
            atexit.unregister(self.close)
            self._sender.leave_parent()
            if self._content is not None:
                self._content.leave_parent()
            self._reset()

    def flush(self, timeout: float, *, keep_trying: bool = True) -> bool:
        """Wait for the delivery of all that has ended, and say whether that was dealt with in time."""
        with self._mutex:
            ticket = self._asked = self._asked + 1
            self._waiters += 1
        try:
            self._wake()
            deadline = time.monotonic() + timeout
            while not (self._is_closed or self._served >= ticket or (not keep_trying and self._failed >= ticket)):
                if time.monotonic() >= deadline:
                    break
                time.sleep(_POLL_SECONDS)
        finally:
            with self._mutex:
                self._waiters -= 1
        return self._served >= ticket

    def empty_memory(self) -> None:
        """Deliver now what the store could not take. After one failure, the program is not held up for that again."""
        if self.has_unsent_in_memory and self._is_worth_waiting:
            self._is_worth_waiting = self.flush(self._settings.exit_seconds, keep_trying=False)

    def close(self) -> bool:
        """Make one last, bounded attempt, and say if it succeeded. What is left on disk waits for the next start."""
        atexit.unregister(self.close)
        if self._is_closed:
            return self._has_left_nothing
        self._is_leaving = True
        try:
            self._has_left_nothing = self.flush(self._settings.exit_seconds, keep_trying=False)
        finally:
            self._is_closed = True
            self._wake()
        if self.has_unsent_in_memory:
            warn("records are lost: the store could not take them, and they were not delivered before the exit")
        return self._has_left_nothing

    def _wake(self) -> None:
        with suppress(RuntimeError):  # it has been woken already
            self._alarm.release()

    def _work(self) -> None:
        """The delivery thread: deliver a round at each tick or flush, until the exporter is closed."""
        # Not at once: a daemon closes its descriptors just after it has started or forked.
        self._alarm.acquire(timeout=TICK_SECONDS)
        while not self._is_closed:
            ticket, is_last = self._asked, self._journal() is None
            if ticket > self._tried:
                self._sender.skip_back_off()
                if self._content is not None:
                    self._content.sender.skip_back_off()
                self._trim_at = 0
            with opening_files:
                is_sent, is_served = self._take_round(hurry=ticket > self._served)
                if is_sent and self._content is not None:
                    is_sent, has_all = self._deliver_content(self._content, hurry=ticket > self._served)
                    is_served &= has_all
            self._tried = ticket
            if is_served:
                self._served = ticket
            if not is_sent:
                self._failed = ticket
            if is_last and not self.has_unsent_in_memory:
                self._is_closed = True
            elif not self._is_closed:
                self._alarm.acquire(timeout=_FLUSH_TICK_SECONDS if self._waiters and not is_served else TICK_SECONDS)
        for queue in self._queues.values():
            queue.release()
        atexit.unregister(self.close)

    def _take_round(self, *, hurry: bool) -> tuple[bool, bool]:
        """Deliver once. Returns whether all that could be sent was, and whether all this process's records were."""
        # Counted first, so that whatever reached the disk before them is read before them.
        in_memory, is_leaving = len(self._overflow.lines) if self._overflow else 0, self._is_leaving
        is_sent = is_served = False
        with self._reporting_faults():
            if self._has_no_outbox():
                is_sent = is_served = True
            else:
                goal = self._outbox.sizes()
                is_sent = self._deliver(goal, hurry=hurry)
                is_served = is_sent and (self._own in self._queues or self._outbox.has_passed(self._own, goal))
        with self._reporting_faults():
            if not self._deliver_from_memory(in_memory, hurry=hurry):
                return False, False
            if is_leaving and (own := self._queues.get(self._own)) and own.finish_if_unsaved():
                is_sent = is_served = self._send(own.batches)
            return is_sent, is_served
        return False, False

    def _deliver_content(self, content: ContentDelivery, *, hurry: bool) -> tuple[bool, bool]:
        with self._reporting_faults():
            return content.deliver(self.content_writer, hurry=hurry)
        return False, False

    def _has_no_outbox(self) -> bool:
        """Whether there is no outbox to read, as when the store cannot be made or is another user's."""
        journal = self._journal()
        return not (journal and journal.has_written()) and not os.access(self._outbox.folder, os.R_OK)

    @contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._warn_once("fault", f"cannot deliver ({safe_cause(error)}); records are kept")

    def _deliver_from_memory(self, lines: int, *, hurry: bool) -> bool:
        overflow, own = self._overflow, self._queues.get(self._own)
        if overflow is None or not overflow.was_used:
            return True
        while self._send(overflow.batches):
            lines -= overflow.load(lines, own.buffer if own else None, hurry=hurry)
            if not (lines or overflow.batches):
                if own is not None and not own.batches:
                    own.commit()
                return True
        return False

    def _send(self, waiting: deque[ExportBatch]) -> bool:
        with no_file_open():
            return self._sender.send(waiting)

    def _deliver(self, goal: Cursors, *, hurry: bool) -> bool:
        """Send from each queue in rotation until all have reached the goal. False if the rest must wait."""
        done: set[str] = set()
        while not self._is_closed:
            self._claim(goal, done, hurry=hurry)
            self._keep_under_cap()
            if not (busy := [queue for writer, queue in self._queues.items() if writer not in done]):
                self._seen = set(map(writer_of, goal))
                return True
            for queue in busy:
                has_more = bool(queue.batches) or queue.load(goal, hurry=hurry)
                if not self._send(queue.batches) or not (has_more or self._show_open_spans(queue)):
                    return False
                queue.commit()
                if queue.is_exhausted:
                    self._queues.pop(queue.writer).release()
                if queue.is_exhausted or not has_more:
                    done.add(queue.writer)
            # Another process's backlog may be long, and what this one writes meanwhile must not wait for it.
            if any(queue.writer != self._own for queue in busy):
                done.discard(self._own)
                goal = {**goal, **{name: self._outbox.size(name) for name in self._outbox.files()[self._own]}}
        return False

    def _claim(self, goal: Cursors, done: set[str], *, hurry: bool) -> None:
        """Open a queue for each writer that can be claimed, this process's first. The others are added to `done`."""
        own, outbox = self._own, self._outbox
        for writer in sorted(set(map(writer_of, goal)) - done - self._queues.keys(), key=lambda name: name != own):
            is_full = len(self._queues.keys() - done) >= _MAX_QUEUES
            if writer != own and is_full:
                return
            # A live writer is given a round in which to claim its own files.
            is_due = writer == own or hurry or writer in self._seen or not outbox.lives(writer)
            if is_due and (claim := outbox.claim(writer)) is not None:
                queue = self._queues[writer] = Queue(outbox, writer, claim, self._settings.head_sample)
                try:
                    queue.resume()
                except BaseException:
                    self._queues.pop(writer).release()
                    raise
            else:
                done.add(writer)

    def _show_open_spans(self, queue: Queue) -> bool:
        """Send the spans that have long been open, if the receiver is Spanbook's. False if that must wait."""
        sender = self._sender
        if sender.is_spanbook is None and queue.buffer.long_open():
            queue.batches.append(ExportBatch("traces", []))  # its reply says who the receiver is
        elif sender.is_spanbook:
            queue.batches += export_batches(queue.buffer.take_long_open(), [])
        return self._send(queue.batches)

    def _keep_under_cap(self) -> None:
        if time.monotonic() < self._trim_at:
            return
        trimmed = trim(Journal(self._settings.home), self._outbox, self.name, self._queues, self._cap)
        self._trim_at = time.monotonic() + _TRIM_SECONDS
        if (journal := self._journal()) is None:
            return
        if trimmed.uningested:
            journal.append(Loss(trimmed.uningested))
        if trimmed.undelivered:
            self._dropped_at_cap += trimmed.undelivered
            # The count is a running one, since an earlier log may itself have been dropped.
            fields = {"records": self._dropped_at_cap}
            journal.append(Log(time.time_ns(), "ERROR", "spanbook.delivery.dropped", fields))
            self._warn_once("cap", "the delivery queue is full (`queue_mb`); spanbook.dropped() counts what it drops")

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            warn(message)


def _after_fork() -> None:
    for exporter in list(_exporters):
        exporter.leave_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
