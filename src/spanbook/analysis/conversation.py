"""A run's conversation: what was said, in order and each message once, from its spans, logs and recorded content."""

from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any

from msgspec import Struct

from spanbook.analysis.call_tree import CallTree
from spanbook.analysis.calls import Call
from spanbook.analysis.history import History, Key, key
from spanbook.analysis.message_logs import logged_content, recorded
from spanbook.analysis.threads import Thread, Threads
from spanbook.analysis.tool_requests import ToolRequests
from spanbook.model import attrs
from spanbook.model.messages import Message, plain_text, read_messages, unchained
from spanbook.model.records import Attributes, Log
from spanbook.model.values import as_structure, as_text

# What a span was given and what it gave: as messages, or else as a dialect holds any value.
_INPUTS = (
    attrs.INPUT_MESSAGES, "llm.prompts", "gen_ai.prompt", "ai.prompt", "input.value", "langfuse.observation.input",
    "traceloop.entity.input", "mlflow.spanInputs",
)  # fmt: skip
_OUTPUTS = (
    attrs.OUTPUT_MESSAGES, "gen_ai.completion", "ai.response.text", "ai.response.object", "output.value",
    "langfuse.observation.output", "traceloop.entity.output", "mlflow.spanOutputs",
)  # fmt: skip
# The tools whose arguments are the answer, in pydantic-ai and smolagents.
_ANSWER_TOOLS = ("final_result", "final_answer")


class Conversation(Struct):
    # A sub-agent's messages are together, after the tool call that started it.
    messages: list[Message]
    # What the user asked in this run, and the last thing that the model said to them.
    request: str | None
    answer: str | None


class _Said(Struct, gc=False):
    """A message, with the time that orders it and the number of the span whose agent it belongs to."""

    time_ns: int
    number: int
    message: Message


def read_conversation(run: CallTree, logs: Iterable[Log], content: Mapping[str, Any]) -> Conversation:
    """Work out a run's conversation. `content` is by fingerprint, and a list in it may be a `Chain`."""
    logs, spans = list(logs), run.tree.spans
    reader = _Reader(run, content)
    logged = logged_content(run, logs, content)
    calls = [call for call in run.calls if call.kind == "llm" and call.attributes.get(attrs.OPERATION) != "embeddings"]
    turns = [(span.start_ns, number, None) for number, span in enumerate(spans) if span.kind in ("step", "approval")]
    for _, number, call in sorted([*turns, *((call.start_ns, call.number, call) for call in calls)], key=_by_time):
        if call is None:
            reader.add_turn(number)
        else:
            reader.add_model_call(call, logged.get(number, {}) | recorded(call.attributes, content))
    reader.add_logged_messages(logs)
    reader.add_agents_own_ends()
    reader.add_tools(sorted((call for call in run.calls if call.kind != "llm"), key=_by_start_and_id))
    messages = reader.in_order()
    if not any(message.text or message.reasoning or message.arguments for message in messages):
        return Conversation([], None, None)
    own = [message for message in messages if not message.depth and not message.is_history]
    # A run that only carries on, as after a tool's result, is still at work on the last request of its history.
    earlier = (each.text for each in reversed(messages) if each.role == "user" and each.is_history and not each.depth)
    return Conversation(messages, reader.stated_request or _request(own) or next(earlier, None), _answer(run, own))


def _by_time(step: tuple[int, int, object]) -> tuple[int, int]:
    return step[:2]


def _by_start_and_id(tool: Call) -> tuple[int, str]:
    return tool.start_ns, str(tool.attributes.get(attrs.TOOL_CALL_ID))


def _request(messages: list[Message]) -> str | None:
    """The user's last message in the first prompt that has any. Any before it are context from a program."""
    asked = [message for message in messages if message.role == "user"]
    return next((each.text for each in reversed(asked) if each.span == asked[0].span), None)


def _answer(run: CallTree, messages: list[Message]) -> str | None:
    forced = {call.span.span_id for call in run.calls if call.attributes.get(attrs.TOOL_FORCED)}
    for message in reversed(messages):
        if message.role == "assistant" and message.text:
            return message.text
        if message.tool in _ANSWER_TOOLS or (message.tool and message.span in forced):
            return plain_text(message.arguments)
    return None


