"""Finds the messages in a run's logs. Some instrumentations write them there, and not on the model call's span."""

from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any

from spanbook.analysis.call_tree import CallTree
from spanbook.analysis.tree import NO_PARENT
from spanbook.model import attrs
from spanbook.model.records import Attributes, Log

_MESSAGES = frozenset({attrs.INPUT_MESSAGES, attrs.OUTPUT_MESSAGES})


def recorded(attributes: Attributes, content: Mapping[str, Any]) -> Attributes:
    """The content behind those attributes that are fingerprints of something recorded."""
    return {name: content[value] for name, value in attributes.items() if type(value) is str and value in content}


def logged_content(run: CallTree, logs: Iterable[Log], content: Mapping[str, Any]) -> dict[int, Attributes]:
    """Gather each model call's logs into the attributes that its span would have had, by the call's number."""
    by_span: dict[str, Attributes] = {}
    prompts: dict[str, list[Any]] = {}
    for log in sorted(filter(_may_hold_messages, logs), key=attrgetter("time_ns")):
        said, body = by_span.setdefault(log.span_id, {}), content.get(log.body)
        found = recorded(log.attributes, content)
        if role := attrs.MESSAGE_EVENTS.get(log.event):
            message = {"role": role} | body if type(body) is dict else {"role": role, "content": body}
            prompts.setdefault(log.span_id, []).append(found.get(attrs.INPUT_MESSAGES, message))
            said[attrs.INPUT_MESSAGES] = prompts[log.span_id]
            continue
        output = found.pop(attrs.OUTPUT_MESSAGES, None)
        # Each choice, or each item of a streamed answer, has a log of its own.
        if answer := body if log.event == attrs.CHOICE_EVENT else output:
            said.setdefault(attrs.OUTPUT_MESSAGES, []).append(answer)
        said |= found
    calls = _enclosing_calls(run)
    # Of two instrumentations' logs of one call, one's are enough.
    by_call: dict[int, Attributes] = {}
    for span_id, said in by_span.items():
        if (number := run.tree.index.get(span_id)) is not None:
            by_call[calls[number]] = said | by_call.get(calls[number], {})
    return by_call


def _may_hold_messages(log: Log) -> bool:
    return log.event.startswith("gen_ai.") or not _MESSAGES.isdisjoint(log.attributes)


def _enclosing_calls(run: CallTree) -> list[int]:
    """For each span, the number of the model call that it is a copy or a part of."""
    own = {copy: call.number for call in run.calls if call.kind == "llm" for copy in (call.number, *call.echoes)}
    calls: list[int] = []
    for number, parent in enumerate(run.tree.parents):
        calls.append(own.get(number, NO_PARENT if parent == NO_PARENT else calls[parent]))
    return calls
