"""A store's folder. Any number of processes may read it; whichever holds the writer's lock folds."""

import gc
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

import duckdb

from spanbook.errors import SpanbookError
from spanbook.files import locked, make_folder, sync
from spanbook.journal.reader import Cursors, Journal
from spanbook.metering.price_file import read_price_file
from spanbook.model.records import Record
from spanbook.settings import Settings
from spanbook.store.manifest import Manifest, manifest_path, read_manifest, segments_folder, write_manifest
from spanbook.store.segments import compact
from spanbook.store.snapshot import Snapshot, connect

if TYPE_CHECKING:
    from spanbook.store.fold import Fold

# How much of the journals one fold takes.
_JOURNAL_BYTES = 24 * 1024 * 1024
# About what a span takes in a journal, with its start.
_BYTES_PER_SPAN = 1000

# Receives the work done so far and the whole.
Progress = Callable[[int, int], None]


class Store:
    def __init__(self, settings: Settings, now_ns: Callable[[], int] = time.time_ns) -> None:
        self.settings = settings
        self.home = settings.home
        self.now_ns = now_ns
        self.prices = read_price_file(settings.prices) if settings.prices else None
        self._journal = Journal(settings.home)
        self._connection: duckdb.DuckDBPyConnection | None = None
        if os.path.exists(self.home) and not os.path.isdir(self.home):
            raise SpanbookError(f"the store {self.home} is not a folder; point SPANBOOK_HOME at one")

    @contextmanager
    def read(self) -> Iterator[Snapshot]:
        """The tables as they are now. They do not change, and their files stay, until the block ends."""
        with self.explained(), ExitStack() as stack:
            if not os.path.exists(manifest_path(self.home)) and not os.path.isdir(segments_folder(self.home)):
                yield Snapshot(self.home, Manifest(), self._connect())
                return
            stack.enter_context(locked(os.path.join(self.home, "read.lock"), shared=True))
            yield Snapshot(self.home, read_manifest(self.home), self._connect())

    def refresh(self, progress: Progress | None = None) -> None:
        """Fold what is pending: new journal records, writers that have died, and runs that have gone quiet."""
        with self.explained():
            manifest = read_manifest(self.home)
            new_prices = self.prices is not None and self.prices != manifest.prices
            news = self._journal.has_news(manifest.cursors, manifest.open_writers())
            if not (new_prices or news or manifest.due(self.now_ns())):
                return
            # Only what is there now is waited for, or a busy writer could keep this going for ever.
            goal = self._journal.sizes()
            backlog = sum(size - manifest.cursors.get(name, 0) for name, size in goal.items())
            budget, done = _JOURNAL_BYTES, 0
            while (reloaded := self._fold_journals(budget, goal)) is not None:
                done += budget
                # One huge run is read again by every fold, so the folds grow with it to keep the total linear.
                budget = max(_JOURNAL_BYTES, reloaded * _BYTES_PER_SPAN)
                if progress is not None:
                    progress(min(done, backlog), backlog)

    def add(self, records: Iterable[Record]) -> tuple[int, int]:
        """Fold records that have passed the gate. Returns how many runs, and other traces, they belong to."""
        with self.explained(), self._writing() as fold:
            fold.apply(records)
            self._commit(fold.snapshot)
        runs = sum(fold.is_run.values())
        return runs, len(fold.is_run) - runs

    def reprice(self, run_ids: Collection[str]) -> None:
        with self.explained(), self._writing() as fold:
            fold.apply(reprice=run_ids)
            self._commit(fold.snapshot)

    def _fold_journals(self, max_bytes: int, goal: Cursors) -> int | None:
        """Returns how many stored spans were read again, or None once the goal is reached."""
        with self._writing() as fold:
            manifest = fold.snapshot.manifest
            batch = self._journal.read(manifest.cursors, manifest.open_writers(), max_bytes, goal)
            fold.apply(batch.records, batch.dead_writers)
            # The cursors are committed with the rows, which makes each record count exactly once.
            manifest.cursors = batch.cursors
            manifest.lost += batch.lost
            manifest.damaged += batch.damaged
            self._commit(fold.snapshot)
            self._journal.remove_read(batch)
        return fold.reloaded if batch.more else None

    @contextmanager
    def _writing(self) -> Iterator["Fold"]:
        # Imported here, so that a command with nothing to fold starts sooner.
        from spanbook.store.fold import Fold

        make_folder(self.home)
        with locked(os.path.join(self.home, "write.lock")), without_gc():
            manifest = read_manifest(self.home)
            if not os.path.exists(manifest_path(self.home)):
                write_manifest(self.home, manifest)
            manifest.prices = self.prices or manifest.prices
            scratch = os.path.join(self.home, "scratch")
            make_folder(scratch)
            make_folder(segments_folder(self.home))
            try:
                yield Fold(Snapshot(self.home, manifest, self._connect()), scratch, self.now_ns())
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
                self._remove_unlisted()

    def _commit(self, snapshot: Snapshot) -> None:
        compact(snapshot)
        sync(segments_folder(self.home))
        write_manifest(self.home, snapshot.manifest)

    def _remove_unlisted(self) -> None:
        """Delete replaced segments and those of failed folds, unless a reader may still be using them."""
        with locked(os.path.join(self.home, "read.lock"), wait=False) as no_readers:
            if not no_readers:
                return
        # Any reader from here on sees the manifest that is read here, since this process is the writer.
        listed = {each.file_name(table) for each in read_manifest(self.home).segments for table in each.rows}
        for name in set(os.listdir(segments_folder(self.home))) - listed:
            if name.endswith(".parquet"):
                with suppress(OSError):
                    os.unlink(os.path.join(segments_folder(self.home), name))

    def _connect(self) -> duckdb.DuckDBPyConnection:
        if self._connection is None:
            self._connection = connect(os.path.join(self.home, f"spill-{os.urandom(4).hex()}"))
        return self._connection

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn a failure of the store's disk or files into an error that names it."""
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            if error.filename is not None and not str(error.filename).startswith(self.home):
                raise
            raise SpanbookError(
                f"cannot use the store {self.home}: {error.strerror}; nothing in it was lost"
            ) from error
        except (duckdb.IOException, duckdb.InvalidInputException) as error:
            cause = str(error).partition("\n")[0]
            raise SpanbookError(f"cannot read or write the store {self.home}: {cause}") from error


@contextmanager
def without_gc() -> Iterator[None]:
    """Records hold no cycles, and the collector would otherwise walk all of them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
