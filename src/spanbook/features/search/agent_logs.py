"""Search coding sessions in the agents' own logs, whose text is not stored."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from spanbook.features.search.session_text import Found, SessionSearch, raw_texts, records_with_text
from spanbook.features.search.terms import Term
from spanbook.features.search.word_filters import WordFilter
from spanbook.features.shared.labels import Condition
from spanbook.features.shared.sorting import NEWEST, run_order
from spanbook.ingest.coding_agents import AGENTS
from spanbook.ingest.coding_agents.discovery import read_session
from spanbook.ingest.coding_agents.import_state import ImportedLogs, word_filter_path
from spanbook.ingest.coding_agents.logs import Log
from spanbook.model.words import vocabulary
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot, one_of
from spanbook.storage.store import without_gc
from spanbook.worker_pool import map_in_processes, queries_may_spawn

# Enough for the first page of a common word, and about as much work as starting other processes is worth.
_SEARCHED_ALONE = 64
_SHARE_SESSIONS = 16
_MOST_PROCESSES = 8

_Result = tuple[str, Found, bool]


class _Job(NamedTuple):
    """A session, and the `words` of the terms that its logs must have."""

    run: str
    logs: list[Log]
    needed: list[str]


def search_logs(
    snapshot: Snapshot, settings: Settings, in_store: Mapping[Term, Condition], among: Condition
) -> Iterator[_Result]:
    """Yield each session whose logs can be read, the newest first, with what was found and whether it matches.

    `in_store` has each term's condition on what is stored of a run. A log need not have a term that meets it.
    """
    terms, logs = list(in_store), ImportedLogs(settings.home)
    tests = ", ".join(f"coalesce({test}, false)" for test, _ in in_store.values())
    parameters = {name: value for _, given in (*in_store.values(), among) for name, value in given.items()}
    sessions = f"SELECT origin, run, {tests} FROM runs WHERE {one_of('origin', AGENTS)} AND {among[0]}"
    newest_first, jobs = run_order(snapshot, NEWEST).sql("run"), []
    for agent, run, *is_stored in snapshot.rows(f"{sessions} ORDER BY {newest_first}", parameters):
        needed = [term.words for term, is_there in zip(terms, is_stored, strict=True) if not is_there]
        if present := logs.remaining(agent, run):
            jobs.append(_Job(run, present, needed))
    yield from _search_sessions(terms, settings, jobs[:_SEARCHED_ALONE])
    rest = jobs[_SEARCHED_ALONE:]
    unfiltered = sum(not os.path.exists(word_filter_path(settings.home, job.run)) for job in rest)
    if queries_may_spawn.get() and unfiltered > _SEARCHED_ALONE:
        shares = [rest[start : start + _SHARE_SESSIONS] for start in range(0, len(rest), _SHARE_SESSIONS)]
        for results in map_in_processes(partial(_search_share, terms, settings), shares, _MOST_PROCESSES):
            yield from results
    else:
        yield from _search_sessions(terms, settings, rest)


def _search_share(terms: list[Term], settings: Settings, jobs: list[_Job]) -> list[_Result]:
    return list(_search_sessions(terms, settings, jobs))


def _search_sessions(terms: list[Term], settings: Settings, jobs: list[_Job]) -> Iterator[_Result]:
    search = SessionSearch(terms, settings)
    for run, logs, needed in jobs:
        with suppress(OSError):
            found = _search_session(search, settings.home, run, logs, needed) if needed else Found()
            yield run, found, found.words.issuperset(needed)


@without_gc()
def _search_session(search: SessionSearch, home: str, run: str, logs: Sequence[Log], needed: Collection[str]) -> Found:
    """Search a session, unless its filter shows that it lacks a term that is needed."""
    words = [word for each in needed for word in each.split()]
    word_filter = WordFilter(home, run, {log.path for log in logs})
    if not word_filter.may_have(words):
        return Found()
    records = records_with_text(read_session(logs[0].agent, run, logs, with_speech=True))
    if word_filter.is_wanted:
        word_filter.save(vocabulary(text for record in records for _, text in raw_texts(record)))
    return search.find(records) if word_filter.may_have(words) else Found()
