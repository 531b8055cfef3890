"""The difference between two runs, or between all the traces of two files."""

from itertools import groupby, islice
from typing import Literal

from msgspec import Struct

from spanbook.analysis.call_tree import CallTree
from spanbook.analysis.diff import Node, Row, SpanChange, diff, differences_in_time, roots_of
from spanbook.analysis.rows import RunRow
from spanbook.features.conversations.reading import read_runs
from spanbook.features.conversations.text_changes import TextChange, text_change, texts_by_span
from spanbook.features.shared.content_reads import note_reads
from spanbook.features.shared.lookup import find_run
from spanbook.features.shared.stored_run import analysed
from spanbook.model import attrs
from spanbook.model.records import END_OF_TIME_NS, run_of
from spanbook.privacy.scrub import without_markers
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot
from spanbook.storage.store import without_gc

_MOST_TEXTS = 20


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
    # Where both runs have text: the request, the answer, and then the first of the spans' texts that differ.
    texts: list[TextChange]
    # How many more differ.
    more_texts: int


class Side(Struct):
    roots: list[Node]
    # By span id and then by field. The run's own request and answer are under "".
    texts: dict[str, dict[str, str]]
    is_live_replay: bool = False


@without_gc()
def side(snapshot: Snapshot, reference: str | None, settings: Settings) -> Side:
    """Load one side of a diff: one run or, with None, every trace."""
    if reference is not None:
        found = find_run(snapshot, reference)
        run = analysed(found)
        is_live_replay = attrs.REPLAYED_RUN in run.outcome.head.attributes
        return Side(roots_of(run), _texts(snapshot, found.row, settings), is_live_replay)
    runs = groupby(snapshot.structs("spans", "true ORDER BY run"), run_of)
    roots = [root for run_id, spans in runs for root in roots_of(CallTree(run_id, spans, END_OF_TIME_NS))]
    rows = list(snapshot.structs("runs", "true"))
    texts = _texts(snapshot, rows[0], settings) if len(rows) == 1 else {}
    return Side(sorted(roots, key=lambda root: root.span.start_ns), texts)


def _texts(snapshot: Snapshot, row: RunRow, settings: Settings) -> dict[str, dict[str, str]]:
    if (text := next(read_runs(snapshot, [row], settings), None)) is None:
        return {}
    note_reads(snapshot, [row.run])
    said = text.conversation
    own = {field: each for field, each in (("request", said.request), ("answer", said.answer)) if each}
    return {"": own} | texts_by_span(text)


@without_gc()
def compare_sides(before: Side, after: Side) -> Diff:
    rows = diff(before.roots, after.roots)
    if after.is_live_replay:
        _ignore_dummy_values(rows, before, after)
    removed, added = ([row.path for row in rows if row.state == state] for state in ("removed", "added"))
    changed = [change for row in rows for change in row.changes]
    first = next(differences_in_time(rows), None)
    structural = next((each for each in differences_in_time(rows) if each[1] is None or each[1].structural), None)
    departures = first and _departure(*first), structural and _departure(*structural)
    pairs = _differing_texts(rows, before, after)
    texts = [text_change(*place, *pair) for pair, place in islice(pairs.items(), _MOST_TEXTS)]
    return Diff(structural is None, removed, added, changed, rows, *departures, texts, len(pairs) - len(texts))


def _ignore_dummy_values(rows: list[Row], before: Side, after: Side) -> None:
    """Count a served result as the recorded one, though it has dummy values in place of those that were scrubbed."""
    for row in rows:
        old, new = before.texts.get(row.before_span or "", {}), after.texts.get(row.after_span or "", {})
        if "result" in old and "result" in new and without_markers(old["result"]) == without_markers(new["result"]):
            new["result"] = old["result"]
            row.changes = [change for change in row.changes if change.field != "result"]
            row.state = "changed" if row.changes else "same"


def _differing_texts(rows: list[Row], before: Side, after: Side) -> dict[tuple[str, str], tuple[str, str]]:
    """Each pair of texts that differ, once, with its path and field."""
    paired = [(row.path, row.before_span, row.after_span) for row in rows if row.before_span and row.after_span]
    pairs: dict[tuple[str, str], tuple[str, str]] = {}
    for path, old_span, new_span in [("", "", ""), *paired]:
        old, new = before.texts.get(old_span, {}), after.texts.get(new_span, {})
        for field in (field for field in old if new.get(field, old[field]) != old[field]):
            pairs.setdefault((old[field], new[field]), (path, field))
    return pairs


def _departure(row: Row, change: SpanChange | None) -> Departure:
    spans = row.before_span, row.after_span
    if change is None:
        return Departure(row.path, "added" if row.state == "added" else "removed", *spans, None)
    return Departure(row.path, "moved" if change.structural else "changed", *spans, change)
