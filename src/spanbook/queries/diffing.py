"""The difference between two runs, or between all the traces of two files."""

from itertools import groupby

from msgspec import Struct

from spanbook.analysis.diff import Node, Row, SpanChange, diff, roots_of
from spanbook.analysis.run import Run
from spanbook.model.records import END_OF_TIME_NS, run_of
from spanbook.queries.lookup import find_run
from spanbook.queries.reanalysis import analysed
from spanbook.store.snapshot import Snapshot


class Diff(Struct):
    # False if the structure differs: a span was added, removed, or moved past one that it ran in turn with.
    ok: bool
    removed: list[str]
    added: list[str]
    changed: list[SpanChange]
    # Both runs as one tree, depth first.
    spans: list[Row]


def side(snapshot: Snapshot, reference: str | None) -> list[Node]:
    """One run or, with None, every trace."""
    if reference is not None:
        return roots_of(analysed(find_run(snapshot, reference)))
    runs = groupby(snapshot.structs("spans", "true ORDER BY run"), run_of)
    roots = [root for run_id, spans in runs for root in roots_of(Run(run_id, spans, (), END_OF_TIME_NS))]
    return sorted(roots, key=lambda root: root.span.start_ns)


def compare_sides(before: list[Node], after: list[Node]) -> Diff:
    rows = diff(before, after)
    removed, added = ([row.path for row in rows if row.state == state] for state in ("removed", "added"))
    changed = [change for row in rows for change in row.changes]
    return Diff(not (removed or added or any(change.structural for change in changed)), removed, added, changed, rows)
