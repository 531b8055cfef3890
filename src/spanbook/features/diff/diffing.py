"""The difference between two runs, or between all the traces of two files."""

from itertools import groupby
from typing import Literal

from msgspec import Struct

from spanbook.analysis.diff import Node, Row, SpanChange, diff, differences_in_time, roots_of
from spanbook.analysis.run import Run
from spanbook.features.shared.lookup import find_run
from spanbook.features.shared.stored_run import analysed
from spanbook.model.records import END_OF_TIME_NS, run_of
from spanbook.storage.snapshot import Snapshot


class Departure(Struct):
    """A place at which the runs differ."""

    path: str
    what: Literal["added", "removed", "moved", "changed"]
    # The ids of the spans.
    before_span: str | None
    after_span: str | None
    # Null for a span that was added or removed.
    change: SpanChange | None


class Diff(Struct):
    # False if the structure differs: a span was added, removed, or swapped with one that ran before or after it.
    ok: bool
    removed: list[str]
    added: list[str]
    changed: list[SpanChange]
    # Both runs as one tree, depth first.
    spans: list[Row]
    # The first of any kind, and the first that makes `ok` false.
    first_difference: Departure | None
    first_structural_difference: Departure | None


def side(snapshot: Snapshot, reference: str | None) -> list[Node]:
    """Load one side of a diff: one run or, with None, every trace."""
    if reference is not None:
        return roots_of(analysed(find_run(snapshot, reference)))
    runs = groupby(snapshot.structs("spans", "true ORDER BY run"), run_of)
    roots = [root for run_id, spans in runs for root in roots_of(Run(run_id, spans, (), END_OF_TIME_NS))]
    return sorted(roots, key=lambda root: root.span.start_ns)


def compare_sides(before: list[Node], after: list[Node]) -> Diff:
    rows = diff(before, after)
    removed, added = ([row.path for row in rows if row.state == state] for state in ("removed", "added"))
    changed = [change for row in rows for change in row.changes]
    first = next(differences_in_time(rows), None)
    structural = next((each for each in differences_in_time(rows) if each[1] is None or each[1].structural), None)
    return Diff(
        structural is None, removed, added, changed, rows, *(each and _departure(*each) for each in (first, structural))
    )


def _departure(row: Row, change: SpanChange | None) -> Departure:
    spans = row.before_span, row.after_span
    if change is None:
        return Departure(row.path, "added" if row.state == "added" else "removed", *spans, None)
    return Departure(row.path, "moved" if change.structural else "changed", *spans, change)
