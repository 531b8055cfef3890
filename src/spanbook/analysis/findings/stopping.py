"""Detectors of problems with how a run ended."""

from collections import Counter

from spanbook.analysis.call_spans import has_failed
from spanbook.analysis.findings.finding import Evidence, Finding, Severity, span_ids
from spanbook.model import attrs
from spanbook.model.records import Span
from spanbook.model.wording import counted, listed

_ABNORMAL = {
    "error": "The run ended in an error",
    "aborted": "The run was aborted by a signal or a time limit",
    "max_steps": "The run hit its step limit",
    "no_progress": "The run gave up for lack of progress",
    "budget_exhausted": "The run used up its budget",
    "crashed": "The process died",
}


def abnormal_stop(evidence: Evidence) -> Finding | None:
    run = evidence.run
    reason = run.outcome.stop_reason
    if reason not in _ABNORMAL:
        return _stopped_callee(evidence) or _failed_last_agent(evidence)
    fact, hypothesis, named = _ABNORMAL[reason], None, [run.outcome.head]
    inferred = reason == "max_steps" and attrs.STOP_REASON not in named[0].attributes and not has_failed(named[0])
    if inferred:
        fact, hypothesis = "The run was stopped while the model still asked for tools", "It hit its step limit."
    if still_open := run.open_spans():
        named = still_open
        fact += f" inside {listed([span.name for span in still_open])}"
    elif (failed := _last_failure(evidence)) is not None:
        named = [failed]
        fact += f"; the last failure was in {failed.name}"
        # All of a message can be private text, which leaves only the mark of its removal.
        said = failed.message if any(map(str.isalnum, failed.message)) else None
        if cause := said or failed.attributes.get(attrs.ERROR_TYPE):
            fact += f" ({cause})"
    if reason == "crashed":
        hypothesis = "It was killed, ran out of memory, or exited without unwinding."
    severity: Severity = "medium" if reason == "aborted" else "high"
    spans = span_ids(span.span_id for span in named)
    return Finding("abnormal_stop", severity, fact + ".", spans, hypothesis, inferred)


def orphan_tool_call(evidence: Evidence) -> Finding | None:
    orphans = evidence.orphans
    if not orphans:
        return None
    names = listed(list(Counter(orphan.tool for orphan in orphans)))
    fact = f"{counted(len(orphans), 'tool call')} never got a result: {names}."
    if any(orphan.started for orphan in orphans):
        hypothesis = "The tool was cut off while it ran, so its side effects may be half done."
    else:
        hypothesis = "The agent loop dropped the model's request, or stopped before it could send the result."
    return Finding("orphan_tool_call", "high", fact, span_ids(orphan.span_id for orphan in orphans), hypothesis)


def false_success(evidence: Evidence) -> Finding | None:
    outcome = evidence.run.outcome
    return false_success_of(outcome.stop_reason, outcome.verdict, outcome.head.span_id)


def false_success_of(stop_reason: str, verdict: str | None, head_id: str) -> Finding | None:
    if stop_reason != "done" or verdict != "fail":
        return None
    fact = "The run stopped as done, but its verdict is fail."
    return Finding("false_success", "high", fact, [head_id], "The agent believed that it had succeeded.")


def _stopped_callee(evidence: Evidence) -> Finding | None:
    """Report a run or a framework's agent that was cut short. Its caller may have taken a partial answer as whole."""
    run = evidence.run
    for span in run.tree.spans:
        if (span.kind == "run" or attrs.FRAMEWORK in span.attributes) and span is not run.outcome.head:
            reason = str(span.attributes.get(attrs.STOP_REASON))
            # An error reaches the caller, whose own call then shows whether it mattered.
            if reason in _ABNORMAL and reason != "error":
                callee = "A run" if span.kind == "run" else "An agent"
                fact = f"{callee} that it called, {span.name}, stopped as {reason}."
                return Finding("abnormal_stop", "medium", fact, [span.span_id])
    return None


def _failed_last_agent(evidence: Evidence) -> Finding | None:
    """Report a run that is done although its last agent failed. Some frameworks return an error as if an answer."""
    run = evidence.run
    tree, outcome = run.tree, run.outcome
    agents = [
        span
        for span, parent in zip(tree.spans, tree.parents, strict=True)
        if span.kind == "agent" and parent == outcome.head_number and attrs.FRAMEWORK in span.attributes
    ]
    last = max(agents, key=lambda span: span.end_ns or 0, default=None)
    if last is None or not has_failed(last) or outcome.stop_reason != "done" or outcome.verdict == "pass":
        return None
    fact = f"The run ended as done, but its last agent, {last.name}, failed."
    return Finding("abnormal_stop", "medium", fact, [last.span_id], "The framework or the program caught the error.")


def _last_failure(evidence: Evidence) -> Span | None:
    """The failure that came last, and not a span that merely passed it on."""
    tree = evidence.run.tree
    failed = [number for number, span in enumerate(tree.spans) if has_failed(span)]
    passed_on = {
        parent
        for number in failed
        if (parent := tree.parents[number]) >= 0 and tree.spans[parent].message in ("", tree.spans[number].message)
    }
    origins = [tree.spans[number] for number in failed if number not in passed_on]
    return max(origins, key=lambda span: span.end_ns or 0, default=None)
