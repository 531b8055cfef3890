"""Delete by writing segments anew. The caller holds the writer's lock, and commits."""

from collections.abc import Collection, Iterable, Mapping

from spanbook.store.fold import Fold
from spanbook.store.schema import columns, literal
from spanbook.store.segments import delete_rows, replace_segments
from spanbook.store.snapshot import WHOLE, Snapshot, one_of

_MARK = "json_array(span_id, parent_id, remote_parent, kind, scope, revision, end_ns IS NOT NULL)"
_OUTLINES = f"SELECT run, to_json(list({_MARK} ORDER BY start_ns, span_id)) AS marks"

# Run ids, by the segment that holds their summaries.
Runs = Mapping[str, Collection[str]]


def runs_where(snapshot: Snapshot, condition: str) -> dict[str, list[str]]:
    return dict(snapshot.rows(f"SELECT file, list(run) FROM traces WHERE {condition} GROUP BY file"))


def delete_runs(fold: Fold, runs: Runs) -> int:
    """Delete all the rows of runs, and return the number of their logs."""
    snapshot, gone = fold.snapshot, {run_id for run_ids in runs.values() for run_id in run_ids}
    owned = f"SELECT key FROM calls WHERE {one_of('run', gone)}"
    heirs = {run for (run,) in snapshot.rows(f"SELECT run FROM claims WHERE NOT counted AND key IN ({owned})")}
    for file, run_ids in runs.items():
        doomed, [segment] = one_of("run", run_ids), snapshot.segments_of([file])
        remaining = {table: f"SELECT * FROM {WHOLE[table]} WHERE NOT {doomed}" for table in segment.rows}
        replace_segments(snapshot, [segment], remaining)
    _drop_superseded(snapshot, gone)
    # A copy of a deleted call becomes the one that counts, as if the original had never arrived.
    fold.next_pass().apply(again=heirs - gone)
    return delete_rows(snapshot, "logs", one_of("run", gone))


def delete_spans(snapshot: Snapshot, runs: Runs, reasons: Mapping[str, str]) -> None:
    """Leave each run its summary, calls and scores, and an outline. `reasons` has each one's new `detail`."""
    for file, run_ids in runs.items():
        [segment] = snapshot.segments_of([file])
        replace_segments(snapshot, [segment], _without_spans(segment.rows, {run: reasons[run] for run in run_ids}))
    _drop_superseded(snapshot, reasons.keys())


def _without_spans(tables: Iterable[str], reasons: dict[str, str]) -> dict[str, str]:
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


def _drop_superseded(snapshot: Snapshot, run_ids: Collection[str]) -> None:
    """A run that was folded more than once has earlier rows too, which are marked dead but are still on disk."""
    for segment in [each for each in snapshot.manifest.segments if any(run in run_ids for run in each.dead)]:
        replace_segments(snapshot, [segment])
