"""Remove runs from every layer but the audit trail, for good."""

from msgspec import Struct, structs

from spanbook.analysis.fields import IS_EXPERIMENT
from spanbook.content.files import open_redactor
from spanbook.ingest.coding_agents.import_state import forget_logs
from spanbook.journal.erasure import erase_records
from spanbook.model import attrs
from spanbook.model.records import HOUR
from spanbook.storage import shared_content
from spanbook.storage.control.datasets import forget_cases, runs_of_owner
from spanbook.storage.deduplication_by_time import StandaloneCalls
from spanbook.storage.reach import Reach, find_reach
from spanbook.storage.schema import AuditRow, literal
from spanbook.storage.shared_content import SharedText
from spanbook.storage.snapshot import Snapshot, one_of
from spanbook.storage.store import Store
from spanbook.storage.subjects import find_subject
from spanbook.storage.transaction import Transaction

# Within a pseudonym.
_KEY_ID = r":([0-9a-f]{4}):[0-9a-f]{16}\]"
# A reply may still be streaming. After this long, a thread that never opens another run is at other work.
_STILL_GOING_NS = HOUR
_SOURCE_RUN = f"""coalesce(attributes ->> '$."{attrs.CASE_RUN}"', attributes ->> '$."{attrs.REPLAYED_RUN}"')"""


class Request(Struct):
    """What someone asked to forget."""

    kind: str
    # The run's id, or the pseudonym. It is empty for the runs of a forgotten subject that came late.
    subject: str = ""
    # The condition for the logs that name the subject.
    logs: str = "false"
    shared: bool = False


class Forgotten(Struct):
    runs: int
    # Traces with no agent work of their own, such as those that only repeat one of the runs' calls.
    other_traces: int
    spans: int
    logs: int
    # Runs that may be the subject's too, but name theirs by a pseudonym that was made with another key.
    unsearched: int = 0
    # Pieces of work that may have been for them or for others: those whose text was deleted, and those that keep it.
    shared_deleted: int = 0
    shared_kept: int = 0
    # Traces that are still stored, and may be theirs.
    unsure: list[str] = []
    # The other names that their runs gave the user, under which more runs are stored.
    aliases: list[str] = []
    # Scores that waited for a run of which nothing was stored.
    waiting_scores: int = 0
    # Cases of data sets that were made from the runs.
    cases: int = 0
    # The server's other workspaces, which were not searched.
    other_workspaces: list[str] = []

    @property
    def is_sure(self) -> bool:
        return not (self.unsearched or self.unsure or self.shared_kept or self.aliases)


def forget_run(store: Store, run_id: str, *, shared: bool = False) -> Forgotten:
    """Forget a run. With `shared`, also delete the text of the work that may have been for it or for others."""
    store.catch_up()
    with store.writing() as transaction:
        forgotten = erase(transaction, {run_id}, Request("run", run_id, shared=shared))
        transaction.commit()
    _remove_the_rest(store, transaction)
    forgotten.cases = forget_cases(store.settings, transaction.tombstones.has_run)
    return forgotten


def forget_subject(
    store: Store, kind: str, value: str, senders_key: str | None = None, *, shared: bool = False
) -> Forgotten:
    """Forget every run and log of a session or a user, given by id or by pseudonym, under our key or the senders'."""
    store.catch_up()
    with store.writing() as transaction:
        snapshot, settings = transaction.snapshot, structs.replace(store.settings, privacy="standard", record=False)
        redactors = [open_redactor(settings)]
        if senders_key is not None:
            redactors.append(open_redactor(structs.replace(settings, key=senders_key)))
        subject = find_subject(snapshot, redactors, kind, value)
        transaction.forget(kind, subject.forms, transaction.now_ns)
        transaction.audit([AuditRow(f"forget_{kind}", transaction.now_ns, subject.forms[0], count=len(subject.runs))])
        # Retention may have deleted a run whose case is still tried.
        tried = _made_from(snapshot, runs_of_owner(store.settings, kind, subject.forms))
        forgotten = erase(transaction, subject.runs | tried, Request(kind, subject.forms[0], subject.logs, shared))
        forgotten.unsearched = sum(not transaction.tombstones.has_run(run) for run in subject.unsearched)
        forgotten.aliases = [
            name for name, runs in subject.aliases.items() if not all(map(transaction.tombstones.has_run, runs))
        ]
        transaction.commit()
    _remove_the_rest(store, transaction)
    forgotten.cases = forget_cases(store.settings, transaction.tombstones.has_run, kind, subject.forms)
    return forgotten


def _remove_the_rest(store: Store, transaction: Transaction) -> None:
    with store.explained():
        forget_logs(store.home, transaction.tombstones.has_run)
    store.remove_replaced_files()
    # What was written again without their text waits in this machine's spool.
    store.move_content()


