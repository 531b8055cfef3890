"""A manifest file that is replaced in one step, and file locks for its readers and its one writer."""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import duckdb

from spanbook.content.files import delete_files
from spanbook.errors import SpanbookError
from spanbook.files import CANNOT_WRITE, locked, locked_if_possible, make_folder
from spanbook.model.records import Record
from spanbook.pricing.price_file import PriceFile
from spanbook.storage.engine import Engine, Migrated, Progress, State, Writing, unwritable
from spanbook.storage.parquet.appending import due_runs, in_batches
from spanbook.storage.parquet.draft_files import draft_folder, remove_abandoned_drafts
from spanbook.storage.parquet.manifest import (
    FORMAT_VERSION,
    WORD_INDEX,
    Manifest,
    manifest_path,
    read_manifest,
    segments_folder,
    write_manifest,
)
from spanbook.storage.parquet.migrations import migrate
from spanbook.storage.parquet.run_index import keep_index
from spanbook.storage.parquet.tables import ParquetSnapshot, connect, interruptible, scratch_folder

if TYPE_CHECKING:
    from spanbook.storage.run_batch import Draft
    from spanbook.storage.transaction import Transaction

# How many spans of growing runs one transaction analyses again: a collector's, each second, and a command's.
_COLLECTOR_ALLOWANCE = 5000
_COMMAND_ALLOWANCE = 50_000
# Until a connection goes, DuckDB keeps 8 kB or more of each join that it has run. A new one takes about 10 ms.
_USES_OF_A_CONNECTION = 50


