"""Find the run that the user means."""

import time

from msgspec import Struct

from spanbook.analysis.rows import RunRow
from spanbook.errors import NotFound, SpanbookError
from spanbook.model.records import MINUTE
from spanbook.model.values import storable
from spanbook.storage.run_index import holding_latest, holding_prefix
from spanbook.storage.schema import literal
from spanbook.storage.snapshot import Snapshot

LAST = "last"
# How far ahead a sender's clock may be.
_CLOCK_SKEW_NS = 5 * MINUTE
# Enough of an id to be unique among billions of runs.
_SHORT_ID = 16
_LAST_CHARACTER = "\U0010ffff"
_HOW_TO_ADD = "record one with spanbook.init(), run `spanbook import FILE`, or try `spanbook demo`"


class Found(Struct):
    row: RunRow
    # The tables, narrowed to the segment that holds this run, and the SQL condition that selects it.
    tables: Snapshot
    condition: str


def find_run(snapshot: Snapshot, reference: str) -> Found:
    """`reference` is a run id, a unique prefix of one, or `last`."""
    reference = storable(reference)
    if reference == LAST:
        if not (matches := _last(snapshot)):
            raise NotFound(no_runs_message(snapshot))
    elif found := _in_only_segment(snapshot, reference):
        return found
    else:
        matches = _by_prefix(snapshot, reference) or _by_prefix(snapshot, reference.lower().replace("-", ""))
        if not matches:
            raise NotFound(
                f"{reference!r} is not the start of a run id, nor a file given to a command; see `spanbook runs`"
            )
        if len(matches) > 1 and matches[0][0] != reference:
            raise SpanbookError(f"{reference!r} is the start of several run ids; give more of it")
    run_id, file = matches[0]
    tables, condition = snapshot.within(snapshot.segments_of([file])), f"run = {literal(run_id)}"
    [row] = tables.structs("traces", condition)
    return Found(row, tables, condition)


def has_traces(snapshot: Snapshot) -> bool:
    return bool(snapshot.rows("SELECT 1 FROM traces WHERE spans > 0 LIMIT 1"))


def no_runs_message(snapshot: Snapshot) -> str:
    if has_traces(snapshot):
        return "no run found: the stored traces have no agent, model or tool span that Spanbook recognises"
    return f"the store {snapshot.place} has no runs; {_HOW_TO_ADD}"


def short_id(run_id: str) -> str:
    """Only a random id can be shortened safely."""
    is_random = len(run_id) == 32 and len(set(run_id[:_SHORT_ID])) > 5
    return run_id[:_SHORT_ID] if is_random else run_id


def latest_believable_ns() -> int:
    """The latest time at which a stored run can really have started."""
    return time.time_ns() + _CLOCK_SKEW_NS


def _last(snapshot: Snapshot) -> list[tuple[str, str]]:
    """The run that started last. One that is dated in the future counts only if all are."""
    sql, limit_ns = (
        "SELECT run, file, start_ns FROM runs WHERE {} ORDER BY start_ns DESC, run LIMIT 1",
        latest_believable_ns(),
    )
    found = holding_latest(snapshot, 1)[0].rows(sql.format("true"))
    if found and found[0][2] > limit_ns:
        found = snapshot.rows(sql.format(f"start_ns <= {limit_ns}")) or found
    return [(run_id, file) for run_id, file, _ in found]


def _in_only_segment(snapshot: Snapshot, prefix: str) -> Found | None:
    """Where only one segment can hold the run, the search for it and the read of it are one query."""
    holders = [each for each in holding_prefix(snapshot, prefix).manifest.segments if "runs" in each.rows]
    if not prefix or len(holders) != 1:
        return None
    tables = snapshot.within(holders)
    rows = list(tables.structs("traces", f"{_starts_with(prefix)} LIMIT 2"))
    return Found(rows[0], tables, f"run = {literal(rows[0].run)}") if len(rows) == 1 else None


def _by_prefix(snapshot: Snapshot, prefix: str) -> list[tuple[str, str]]:
    sql = f"SELECT run, file FROM traces WHERE {_starts_with(prefix)} ORDER BY run LIMIT 2"
    return holding_prefix(snapshot, prefix).rows(sql) if prefix else []


def _starts_with(prefix: str) -> str:
    return f"run >= {literal(prefix)} AND run < {literal(prefix + _LAST_CHARACTER)} AND spans > 0"
