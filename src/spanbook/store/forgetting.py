"""Remove runs from every layer but the audit trail, for good."""

from msgspec import Struct, structs

from spanbook.content.pieces import open_gate
from spanbook.journal.erasure import erase_records
from spanbook.sources.agents.memory import forget_logs
from spanbook.store.deleting import delete_runs
from spanbook.store.fold import Fold
from spanbook.store.lone_calls import LoneCalls
from spanbook.store.schema import AuditRow, literal
from spanbook.store.segments import delete_rows
from spanbook.store.snapshot import Snapshot, one_of
from spanbook.store.store import Store
from spanbook.store.tombstones import SUBJECTS

# Within a pseudonym.
_KEY_ID = r":([0-9a-f]{4}):[0-9a-f]{16}\]"


class Forgotten(Struct):
    runs: int
    # Traces with no agent work of their own, such as those that only repeat one of the runs' calls.
    other_traces: int
    spans: int
    logs: int
    # Runs that may be the subject's too, but name theirs by a pseudonym that was made with another key.
    unsearched: int = 0


def forget_run(store: Store, run_id: str) -> Forgotten:
    with store.explained(), store.writing() as fold:
        forgotten = erase(fold, {run_id})
        store.commit(fold)
    _remove_the_rest(store, fold)
    return forgotten


def forget_subject(store: Store, kind: str, value: str) -> Forgotten:
    """Every run and log of a session or a user. A user may be given by id or by pseudonym."""
    name = SUBJECTS[kind]
    with store.explained(), store.writing() as fold:
        snapshot, gate = fold.snapshot, open_gate(structs.replace(store.settings, privacy="standard"))
        stored = str(gate.attributes({name: value}, "", True)[name])
        named = f"""(attributes ->> '$."{name}"') = {literal(stored)}"""
        found = snapshot.rows(
            f"""SELECT run FROM traces WHERE "{kind}" = {literal(stored)}
            UNION SELECT run FROM spans WHERE {named} UNION SELECT run FROM logs WHERE run != '' AND {named}"""
        )
        fold.tombstones.add(kind, [stored], fold.now_ns)
        fold.audit([AuditRow(f"forget_{kind}", fold.now_ns, stored, count=len(found))])
        # Content outside any run shares one file, in which a piece does not say whose it is.
        if unlinked := delete_rows(snapshot, "logs", f"run = '' AND {named}"):
            snapshot.content.delete([""])
        forgotten = erase(fold, {run_id for (run_id,) in found})
        forgotten.logs += unlinked
        if stored != value:
            forgotten.unsearched = under_other_keys(snapshot, kind, stored)
        store.commit(fold)
    _remove_the_rest(store, fold)
    return forgotten


def _remove_the_rest(store: Store, fold: Fold) -> None:
    with store.explained():
        forget_logs(store.home, fold.tombstones.has_run)
    store.remove_replaced_files()


def erase(fold: Fold, run_ids: set[str]) -> Forgotten:
    """The tables go last, so that after a crash the runs can still be found and forgotten again."""
    snapshot = fold.snapshot
    run_ids = run_ids | _mere_copies(snapshot, run_ids)
    # Where a run groups several traces, a log may be filed under one of those.
    traces = f"SELECT DISTINCT trace_id FROM spans WHERE {one_of('run', run_ids)} AND trace_id != run"
    others = f"SELECT run FROM traces WHERE spans > 0 AND run IN ({traces})"
    names = run_ids | {trace_id for (trace_id,) in snapshot.rows(f"{traces} EXCEPT {others}")}
    doomed = one_of("run", names)
    [(runs, stored, spans)] = snapshot.rows(
        f"SELECT count(*) FILTER (is_run), count(*), coalesce(sum(spans), 0) FROM traces WHERE {doomed}"
    )
    fold.tombstones.add("run", names, fold.now_ns)
    snapshot.content.forget(names)
    erase_records(snapshot.home, fold.tombstones.covers)
    logs = delete_rows(snapshot, "logs", doomed)
    delete_runs(fold, doomed)
    fold.audit([AuditRow("forget", fold.now_ns, run_id) for run_id in sorted(run_ids)])
    snapshot.manifest.deletions += 1
    return Forgotten(runs, stored - runs, spans, logs)


def under_other_keys(snapshot: Snapshot, kind: str, pseudonym: str) -> int:
    """How many traces name their session or user by a pseudonym from another key than this one."""
    theirs, ours = (f"nullif(regexp_extract({each}, '{_KEY_ID}', 1), '')" for each in (f'"{kind}"', literal(pseudonym)))
    return int(snapshot.rows(f"SELECT count(*) FROM traces WHERE {theirs} != {ours}")[0][0])


def _mere_copies(snapshot: Snapshot, run_ids: set[str]) -> set[str]:
    """The traces that hold nothing but other descriptions of these runs' calls."""
    calls = list(snapshot.structs("calls", one_of("run", run_ids)))
    lone_calls = LoneCalls(snapshot)
    lone_calls.add_rows(calls)
    lone = one_of("run", {copy.run for _, (copy, _) in lone_calls.pairs(run_ids)})
    claimants = f"SELECT run FROM claims WHERE {one_of('key', {call.key for call in calls if call.key is not None})}"
    found = snapshot.rows(f"SELECT run FROM traces WHERE NOT is_run AND ({lone} OR run IN ({claimants}))")
    return {run_id for (run_id,) in found}
