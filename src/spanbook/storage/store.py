"""A store. Any number of processes may read it; only the holder of the writer's lock changes it."""

import gc
import os
import shutil
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from spanbook.errors import SpanbookError, Unwritable
from spanbook.files import CANNOT_WRITE, make_folder
from spanbook.journal.erasure import erase_records
from spanbook.journal.reader import Cursors, Journal
from spanbook.model.records import Record
from spanbook.pricing.price_file import PriceFile, read_price_file
from spanbook.settings import Settings
from spanbook.storage.address import store_tag
from spanbook.storage.appending import due_runs, in_batches
from spanbook.storage.engine import open_engine, unwritable
from spanbook.storage.manifest import FORMAT_VERSION, Manifest
from spanbook.storage.schema import AuditRow
from spanbook.storage.segments import compact
from spanbook.storage.snapshot import Snapshot

if TYPE_CHECKING:
    from spanbook.analysis.run import Run
    from spanbook.storage.transaction import Transaction

# How much of the journals one transaction takes.
_JOURNAL_BYTES = 24 * 1024 * 1024
# About what a span takes in a journal, with its start.
_BYTES_PER_SPAN = 1000
# How many spans of growing runs one transaction analyses again: a collector's, each second, and a command's.
_COLLECTOR_ALLOWANCE = 5000
_COMMAND_ALLOWANCE = 50_000
# How long a deletion waits for those who read what it deleted.
_READERS_SECONDS = 120.0

# Receives the work done so far and the whole.
Progress = Callable[[int, int], None]


class Migrated(Struct):
    # False if the store had that format already.
    migrated: bool
    version: int


