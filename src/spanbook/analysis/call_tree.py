"""A run's tree, outcome and calls: the part of its analysis that is repeated to show a stored run."""

from collections.abc import Iterable

from spanbook.analysis.calls import find_calls
from spanbook.analysis.merge import merge_spans
from spanbook.analysis.outcome import find_outcome
from spanbook.analysis.tool_outcomes import trust_sources_that_report
from spanbook.analysis.tree import Tree
from spanbook.model.records import Span


class CallTree:
    """A run of at least one span. Its calls are not priced, and some may be copies of another run's."""

    __slots__ = ("calls", "id", "mismatches", "outcome", "tree")

    def __init__(self, run_id: str, spans: Iterable[Span], now_ns: int) -> None:
        self.id = run_id
        self.tree = Tree(merge_spans(spans))
        self.outcome = find_outcome(self.tree, now_ns)
        self.calls, self.mismatches = find_calls(self.tree)
        trust_sources_that_report(self.calls, self.tree.spans)

    def echoes(self) -> set[int]:
        """The numbers of the spans that only repeat a call, and that a view leaves out."""
        return {number for call in self.calls for number in call.echoes}

    def open_spans(self) -> list[Span]:
        """The innermost spans that have not ended."""
        spans = self.tree.spans
        unended = [number for number, span in enumerate(spans) if span.end_ns is None]
        around = {self.tree.parents[number] for number in unended}
        return [spans[number] for number in unended if number not in around]