def _first(said: Attributes, names: tuple[str, ...]) -> Any:
    return next((said[name] for name in names if name in said), None)


class _Progress(Struct):
    """How far one thread has got."""

    # Its system messages, and the `id` of the recorded values that they were read from.
    system: set[object] = set()
    # The user's last message, and one that a turn states and no prompt has shown yet.
    asked: str | None = None
    stated: Key | None = None
    # Its last message, if that is only reasoning.
    thought: Message | None = None
    # Its last model call, if the answer to that was not recorded.
    unanswered: Call | None = None
    # Its last answer's node in the history.
    node: int | None = None
    # When the last call with each prompt ended, by the prompt's node in the history.
    ends: dict[int, int] = {}


class _Reader:
    def __init__(self, run: CallTree, content: Mapping[str, Any]) -> None:
        self._run, self._content = run, content
        self._threads = Threads(run.tree, run.calls)
        self._history = History()
        self._requests = ToolRequests()
        self._progress: dict[Thread, _Progress] = {}
        self._said: list[_Said] = []
        self.stated_request = plain_text(self._recorded(run.outcome.head_number).get(attrs.REQUEST))

    def add_turn(self, number: int) -> None:
        """Add the user's message that a turn begins with, where its span states that."""
        said, span = self._recorded(number), self._run.tree.spans[number]
        messages = [Message("user", plain_text(said[attrs.REQUEST]))] if attrs.REQUEST in said else []
        for message in messages or read_messages(said.get(attrs.INPUT_MESSAGES) if span.kind == "approval" else None):
            self._add(message, number, span.start_ns)
            self._progress_of(number).stated = key(message)

    def add_model_call(self, call: Call, said: Attributes) -> None:
        progress, history = self._progress_of(call.number), self._history
        new = []
        if id(system := said.get(attrs.SYSTEM_INSTRUCTIONS)) not in progress.system:
            progress.system.add(id(system))
            new = read_messages({"role": "system", "content": unchained(system)})
        after = progress.node if call.attributes.get(attrs.PROMPT_CONTINUES) else None
        new += history.read_prompt(_first(said, _INPUTS), after)
        if history.opening not in (None, progress.asked) and not any(message.role == "user" for message in new):
            new.append(Message("user", history.opening))  # asked again, after something else or of another agent
        for message in new:
            if message.role == "user" and not message.is_history and key(message) == progress.stated:
                progress.stated = None
                continue
            is_late = message.role == "assistant" and not message.is_history
            source = progress.unanswered if is_late and progress.unanswered else call
            self._add(message, source.number, source.start_ns)
        overlaps = call.start_ns < progress.ends.get(history.node, 0)
        progress.ends[history.node] = call.span.end_ns or 0
        answer = read_messages(_first(said, _OUTPUTS), "assistant")
        progress.unanswered = None if answer else call
        # The same answer to the same prompt at the same time is a second record of one call.
        if history.add_answer(answer) or not overlaps:
            for message in answer:
                self._add(message, call.number, call.start_ns)
        if not call.failed:
            progress.node = history.node

    def add_logged_messages(self, logs: list[Log]) -> None:
        """Add a coding agent's messages. One that was first read before its model call ended is logged twice."""
        index, spans = self._run.tree.index, self._run.tree.spans
        numbers: dict[tuple[int, str], int] = {}
        for log in logs:
            if log.event == attrs.AGENT_MESSAGE_EVENT and log.body in self._content:
                number = index.get(log.span_id, self._run.outcome.head_number)
                if (log.time_ns, log.body) not in numbers or spans[number].kind == "llm":
                    numbers[log.time_ns, log.body] = number
        found = [
            _Said(time_ns, number, message)
            for (time_ns, body), number in numbers.items()
            for message in read_messages(self._content[body])
        ]
        for said in sorted(found, key=lambda said: (said.time_ns, not said.message.reasoning)):
            self._add(said.message, said.number, said.time_ns)

    def add_agents_own_ends(self) -> None:
        """Where no model call shows what was asked or answered, take it from the outermost agent's span."""
        number = self._run.outcome.head_number
        span, said = self._run.tree.spans[number], self._recorded(number)
        roles = {each.message.role for each in self._said}
        if "user" not in roles:
            asked = (
                [Message("user", self.stated_request)] if self.stated_request else read_messages(_first(said, _INPUTS))
            )
            for message in asked:
                self._add(message, number, span.start_ns - 1)  # before a call that starts with it
        # What an experiment's task returns is its answer, even where the model said something else.
        if ("assistant" not in roles or attrs.DATASET in span.attributes) and span.end_ns is not None:
            last = next((each.message.text for each in reversed(self._said) if each.message.role == "assistant"), None)
            for message in read_messages(_first(said, _OUTPUTS), "assistant")[-1:]:
                if message.role == "assistant" and message.text and message.text.strip() != (last or "").strip():
                    self._add(message, number, span.end_ns)

    def add_tools(self, calls: list[Call]) -> None:
        """Join each tool's span to the call that asked for it. One that none asked for is a message by itself."""
        tools = sorted((each for each in self._said if each.message.role == "tool"), key=attrgetter("time_ns"))
        # A run may begin with a tool that was asked for in an earlier one.
        later = {each.message.call_id: each.message for each in tools if each.message.call_id}
        waiting = [each for each in reversed(tools) if not each.message.is_history]
        requests = ToolRequests()
        for call in calls:
            while waiting and waiting[-1].time_ns <= call.start_ns:
                asked = waiting.pop()
                requests.add(asked.message, self._threads.of(asked.number))
            said = recorded(call.attributes, self._content)
            arguments = as_structure(unchained(said.get(attrs.TOOL_ARGUMENTS)))
            own = Message("tool", None, None, call.name, arguments, as_text(call.attributes.get(attrs.TOOL_CALL_ID)))
            message = requests.take(own, self._threads.of(call.number))
            if message is None and requests.knows(own):
                continue
            if (message := message or later.pop(own.call_id or "", None)) is None:
                self._said.append(_Said(call.start_ns, call.number, message := own))
            message.tool, message.arguments = message.tool or call.name, message.arguments or arguments
            message.span, message.time_ns = call.span.span_id, call.start_ns
            message.failed, message.is_history = message.failed or call.failed, False
            if message.text is None and attrs.TOOL_RESULT in said:
                message.text = plain_text(said[attrs.TOOL_RESULT])

    def in_order(self) -> list[Message]:
        # A fork begins with a copy of its original's calls.
        copies = (call.span.end_ns or call.start_ns for call in self._run.calls if attrs.COPY in call.attributes)
        copied_until = max(copies, default=-1)
        for said in sorted(self._said, key=attrgetter("time_ns")):
            said.message.is_history |= said.time_ns <= copied_until
            self._threads.add(said.message, said.number)
        return self._threads.in_order()

    def _add(self, message: Message, number: int, time_ns: int) -> None:
        progress, thread = self._progress_of(number), self._threads.of(number)
        message.span, message.time_ns = self._run.tree.spans[number].span_id, time_ns
        if message.role == "system":
            if key(message) in progress.system:
                return
            progress.system.add(key(message))
        elif message.role == "user":
            progress.asked = message.text
        elif message.role == "tool":
            if request := self._requests.take(message, thread):
                request.text, request.failed = message.text, message.failed
            if request or self._requests.knows(message):
                return
        elif message.text and not message.reasoning and progress.thought and progress.thought.span == message.span:
            # Some sources write the reasoning for an answer by itself.
            progress.thought.text, progress.thought = message.text, None
            return
        elif message.tool:
            message.role = "tool"
            self._requests.add(message, thread)
        progress.thought = message if message.reasoning and not message.text else None
        self._said.append(_Said(time_ns, number, message))

    def _progress_of(self, number: int) -> _Progress:
        if (thread := self._threads.of(number)) not in self._progress:
            self._progress[thread] = _Progress()
        return self._progress[thread]

    def _recorded(self, number: int) -> Attributes:
        return recorded(self._run.tree.spans[number].attributes, self._content)
