"""Decides when to ingest and prune, and tracks how far the tables are behind the journal."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Sequence
from contextlib import suppress

from spanbook.interfaces.http.limits import MIB
from spanbook.interfaces.http.worker_process import Job, Report, WorkerProcess
from spanbook.journal.format import VERSION, Header
from spanbook.journal.reader import Journal
from spanbook.journal.synced import SyncedJournal
from spanbook.model.metrics import Family
from spanbook.otlp.request import ORIGIN
from spanbook.settings import Settings
from spanbook.storage.address import store_tag

# An ingest has a fixed cost, so it waits for this long or this much, unless somebody is reading.
_INGEST_SECONDS = 1.0
_INGEST_BYTES = 4 * MIB
# The analysis of growing runs gives way to readers, but not more often than this in a row.
_MOST_POSTPONEMENTS = 20
# While it has a backlog, it gets this many times as long as the last ingest took, which is more than that one's share.
_ANALYSIS_PER_INGEST = 5
PRUNE_SECONDS = 300
_LONGEST_PAUSE_SECONDS = 30
_OUTAGE_PAUSE_SECONDS = 2

_log = logging.getLogger("spanbook.server")


class IngestScheduler:
    """Journals one workspace's requests and sends jobs to the ingest process. Use it only from the event loop."""

    def __init__(self, settings: Settings, worker: WorkerProcess) -> None:
        # Acknowledged or about to be, and not yet in the tables. An earlier server may have left some.
        self.backlog_bytes = sum(Journal(settings.home).sizes().values())
        self.error: str | None = None
        self.is_unreachable = False
        self.failures = 0
        self.families: list[Family] = []
        self._settings = settings
        self._worker = worker
        self._journal = SyncedJournal(settings.home, Header(VERSION, {}, "", ORIGIN), store_tag(settings))
        # When the oldest record arrived: of those that the current ingest has taken, and of those left for the next.
        self._taken_since: float | None = None
        self._left_since: float | None = None
        # On ClickHouse, other collectors may first have a backlog to ingest, and sampling would judge runs without it.
        self._prune_at = time.monotonic() + (0 if settings.store is None else PRUNE_SECONDS)
        self._wanted = asyncio.Event()
        self._next_job = Job()
        self._next_done = asyncio.Event()
        self._postponements = 0
        self._analysis_error: str | None = None
        self._is_updating_summaries = False
        self._has_summaries_due = False

    @property
    def has_work(self) -> bool:
        return bool(self.backlog_bytes) or self._has_summaries_due

    @property
    def is_analysing_growing_runs(self) -> bool:
        # On ClickHouse every run is analysed that way, and not only the growing ones.
        return self._is_updating_summaries and self._settings.store is None

    @property
    def lag_seconds(self) -> float:
        since = self._taken_since or self._left_since
        return time.monotonic() - since if since else 0.0

    def append(self, lines: Sequence[bytes]) -> Awaitable[None]:
        """Queue lines at once. Awaiting the result waits for the disk."""
        if not any(lines):
            return asyncio.sleep(0)
        self.backlog_bytes += sum(map(len, lines))
        self._left_since = self._left_since or time.monotonic()
        if self.backlog_bytes >= _INGEST_BYTES:
            self._wanted.set()
        return asyncio.wrap_future(self._journal.append(lines))

    async def catch_up(self, seconds: float, *, measure: bool = False, prune: bool = False) -> bool:
        """Wait until all that has been acknowledged can be queried. Returns whether it now can."""
        if self.error is None:
            self._next_job.measure |= measure
            self._next_job.prune |= prune
            self._next_job.is_awaited = True
            self._wanted.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._next_done.wait(), seconds)
                return self.error is None
        return False

    async def run(self) -> None:
        pause = _INGEST_SECONDS
        while True:
            began = time.monotonic()
            has_backlog = (await self._ingest()).has_summaries_due
            until = began + (time.monotonic() - began) * (1 + _ANALYSIS_PER_INGEST)
            while has_backlog and (has_backlog := await self._update_summaries()):
                if self._next_job.is_awaited or time.monotonic() > until:
                    break
            self._has_summaries_due = has_backlog
            if self.error is None:
                pause = _INGEST_SECONDS
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wanted.wait(), 0 if has_backlog else pause)
            else:
                await asyncio.sleep(pause)
                pause = min(2 * pause, _OUTAGE_PAUSE_SECONDS if self.is_unreachable else _LONGEST_PAUSE_SECONDS)

    def close(self) -> None:
        self._journal.close()

    async def _update_summaries(self) -> bool:
        """Analyse some runs, unless a reader waits. Returns whether more are due."""
        if self._next_job.is_awaited and self._postponements < _MOST_POSTPONEMENTS:
            self._postponements += 1
            return True
        self._postponements, self._is_updating_summaries = 0, True
        report = await self._worker.call(self._settings, Job(update_summaries=True))
        self._is_updating_summaries = False
        if report.error is not None:
            self.failures += 1
            if report.error != self._analysis_error:
                _log.error("cannot analyse some runs, and will try again; their spans are stored: %s", report.error)
        self._analysis_error = report.error
        return report.has_summaries_due

    async def _ingest(self) -> Report:
        job, done, taken = self._next_job, self._next_done, self.backlog_bytes
        self._next_job, self._next_done = Job(), asyncio.Event()
        self._wanted.clear()
        self._taken_since, self._left_since = self._taken_since or self._left_since, None
        if time.monotonic() >= self._prune_at:
            job.prune, self._prune_at = True, time.monotonic() + PRUNE_SECONDS
        await asyncio.wrap_future(self._journal.seal())
        report = await self._worker.call(self._settings, job)
        if report.families is not None:
            self.families = report.families
        if report.error is None:
            self.backlog_bytes -= taken
            self._taken_since = None
        else:
            self.failures += 1
            if report.is_unreachable:
                self._prune_at = time.monotonic() + PRUNE_SECONDS
            if report.error != self.error:
                _log.error("cannot ingest, and will try again; what was acknowledged is safe: %s", report.error)
        self.error, self.is_unreachable = report.error, report.is_unreachable
        done.set()
        return report
