"""Add late spans to a run whose spans are deleted. Its summary is amended from its calls, and never rebuilt."""

from collections.abc import Iterable

from msgspec import Struct, structs

from spanbook.analysis.calls import Call
from spanbook.analysis.fields import COLUMN_FIELDS
from spanbook.analysis.findings.finding import gravest_first
from spanbook.analysis.outline import Outline, mark_of
from spanbook.analysis.placeholders import STORED_CALL, placeholders
from spanbook.analysis.rows import CallRow, RunRow
from spanbook.analysis.run import Run
from spanbook.analysis.summary import call_row, summarise
from spanbook.analysis.totals import total_calls
from spanbook.analysis.tree import NO_PARENT
from spanbook.model.records import END_OF_TIME_NS, Score, Span
from spanbook.pricing.pricer import Price, Pricer

_LATE = "spanbook.late"
# The findings that need no deleted span, and what a late root tells besides.
_FROM_TOTALS = frozenset({"false_success", "unpriced_model"})
_FROM_ROOT = ("name", "start_ns", "stop_reason", "ended", "duration_ns")
_TIME_SPLIT = ("model_ns", "tools_ns", "waiting_ns", "person_ns", "unexplained_ns", "critical_path_ns")


class Remains(Struct):
    """What the store has of such a run."""

    row: RunRow
    outline: Outline
    calls: list[CallRow] = []


class PrunedRun:
    """A pruned run with the distinct `spans` that have arrived since. The store de-duplicates and prices `calls`."""

    def __init__(self, remains: Remains, spans: list[Span], scores: Iterable[Score]) -> None:
        row, outline, calls = remains.row, remains.outline, remains.calls
        self.id, self._row = row.run, row
        known = {mark.span_id: mark for mark in outline.marks}
        self.late = [
            span for span in spans if span.span_id not in known or mark_of(span).stage > known[span.span_id].stage
        ]
        late_marks = {span.span_id: mark_of(span) for span in self.late}
        self.outline = Outline(row.run, list((known | late_marks).values()))
        self._new_spans = len(late_marks.keys() - known.keys())
        stored = {call.span_id: call for call in calls}
        unchanged = [mark for mark in outline.marks if mark.span_id not in late_marks]
        marked = [_marked(span, span.span_id in stored) for span in self.late]
        self._sketch = Run(row.run, [*placeholders(row, unchanged, stored, self.late), *marked], scores, END_OF_TIME_NS)
        self.scores = self._sketch.scores
        self.calls = self._merge(calls, stored)
        for call in self.calls:
            call.counted = True

    def summary(self, pricer: Pricer) -> RunRow:
        row, sketch = self._row, self._sketch
        has_late_root = _LATE in sketch.outcome.head.attributes
        if not has_late_root:
            sketch.outcome.stop_reason = row.stop_reason
        rows = {call.span_id: call for call in self.calls}
        for call in sketch.calls:
            _copy_price(rows.get(call.attributes.get(STORED_CALL, call.span.span_id)), call)
        sketched = summarise(sketch, pricer)
        if has_late_root:
            _take_root(row, sketched)
        renewed = _FROM_TOTALS | {"abnormal_stop"} if has_late_root else _FROM_TOTALS
        findings = [each for each in row.findings if each.code not in renewed]
        findings += [each for each in sketched.findings if each.code in renewed]
        row.findings = gravest_first(findings)
        row.codes = [each.code for each in row.findings]
        row.verdict = sketched.verdict or row.verdict
        row.spans += self._new_spans
        row.late_spans += len(self.late)
        # Placeholders have kinds but no decisions, so the last three count the late spans only.
        row.steps, row.guards = sketched.steps, sketched.guards
        row.guard_triggers += sketched.guard_triggers
        row.approvals += sketched.approvals
        row.denials += sketched.denials
        self._total(row)
        row.is_run = bool(row.attempts) or (sketched.is_run and not any(call.counted for call in sketch.calls))
        return row

    def _total(self, row: RunRow) -> None:
        counted = [call for call in self.calls if call.counted]
        if row.operations == row.llm_calls + row.tool_calls + row.retrievals:  # unless the run declared them
            row.operations = len(counted)
        total_calls(row, counted)
        row.complete = row.complete and row.metered_calls == row.billable_calls

    def _merge(self, calls: list[CallRow], stored: dict[str, CallRow]) -> list[CallRow]:
        sketch, added, replaced = self._sketch, [], self._wrappers()
        for call in sketch.calls:
            old = stored.get(call.attributes.get(STORED_CALL, ""))
            if _LATE in call.attributes:
                new = call_row(sketch, call)
                added.append(new if old is None else _combined(old, new, call))
            if old is not None:
                (replaced.add if _LATE in call.attributes else replaced.discard)(old.span_id)
        kept = [call for call in calls if call.span_id not in replaced]
        return sorted([*kept, *added], key=lambda call: call.start_ns)

    def _wrappers(self) -> set[str]:
        """Find the ancestors of late spans. A stored call among them may turn out to be only a total of those."""
        tree, around = self._sketch.tree, set()
        for number in reversed(range(len(tree.spans))):
            if tree.parents[number] != NO_PARENT and (number in around or _LATE in tree.spans[number].attributes):
                around.add(tree.parents[number])
        return {tree.spans[number].span_id for number in around}


def _marked(span: Span, is_stored_call: bool) -> Span:
    marks = {_LATE: span.span_id} | ({STORED_CALL: span.span_id} if is_stored_call else {})
    return structs.replace(span, attributes=span.attributes | marks, writer="")


def _combined(old: CallRow, new: CallRow, call: Call) -> CallRow:
    """Merge two rows of one call. A later form of its own span replaces the row; a copy only improves its usage."""
    is_revision = call.span.attributes.get(_LATE) == old.span_id and call.nearness >= old.nearness
    if is_revision:
        row = structs.replace(new, redone=old.redone, attempts=max(old.attempts, new.attempts))
    else:
        row = structs.replace(old, nearness=max(old.nearness, new.nearness))
    if old.charges and (not is_revision or new.charges[-1].usage is None):
        usage = new.charges[-1].usage or old.charges[-1].usage
        row.charges = (*old.charges[:-1], structs.replace(old.charges[-1], usage=usage))
    row.key, row.rank = (new.key, new.rank) if old.key is None else (old.key, old.rank)
    return row


def _copy_price(row: CallRow | None, call: Call) -> None:
    call.counted = row is not None and row.counted
    if row is not None and row.cost_nanos is not None:
        call.price = Price(row.cost_nanos, row.price_version or "", row.estimated_nanos, row.saved_nanos)


def _take_root(row: RunRow, sketched: RunRow) -> None:
    if row.duration_ns != sketched.duration_ns:
        row.timing_withheld = "the run went on after its spans were deleted"
        for name in _TIME_SPLIT:
            setattr(row, name, None)
    for name in _FROM_ROOT:
        setattr(row, name, getattr(sketched, name))
    for name in COLUMN_FIELDS:
        setattr(row, name, getattr(sketched, name) or getattr(row, name))
    row.attributes |= {name: value for name, value in sketched.attributes.items() if name not in (_LATE, STORED_CALL)}
