"""A store, on either engine. Any number of processes may read it; in each home, one at a time changes it."""

import gc
import os
import shutil
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import structs

from spanbook.errors import SpanbookError, Unavailable, Unwritable
from spanbook.files import CANNOT_WRITE, make_folder
from spanbook.journal.erasure import erase_records
from spanbook.journal.reader import Batch, Cursors, Journal
from spanbook.model.records import Record
from spanbook.pricing.price_file import PriceFile, read_price_file
from spanbook.settings import Settings, in_folder, refuse_if_remote
from spanbook.storage.address import store_tag
from spanbook.storage.clock import ClockHistory
from spanbook.storage.content import waiting_files
from spanbook.storage.engine import Migrated as Migrated
from spanbook.storage.engine import Progress as Progress
from spanbook.storage.engine import Role, open_engine, unwritable
from spanbook.storage.schema import AuditRow
from spanbook.storage.snapshot import Snapshot

if TYPE_CHECKING:
    from spanbook.analysis.rows import CallRow, RunRow
    from spanbook.storage.control.jobs import Lease
    from spanbook.storage.transaction import Transaction
    from spanbook.worker_pool import WorkerPool

# How much of the journals one transaction takes.
_JOURNAL_BYTES = 24 * 1024 * 1024
# About what a span takes in a journal, with its start.
_BYTES_PER_SPAN = 1000
# Writers take turns for about a quarter of their work, so more processes would mostly wait.
MOST_WRITERS = 4
# How long a deletion waits for those who read what it deleted.
_READERS_SECONDS = 120.0


