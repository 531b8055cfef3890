"""Follow the coding agents' logs. A session is read again only when one of its logs has changed."""

import os
from collections import Counter
from collections.abc import Container, Sequence

from spanbook.errors import SpanbookError
from spanbook.files import make_folder
from spanbook.ingest.coding_agents.discovery import Scan, group_sessions, usual_folders, usual_places
from spanbook.ingest.coding_agents.import_state import (
    ImportState,
    lock_import_state,
    read_import_state,
    write_import_state,
)
from spanbook.ingest.import_result import BadFile, ImportResult
from spanbook.settings import Settings
from spanbook.storage.address import store_place
from spanbook.storage.store import Progress, Store
from spanbook.storage.tombstones import Tombstones


def scan_remembered(state: ImportState, scan: Scan) -> None:
    for pattern in state.places:
        scan.add(pattern)
    for path in state.named + state.unread:
        scan.add_session_of(path)


def scan_usual_places(state: ImportState, scan: Scan, *, must_find: bool) -> list[str]:
    """Scan the agents' usual places, which are returned, and those that were imported before."""
    places = usual_places()
    state.places += places
    scan_remembered(state, scan)
    if must_find and not (scan.failures or any(each.logs is not None for each in scan.files.values())):
        folders = ", ".join(folder for _, folder in usual_folders())
        raise SpanbookError(f"no coding agent's logs are in {folders}; name a file or folder to import")
    return places


def catch_up(store: Store, progress: Progress) -> ImportResult:
    """Read what is new in the places that were imported before."""
    result = ImportResult()
    with store.explained():
        state = _state_of(store)
        scan = Scan(state.files)
        scan_remembered(state, scan)
        result.failed += [BadFile(*failure) for failure in scan.failures.items()]
        known = {path: listing for path, listing in state.files.items() if path not in scan.failures}
        if scan.files != known or scan.failures.keys() != set(state.unread):
            import_scanned(store, scan, result, progress)
    return result


def read_again(store: Store, progress: Progress) -> tuple[ImportResult, int]:
    """Read the logs of the stored sessions as this release does. Also returns how many sessions were read.

    It brings back nothing that was pruned, and leaves a session of which today's settings would keep more or less.
    """
    from spanbook.ingest.growing_logs import sessions_with_spans

    result = ImportResult()
    with store.explained():
        state, level = _state_of(store), _kept_level(store.settings)
        scan = Scan(state.files)
        scan_remembered(state, scan)
        alike = [
            session_id
            for (_, session_id), logs in group_sessions(scan.files).items()
            if all(state.kept.get(log.path) == level for log in logs)
        ]
        if not alike:
            return result, 0
        stored = sessions_with_spans(store, alike)
        return result, len(import_scanned(store, scan, result, progress, again=stored))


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
    """Import the sessions whose logs have changed, and return their ids.

    `upgrade` adds those of which more would now be kept, and `again` names more. `places` and `named` are remembered.
    """
    # Imported here, so that a command that finds nothing new does not load the analysis.
    from spanbook.ingest.session_import import import_sessions, jobs_for

    make_folder(store.home)
    level = _kept_level(store.settings)
    with lock_import_state(store.home):
        state = _state_of(store)
        # A session is read with all its known logs, even if only some of them were asked for.
        files = {path: each for path, each in state.files.items() if path in scan.files or os.path.exists(path)}
        done = {log for listing in files.values() for log in listing.logs or ()}
        files |= scan.files
        found = {key: logs for key, logs in group_sessions(files).items() if any(e.path in scan.files for e in logs)}
        is_forgotten = Tombstones(store.home).has_run
        wanted = {key: logs for key, logs in found.items() if not is_forgotten(key[1])}
        result.forgotten += len(found) - len(wanted)
        due = {
            (agent, session_id): logs
            for (agent, session_id), logs in wanted.items()
            if session_id in again
            or not done.issuperset(logs)
            or (upgrade and any(state.kept.get(log.path, 0) < level for log in logs))
        }
        jobs = jobs_for(due, files)
        for job in jobs:
            job.is_afresh = job.id in again or not any(log.path in state.files for log in job.logs)
        result.files += sum(listing.logs is not None for listing in scan.files.values())
        result.sessions = dict(sorted(Counter(agent for agent, _ in found).items()))
        result.unchanged += len(wanted) - len(jobs)
        result.note_empty(scan.newly_empty())
        import_sessions(store, jobs, result, progress)
        # Ingesting twice changes nothing, so this is written last: an import that dies is simply done again.
        unread = {each.file for each in result.failed}
        untried = {path for path in state.unread if path not in scan.files and os.path.exists(path)}
        state.unread = sorted(untried | scan.failures.keys() | (unread & files.keys()))
        unread |= {log.path for job in jobs if any(log.path in unread for log in job.logs) for log in job.logs}
        state.files = {path: listing for path, listing in files.items() if path not in unread}
        kept = state.kept | {log.path: level for job in jobs for log in job.logs}
        state.kept = {path: each for path, each in kept.items() if path in state.files}
        state.places = list(dict.fromkeys([*state.places, *places]))
        state.named = [path for path in dict.fromkeys([*state.named, *named]) if os.path.exists(path)]
        # Read again, since ingest can find a session to be that of a forgotten user.
        state.forget(Tombstones(store.home).has_run)
        write_import_state(store.home, state)
    return {job.id for job in jobs}


def _state_of(store: Store) -> ImportState:
    """Read the store's import state. What was read into another store is still unread for this one."""
    state, place = read_import_state(store.home), store_place(store.settings) if store.settings.store else ""
    if state.store != place:
        state.store, state.files, state.kept = place, {}, {}
    return state


def _kept_level(settings: Settings) -> int:
    return 2 if settings.record else int(settings.privacy != "minimal")
