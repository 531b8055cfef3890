"""Follow the coding agents' logs. A session is read again only when one of its logs has changed."""

import os
from collections import Counter
from collections.abc import Container, Sequence
from contextlib import suppress

from spanbook.files import make_folder
from spanbook.ingest.coding_agents.discovery import Scan, group_sessions
from spanbook.ingest.coding_agents.import_state import Memory, locked_memory, read_memory, write_memory
from spanbook.ingest.import_result import BadFile, ImportResult
from spanbook.ingest.session_import import Job, import_sessions
from spanbook.settings import Settings
from spanbook.storage.address import store_place
from spanbook.storage.schema import HAS_SPANS
from spanbook.storage.snapshot import one_of
from spanbook.storage.store import Progress, Store
from spanbook.storage.tombstones import Tombstones


def scan_remembered(memory: Memory, scan: Scan) -> None:
    for pattern in memory.places:
        scan.add(pattern)
    for path in memory.named:
        scan.add_session_of(path)


def catch_up(store: Store, progress: Progress) -> ImportResult:
    """Read what is new in the places that were imported before."""
    result = ImportResult()
    with store.explained():
        memory = _memory_of(store)
        scan = Scan(memory.files)
        scan_remembered(memory, scan)
        result.failed += [BadFile(*failure) for failure in scan.failures.items()]
        if scan.files != {path: listing for path, listing in memory.files.items() if path not in scan.failures}:
            import_scanned(store, scan, result, progress)
    return result


def read_again(store: Store, progress: Progress) -> tuple[ImportResult, int]:
    """Read the logs of the stored sessions as this release does. Also returns how many sessions were read.

    It brings back nothing that was pruned, and leaves a session of which today's settings would keep more or less.
    """
    result = ImportResult()
    with store.explained():
        memory, level = _memory_of(store), _kept_level(store.settings)
        scan = Scan(memory.files)
        scan_remembered(memory, scan)
        alike = [
            session_id
            for (_, session_id), logs in group_sessions(scan.files).items()
            if all(memory.kept.get(log.path) == level for log in logs)
        ]
        if not alike:
            return result, 0
        with store.read() as snapshot:
            stored = snapshot.rows(f"SELECT run FROM runs WHERE {one_of('run', alike)} AND {HAS_SPANS}")
        return result, len(import_scanned(store, scan, result, progress, again={run for (run,) in stored}))


def import_scanned(
    store: Store,
    scan: Scan,
    result: ImportResult,
    progress: Progress,
    *,
    places: Sequence[str] = (),
    named: Sequence[str] = (),
    upgrade: bool = False,
    again: Container[str] = (),
) -> set[str]:
    """Returns the sessions that were read. With `upgrade`, that includes those of which more would now be kept.

    `places` and `named` are remembered. The sessions in `again` are read even if their logs have not changed.
    """
    make_folder(store.home)
    level = _kept_level(store.settings)
    with locked_memory(store.home):
        memory = _memory_of(store)
        # A session is read with all its known logs, even if only some of them were asked for.
        files = {path: each for path, each in memory.files.items() if path in scan.files or os.path.exists(path)}
        done = {log for listing in files.values() for log in listing.logs or ()}
        files |= scan.files
        found = {key: logs for key, logs in group_sessions(files).items() if any(e.path in scan.files for e in logs)}
        is_forgotten = Tombstones(store.home).has_run
        wanted = {key: logs for key, logs in found.items() if not is_forgotten(key[1])}
        result.forgotten += len(found) - len(wanted)
        shares = Counter(log.path for logs in found.values() for log in logs)
        jobs = [
            Job(
                agent,
                session_id,
                logs,
                size=sum(_status(log.path)[0] // shares[log.path] for log in logs),
                is_afresh=session_id in again or not any(log.path in memory.files for log in logs),
            )
            for (agent, session_id), logs in wanted.items()
            if session_id in again
            or not done.issuperset(logs)
            or (upgrade and any(memory.kept.get(log.path, 0) < level for log in logs))
        ]
        # A fork is mostly written soon after its original, and in one fold neither has to be read back.
        jobs.sort(key=lambda job: max(_status(log.path)[1] for log in job.logs))
        result.files += sum(listing.logs is not None for listing in scan.files.values())
        result.sessions = dict(sorted(Counter(agent for agent, _ in found).items()))
        result.unchanged += len(wanted) - len(jobs)
        import_sessions(store, jobs, result, progress)
        # Folding twice changes nothing, so this is written last: an import that dies is simply done again.
        unread = {each.file for each in result.failed}
        unread |= {log.path for job in jobs if any(log.path in unread for log in job.logs) for log in job.logs}
        memory.files = {path: listing for path, listing in files.items() if path not in unread}
        kept = memory.kept | {log.path: level for job in jobs for log in job.logs}
        memory.kept = {path: each for path, each in kept.items() if path in memory.files}
        memory.places = list(dict.fromkeys([*memory.places, *places]))
        memory.named = [path for path in dict.fromkeys([*memory.named, *named]) if os.path.exists(path)]
        # Read again, since a fold can find a session to be that of a forgotten user.
        memory.forget(Tombstones(store.home).has_run)
        write_memory(store.home, memory)
    return {job.id for job in jobs}


def _memory_of(store: Store) -> Memory:
    """What was read into another store is still unread for this one."""
    memory, place = read_memory(store.home), store_place(store.settings) if store.settings.store else ""
    if memory.store != place:
        memory.store, memory.files, memory.kept = place, {}, {}
    return memory


def _kept_level(settings: Settings) -> int:
    return 2 if settings.record else int(settings.privacy != "minimal")


def _status(path: str) -> tuple[int, float]:
    """Its size, and when it was last written."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_size, status.st_mtime
    return 0, 0
