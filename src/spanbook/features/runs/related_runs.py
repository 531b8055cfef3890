"""The runs around one run: its neighbours in a list, and those that are worth a diff with it."""

from spanbook.features.runs.listings import RunEntry, chosen_runs
from spanbook.features.shared.filters import RunFilter
from spanbook.features.shared.lookup import find_run
from spanbook.features.shared.sorting import run_order
from spanbook.storage.schema import HAS_SPANS
from spanbook.storage.snapshot import Snapshot

_MOST_ALIKE = 12


def neighbour(snapshot: Snapshot, reference: str, where: RunFilter, sort: str, *, backwards: bool) -> str | None:
    """Return the id of the next run in the list, or of the one before. The run itself need no longer be in it."""
    found, order = find_run(snapshot, reference), run_order(snapshot, sort)
    [values] = found.tables.rows(f"SELECT {', '.join(order.keys)} FROM traces {order.join} WHERE {found.condition}")
    condition, parameters = where.sql()
    further = "<" if order.descending != backwards else ">"
    beyond = f"run {'<' if backwards else '>'} $from_run"
    for number, (key, value) in reversed(list(enumerate(zip(order.keys, values, strict=True)))):
        # What is unknown is at the end of the list.
        if value is None:
            beyond = f"({key} IS NOT NULL OR {beyond})" if backwards else f"({key} IS NULL AND {beyond})"
        else:
            parameters[name := f"from_key{number}"] = value
            unknown = "" if backwards else f" OR {key} IS NULL"
            beyond = f"({key} {further} ${name} OR ({key} = ${name} AND {beyond}){unknown})"
    rows = snapshot.rows(
        f"""SELECT run FROM runs {order.join} WHERE {condition} AND {beyond}
        ORDER BY {order.sql("run", backwards=backwards)} LIMIT 1""",
        parameters | {"from_run": found.row.run},
    )
    return rows[0][0] if rows else None


def alike_runs(snapshot: Snapshot, reference: str) -> list[RunEntry]:
    """List runs of the same name. First come the same scenario and slice, no findings, an earlier start, nearness."""
    row = find_run(snapshot, reference).row
    return chosen_runs(
        snapshot,
        f"""name = $name AND run <> $run AND pin IS NULL AND {HAS_SPANS}
        ORDER BY coalesce(scenario, '') <> $scenario, coalesce(slice, '') <> $slice, len(codes) > 0,
            start_ns > {row.start_ns:d}, abs(start_ns - {row.start_ns:d}), run LIMIT {_MOST_ALIKE}""",
        {"name": row.name, "run": row.run, "scenario": row.scenario or "", "slice": row.slice or ""},
    )
