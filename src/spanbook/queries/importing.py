"""Bring files into a store: read, gate, fold."""

import os
import shlex
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import tzinfo

from msgspec import Struct, structs

from spanbook.content.pieces import open_gate
from spanbook.errors import SpanbookError
from spanbook.files import make_folder
from spanbook.model.records import Log, Record, Span
from spanbook.privacy.gate import Gate
from spanbook.sources.files import FileReport, find_files, read_file
from spanbook.sources.times import Zone
from spanbook.store.manifest import read_manifest
from spanbook.store.spool import Spool
from spanbook.store.store import Progress, Store, without_gc


class BadRecord(Struct):
    file: str
    place: str
    reason: str


class BadFile(Struct):
    file: str
    reason: str


class ImportResult(Struct):
    files: int = 0
    spans: int = 0
    logs: int = 0
    # Among the traces that the files touched: runs, and traces with no agent work of their own.
    runs: int = 0
    other_traces: int = 0
    # Read, but not stored.
    metrics: int = 0
    # Files in a folder that are not telemetry, and JSON values that are neither spans nor logs.
    skipped: int = 0
    ignored: int = 0
    rejected: int = 0
    # The first few rejected records of each file.
    problems: list[BadRecord] = []
    failed: list[BadFile] = []

    def error(self) -> SpanbookError | None:
        if not self.failed:
            return None
        more = f" (and {len(self.failed) - 1} more)" if len(self.failed) > 1 else ""
        return SpanbookError(f"cannot import {self.failed[0].file}: {self.failed[0].reason}{more}")


def import_paths(store: Store, paths: Sequence[str], tz: tzinfo | None, progress: Progress) -> ImportResult:
    """Whatever can be read is stored, even when the result lists files that failed."""
    for path in paths:
        if not os.path.exists(path):
            raise SpanbookError(f"cannot import {path}: there is no such file or folder")
    files = [
        (file, file == path) for path in paths for file in (_files_in(path, store) if os.path.isdir(path) else [path])
    ]
    sizes = [os.path.getsize(file) for file, _ in files]
    # Reading and folding take about as long as each other.
    half, read = max(sum(sizes), 1), 0
    zone = Zone(tz, revision=store.now_ns() // 1000) if tz else None
    result = ImportResult()
    with store.explained(), without_gc():
        make_folder(store.home)
        gate, spool = open_gate(store.settings), Spool(store.home)
        for (file, named), size in zip(files, sizes, strict=True):
            report = FileReport(file)
            records = read_file(report, zone, _offset(progress, read, 2 * half))
            spool.add(_gated(records, gate, result))
            _account(result, report, named, gate)
            read += size
        folded = 0
        for batch in spool.batches():
            runs, others = store.add(batch)
            result.runs, result.other_traces = result.runs + runs, result.other_traces + others
            folded += len(batch)
            progress(half + half * folded // spool.records, 2 * half)
    if not result.files and not result.failed:
        result.failed.append(BadFile(", ".join(paths), f"no file in it holds spans or logs ({result.skipped} skipped)"))
    return result


@contextmanager
def file_as_store(
    path: str, store: Store, tz: tzinfo | None, progress: Progress
) -> Iterator[tuple[Store, ImportResult]]:
    """A scratch store that holds one file or folder, priced as the user's own store would price it."""
    with tempfile.TemporaryDirectory(prefix="spanbook-") as home:
        scratch = Store(structs.replace(store.settings, home=home), store.now_ns)
        scratch.prices = store.prices or read_manifest(store.home).prices
        result = import_paths(scratch, [path], tz, progress)
        if error := result.error():
            raise error
        if not result.spans:
            raise SpanbookError(f"{shlex.quote(path)} holds no spans, only logs or metrics")
        yield scratch, result


def _files_in(folder: str, store: Store) -> list[str]:
    inside_store = os.path.realpath(store.home) + os.sep
    return [file for file in find_files(folder) if not os.path.realpath(file).startswith(inside_store)]


def _offset(progress: Progress, before: int, whole: int) -> Callable[[int], None]:
    return lambda position: progress(before + position, whole)


def _gated(records: Iterator[Record], gate: Gate, result: ImportResult) -> Iterator[Record]:
    for record in records:
        result.spans += isinstance(record, Span)
        result.logs += isinstance(record, Log)
        yield gate.record(record)


def _account(result: ImportResult, report: FileReport, named: bool, gate: Gate) -> None:
    cause = report.why_unusable()
    is_damaged = report.recognised and (report.rejected or report.failure)
    if cause is not None and not named and not is_damaged:
        result.skipped += 1
    elif cause is not None:
        result.failed.append(BadFile(report.path, gate.first_line(cause)))
    else:
        result.files += 1
        result.metrics += report.metrics
        result.ignored += report.ignored
        result.rejected += report.rejected
        result.problems += [
            BadRecord(report.path, each.place, gate.first_line(each.reason)) for each in report.rejections
        ]
        if report.needs_zone:
            result.failed.append(BadFile(report.path, str(report.failure)))
        elif report.failure is not None:
            result.rejected += 1
            result.problems.append(BadRecord(report.path, f"after record {report.records}", report.failure))
