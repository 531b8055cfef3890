"""Spend in the branches of a run whose parents are missing."""

from bisect import bisect_right

from spanbook.analysis.tree import NO_PARENT, Tree
from spanbook.model.records import END_OF_TIME_NS


class DetachedSpend:
    """The model calls, and the spans that report a total, that lie under a missing span."""

    def __init__(self, tree: Tree, calls: set[int], totals: set[int]) -> None:
        self._spans, self._calls, orphans = tree.spans, calls, set(tree.orphans)
        # The id of the missing span above each span, if there is one.
        self._gaps: list[str | None] = []
        for number, parent in enumerate(tree.parents):
            own = tree.spans[number].parent_id if number in orphans else None
            self._gaps.append(own if parent == NO_PARENT else self._gaps[parent])
        self._detached = sorted((each for each in calls | totals if self._gaps[each] is not None), key=self._order)
        # For each detached span, the position of the next one under another missing span.
        self._next_apart = [len(self._detached)] * len(self._detached)
        for at in reversed(range(len(self._detached) - 1)):
            is_apart = self._gaps[self._detached[at]] != self._gaps[self._detached[at + 1]]
            self._next_apart[at] = at + 1 if is_apart else self._next_apart[at + 1]

    def may_lie_in(self, number: int) -> bool:
        """Whether a detached call or total began during a span, and so may belong in it. Its own branch is ignored."""
        at = bisect_right(self._detached, self._order(number), key=self._order)
        if at < len(self._detached) and self._gaps[self._detached[at]] == self._gaps[number]:
            at = self._next_apart[at]
        end_ns = self._spans[number].end_ns or END_OF_TIME_NS
        return at < len(self._detached) and self._spans[self._detached[at]].start_ns < end_ns

    def _order(self, number: int) -> tuple[int, bool, int, bool, int]:
        """A sort key that puts outer spans first. It has no ties, so two totals never each give way to the other."""
        span = self._spans[number]
        end_ns = span.end_ns or END_OF_TIME_NS
        return span.start_ns, number in self._calls, -end_ns, self._gaps[number] is not None, number
