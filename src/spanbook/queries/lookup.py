"""Find the run that the user means."""

from msgspec import Struct

from spanbook.analysis.rows import RunRow
from spanbook.errors import NotFound, SpanbookError
from spanbook.queries.run_index import holding_latest, holding_prefix
from spanbook.store.schema import literal
from spanbook.store.snapshot import Snapshot

LAST = "last"
# Enough of an id to be unique among billions of runs.
_SHORT_ID = 16
_HOW_TO_ADD = "record one with spanbook.init(), run `spanbook import FILE`, or try `spanbook demo`"


class Found(Struct):
    row: RunRow
    # The tables, narrowed to the segment that holds this run, and the SQL condition that selects it.
    tables: Snapshot
    condition: str


def find_run(snapshot: Snapshot, reference: str) -> Found:
    """`reference` is a run id, a unique prefix of one, or `last`."""
    if reference == LAST:
        matches = holding_latest(snapshot, 1)[0].rows("SELECT run, file FROM runs ORDER BY start_ns DESC, run LIMIT 1")
        if not matches:
            raise NotFound(no_runs_message(snapshot))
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


def no_runs_message(snapshot: Snapshot) -> str:
    if snapshot.rows("SELECT 1 FROM traces WHERE spans > 0 LIMIT 1"):
        return "no run found: the stored traces have no agent, model or tool span that Spanbook recognises"
    return f"the store {snapshot.home} has no runs; {_HOW_TO_ADD}"


def short_id(run_id: str) -> str:
    """Only a random id can be shortened safely."""
    is_random = len(run_id) == 32 and len(set(run_id[:_SHORT_ID])) > 5
    return run_id[:_SHORT_ID] if is_random else run_id


def _by_prefix(snapshot: Snapshot, prefix: str) -> list[tuple[str, str]]:
    sql = "SELECT run, file FROM traces WHERE run >= $low AND run < $high AND spans > 0 ORDER BY run LIMIT 2"
    return holding_prefix(snapshot, prefix).rows(sql, {"low": prefix, "high": prefix + "\U0010ffff"}) if prefix else []
