"""Deliver the content that waits in an outbox, but only to a Spanbook collector that has just said that it keeps it."""

import time
from collections import deque
from collections.abc import Callable

from spanbook.journal.format import writer_of
from spanbook.journal.outbox import Outbox
from spanbook.journal.reader import Cursors
from spanbook.journal.unsent_content import PIECE, content_outbox
from spanbook.sdk.export.closerange import no_file_open
from spanbook.sdk.export.destination import Destination, Target, content_target
from spanbook.sdk.export.queue import Queue
from spanbook.sdk.export.sender import ExportBatch, Sender
from spanbook.settings import Settings

# After this long, a backlog of content lets spans have their turn.
_ROUND_SECONDS = 1.0


class ContentDelivery:
    """Holds nothing in memory between rounds, so that what `forget` erases during an outage is never sent."""

    def __init__(self, settings: Settings, name: str, traces: Target, warn_once: Callable[[str, str], None]) -> None:
        self.sender = Sender(Destination(traces, content_target(traces)), warn_once)
        self._outbox = Outbox(settings.home, content_outbox(name))
        self._address = traces.address
        self._warn_once = warn_once
        self._queue: Queue | None = None

    def leave_parent(self) -> None:
        self.sender.leave_parent()
        self._release()

    def deliver(self, own: str, *, hurry: bool) -> tuple[bool, bool]:
        """Deliver for one round. Returns whether nothing failed, and whether the writer `own` has no more waiting."""
        goal, deadline = self._outbox.sizes(), time.monotonic() + _ROUND_SECONDS
        for writer in sorted(set(map(writer_of, goal)), key=lambda name: name != own):
            if self._outbox.lives(writer) and (self._outbox.has_passed(writer, goal) or not (hurry or writer == own)):
                continue
            if not self.sender.is_due() or not self._deliver_writer(writer, goal, deadline):
                return False, False
            if time.monotonic() > deadline:
                return True, False
        return True, self._outbox.has_passed(own, goal)

    def _deliver_writer(self, writer: str, goal: Cursors, deadline: float) -> bool:
        if (claim := self._outbox.claim(writer)) is None:
            return True
        try:
            queue = self._queue = Queue(self._outbox, writer, claim, head_sample=1)
            has_more = True
            while has_more and time.monotonic() <= deadline:
                has_more = queue.load(goal, hurry=True)
                if queue.batches and not self._send(queue.batches):
                    return False
                queue.batches.clear()
                queue.commit()
            return True
        finally:
            self._release()

    def _send(self, batches: deque[ExportBatch]) -> bool:
        """Ask with an empty request what the receiver keeps, and send that. The rest is given up."""
        sender, logs = self.sender, [log for batch in batches for log in batch.records]
        with no_file_open():
            sender.keeps = None
            if not sender.send(deque([ExportBatch("traces", [])])):
                return False
            wanted = [
                log for log in logs if sender.keeps == "all" or (sender.keeps == "content" and log.event == PIECE)
            ]
            if len(wanted) < len(logs):
                self._warn_once("declined", self._declined(sender.keeps))
            return not wanted or sender.send(deque([ExportBatch("content", wanted)]))

    def _declined(self, keeps: str | None) -> str:
        if keeps is None:
            return (
                f"no content is sent: {self._address} is not a Spanbook server that can take it; spans are still sent"
            )
        if keeps == "content":
            return f"{self._address} keeps messages but no recordings; to replay there, give it `serve --record`"
        return f"{self._address} does not keep content, so only spans are sent; give it `serve --record=content`"

    def _release(self) -> None:
        queue, self._queue = self._queue, None
        if queue is not None:
            queue.release()
