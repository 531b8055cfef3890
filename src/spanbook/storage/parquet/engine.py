"""A manifest file that is replaced in one step, and file locks for its readers and its one writer."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import duckdb

from spanbook.errors import SpanbookError
from spanbook.files import CANNOT_WRITE, locked, locked_if_possible, make_folder, sync
from spanbook.storage.engine import Engine, unwritable
from spanbook.storage.manifest import Manifest, manifest_path, read_manifest, segments_folder, write_manifest
from spanbook.storage.migrations import migrate
from spanbook.storage.parquet.tables import ParquetSnapshot, connect, interruptible, scratch_folder
from spanbook.storage.snapshot import Snapshot


class EmbeddedEngine(Engine):
    def __init__(self, home: str) -> None:
        self._home = home
        self._connection: duckdb.DuckDBPyConnection | None = None

    def exists(self) -> bool:
        return os.path.exists(manifest_path(self._home))

    def manifest(self) -> Manifest:
        manifest = read_manifest(self._home)
        if manifest.version == 1:
            # It kept no time of its own.
            manifest.clock.trust(os.stat(manifest_path(self._home)).st_mtime_ns)
        migrate(manifest, self._home)
        return manifest

    def is_outdated(self) -> bool:
        return migrate(read_manifest(self._home), self._home)

    @contextmanager
    def reading(self) -> Iterator[ParquetSnapshot]:
        if not self.exists() and not os.path.isdir(segments_folder(self._home)):
            with self._using(Manifest()) as snapshot:
                yield snapshot
            return
        with (
            locked_if_possible(os.path.join(self._home, "read.lock"), shared=True),
            self._using(self.manifest()) as snapshot,
        ):
            yield snapshot

    @contextmanager
    def writing(self) -> Iterator[Snapshot]:
        with locked(os.path.join(self._home, "write.lock")):
            manifest = self.manifest()
            if not self.exists():
                write_manifest(self._home, manifest)
            make_folder(scratch_folder(self._home))
            make_folder(segments_folder(self._home))
            try:
                with self._using(manifest) as snapshot:
                    yield snapshot
            finally:
                shutil.rmtree(scratch_folder(self._home), ignore_errors=True)
                self._remove_unlisted()

    def commit(self, snapshot: Snapshot, tombstones: Mapping[str, int]) -> None:
        sync(segments_folder(self._home))
        write_manifest(self._home, snapshot.manifest)

    def remove_replaced(self) -> bool:
        with locked(os.path.join(self._home, "write.lock")):
            return self._remove_unlisted()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.IOException, duckdb.InvalidInputException) as error:
            cause = str(error).partition("\n")[0]
            if reason := next((text for text in map(os.strerror, CANNOT_WRITE) if text in cause), None):
                raise unwritable(self._home, reason) from error
            raise SpanbookError(f"cannot read or write the store {self._home}: {cause}") from error

    def _remove_unlisted(self) -> bool:
        """Delete replaced segments and those of failed transactions, unless a reader may still be using them."""
        with locked(os.path.join(self._home, "read.lock"), wait=False) as no_readers:
            if not no_readers:
                return False
        # Any reader from here on sees the manifest that is read here, since this process is the writer.
        listed = {each.file_name(table) for each in self.manifest().with_amendments() for table in each.rows}
        is_done = True
        for name in set(os.listdir(segments_folder(self._home))) - listed:
            try:
                if name.endswith(".parquet"):
                    os.unlink(os.path.join(segments_folder(self._home), name))
            except OSError:
                is_done = False
        return is_done

    @contextmanager
    def _using(self, manifest: Manifest) -> Iterator[ParquetSnapshot]:
        if self._connection is None:
            self._connection = connect(os.path.join(self._home, f"spill-{os.urandom(4).hex()}"))
        with interruptible(self._connection):
            yield ParquetSnapshot(self._home, manifest, self._connection)
