"""Delete by writing segments anew. The caller holds the writer's lock, and commits."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from spanbook.storage.manifest import Segment
from spanbook.storage.schema import columns, literal
from spanbook.storage.segments import delete_rows, replace_segments
from spanbook.storage.snapshot import WHOLE, Snapshot, one_of
from spanbook.storage.transaction import Transaction

_MARK = "json_array(span_id, parent_id, remote_parent, kind, scope, revision, end_ns IS NOT NULL)"
_OUTLINES = f"SELECT run, to_json(list({_MARK} ORDER BY start_ns, span_id)) AS marks"


def holders(snapshot: Snapshot, condition: str) -> Iterator[tuple[Segment, Snapshot]]:
    """Each segment that has such traces, and the tables narrowed to it. One at a time, their ids fit in memory."""
    files = snapshot.rows(f"SELECT DISTINCT file FROM traces WHERE {condition}")
    for segment in snapshot.segments_of(file for (file,) in files):
        others = [each for each in snapshot.manifest.segments if each.family != segment.family]
        yield segment, snapshot.within([segment, *others])


def run_ids(snapshot: Snapshot, condition: str) -> list[str]:
    return [run_id for (run_id,) in snapshot.rows(f"SELECT run FROM traces WHERE {condition}")]


def delete_runs(transaction: Transaction, condition: str, note: Callable[[list[str]], None] | None = None) -> int:
    """Delete all the rows of such traces, and return the number of their logs. `note` is told their ids, in parts."""
    snapshot, chosen = transaction.snapshot, f"run IN (SELECT run FROM traces WHERE {condition})"
    owned = f"SELECT key FROM calls WHERE {chosen}"
    heirs = snapshot.rows(f"SELECT DISTINCT run FROM claims WHERE NOT counted AND key IN ({owned}) AND NOT {chosen}")
    logs, superseded = delete_rows(snapshot, "logs", chosen), set[str]()
    delete_rows(snapshot, "scores", chosen)
    for segment, tables in holders(snapshot, condition):
        gone = run_ids(tables, condition)
        superseded |= _dead(snapshot).intersection(gone)
        doomed = one_of("run", gone)
        remaining = {table: f"SELECT * FROM {WHOLE[table]} WHERE NOT {doomed}" for table in segment.rows}
        replace_segments(snapshot, [segment], remaining)
        if note is not None:
            note(gone)
    _drop_superseded(snapshot, superseded)
    # A copy of a deleted call becomes the one that counts, as if the original had never arrived.
    transaction.next_pass().apply(again={run_id for (run_id,) in heirs})
    return logs


def delete_spans(snapshot: Snapshot, parts: Iterable[tuple[Segment, Mapping[str, str]]]) -> None:
    """Leave each run its summary, calls and scores, and an outline. Each comes with its new `detail`."""
    superseded: set[str] = set()
    for segment, reasons in parts:
        superseded |= _dead(snapshot).intersection(reasons)
        replace_segments(snapshot, [segment], _without_spans(segment.rows, reasons))
    _drop_superseded(snapshot, superseded)


def _dead(snapshot: Snapshot) -> set[str]:
    return {run_id for segment in snapshot.manifest.segments for run_id in segment.dead}


def _without_spans(tables: Iterable[str], reasons: Mapping[str, str]) -> dict[str, str]:
    queries = {table: f"SELECT * FROM {WHOLE[table]}" for table in tables}
    doomed = one_of("run", reasons)
    cases = " ".join(
        f"WHEN {one_of('run', [run for run in reasons if reasons[run] == reason])} THEN {literal(reason)}"
        for reason in set(reasons.values())
    )
    fields = (
        f'"{each.name}"' if each.name != "detail" else f"CASE {cases} ELSE detail END AS detail"
        for each in columns("runs")
    )
    outlines = f"{_OUTLINES} FROM spans WHERE {doomed} GROUP BY run"
    return queries | {
        "runs": f"SELECT {', '.join(fields)} FROM traces",
        "spans": f"SELECT * FROM spans WHERE NOT {doomed}",
        "outlines": f"SELECT run, marks FROM outlines UNION ALL {outlines}",
    }


def _drop_superseded(snapshot: Snapshot, gone: Collection[str]) -> None:
    """Remove these runs' earlier rows and appended spans, which are marked dead but are still on disk."""
    for segment in [each for each in snapshot.manifest.segments if any(run in gone for run in each.dead)]:
        replace_segments(snapshot, [segment])