class EmbeddedEngine(Engine):
    _connection: duckdb.DuckDBPyConnection | None = None
    _uses = 0

    def exists(self) -> bool:
        return os.path.exists(manifest_path(self.home))

    def manifest(self) -> Manifest:
        migrate(manifest := read_manifest(self.home), self.home)
        return manifest

    def state(self) -> State:
        return self._state_of(self.manifest())

    def migrate(self, writing: Writing, progress: Progress) -> Migrated:
        if is_outdated := self.exists() and migrate(read_manifest(self.home), self.home):
            with writing() as transaction:
                transaction.commit()
        return Migrated(is_outdated, FORMAT_VERSION)

    def keep_index(self) -> None:
        keep_index(self.home)

    @contextmanager
    def reading(self) -> Iterator[ParquetSnapshot]:
        if not self.exists() and not os.path.isdir(segments_folder(self.home)):
            with self._using(Manifest()) as snapshot:
                yield snapshot
            return
        with (
            locked_if_possible(os.path.join(self.home, "read.lock"), shared=True),
            self._using(self.manifest()) as snapshot,
        ):
            yield snapshot

    @contextmanager
    def writing(self, prices: PriceFile | None) -> Iterator["Transaction"]:
        # Imported here, so that a command with nothing to ingest starts sooner.
        from spanbook.storage.parquet.transaction import ParquetTransaction

        with locked(os.path.join(self.home, "write.lock")):
            manifest = self.manifest()
            if not self.exists():
                write_manifest(self.home, manifest)
            manifest.prices = prices or manifest.prices
            manifest.clock.observe(now_ns := self.now_ns(), self.home)
            make_folder(scratch_folder(self.home))
            make_folder(segments_folder(self.home))
            try:
                with self._using(manifest) as snapshot:
                    yield ParquetTransaction(snapshot, self.settings, now_ns, self._state_of(manifest), self._allowance)
            finally:
                shutil.rmtree(scratch_folder(self.home), ignore_errors=True)
                self._remove_unlisted()

    @contextmanager
    def drafting(self, records: Iterable[Record], prices: PriceFile | None) -> Iterator["Draft"]:
        from spanbook.storage.drafts import make_draft
        from spanbook.storage.parquet.transaction import write_runs

        with draft_folder(self.home) as folder:
            with self.reading() as snapshot:
                # The store has the beginnings of these, so a draft of them would be wasted.
                hot = snapshot.as_stored(each for each in snapshot.manifest.segments if each.hot or each.behind)
                growing = {run_id for (run_id,) in hot.rows("SELECT run FROM traces")}
            draft = make_draft(records, self.home, prices, self.now_ns(), but_for=growing)
            if over := [each for each in draft.rows.values() if each.is_over]:
                with self._using(Manifest()) as snapshot:
                    snapshot.home = folder
                    draft.written = write_runs(snapshot, over), folder
            yield draft

    def has_summaries_due(self) -> bool:
        return bool(due_runs(self.manifest(), self._allowance, self.now_ns()))

    def update_summaries(self, writing: Writing) -> bool:
        with writing() as transaction:
            assert isinstance(transaction.snapshot, ParquetSnapshot)
            manifest = transaction.snapshot.manifest
            due, behind = due_runs(manifest, self._allowance, transaction.now_ns), manifest.behind()
            manifest.caught_up_ns, manifest.caught_up_size = transaction.now_ns, sum(behind[run].size for run in due)
            transaction.catch_up(due)
            transaction.commit()
        # Only runs that have ended are analysed without a pause.
        return any(not behind[run].latest_ns for run in due)

    def behind(self, run_ids: Collection[str] | None) -> Iterable[Collection[str]]:
        return in_batches(self.manifest(), run_ids)

    def free_content(self, before_ns: int) -> set[str]:
        with locked(os.path.join(self.home, "write.lock")), self._using(manifest := self.manifest()) as snapshot:
            newer = f"run IN (SELECT run FROM content WHERE time_ns >= {before_ns})"
            kept = snapshot.segments_with("content", newer)
            old = [each for each in manifest.segments if each.family == "content" and each not in kept]
            if not old:
                return set()
            names = {name for (name,) in snapshot.within(old).rows("SELECT DISTINCT run FROM content")}
            # An index goes first, to make room for the manifest. Deleting content never reads it.
            delete_files([snapshot.path(old[0], WORD_INDEX)])
            manifest.segments = [each for each in manifest.segments if each not in old]
            write_manifest(self.home, manifest)
            self._remove_unlisted()
        return names

    def remove_replaced(self) -> bool:
        with locked(os.path.join(self.home, "write.lock")):
            return self._remove_unlisted()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.IOException, duckdb.InvalidInputException) as error:
            cause = str(error).partition("\n")[0]
            if reason := next((text for text in map(os.strerror, CANNOT_WRITE) if text in cause), None):
                raise unwritable(self.home, reason) from error
            raise SpanbookError(f"cannot read or write the store {self.home}: {cause}") from error

    @property
    def _allowance(self) -> int:
        return _COMMAND_ALLOWANCE if self.role == "command" else _COLLECTOR_ALLOWANCE

    def _state_of(self, manifest: Manifest) -> State:
        is_due, is_behind = bool(manifest.due(self.now_ns())), bool(manifest.behind())
        return State(manifest.prices, manifest.clock, manifest.cursors, manifest.open_writers(), is_due, is_behind)

    def _remove_unlisted(self) -> bool:
        """Delete replaced segments and those of failed transactions, unless a reader may still be using them."""
        remove_abandoned_drafts(self.home)
        with locked(os.path.join(self.home, "read.lock"), wait=False) as no_readers:
            if not no_readers:
                return False
        # Any reader from here on sees the manifest that is read here, since this process is the writer.
        listed = {
            each.file_name(table) for each in self.manifest().all_segments() for table in (*each.rows, WORD_INDEX)
        }
        is_done = True
        for name in set(os.listdir(segments_folder(self.home))) - listed:
            try:
                if name.endswith((".parquet", ".sqlite")):
                    os.unlink(os.path.join(segments_folder(self.home), name))
            except OSError:
                is_done = False
        return is_done

    @contextmanager
    def _using(self, manifest: Manifest) -> Iterator[ParquetSnapshot]:
        self._uses += 1
        if self._connection is None or self._uses % _USES_OF_A_CONNECTION == 0:
            # The old one is not closed, since a snapshot may still be using it.
            self._connection = connect(os.path.join(self.home, f"spill-{os.urandom(4).hex()}"))
        with interruptible(self._connection):
            yield ParquetSnapshot(self.home, manifest, self._connection)