class Store:
    def __init__(self, settings: Settings, now_ns: Callable[[], int] = time.time_ns, *, role: Role = "command") -> None:
        """Open a store. A collector also ingests journals that were meant for another, so that none is stranded."""
        refuse_if_remote(settings)
        self.settings = settings
        self.home = settings.home
        self.now_ns = now_ns
        self.is_collector = role != "command"
        self.prices = read_price_file(settings.prices) if settings.prices else None
        # How many of the records given to `add` belonged to something forgotten.
        self.refused = 0
        self._overlay: Store | None = None
        # Why what was pending could not be stored. No change is made meanwhile, since it would miss that.
        self._failure: SpanbookError | None = None
        self._journal = Journal(settings.home, store_tag=None if self.is_collector else store_tag(settings))
        self.engine = open_engine(settings, now_ns, role)
        if os.path.exists(self.home) and not os.path.isdir(self.home):
            raise SpanbookError(f"the store {self.home} is not a folder; point SPANBOOK_HOME at one")

    def __reduce__(self) -> tuple[Any, ...]:
        """Send the store to another process, which opens it anew."""
        return partial(Store, role=self.engine.role), (self.settings,), {"prices": self.prices}

    def exists(self) -> bool:
        with self.explained():
            return self._overlay is not None or self.engine.exists()

    def settle_key(self) -> None:
        """Fix the store's key. Call it before redacting anything for a store that may not exist yet."""
        with self.explained():
            make_folder(self.home)
            self.engine.settle_key()

    def keep_index(self) -> None:
        """Let this long-lived process keep in memory what makes many reads quicker."""
        self.engine.keep_index()

    def clock(self) -> ClockHistory:
        with self.explained():
            return self.engine.state().clock

    def price_file(self) -> PriceFile | None:
        """The user's prices: those of the settings, or else those that the store remembers."""
        with self.explained():
            return self.prices or self.engine.state().prices

    def scratch(self, home: str) -> "Store":
        """Make an embedded store in a temporary folder, with this one's settings and prices."""
        scratch = Store(structs.replace(in_folder(self.settings, home), prices=None), self.now_ns)
        scratch.prices = self.price_file()
        return scratch

    @contextmanager
    def read(self) -> Iterator[Snapshot]:
        """Yield the tables. The embedded ones do not change, and their files stay, until the block ends."""
        with self.explained(), self.engine.reading() as snapshot, ExitStack() as reopened:

            def reopen(behind: Collection[str] | None) -> Snapshot:
                with suppress(Unwritable, Unavailable):
                    self.catch_up(behind)
                return reopened.enter_context(self.read())

            snapshot.reopen, snapshot.missing = reopen, self.missing
            if self._overlay is None:
                yield snapshot
            else:
                with self._overlay.read() as current:
                    current.place = snapshot.place
                    yield current

    def make_current(self, update: Callable[["Store"], None]) -> None:
        """Call `update`, such as `Store.refresh`, so that reads can go on if the store cannot be written to.

        An embedded store is then updated in an overlay. A shared one is read as it is, and `missing` says why.
        """
        self._overlay = self._failure = None
        try:
            update(self)
        except (Unwritable, Unavailable) as error:
            if self.settings.store is None:
                try:
                    self._overlay = self._updated_overlay(update)
                except (Unwritable, OSError):
                    raise error from None
            else:
                # Raises, unless the tables can be read.
                self.clock()
            self._failure = error

    @property
    def missing(self) -> str | None:
        """Say what reads lack since `make_current`, if anything."""
        is_whole = self._failure is None or self._overlay is not None
        return None if is_whole else f"what waits on this machine is not in the answer: {self._failure}"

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

    def refresh(self, progress: Progress | None = None, pool: "WorkerPool | None" = None) -> None:
        """Ingest what is pending: new journal records, writers that have died, and runs that have gone quiet.

        A collector on the embedded store shares a backlog with the processes of `pool`.
        """
        with self.explained():
            state = self.engine.state()
            has_new_prices = self.prices is not None and self.prices != state.prices
            has_records = has_new_prices or self._journal.has_news(state.cursors, state.open_writers)
        try:
            if has_records or state.has_news:
                self._ingest_pending(state.cursors, progress, pool)
            # A collector does this while nobody waits to read.
            while not self.is_collector and (has_records or state.may_be_behind) and self.update_summaries():
                pass
        except Unwritable:
            # Whoever may only read a shared store leaves its upkeep to others.
            if self.settings.store is None or has_new_prices or self._has_unstored_records():
                raise
        self.move_content(progress)
        with self.explained():
            self.engine.confirm_flush(state.flush_ns)

    def has_summaries_due(self) -> bool:
        with self.explained():
            return self.engine.has_summaries_due()

    def update_summaries(self) -> bool:
        """Analyse as many of the runs that are due as one transaction takes. Returns whether to go on at once."""
        with self.explained():
            return self.engine.has_summaries_due() and self.engine.update_summaries(self.writing)

    def catch_up(self, run_ids: Collection[str] | None = None) -> None:
        """Analyse now these runs, or all, if they are behind."""
        with self.explained():
            for batch in self.engine.behind(run_ids):
                with self.writing() as transaction:
                    transaction.catch_up(batch)
                    transaction.commit()

    def catch_up_for_reader(self) -> None:
        """Analyse what this collector has stored and the workers have not reached yet, unless that is much."""
        if run_ids := self.engine.awaited_runs():
            self.catch_up(run_ids)

    def add(
        self, records: Iterable[Record], *, is_one_of_many: bool = False, may_merge: bool = True
    ) -> tuple[int, int]:
        """Ingest redacted records. Returns how many runs, and other traces, they belong to.

        As one of many processes that write, it does most of the work before it takes the lock.
        """
        records = list(records)
        drafting = self.engine.drafting(records, self.price_file()) if is_one_of_many else nullcontext()
        with self.explained(), without_gc(), drafting as draft, self.writing() as transaction:
            transaction.may_merge = may_merge
            transaction.add(records, draft if draft and draft.prices == transaction.state.prices else None)
            transaction.commit()
        self.move_content()
        self.refused += transaction.refused
        runs = sum(transaction.is_run.values())
        return runs, len(transaction.is_run) - runs

    def add_rows(self, runs: list["RunRow"], calls: list["CallRow"]) -> None:
        """Fill a `scratch` store with runs and calls that have no spans."""
        with self.writing() as transaction:
            transaction.append("runs", runs)
            transaction.append("calls", calls)
            transaction.commit()

    def check_writable(self) -> None:
        """Raise the error that opening a transaction would."""
        with self.writing():
            pass

    def lease(self, job: str) -> "Lease":
        return self.engine.lease(job)

    def leave(self) -> None:
        """Hand this process's share of the analysis to the other workers, before it ends."""
        self.engine.leave()

    def migrate(self, progress: Progress) -> Migrated:
        with self.explained():
            migrated = self.engine.migrate(self.writing, progress)
        # With the journals first, which may have the runs of that content.
        if self._waiting_content():
            self.refresh(progress)
        return migrated

    def reprice(self, run_ids: Collection[str]) -> None:
        with self.writing() as transaction:
            transaction.analyse(reprice=run_ids)
            transaction.commit()

    def _has_unstored_records(self) -> bool:
        """Whether the journals hold more than notes of who read content, which change no answer."""
        with self.explained():
            batch = self._journal.read(self.engine.state().cursors, (), _JOURNAL_BYTES, self._journal.sizes())
        return bool(batch.records or batch.lost or batch.more)

    def _waiting_content(self) -> dict[str, int]:
        with self.explained():
            return waiting_files(self.home, is_shared=self.settings.store is not None)

    def move_content(self, progress: Progress | None = None) -> None:
        if waiting := self._waiting_content():
            from spanbook.storage.content_moving import move_content

            move_content(self, sorted(waiting, key=waiting.__getitem__), progress)

    def _ingest_pending(self, cursors: Cursors, progress: Progress | None, pool: "WorkerPool | None") -> None:
        with self.explained():
            # Only what is there now is waited for, or a busy writer could keep this going for ever.
            goal = self._journal.sizes()
            backlog = sum(size - cursors.get(name, 0) for name, size in goal.items())
            if pool is not None and self.settings.store is None:
                from spanbook.storage.journal_shares import ingest_in_shares

                if ingest_in_shares(self, pool, goal):
                    return
            budget, done = _JOURNAL_BYTES, 0
            while (reloaded := self._ingest_journals(budget, goal)) is not None:
                done += budget
                # One huge run is read again by every transaction, so they grow with it to keep the total linear.
                budget = max(_JOURNAL_BYTES, reloaded * _BYTES_PER_SPAN)
                if progress is not None:
                    progress(min(done, backlog), backlog)

    def _ingest_journals(self, max_bytes: int, goal: Cursors) -> int | None:
        """Ingest one batch. Returns how many stored spans were read again, or None once the goal is reached."""
        with self.writing() as transaction:
            batch = self._journal.read(transaction.state.cursors, transaction.state.open_writers, max_bytes, goal)
            self.commit_batch(transaction, batch)
        return transaction.reloaded if batch.more else None

    def commit_batch(self, transaction: "Transaction", batch: Batch) -> None:
        """Store what was read from the journals, and delete the files that are then finished with."""
        cursors = transaction.state.cursors
        transaction.ingest(batch)
        transaction.audit([AuditRow("read", each.time_ns, each.run, who=each.who) for each in batch.accesses])
        if transaction.refused:
            fresh = [name for name, offset in batch.cursors.items() if offset != cursors.get(name)]
            erase_records(self.home, transaction.tombstones.covers, fresh)
        transaction.commit()
        self._journal.remove_read(batch)

    @contextmanager
    def writing(self) -> Iterator["Transaction"]:
        """Open a transaction, under this home's lock. The block commits it."""
        if self._failure is not None:
            raise self._failure
        with self.explained():
            make_folder(self.home)
            with self.engine.writing(self.prices) as transaction, without_gc():
                transaction.snapshot.delete_rows = transaction.delete_rows
                yield transaction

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
