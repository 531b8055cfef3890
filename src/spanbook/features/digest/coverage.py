"""Lists what was checked in a run, and what could not be. "No findings" means nothing without both."""

from collections.abc import Iterator

from msgspec import Struct

from spanbook.analysis import gaps
from spanbook.analysis.findings.catalog import BY_CODE
from spanbook.analysis.rows import RunRow
from spanbook.model.wording import counted

_ENDING, _TOOLS, _LOOPS, _SPEND, _TIME, _ANSWER = "stop reason", "tool failures", "loops", "spend", "time", "verdict"
# A detector that failed leaves its subject unchecked.
_DETECTORS = {
    _ENDING: ("abnormal_stop",),
    _TOOLS: ("tool_failure", "orphan_tool_call", "repeated_write"),
    _LOOPS: ("spinning", "suspected_loop"),
    _SPEND: ("retry_waste", "cache_break", "context_pressure", "usage_mismatch", "estimated_usage", "unpriced_model"),
    _TIME: ("unexplained_time", "stalled_call"),
    _ANSWER: ("false_success",),
}
_GAPS = {
    gaps.UNTRACED_TOOLS: "tools ran, and none has a span",
    gaps.UNTRACED_REQUESTS: "the model asked for a tool that has no span",
}


class Unchecked(Struct):
    # A subject, or the code of a finding.
    check: str
    why: str
    # Whether part of it was checked.
    partly: bool = False


def checks_of(row: RunRow) -> tuple[list[str], list[Unchecked]]:
    """The subjects that were checked in full, and the checks that were not made, or made only in part."""
    by_check: dict[str, Unchecked] = {}
    for gap in _unchecked(row):
        if (first := by_check.setdefault(gap.check, gap)) is not gap:
            first.why += f", and {gap.why}"
    applies = {
        _ENDING: row.stop_reason != "running",
        _TOOLS: row.tool_calls + row.retrievals > 0,
        _LOOPS: row.tool_calls > 0,
        _SPEND: row.llm_calls > 0,
        _TIME: row.ended and not row.timing_withheld,
        _ANSWER: row.verdict is not None,
    }
    whole = [subject for subject, codes in _DETECTORS.items() if by_check.keys().isdisjoint((subject, *codes))]
    return [subject for subject in whole if applies[subject]], list(by_check.values())


def _unchecked(row: RunRow) -> Iterator[Unchecked]:
    if row.stop_reason == "unknown":
        yield Unchecked(_ENDING, "it was not recorded")
    if not row.llm_calls:
        yield Unchecked(_SPEND, "no model call was captured")
    elif (missing := row.billable_calls - row.metered_calls) > 0:
        calls = f"{missing:,} of {counted(row.billable_calls, 'model call')}"
        yield Unchecked(_SPEND, f"no full usage for {calls}", row.metered_calls > 0)
    if row.llm_calls and row.waste is None and row.detail == "kept":
        yield Unchecked("waste", "an earlier release stored this run; run `spanbook reanalyze`")
    if row.tool_unknown:
        calls = f"{row.tool_unknown:,} of {counted(row.tool_calls, 'tool call')}"
        yield Unchecked(_TOOLS, f"the outcome of {calls} was not seen", row.tool_unknown < row.tool_calls)
    for code in row.unchecked:
        if code in _GAPS:
            yield Unchecked(_TOOLS, _GAPS[code], row.tool_calls > row.tool_unknown)
        elif code == gaps.INCOMPARABLE_CALLS:
            yield Unchecked(_LOOPS, "repeated calls have no arguments or results to compare")
        elif code in BY_CODE:
            yield Unchecked(code, "this check failed, which is a bug in Spanbook")
    if row.detail in ("bare", "head"):
        yield Unchecked("spans", "head sampling left out their details", partly=True)
    if row.late_spans:
        yield Unchecked("spans", f"{row.late_spans:,} came after the rest were deleted", partly=True)
