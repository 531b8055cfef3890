"""Why an agent stopped while its model still asked for tools. Vercel's `stopWhen` ends a loop without saying so."""

import re

from spanbook.analysis.call_spans import tool_name
from spanbook.analysis.tree import Tree
from spanbook.model import attrs
from spanbook.model.tool_errors import PAUSED
from spanbook.model.values import as_list

_ASKED_FOR_TOOLS = ("tool-calls", "tool_calls", "tool_call", "tool_use")
_ANSWER_TOOL = re.compile(r"final.?(?:answer|result|output|response)\w*|(?:submit.?)?answer|done|finish", re.IGNORECASE)


def is_final_answer(tool: str) -> bool:
    """Whether a tool has one of the usual names for the call by which a model gives its answer."""
    return _ANSWER_TOOL.fullmatch(tool) is not None


def implied_stop_reason(tree: Tree, head: int) -> str:
    """Infer the stop reason of an agent span that ended without an error and states none.

    A stop condition is a count of steps or the call of a given tool. If each tool of the last step had been called
    before, it was the count. Otherwise it may have been either.
    """
    if _awaits_a_person(tree):
        return "interrupted"
    agent = tree.spans[head]
    if agent.kind != "agent" or attrs.FINISH_REASONS not in agent.attributes:
        return "done"
    reasons = agent.attributes[attrs.FINISH_REASONS]
    if not any(reason in _ASKED_FOR_TOOLS for reason in as_list(reasons) or [reasons]):
        return "done"
    earlier: set[str] = set()
    last_step: set[str] = set()
    last_tool = head
    for number, span in enumerate(tree.spans):
        if not tree.is_within(number, head) or (last_tool != head and tree.is_within(number, last_tool)):
            continue
        if span.kind == "llm":
            earlier |= last_step
            last_step = set()
        elif span.kind == "tool":
            last_step.add(tool_name(span))
            last_tool = number
    # Where no tool ran, the request was handed to the caller, to run or to approve.
    if not last_step or any(map(is_final_answer, last_step)):
        return "done"
    return "max_steps" if last_step <= earlier else "unknown"


def _awaits_a_person(tree: Tree) -> bool:
    """Whether a tool paused and nothing went on. LangGraph catches its own `interrupt()`, and returns as usual."""
    paused = [span for span in tree.spans if span.kind == "tool" and span.attributes.get(attrs.DECISION) == PAUSED]
    if not paused:
        return False
    last = max(paused, key=lambda span: span.start_ns)
    ended = last.end_ns or last.start_ns
    return not any(span.start_ns > ended and (span.kind == "llm" or span.name == last.name) for span in tree.spans)
