"""The collector's ingest process. It has a core and a heap of its own, and its death loses nothing."""

import gc
import os
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress

import msgspec

from spanbook.errors import SpanbookError, Unavailable
from spanbook.features.prometheus.meter import Meter
from spanbook.features.prometheus.saved_counters import load_counters, save_counters
from spanbook.features.shared.memory import keep_memory_low
from spanbook.ingest.coding_agents import AGENT_LOGS_FILE
from spanbook.interfaces.http.worker_process import Job, Report
from spanbook.model.printable import printable
from spanbook.privacy.keys import has_secret
from spanbook.settings import Settings
from spanbook.storage.retention import prune
from spanbook.storage.store import MOST_WRITERS, Store
from spanbook.worker_pool import WorkerPool

# A session that grows is read again whole, so an open page could otherwise keep the ingest process busy.
_REST_PER_WORK = 10
_LONGEST_REST_SECONDS = 30
# The processes that shared a backlog end when there has been none for this long.
_POOL_IDLE_SECONDS = 10

_pool = WorkerPool(MOST_WRITERS)


def main() -> None:
    keep_memory_low()
    ingests: dict[str, _Ingest] = {}
    try:
        for line in sys.stdin.buffer:
            settings, job = msgspec.json.decode(line, type=tuple[Settings, Job])
            ingest = ingests.get(settings.workspace)
            if ingest is not None and (job.only_close or ingest.store.settings != settings):
                ingests.pop(settings.workspace).store.leave()
                ingest = None
                if len(ingests) == 1:
                    gc.collect()
            try:
                if ingest is None and not job.only_close:
                    ingest = ingests[settings.workspace] = _Ingest(settings)
                report = Report() if ingest is None or job.only_open else ingest.run(job)
            except SpanbookError as error:
                report = Report(str(error), is_unreachable=isinstance(error, Unavailable))
            _send(report)
            if time.monotonic() - _pool.used_at > _POOL_IDLE_SECONDS:
                _pool.close()
    finally:
        _pool.close()
        for ingest in ingests.values():
            ingest.store.leave()


class _Ingest:
    """What this process keeps for one open workspace."""

    def __init__(self, settings: Settings) -> None:
        self.store = Store(settings, role="collector" if sys.argv[1] == "collector" else "collector_only")
        self._meter_loader = _MeterLoader(settings)
        self._log_watcher = _AgentLogWatcher(self.store)
        try:
            self.store.settle_key()
            self._meter_loader.start()
        except Unavailable:
            # With a key to redact with, a collector can take requests while ClickHouse is unreachable.
            if not has_secret(settings):
                raise

    def run(self, job: Job) -> Report:
        report = Report()

        def update(store: Store) -> None:
            meter = self._meter_loader.start()
            store.refresh(pool=_pool)
            if job.is_awaited:
                store.catch_up_for_reader()
                self._log_watcher.catch_up()
            # What is about to be deleted is counted first.
            if job.measure or (job.prune and meter.done()):
                with store.read() as snapshot:
                    report.families = meter.result().measure(snapshot)
                    if snapshot.is_shared:
                        save_counters(store.home, meter.result().saved())

        try:
            if job.update_summaries:
                return Report(has_summaries_due=self.store.update_summaries())
            if job.prune:
                prune(self.store, update=update)
            else:
                update(self.store)
            report.has_summaries_due = self.store.has_summaries_due()
        except SpanbookError as error:
            report.error, report.is_unreachable = str(error), isinstance(error, Unavailable)
        return report


class _MeterLoader:
    """Loads the metrics' starting point in a thread: on a large store it takes seconds, and ingest must not wait."""

    def __init__(self, settings: Settings) -> None:
        self._store = Store(settings)
        self._meter: Future[Meter] | None = None

    def start(self) -> Future[Meter]:
        """Start loading the metrics, unless that has begun. A load that failed is started again."""
        if self._meter is None or (self._meter.done() and self._meter.exception() is not None):
            reading = ExitStack()
            snapshot = reading.enter_context(self._store.read())
            saved = load_counters(snapshot.home, snapshot.place) if snapshot.is_shared else None
            self._meter = ThreadPoolExecutor(1).submit(Meter, snapshot, saved)
            self._meter.add_done_callback(lambda _: reading.close())
            if snapshot.is_shared and saved is None:
                # These tables change while they are read. But a new collector has no rows yet, so it waits little.
                with self._store.explained():
                    save_counters(snapshot.home, self._meter.result().saved())
        return self._meter


class _AgentLogWatcher:
    """Imports what coding agents have added to logs that were imported before, as `digest` and `usage` do."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._due = 0.0
        self._reported: set[str] = set()

    def catch_up(self) -> None:
        began = time.monotonic()
        if began < self._due or not os.path.exists(os.path.join(self._store.home, AGENT_LOGS_FILE)):
            return
        # Imported late, so that a store without such logs never loads their readers.
        from spanbook.ingest import agent_logs

        result = agent_logs.catch_up(self._store, lambda done, whole: None)
        failures = {f"cannot import {each.file}: {each.reason}" for each in result.failed}
        for failure in sorted(failures - self._reported):
            print(f"spanbook: {printable(failure)}", file=sys.stderr)
        self._reported, ended = failures, time.monotonic()
        self._due = ended + min((ended - began) * _REST_PER_WORK, _LONGEST_REST_SECONDS)


def _send(report: Report) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(report) + b"\n")
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    with suppress(BrokenPipeError):  # the server was killed
        main()
    # Otherwise Python would try once more to flush that pipe, and complain.
    os._exit(0)
