"""Add late spans to a run whose spans are deleted. Its summary is amended from its calls, and never rebuilt."""

from collections.abc import Iterable

from msgspec import Struct

from spanbook.analysis.fields import COLUMN_FIELDS
from spanbook.analysis.findings.finding import gravest_first
from spanbook.analysis.findings.spend import unpriced_model_of
from spanbook.analysis.findings.stopping import false_success_of
from spanbook.analysis.late_calls import merge_calls
from spanbook.analysis.merge import merge_scores
from spanbook.analysis.outline import Outline, is_in_callee, mark_of
from spanbook.analysis.rows import CallRow, RunRow
from spanbook.analysis.run import Run
from spanbook.analysis.summary import AGENT_WORK, call_row, summarise
from spanbook.analysis.totals import total_calls
from spanbook.model.records import AGENT_KINDS, END_OF_TIME_NS, Score, Span
from spanbook.pricing.pricer import Pricer

# What a late root tells.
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
        self.id, self._row = remains.row.run, remains.row
        assert remains.row.verdict_basis is not None
        self._basis = remains.row.verdict_basis
        known = {mark.span_id: mark for mark in remains.outline.marks}
        self.late = [
            span for span in spans if span.span_id not in known or mark_of(span).stage > known[span.span_id].stage
        ]
        self._marks = known | {span.span_id: mark_of(span) for span in self.late}
        self._new_spans = len(self._marks) - len(known)
        self.outline = Outline(self.id, list(self._marks.values()))
        self.scores = merge_scores(scores)
        self._run = run = Run(self.id, self.late, (), END_OF_TIME_NS) if self.late else None
        self.calls = merge_calls(remains.calls, [call_row(run, call) for call in run.calls] if run else [], self._marks)
        for call in self.calls:
            call.counted = True

    def summary(self, pricer: Pricer) -> RunRow:
        row, counted = self._row, [call for call in self.calls if call.counted]
        if self._run:
            self._add_late(self._run, summarise(self._run, pricer))
        if row.operations == row.llm_calls + row.tool_calls + row.retrievals:  # unless the run declared them
            row.operations = len(counted)
        total_calls(row, counted)
        row.complete = row.complete and row.metered_calls == row.billable_calls
        row.is_run = bool(counted) or any(mark.kind in AGENT_WORK for mark in self.outline.marks)
        kept = [each for each in row.findings if each.code not in ("false_success", "unpriced_model")]
        renewed = false_success_of(row.stop_reason, row.verdict, self._basis.head), unpriced_model_of(counted, pricer)
        row.findings = gravest_first([*kept, *filter(None, renewed)])
        row.codes = [each.code for each in row.findings]
        return row

    def _is_root(self, span: Span) -> bool:
        """Whether a span is both at the top of the run and the one that gives its name and outcome."""
        marks = self.outline.marks
        is_top = span.parent_id is None or (span.remote_parent and span.parent_id not in self._marks)
        roots = {mark.span_id for mark in marks if mark.parent_id is None}
        is_first = span.span_id == self._basis.head or roots <= {span.span_id}
        is_head = span.kind in AGENT_KINDS or not any(mark.kind in AGENT_KINDS for mark in marks)
        return is_top and is_first and is_head

    def _add_late(self, run: Run, late: RunRow) -> None:
        row, head, marks = self._row, run.outcome.head, self._marks.values()
        if is_root := self._is_root(head):
            self._basis.head = head.span_id
            _take_root(row, late)
        judge = run.tree.spans[run.outcome.judge_number]
        if (is_root or not row.verdict) and not is_in_callee(self._marks, judge.span_id, self._basis.head):
            row.verdict = late.verdict or row.verdict
        row.spans += self._new_spans
        row.late_spans += len(self.late)
        row.steps, row.guards = (sum(mark.kind == kind for mark in marks) for kind in ("step", "guard"))
        row.guard_triggers += late.guard_triggers
        row.approvals += late.approvals
        row.denials += late.denials


def _take_root(row: RunRow, late: RunRow) -> None:
    if row.duration_ns != late.duration_ns:
        row.timing_withheld = "the run went on after its spans were deleted"
        for name in _TIME_SPLIT:
            setattr(row, name, None)
    for name in _FROM_ROOT:
        setattr(row, name, getattr(late, name))
    for name in COLUMN_FIELDS:
        setattr(row, name, getattr(late, name) or getattr(row, name))
    row.attributes |= late.attributes
    row.findings = [each for each in row.findings if each.code != "abnormal_stop"]
    row.findings += [each for each in late.findings if each.code == "abnormal_stop"]