class Store:
    def __init__(
        self, settings: Settings, now_ns: Callable[[], int] = time.time_ns, *, is_collector: bool = False
    ) -> None:
        """Open a store. A collector also ingests journals that were meant for another, so that none is stranded."""
        self.settings = settings
        self.home = settings.home
        self.now_ns = now_ns
        self.is_collector = is_collector
        self._allowance = _COLLECTOR_ALLOWANCE if is_collector else _COMMAND_ALLOWANCE
        self.prices = read_price_file(settings.prices) if settings.prices else None
        # How many of the records given to `add` belonged to something forgotten.
        self.refused = 0
        self._overlay: Store | None = None
        # Why there is an overlay. No change is made meanwhile, since it would miss what only the overlay has.
        self._failure: Unwritable | None = None
        self._journal = Journal(settings.home, store_tag=None if is_collector else store_tag(settings))
        self.engine = open_engine(settings)
        if os.path.exists(self.home) and not os.path.isdir(self.home):
            raise SpanbookError(f"the store {self.home} is not a folder; point SPANBOOK_HOME at one")

    def exists(self) -> bool:
        with self.explained():
            return self._overlay is not None or self.engine.exists()

    def settle_key(self) -> None:
        """Fix the store's key. Call it before redacting anything for a store that may not exist yet."""
        with self.explained():
            make_folder(self.home)
            self.engine.settle_key()

    def manifest(self) -> Manifest:
        with self.explained():
            return self.engine.manifest()

    def price_file(self) -> PriceFile | None:
        """The user's prices: those of the settings, or else those that the store remembers."""
        return self.prices or self.manifest().prices

    def scratch(self, home: str) -> "Store":
        """Make an embedded store in a temporary folder, with this one's settings and prices."""
        scratch = Store(structs.replace(self.settings, home=home, store=None, prices=None), self.now_ns)
        scratch.prices = self.price_file()
        return scratch

    @contextmanager
    def read(self) -> Iterator[Snapshot]:
        """Yield the tables as they are now. They do not change, and their files stay, until the block ends."""
        with self.explained(), self.engine.reading() as snapshot, ExitStack() as reopened:

            def reopen(behind: Collection[str]) -> Snapshot:
                with suppress(Unwritable):
                    self.catch_up(behind)
                return reopened.enter_context(self.read())

            snapshot.reopen = reopen
            if self._overlay is None:
                yield snapshot
            else:
                with self._overlay.read() as current:
                    current.place = snapshot.place
                    yield current

    def make_current(self, update: Callable[["Store"], None]) -> None:
        """Call `update`, such as `Store.refresh`, on this store or, if it cannot be written to, on an overlay."""
        self._overlay = self._failure = None
        try:
            update(self)
        except Unwritable as error:
            if self.settings.store is not None:
                raise
            try:
                self._overlay, self._failure = self._updated_overlay(update), error
            except (Unwritable, OSError):
                raise error from None

    def _updated_overlay(self, update: Callable[["Store"], None]) -> "Store":
        import tempfile

        from spanbook.storage.parquet.overlay import linked

        folder = tempfile.mkdtemp(prefix="spanbook-")
        overlay = Store(structs.replace(self.settings, home=folder, record=False, prices=None), self.now_ns)
        overlay.prices = self.prices
        weakref.finalize(overlay, shutil.rmtree, folder, ignore_errors=True)
        with linked(self.home, folder):
            update(overlay)
        return overlay

    def refresh(self, progress: Progress | None = None) -> None:
        """Ingest what is pending: new journal records, writers that have died, and runs that have gone quiet."""
        with self.explained():
            manifest = self.engine.manifest()
            new_prices = self.prices is not None and self.prices != manifest.prices
            news = self._journal.has_news(manifest.cursors, manifest.open_writers())
            has_work = new_prices or news or manifest.due(self.now_ns()) or self.engine.has_news()
            if has_work:
                self._ingest_pending(manifest, progress)
        # A collector does this while nobody waits to read.
        while not self.is_collector and (has_work or manifest.behind()) and self.update_summaries():
            pass

    def has_summaries_due(self) -> bool:
        return self.settings.store is None and bool(due_runs(self.manifest(), self._allowance, self.now_ns()))

    def update_summaries(self) -> bool:
        """Analyse as many of the runs that are due as one transaction takes. Returns whether those had ended."""
        if not self.has_summaries_due():
            return False
        with self.explained(), self.writing() as transaction:
            manifest = transaction.snapshot.manifest
            due, behind = due_runs(manifest, self._allowance, transaction.now_ns), manifest.behind()
            manifest.caught_up_ns, manifest.caught_up_size = transaction.now_ns, sum(behind[run].size for run in due)
            transaction.apply(behind=due)
            self.commit(transaction)
        return any(not behind[run].latest_ns for run in due)

    def catch_up(self, run_ids: Collection[str] | None = None) -> None:
        """Analyse now these runs, or all, if they are behind."""
        for batch in in_batches(self.manifest(), run_ids):
            with self.explained(), self.writing() as transaction:
                transaction.apply(behind=transaction.snapshot.manifest.behind().keys() & batch)
                self.commit(transaction)

    def _ingest_pending(self, manifest: Manifest, progress: Progress | None) -> None:
        with self.explained():
            # Only what is there now is waited for, or a busy writer could keep this going for ever.
            goal = self._journal.sizes()
            backlog = sum(size - manifest.cursors.get(name, 0) for name, size in goal.items())
            budget, done = _JOURNAL_BYTES, 0
            while (reloaded := self._ingest_journals(budget, goal)) is not None:
                done += budget
                # One huge run is read again by every transaction, so they grow with it to keep the total linear.
                budget = max(_JOURNAL_BYTES, reloaded * _BYTES_PER_SPAN)
                if progress is not None:
                    progress(min(done, backlog), backlog)

    def add(self, records: Iterable[Record], examined: Iterable["Run"] = ()) -> tuple[int, int]:
        """Ingest redacted records. Returns how many runs, and other traces, they belong to.

        `examined` are runs made of all their records here, which spares that work while other writers wait.
        """
        with self.explained(), self.writing() as transaction:
            transaction.apply(records, examined=examined)
            self.commit(transaction)
        self.refused += transaction.refused
        runs = sum(transaction.is_run.values())
        return runs, len(transaction.is_run) - runs

    def migrate(self) -> Migrated:
        with self.explained():
            if is_outdated := self.engine.exists() and self.engine.is_outdated():
                with self.writing() as transaction:
                    self.commit(transaction)
        return Migrated(is_outdated, FORMAT_VERSION)

    def reprice(self, run_ids: Collection[str]) -> None:
        with self.explained(), self.writing() as transaction:
            transaction.apply(reprice=run_ids)
            self.commit(transaction)

    def _ingest_journals(self, max_bytes: int, goal: Cursors) -> int | None:
        """Ingest one batch. Returns how many stored spans were read again, or None once the goal is reached."""
        with self.writing() as transaction:
            manifest = transaction.snapshot.manifest
            batch = self._journal.read(manifest.cursors, manifest.open_writers(), max_bytes, goal)
            transaction.apply(batch.records, batch.dead_writers)
            transaction.audit([AuditRow("read", each.time_ns, each.run) for each in batch.accesses])
            if transaction.refused:
                fresh = [name for name, offset in batch.cursors.items() if offset != manifest.cursors.get(name)]
                erase_records(self.home, transaction.tombstones.covers, fresh)
            # The cursors are committed with the rows, which makes each record count exactly once.
            manifest.cursors = batch.cursors
            manifest.lost += batch.lost
            manifest.damaged += batch.damaged
            self.commit(transaction)
            self._journal.remove_read(batch)
        return transaction.reloaded if batch.more else None

    @contextmanager
    def writing(self) -> Iterator["Transaction"]:
        """Hold the writer's lock. Nothing that is done in the block counts unless it is committed there."""
        # Imported here, so that a command with nothing to ingest starts sooner.
        from spanbook.storage.transaction import Transaction

        if self._failure is not None:
            raise self._failure
        make_folder(self.home)
        with self.engine.writing() as snapshot, without_gc():
            snapshot.manifest.prices = self.prices or snapshot.manifest.prices
            snapshot.manifest.clock.observe(now_ns := self.now_ns(), self.home)
            yield Transaction(snapshot, now_ns, self.settings, self._allowance)

    def commit(self, transaction: "Transaction") -> None:
        if transaction.of_forgotten_subjects:
            from spanbook.storage.erasure import erase

            erase(transaction, transaction.of_forgotten_subjects)
        compact(transaction.snapshot)
        self.engine.commit(transaction.snapshot, transaction.tombstones.added)

    def remove_replaced_files(self) -> None:
        """Delete the files of replaced rows, once no reader may be using them."""
        deadline = time.monotonic() + _READERS_SECONDS
        while time.monotonic() < deadline:
            with self.explained():
                if self.engine.remove_replaced():
                    return
            time.sleep(0.02)
        raise SpanbookError("the rows are deleted, but a reader still holds their old files; run this again later")

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn a failure of the store's disk or files into an error that names it."""
        try:
            with self.engine.explained():
                yield
        except BrokenPipeError:
            raise
        except OSError as error:
            if error.filename is not None and not str(error.filename).startswith(self.home):
                raise
            failure = unwritable(self.home, str(error.strerror))
            raise (failure if error.errno in CANNOT_WRITE else SpanbookError(str(failure))) from error


@contextmanager
def without_gc() -> Iterator[None]:
    """Pause the garbage collector, which would walk every record again and again, though they hold no cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
