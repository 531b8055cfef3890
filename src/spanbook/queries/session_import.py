"""Read, gate and fold coding sessions, in two processes when there are many."""

import os
from collections import deque
from collections.abc import Iterator

from msgspec import Struct

from spanbook.content.pieces import open_gate
from spanbook.errors import SpanbookError
from spanbook.metering.price_file import PriceFile
from spanbook.model.records import Record, Span
from spanbook.queries.import_result import BadFile, BadRecord, ImportResult
from spanbook.settings import Settings
from spanbook.sources.agents.discovery import read_session
from spanbook.sources.agents.logs import Log
from spanbook.sources.agents.spans import Recording
from spanbook.store.store import Progress, Store, without_gc

# The logs that are read at a time. Starting a process costs about a third of that work.
_SHARE_BYTES = 64 * 1024 * 1024
# The most that is held before a fold, unless one session has more.
_FOLD_RECORDS = 25_000
_LISTED_FAULTS = 3


class Job(Struct):
    agent: str
    id: str
    logs: list[Log]
    size: int


def import_sessions(store: Store, jobs: list[Job], result: ImportResult, progress: Progress) -> None:
    whole, done = sum(job.size for job in jobs) + 1, 0
    for share, part in _import_shares(store, _share_out(jobs)):
        result.add(part)
        progress(done := done + sum(job.size for job in share), whole)


def _share_out(jobs: list[Job]) -> list[list[Job]]:
    shares: list[list[Job]] = []
    size = 0
    for job in jobs:
        if not shares or size + job.size > _SHARE_BYTES:
            shares.append([])
            size = 0
        shares[-1].append(job)
        size += job.size
    return shares


def _import_shares(store: Store, shares: list[list[Job]]) -> Iterator[tuple[list[Job], ImportResult]]:
    """Folds take turns and are half the work, so a third process would only wait."""
    if len(shares) < 2 or (os.cpu_count() or 1) < 2:
        yield from ((share, _import_share(store, share)) for share in shares)
        return
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    # Not forked, because DuckDB has threads.
    with ProcessPoolExecutor(1, get_context("spawn"), _start_worker, (store.settings, store.prices)) as pool:
        try:
            sent = deque((share, pool.submit(_work, share)) for share in shares[1::2])
            for share in shares[::2]:
                yield share, _import_share(store, share)
                while sent and sent[0][1].done():
                    theirs, future = sent.popleft()
                    yield theirs, future.result()
            for share, future in reversed(sent):
                yield share, _import_share(store, share) if future.cancel() else future.result()
        except BrokenExecutor:
            raise SpanbookError("a process that was reading logs died; import again to finish") from None
        finally:
            pool.shutdown(cancel_futures=True)


_worker_store: Store


def _start_worker(settings: Settings, prices: PriceFile | None) -> None:
    import multiprocessing
    import signal
    import threading

    global _worker_store
    _worker_store = Store(settings)
    _worker_store.prices = prices
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


def _work(share: list[Job]) -> ImportResult:
    return _import_share(_worker_store, share)


def _import_share(store: Store, share: list[Job]) -> ImportResult:
    result, gate = ImportResult(), open_gate(store.settings)
    records: list[Record] = []
    with store.explained(), without_gc():
        for job in share:
            try:
                session = read_session(job.agent, job.id, job.logs)
            except OSError as error:
                path = str(error.filename or job.logs[0].path)
                result.failed.append(BadFile(path, f"it cannot be read: {error.strerror or error}"))
                continue
            problems = [BadRecord(path, "all of it", "it is cut short, or is being written") for path in session.torn]
            for fault in session.faults[:_LISTED_FAULTS]:
                path, line = fault.place
                problems.append(BadRecord(path, f"line {line}" if line else job.id, gate.first_line(fault.reason)))
            result.problems += problems
            result.rejected += len(session.torn) + len(session.faults)
            for record in Recording(session).records:
                if isinstance(record, Span):
                    # Or it would be a rival of the nameless span that `privacy = minimal` made of the same log.
                    record.revision += not gate.minimal
                    result.spans += 1
                records.append(gate.record(record))
            if len(records) >= _FOLD_RECORDS:
                result.fold(store, records)
                records = []
        if records:
            result.fold(store, records)
    return result
