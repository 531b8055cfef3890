"""The program's side of `send_content`: each write of content is copied to an outbox, which a thread delivers."""

import time
from collections.abc import Callable, Iterator

from spanbook.content.files import ContentStore
from spanbook.content.size_cap import MB, NOT_DELIVERED, NOT_KEPT, NoRoom, Refusals
from spanbook.journal.format import SENT_BY_PROGRAM, VERSION, Header
from spanbook.journal.outbox import Outbox
from spanbook.journal.unsent_content import OUTSIDE, PIECE, RECORDING, content_log, content_outbox
from spanbook.journal.writer import JournalWriter
from spanbook.model.records import OWN_SCOPE, Log
from spanbook.model.sampling import is_sampled
from spanbook.sdk.export.disk_cap import FILES_PER_CAP
from spanbook.sdk.stderr import warn
from spanbook.settings import Settings

# A collector takes 64 MiB in a request.
_LARGEST_BYTES = 48 * MB
_MEASURE_SECONDS = 1.0


class SentContent(ContentStore):
    """A home's content, with a copy for the endpoint. Either is written even if the other has no room."""

    def __init__(self, settings: Settings, destination: str, note: Callable[[Log], None]) -> None:
        super().__init__(settings.home, settings.content_mb)
        self._settings = settings
        self._note = note
        self._cap = int(settings.queue_mb * MB)
        self._outbox = Outbox(settings.home, name := content_outbox(destination))
        header = Header(VERSION, {}, OWN_SCOPE, "sdk")
        self.journal = JournalWriter(settings.home, header, lambda error: None, name, is_ingested=False)
        self.journal.rotate_bytes = min(self.journal.rotate_bytes, self._cap // FILES_PER_CAP)
        self._refusals = {NOT_KEPT: Refusals(), NOT_DELIVERED: Refusals(NOT_DELIVERED)}
        self._queued_bytes, self._measure_at = 0, 0.0

    def lines(self, path: str) -> Iterator[bytes]:
        """Build on nothing that another process wrote, since that one may not have sent it."""
        return iter(())

    def _append(self, run: str, path: str, data: bytes) -> None:
        part = {self.recording_path(run): RECORDING, self.outside_path(run): OUTSIDE}.get(path, PIECE)
        is_wanted = part == OUTSIDE or not run or is_sampled(run, self._settings.head_sample)
        if is_wanted and (why := self._queue(content_log(part, run, data, time.time_ns()), len(data))):
            self._refuse(NOT_DELIVERED, part, run, why)
        try:
            super()._append(run, path, data)
        except NoRoom as refusal:
            self._refuse(NOT_KEPT, part, run, str(refusal))
        except OSError:
            self._refuse(NOT_KEPT, part, run, "the store cannot be written to")

    def _queue(self, log: Log, size: int) -> str | None:
        """Queue a copy, or say why not. A full queue refuses the newest, since a conversation builds on the oldest."""
        if size > _LARGEST_BYTES:
            return f"a part of it was over {_LARGEST_BYTES // MB} MiB"
        if (now := time.monotonic()) >= self._measure_at:
            self._queued_bytes = sum(self._outbox.sizes().values())
            # Measuring takes at most a hundredth of the program's time.
            self._measure_at = now + max(_MEASURE_SECONDS, 100 * (time.monotonic() - now))
        if self._queued_bytes + size > self._cap:
            return f"the program's queue reached the limit of {self._settings.queue_mb:,g} MB that `queue_mb` sets"
        self._queued_bytes += size
        dropped = self.journal.dropped
        self.journal.append(log)
        return "the program's store cannot be written to" if self.journal.dropped > dropped else None

    def _refuse(self, event: str, part: str, owner: str, why: str) -> None:
        if not (refusals := self._refusals[event]):
            warn(f"content is not being {'kept here' if event == NOT_KEPT else 'sent'}, since {why}")
        run, activity = ("", owner) if part == OUTSIDE else (owner, "")
        for log in refusals.logs(run, why, time.time_ns(), activity):
            if event == NOT_KEPT:  # only of this store
                log.attributes[SENT_BY_PROGRAM] = True
            self._note(log)
