"""Everything that is worked out about one run before it is summarised."""

from collections.abc import Iterable

from spanbook.analysis.call_tree import CallTree
from spanbook.analysis.critical_path import CriticalPath, find_critical_path
from spanbook.analysis.integrity import HARMLESS_TO_TIMING, find_problems
from spanbook.analysis.merge import merge_scores
from spanbook.analysis.timing import TimeSplit, find_work, is_too_coarse, split_time
from spanbook.model.records import Score, Span, is_dated


class Run(CallTree):
    """A call tree with its scores, problems and times. The store then de-duplicates and prices its calls."""

    __slots__ = ("now_ns", "path", "problems", "scores", "split", "timing_withheld")

    def __init__(self, run_id: str, spans: Iterable[Span], scores: Iterable[Score], now_ns: int) -> None:
        super().__init__(run_id, spans, now_ns)
        tree, outcome = self.tree, self.outcome
        self.now_ns = now_ns
        self.scores = merge_scores(scores) if scores else []
        self.problems = find_problems(tree, outcome)

        self.split: TimeSplit | None = None
        self.path: CriticalPath | None = None
        self.timing_withheld: str | None = None
        work = find_work(tree, outcome)
        if any(problem.code not in HARMLESS_TO_TIMING for problem in self.problems):
            self.timing_withheld = "the trace is broken"
        elif not is_dated(outcome.last_event_ns):
            self.timing_withheld = "the source has no times"
        elif not work:
            self.timing_withheld = "no work was recorded inside the run"
        elif is_too_coarse(tree, work, outcome):
            self.timing_withheld = "the source's times are too coarse"
        else:
            self.split = split_time(work, outcome)
            self.path = find_critical_path(tree, work)