def erase(transaction: Transaction, run_ids: set[str], request: Request) -> Forgotten:
    """Erase runs and what goes with them. The tables go last, so that after a crash they can be found again."""
    snapshot, kind = transaction.snapshot, request.kind
    transaction.catch_up(run_ids)
    reach = find_reach(snapshot, run_ids, kind)
    # A case may have been made from any run that goes with these, such as a request's background work.
    if made := _made_from(snapshot, run_ids | reach.traces):
        reach = find_reach(snapshot, run_ids | made, kind)
    run_ids = reach.traces = reach.traces | _mere_copies(snapshot, reach.traces)
    # Where a run groups several traces, a log may be filed under one of those.
    traces = f"SELECT DISTINCT trace_id FROM spans WHERE {one_of('run', run_ids)} AND trace_id != run"
    others = f"SELECT run FROM traces WHERE spans > 0 AND run IN ({traces})"
    names = run_ids | {trace_id for (trace_id,) in snapshot.rows(f"{traces} EXCEPT {others}")}
    transaction.catch_up(names)
    doomed = one_of("run", names)
    [(runs, stored, spans)] = snapshot.rows(
        f"SELECT count(*) FILTER (is_run), count(*), coalesce(sum(spans), 0) FROM traces WHERE {doomed}"
    )
    transaction.forget("run", names, transaction.now_ns)
    ended = reach.activities - reach.still_working
    transaction.forget("activity", ended, transaction.now_ns + _STILL_GOING_NS)
    reach.unsure -= names
    own_logs = f"{shared_content.logs_of(reach.activities)} OR {request.logs}"
    text = _erase_text_outside_runs(snapshot, reach, request, own_logs)
    # An activity is marked like a run only where it may have a file, since a mark is a file too.
    snapshot.content.forget(names | ended if snapshot.content.has_any() else names)
    erase_records(snapshot.home, transaction.tombstones.covers)
    logs = transaction.delete_rows("logs", f"{doomed} OR (run = '' AND ({own_logs}))")
    scores = transaction.delete_rows("scores", doomed)
    transaction.delete_runs(doomed)
    transaction.audit([AuditRow("forget", transaction.now_ns, run_id) for run_id in sorted(run_ids)])
    forgotten = Forgotten(runs, stored - runs, spans, logs, waiting_scores=0 if stored else scores)
    if request.shared:
        forgotten.shared_deleted = text.count()
    else:
        forgotten.shared_kept, forgotten.unsure = text.count(), sorted(text.unsure)
    return forgotten


def _erase_text_outside_runs(snapshot: Snapshot, reach: Reach, request: Request, own_logs: str) -> SharedText:
    """Delete what is the subject's. What may be another's is returned, and deleted only on request."""
    text, theirs = shared_content.find_shared_text(snapshot, reach)
    text.add(shared_content.noted_shared_text(snapshot, request.subject))
    doomed = SharedText(owners=theirs | reach.activities)
    if request.shared:
        doomed.add(text)
    shared_content.delete_shared_text(snapshot, doomed)
    shared_content.delete_text_of_logs(snapshot, f"{own_logs} OR {shared_content.logs_of(doomed.logs)}")
    if request.shared:
        shared_content.delete_note(snapshot, request.subject)
    elif request.subject and text.count():
        shared_content.note_shared_text(snapshot, request.subject, text)
    return text


def under_other_keys(snapshot: Snapshot, kind: str, pseudonym: str) -> int:
    """How many traces name their session or user by a pseudonym from another key than this one."""
    theirs, ours = (f"nullif(regexp_extract({each}, '{_KEY_ID}', 1), '')" for each in (f'"{kind}"', literal(pseudonym)))
    return int(snapshot.rows(f"SELECT count(*) FROM traces WHERE {theirs} != {ours}")[0][0])


def _made_from(snapshot: Snapshot, run_ids: set[str]) -> set[str]:
    """Find the attempts and live replays that were made from these runs, and those made from them in turn."""
    # The runs' own attributes, since the spans of a pruned run are gone.
    query = f"SELECT run, {_SOURCE_RUN} FROM traces WHERE {IS_EXPERIMENT} AND {_SOURCE_RUN} IS NOT NULL"
    sources, found, fresh = snapshot.rows(query), set[str](), run_ids
    while fresh := {run for run, source in sources if source in fresh} - found:
        found |= fresh
    return found


def _mere_copies(snapshot: Snapshot, run_ids: set[str]) -> set[str]:
    """The traces that hold nothing but other descriptions of these runs' calls."""
    calls = list(snapshot.structs("calls", one_of("run", run_ids)))
    standalone_calls = StandaloneCalls()
    standalone_calls.add_rows(calls, snapshot)
    standalone = one_of("run", {copy.run for _, (copy, _) in standalone_calls.pairs(run_ids)})
    claimants = f"SELECT run FROM claims WHERE {one_of('key', {call.key for call in calls if call.key is not None})}"
    found = snapshot.rows(f"SELECT run FROM traces WHERE NOT is_run AND ({standalone} OR run IN ({claimants}))")
    return {run_id for (run_id,) in found}
