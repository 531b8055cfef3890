"""Divides a run's messages among its main conversation and those of its sub-agents."""

from msgspec import Struct

from spanbook.analysis.calls import Call
from spanbook.analysis.tree import NO_PARENT, Tree
from spanbook.model import attrs
from spanbook.model.messages import Message
from spanbook.model.records import AGENT_KINDS, END_OF_TIME_NS, Span
from spanbook.model.values import as_flag, as_text

# A model that is called inside one of these does not speak to the user.
_ASIDE = frozenset({"tool", "retrieval", "guard", "verifier", "hook"})


class Thread(Struct, eq=False):
    """The main conversation, or a sub-agent's."""

    parent: "Thread | None" = None
    depth: int = 0
    # The span that began it.
    span: str = ""
    messages: list[Message] = []


class Speaker(Struct, frozen=True):
    thread: Thread
    agent: str | None = None
    agent_span: str = ""


class Threads:
    """Agents that follow one another share a thread. One that a tool runs, or whose caller goes on, has its own."""

    def __init__(self, tree: Tree, calls: list[Call]) -> None:
        self.main = Thread()
        # For each span: who speaks on it, and who speaks inside it.
        self._on: list[Speaker] = []
        self._inside: list[Speaker] = []
        # The threads that follow a message, by the `id` of that.
        self._after: dict[int, list[Thread]] = {}
        # What is said inside a tool's span follows that tool's message.
        self._tools: dict[str, Message] = {}
        self._placed = {self.main}
        background_ns = _background_start_ns(tree, calls)
        background = Thread(self.main, 1)
        own_calls = (
            call for call in calls if call.kind == "llm" and call.lane != NO_PARENT and not _is_helper(call.span)
        )
        last_call = {
            tree.spans[call.lane].span_id: call.start_ns for call in own_calls if call.start_ns < background_ns
        }
        for span, parent in zip(tree.spans, tree.parents, strict=True):
            outer = inner = Speaker(self.main) if parent == NO_PARENT else self._inside[parent]
            if span.start_ns >= background_ns and outer.thread is self.main:
                outer = inner = Speaker(background, "background task", outer.agent_span)
            name = as_text(span.attributes.get(attrs.AGENT_NAME) or span.attributes.get(attrs.TOOL_NAME)) or span.name
            own = Thread(outer.thread, outer.thread.depth + 1, span.span_id)
            if span.kind in _ASIDE:
                inner = Speaker(own, name, span.span_id)
            elif span.kind in AGENT_KINDS:
                is_delegated = last_call.get(outer.agent_span, 0) > span.start_ns
                outer = inner = Speaker(own if is_delegated else outer.thread, name, span.span_id)
            elif span.kind == "llm" and _is_helper(span) and not outer.thread.depth:
                outer = inner = Speaker(own, "helper", span.span_id)
            self._on.append(outer)
            self._inside.append(inner)

    def of(self, number: int) -> Thread:
        return self._on[number].thread

    def add(self, message: Message, number: int) -> None:
        """Append a message to the thread of the span with that number."""
        speaker = self._on[number]
        thread = speaker.thread
        message.agent, message.agent_span, message.depth = speaker.agent, speaker.agent_span, thread.depth
        thread.messages.append(message)
        if message.role == "tool":
            self._tools[message.span] = message
        while thread not in self._placed and (parent := thread.parent):
            self._placed.add(thread)
            before = self._tools.get(thread.span) or (parent.messages[-1] if parent.messages else parent)
            self._after.setdefault(id(before), []).append(thread)
            thread = parent

    def in_order(self) -> list[Message]:
        ordered = []
        pending: list[Thread | Message] = [self.main]
        while pending:
            each = pending.pop()
            if isinstance(each, Thread):
                pending += reversed(each.messages)
            else:
                ordered.append(each)
            pending += reversed(self._after.get(id(each), ()))
        return ordered


def _background_start_ns(tree: Tree, calls: list[Call]) -> int:
    """When a web request's background tasks began. They are its main conversation if it asked no model before."""
    roots = (span for span, parent in zip(tree.spans, tree.parents, strict=True) if parent == NO_PARENT)
    starts = (event.time_ns for root in roots for event in root.events if event.name == attrs.BACKGROUND_TASK_EVENT)
    start_ns = min(starts, default=END_OF_TIME_NS)
    earlier = (call for call in calls if call.kind == "llm" and call.start_ns < start_ns)
    has_answered = any(call.attributes.get(attrs.OPERATION) != "embeddings" for call in earlier)
    return start_ns if has_answered else END_OF_TIME_NS


def _is_helper(span: Span) -> bool:
    return bool(as_flag(span.attributes.get(attrs.HELPER)))
