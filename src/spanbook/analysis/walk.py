"""Lists a run's decisions and results from its records alone, and says which steps are missing."""

import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from spanbook.analysis.call_tree import CallTree
from spanbook.analysis.calls import Call
from spanbook.analysis.integrity import find_problems
from spanbook.analysis.orphan_tool_calls import find_orphans
from spanbook.analysis.tree import NO_PARENT
from spanbook.model.records import CALL_KINDS, Span
from spanbook.model.wording import counted

_LOST_STEPS = ("orphan_span", "stray_root", "unknown_dependency", "parent_cycle")
_NUMBERED_STEP = re.compile(r"step (\d{1,9})")


class WalkedSpan(Struct):
    span: Span
    depth: int
    call: Call | None


class Gap(Struct):
    span: str | None
    detail: str


def walk_spans(run: CallTree) -> list[WalkedSpan]:
    """Each call once, and each span that decides or holds something, depth first."""
    calls = {call.number: call for call in run.calls}
    # How many listed spans are around each span, itself included.
    depths: list[int] = []
    found = []
    for number, (span, parent) in enumerate(zip(run.tree.spans, run.tree.parents, strict=True)):
        depth = 0 if parent == NO_PARENT else depths[parent]
        if number in calls or span.kind not in (*CALL_KINDS, "other"):
            found.append(WalkedSpan(span, depth, calls.get(number)))
            depth += 1
        depths.append(depth)
    return found


def gaps(run: CallTree) -> Iterator[Gap]:
    problems = find_problems(run.tree, run.outcome)
    yield from (Gap(problem.span, problem.detail) for problem in problems if problem.code in _LOST_STEPS)
    unended = run.open_spans()
    yield from (Gap(span.span_id, f"{span.name} has no end") for span in unended)
    if not unended and not run.outcome.ended:
        yield Gap(None, "the run has no end")
    for orphan in find_orphans(run.tree, run.calls, run.outcome):
        if not orphan.started:
            yield Gap(orphan.span_id, f"the model asked for {orphan.tool}, and no result is on record")
    for span in run.tree.spans:
        if span.dropped:
            yield Gap(span.span_id, f"the sender lost {counted(span.dropped, 'record')} in {span.name}")
    yield from _skipped_numbers(run)


def _skipped_numbers(run: CallTree) -> Iterator[Gap]:
    steps: dict[int, dict[int, Span]] = defaultdict(dict)
    for span, parent in zip(run.tree.spans, run.tree.parents, strict=True):
        if match := _NUMBERED_STEP.fullmatch(span.name):
            steps[parent][int(match[1])] = span
    for numbered in steps.values():
        for number, span in sorted(numbered.items(), key=lambda item: item[0]):
            if number > 1 and number - 1 not in numbered:
                yield Gap(span.span_id, f"step {number - 1} is missing before step {number}")
