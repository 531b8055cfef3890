"""Bring the coding agents' sessions into a store. A session is read again, whole, only when one of its logs changed."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import Struct

from spanbook.errors import SpanbookError
from spanbook.files import locked, make_folder
from spanbook.metering.price_file import PriceFile
from spanbook.model.records import Record, Span
from spanbook.queries.import_result import BadFile, BadRecord, ImportResult
from spanbook.settings import Settings
from spanbook.sources.agents.discovery import Scan, group_sessions, read_session
from spanbook.sources.agents.logs import Log
from spanbook.sources.agents.memory import Memory, read_memory, write_memory
from spanbook.store.store import Progress, Store, without_gc

# The logs that one process reads before it reports back. Starting a process costs about a tenth of that work.
_SHARE_BYTES = 64 * 1024 * 1024
# Folds take turns and are half the work, so a third process would only wait.
_MAX_WORKERS = 2
# The most that is held before a fold, unless one session has more.
_FOLD_RECORDS = 25_000
_LISTED_FAULTS = 3


class _Job(Struct):
    agent: str
    id: str
    logs: list[Log]
    size: int


def scan_remembered(memory: Memory, scan: Scan) -> None:
    for pattern in memory.places:
        scan.add(pattern)
    for path in memory.named:
        scan.add_session_of(path)


def catch_up(store: Store, progress: Progress) -> ImportResult:
    """Read what is new in the places that were imported before."""
    result = ImportResult()
    with store.explained():
        memory = read_memory(store.home)
        scan = Scan(memory.files)
        scan_remembered(memory, scan)
        result.failed += [BadFile(*failure) for failure in scan.failures.items()]
        if scan.files != {path: listing for path, listing in memory.files.items() if path not in scan.failures}:
            import_scanned(store, scan, result, progress)
    return result


def import_scanned(
    store: Store,
    scan: Scan,
    result: ImportResult,
    progress: Progress,
    *,
    places: Sequence[str] = (),
    named: Sequence[str] = (),
    upgrade: bool = False,
) -> None:
    """`places` and `named` are remembered. With `upgrade`, logs are also read again if more would now be kept."""
    make_folder(store.home)
    level = _kept_level(store.settings)
    with locked(os.path.join(store.home, "agent-logs.lock")):
        memory = read_memory(store.home)
        # A session is read with all its known logs, even if only some of them were asked for.
        files = {path: each for path, each in memory.files.items() if path in scan.files or os.path.exists(path)}
        done = {log for listing in files.values() for log in listing.logs or ()}
        files |= scan.files
        found = {key: logs for key, logs in group_sessions(files).items() if any(e.path in scan.files for e in logs)}
        shares = Counter(log.path for logs in found.values() for log in logs)
        jobs = [
            _Job(agent, session_id, logs, sum(_size(log.path) // shares[log.path] for log in logs))
            for (agent, session_id), logs in found.items()
            if not done.issuperset(logs) or (upgrade and any(memory.kept.get(log.path, 0) < level for log in logs))
        ]
        result.files += sum(listing.logs is not None for listing in scan.files.values())
        result.sessions = dict(sorted(Counter(agent for agent, _ in found).items()))
        result.unchanged += len(found) - len(jobs)
        for part in _run(store, jobs, progress):
            result.spans, result.runs = result.spans + part.spans, result.runs + part.runs
            result.rejected, result.refused = result.rejected + part.rejected, result.refused + part.refused
            result.problems += part.problems
            result.failed += part.failed
        # Folding twice changes nothing, so this is written last: an import that dies is simply done again.
        unread = {each.file for each in result.failed}
        unread |= {log.path for job in jobs if any(log.path in unread for log in job.logs) for log in job.logs}
        memory.files = {path: listing for path, listing in files.items() if path not in unread}
        kept = memory.kept | {log.path: level for job in jobs for log in job.logs}
        memory.kept = {path: each for path, each in kept.items() if path in memory.files}
        memory.places = list(dict.fromkeys([*memory.places, *places]))
        memory.named = [path for path in dict.fromkeys([*memory.named, *named]) if os.path.exists(path)]
        write_memory(store.home, memory)


def _run(store: Store, jobs: list[_Job], progress: Progress) -> Iterator[ImportResult]:
    whole, done = sum(job.size for job in jobs) + 1, 0
    shares: list[list[_Job]] = []
    for job in jobs:
        if not shares or done + job.size > _SHARE_BYTES:
            shares.append([])
            done = 0
        shares[-1].append(job)
        done += job.size
    done = 0
    for share, result in zip(shares, _map(store, shares), strict=True):
        progress(done := done + sum(job.size for job in share), whole)
        yield result


def _map(store: Store, shares: list[list[_Job]]) -> Iterator[ImportResult]:
    workers = min(os.cpu_count() or 1, _MAX_WORKERS, len(shares))
    if workers < 2:
        yield from (_import_share(store, share) for share in shares)
        return
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    # Not forked, because DuckDB has threads.
    with ProcessPoolExecutor(workers, get_context("spawn"), _start_worker, (store.settings, store.prices)) as pool:
        try:
            yield from pool.map(_work, shares)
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


def _work(share: list[_Job]) -> ImportResult:
    return _import_share(_worker_store, share)


def _import_share(store: Store, share: list[_Job]) -> ImportResult:
    from spanbook.content.pieces import open_gate
    from spanbook.sources.agents.spans import Recording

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


def _kept_level(settings: Settings) -> int:
    return 2 if settings.record else int(settings.privacy != "minimal")


def _size(path: str) -> int:
    with suppress(OSError):
        return os.path.getsize(path)
    return 0
