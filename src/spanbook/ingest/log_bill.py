"""Fill a scratch store with only what a bill needs of the coding agents' logs: each session's labels and model calls.

The readers, the analysis of calls, the choice among copies and the prices are those of an import. Tools, findings
and the spans themselves, which are most of an import's work, are left out.
"""

from functools import partial

import msgspec

from spanbook.analysis.rows import CallRow, RunRow
from spanbook.analysis.summary import call_row, summarise
from spanbook.analysis.totals import set_spend, take_from_run
from spanbook.ingest.agent_logs import scan_usual_places
from spanbook.ingest.coding_agents.discovery import Scan, group_sessions, read_session
from spanbook.ingest.coding_agents.import_state import ImportState, write_import_state
from spanbook.ingest.coding_agents.session import Session
from spanbook.ingest.coding_agents.spans import SessionSpans
from spanbook.ingest.import_result import BadFile, ImportResult
from spanbook.ingest.session_import import Job, jobs_for, share_out
from spanbook.model.records import Score, Span
from spanbook.pricing.pricer import Pricer
from spanbook.privacy.keys import load_secret
from spanbook.privacy.redactor import VALUE_BYTES, Redactor
from spanbook.settings import Settings
from spanbook.storage.analysing import examine
from spanbook.storage.deduplication import settle_rows
from spanbook.storage.store import Progress, Store, without_gc
from spanbook.worker_pool import map_in_processes

# Small, so that the processes end together.
_SHARE_BYTES = 16 * 1024 * 1024
# Each holds about 60 MB.
_MOST_PROCESSES = 8


class _Spender(msgspec.Struct):
    """A session's own span, the marks of what could not be read, and its model calls before they are priced."""

    root: Span
    scores: list[Score]
    calls: list[CallRow]


@without_gc()
def add_model_calls(scratch: Store, progress: Progress) -> ImportResult:
    """Read the logs in the agents' usual folders into an empty store, whose runs then have only their labels."""
    scan = Scan({})
    scan_usual_places(ImportState(), scan, must_find=True)
    result = ImportResult(failed=[BadFile(*failure) for failure in scan.failures.items()])
    result.note_empty(scan.newly_empty())
    shares = share_out(jobs_for(group_sessions(scan.files), scan.files), _SHARE_BYTES)
    read_share = partial(_read_share, scratch.settings, load_secret(scratch.settings))
    pricer = Pricer(scratch.prices)
    runs: list[RunRow] = []
    calls: list[CallRow] = []
    for done, (part, encoded) in enumerate(map_in_processes(read_share, shares, _MOST_PROCESSES), 1):
        result.add(part)
        for spender in msgspec.json.decode(encoded, type=list[_Spender]):
            runs.append(summarise(examine(spender.root.run, [spender.root], spender.scores, scratch.now_ns()), pricer))
            for call in spender.calls:
                take_from_run(call, runs[-1])
                set_spend(call, pricer.price(call))
            calls += spender.calls
        progress(done, len(shares))
    for call in settle_rows(calls):
        set_spend(call, pricer.price(call))
    scratch.add_rows(runs, [call for call in calls if call.counted])
    write_import_state(scratch.home, ImportState(unread=[failure.file for failure in result.failed]))
    return result


@without_gc()
def _read_share(settings: Settings, secret: str, share: list[Job]) -> tuple[ImportResult, bytes]:
    """Read some sessions. Their rows are returned as JSON, which is several times quicker than pickle."""
    result, redactor = ImportResult(), Redactor(settings, secret)
    spenders = []
    for job in share:
        try:
            session = read_session(job.agent, job.id, job.logs)
        except OSError as error:
            result.note_unreadable(job.logs[0].path, error)
            continue
        result.note_faults(session, redactor)
        if spender := _spender(session, redactor):
            spenders.append(spender)
    return result, msgspec.json.encode(spenders)


def _spender(session: Session, redactor: Redactor) -> _Spender | None:
    session.spawners.clear()
    for thread in session.threads:
        for turn in thread.turns:
            turn.tools.clear()
    records = SessionSpans(session).records
    if not (spans := [record for record in records if isinstance(record, Span)]):
        return None
    root, scores = spans[0], [record for record in records if isinstance(record, Score)]
    redactor.record(root)
    for score in scores:
        redactor.record(score)
    run = examine(root.run, spans, (), session.last_ns)
    calls = [call_row(run, call) for call in run.calls]
    for call in calls:
        call.name = redactor.text(call.name, VALUE_BYTES)
        call.provider = call.provider and redactor.text(call.provider, VALUE_BYTES)
    return _Spender(root, scores, calls)
