"""The runs around one run: its neighbours in a list, and those that are worth a diff with it."""

from spanbook.features.runs.listings import RunEntry, chosen_runs
from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.lookup import find_run
from spanbook.features.shared.sorting import RUN_SORTS, order_named
from spanbook.storage.schema import HAS_SPANS
from spanbook.storage.snapshot import Snapshot

_MOST_ALIKE = 12


def neighbour(snapshot: Snapshot, reference: str, where: RunFilter, sort: str, *, backwards: bool) -> str | None:
    """The id of the next run in the list, or of the one before. The run itself need no longer be in it."""
    found, order = find_run(snapshot, reference), order_named(sort, RUN_SORTS)
    [(key,)] = found.tables.rows(f"SELECT {order.key} FROM traces WHERE {found.condition}")
    condition, parameters = where.sql()
    further, later = "<" if order.descending != backwards else ">", "<" if backwards else ">"
    rows = snapshot.rows(
        f"""SELECT run FROM runs WHERE {condition}
            AND ({order.key} {further} {key:d} OR ({order.key} = {key:d} AND run {later} $from_run))
        ORDER BY {order.sql("run", backwards=backwards)} LIMIT 1""",
        parameters | {"from_run": found.row.run},
    )
    return rows[0][0] if rows else None


def alike_runs(snapshot: Snapshot, reference: str) -> list[RunEntry]:
    """Of the same name; then by the same scenario and slice, no findings, coming before it, and nearness in time."""
    row = find_run(snapshot, reference).row
    return chosen_runs(
        snapshot,
        f"""name = $name AND run <> $run AND pin IS NULL AND {HAS_SPANS}
        ORDER BY coalesce(scenario, '') <> $scenario, coalesce(slice, '') <> $slice, len(codes) > 0,
            start_ns > {row.start_ns:d}, abs(start_ns - {row.start_ns:d}), run LIMIT {_MOST_ALIKE}""",
        {"name": row.name, "run": row.run, "scenario": row.scenario or "", "slice": row.slice or ""},
    )
