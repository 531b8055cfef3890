"""Read a chat transcript, in OpenAI's or Anthropic's message format, as the spans of one run."""

from collections import defaultdict, deque
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Struct

from spanbook.ingest.dialects.payloads import add_raw_usage
from spanbook.ingest.files import foreign, homemade
from spanbook.ingest.files.times import Zone, parse_instant
from spanbook.model import attrs
from spanbook.model.message_parts import Json, genai_message, objects
from spanbook.model.messages import read_messages
from spanbook.model.records import Attributes, Span, is_dated, verdict_of
from spanbook.model.tool_errors import error_in, reads_as_error
from spanbook.model.values import as_flag, as_number, as_text

ORIGIN = "transcript"
# A hash of the conversation, on its root span.
DIGEST = attrs.SOURCE_PREFIX + "conversation"
# Indexes into the file's `messages`, from 0: a span's own message, and the one with a tool's result.
MESSAGE_INDEX = attrs.SOURCE_PREFIX + "message"
RESULT_INDEX = attrs.SOURCE_PREFIX + "result_message"

_ROLES = ("system", "developer", "user", "assistant", "tool")
_LABELS = {
    "task": attrs.SCENARIO, "name": attrs.AGENT_NAME, "release": attrs.RELEASE, "session": attrs.SESSION,
    "user": attrs.USER, "slice": attrs.SLICE,
}  # fmt: skip
_SPAN_KEYS = ("span_id", "spanId", "parent_id", "parentId", "parent_span_id", "parentSpanId", "level")
_REPLY_KEYS = ("response", "choices", "completion", "chosen")
_BODY_KEYS = ("content", "parts", "tool_calls", "function_call", "refusal")
_TIME_KEYS = ("timestamp", "created_at")
_encode = msgspec.json.Encoder(order="sorted").encode


class _Turn(Struct):
    """A message, or the items of OpenAI's Responses API that one call gave."""

    index: int
    role: str
    parts: list[Json]
    given: Json
    time_ns: int = 0

    def message(self) -> Json:
        return {"role": self.role, "parts": self.parts}


def as_transcript(value: Any) -> Json | None:
    """Return the conversation that a JSON value is: an object with `messages`, or a bare list of messages."""
    item = {"messages": value} if type(value) is list else value
    if type(item) is not dict or not any("role" in each for each in objects(item.get("messages"))):
        return None
    records = objects(value)[:1] if type(value) is list else [item]
    is_other = any(
        not each.keys().isdisjoint(_SPAN_KEYS) or homemade.states_kind(each) or foreign.format_of(each)
        for each in records
    )
    return None if is_other else item


def read_transcript(item: Json, zone: Zone | None) -> list[Span]:
    """Return a conversation's spans, its root first. Raises ValueError for one that would be only half understood."""
    if reply := next((key for key in _REPLY_KEYS if item.get(key)), None):
        raise ValueError(f"this chat transcript has a reply apart, in `{reply}`; put it at the end of `messages`")
    turns = _turns(item["messages"])
    if system := item.get("system"):
        turns.insert(0, _Turn(0, "system", genai_message({"role": "system", "content": system})["parts"], {}))
    said = [[turn.message() for turn in turns], item.get("task"), item.get("model")]
    digest = blake2b(_encode(said), digest_size=16).hexdigest()
    run = (as_text(item.get("id")) or "").strip() or digest
    resolution_ns = _set_times(turns, zone)
    root = Span(digest, digest[:16], None, "conversation", "run", turns[0].time_ns, _labels(item) | {DIGEST: digest})
    root.end_ns = turns[-1].time_ns + len(turns[-1].parts)
    spans = [root, *_calls(turns, item)]
    # The first prompt will not do for that, since the assistant may speak first.
    if first := next((span for span in spans if span.kind == "llm"), None):
        first.attributes[attrs.REQUEST_HASH] = next((turn.parts for turn in turns if turn.role == "user"), None)
    for number, span in enumerate(spans):
        if span is not root:
            span.trace_id, span.parent_id = digest, root.span_id
            span.span_id = blake2b(f"{digest} {number}".encode(), digest_size=8).hexdigest()
        span.run, span.origin, span.resolution_ns = run, ORIGIN, resolution_ns
    return spans


def _turns(messages: list[Any]) -> list[_Turn]:
    turns: list[_Turn] = []
    for index, given in enumerate(messages):
        where = f"message {index} of this chat transcript"
        if type(given) is not dict or not ("role" in given or "call_id" in given or given.get("type") == "reasoning"):
            raise ValueError(f"{where} has no `role`")
        if "role" in given and given.keys().isdisjoint(_BODY_KEYS):
            raise ValueError(f"{where} has no `content`")
        if type(given.get("role")) is str:
            given = given | {"role": given["role"].strip().lower()}
        if given.get("function_call"):
            given = given | {"tool_calls": [given["function_call"]]}
        message = genai_message(given)
        if (role := message["role"]) not in _ROLES:
            raise ValueError(f"{where} has the role {role!r}; the roles are {', '.join(_ROLES)}")
        names = [call["name"] for call in _of_type(message["parts"], "tool_call")]
        if not all(names) or (given.get("tool_calls") and not names):
            raise ValueError(f"{where} has a tool call without a name")
        if turns and role == turns[-1].role == "assistant" and not ("role" in given and "role" in turns[-1].given):
            turns[-1].parts += message["parts"]
        else:
            turns.append(_Turn(index, role, message["parts"], given))
    return turns


def _labels(item: Json) -> Attributes:
    # A transcript does not say why it ends.
    labels = {attrs.STOP_REASON: "unknown"}
    labels |= {name: text for key, name in _LABELS.items() if (text := as_text(item.get(key)))}
    if (given := item.get("verdict")) not in (None, ""):
        if (verdict := verdict_of(given)) is None:
            raise ValueError(f"the verdict of a chat transcript is pass or fail, not {given!r}")
        labels[attrs.VERDICT] = verdict
    return labels


def _set_times(turns: list[_Turn], zone: Zone | None) -> int:
    """Give each turn its time if all have one, or else its position. Returns how coarse the times are."""
    spoken = [turn for turn in turns if turn.role not in ("system", "developer")]
    stamps = [next((turn.given[key] for key in _TIME_KEYS if turn.given.get(key)), None) for turn in spoken]
    latest = resolution_ns = 0
    # A model call lasts from the message before it, which an opening greeting lacks.
    if spoken and all(stamps) and spoken[0].role != "assistant":
        try:
            instants = [parse_instant(stamp, zone) for stamp in stamps]
        except ValueError as error:
            raise ValueError(f"a time in this chat transcript {error}") from None
        times = [each.time_ns for each in instants]
        if times == sorted(times) and times[0] < times[-1]:
            latest, resolution_ns = times[0], max(each.resolution_ns for each in instants)
            for turn, time_ns in zip(spoken, times, strict=True):
                turn.time_ns = time_ns
    # Each part has a nanosecond of its own, which keeps the spans in order.
    for turn in turns:
        turn.time_ns = max(turn.time_ns, latest + 1)
        latest = turn.time_ns + len(turn.parts)
    return resolution_ns


def _calls(turns: list[_Turn], item: Json) -> list[Span]:
    """Make a span of each model call and tool call. A call's prompt is only what is new since the call before."""
    spans: list[Span] = []
    # The tool calls that have no result yet, by their id or, without one, their name.
    waiting: dict[str, deque[Span]] = defaultdict(deque)
    latest_tools: list[Span] = []
    prompt: list[_Turn] = []
    answers = [turn.index for turn in turns if turn.role == "assistant"]
    before_ns = 0
    for turn in turns:
        if turn.role == "assistant":
            usage = turn.given.get("usage") or (len(answers) == 1 and item.get("usage"))
            spans.append(_model_call(turn, prompt, turn.given.get("model") or item.get("model"), usage, before_ns))
            prompt, latest_tools = [], []
            waiting.clear()
            for part in _of_type(turn.parts, "tool_call"):
                latest_tools.append(tool := _tool_call(part, turn.index, turn.time_ns + len(latest_tools)))
                waiting[as_text(part["id"]) or as_text(part["name"]) or ""].append(tool)
            spans += latest_tools
        else:
            prompt.append(turn)
            is_unanswered = not answers or turn.index > answers[-1]
            is_said = turn.role == "user" and len(_of_type(turn.parts, "tool_call_response")) < len(turn.parts)
            if is_said and (is_unanswered or (answers[0] < turn.index and is_dated(turn.time_ns))):
                spans.append(_wait_for_user(turn, before_ns, is_unanswered=is_unanswered))
            for part in _of_type(turn.parts, "tool_call_response"):
                keys = (as_text(part["id"]), as_text(turn.given.get("name")))
                asked = next((waiting[key] for key in keys if key and waiting[key]), None)
                if asked := asked or (None if part["id"] else next(filter(None, waiting.values()), None)):
                    _answer(asked.popleft(), part, turn)
        before_ns = turn.time_ns
    # A transcript may stop at the model's request. Only a conversation that goes on without the result lost it.
    for tool in latest_tools:
        tool.end_ns = tool.end_ns or tool.start_ns
    return spans


def _model_call(turn: _Turn, prompt: list[_Turn], model: object, usage: object, start_ns: int) -> Span:
    results = [part for each in prompt for part in _of_type(each.parts, "tool_call_response")]
    attributes: Attributes = {
        MESSAGE_INDEX: turn.index,
        attrs.INPUT_MESSAGES: [each.message() for each in prompt],
        attrs.PROMPT_CONTINUES: True,
        attrs.OUTPUT_MESSAGES: [turn.message()],
        attrs.TOOL_ANSWERS: [as_text(part["id"]) or "" for part in results],
    }
    if (model := as_text(model)) and model != "unknown":
        attributes[attrs.REQUEST_MODEL] = model
    if usage:
        add_raw_usage(attributes, usage)
    if cost := as_number(turn.given.get("cost_usd")):
        attributes[attrs.LOGGED_USD] = cost
    name = f"chat {attributes.get(attrs.REQUEST_MODEL, '')}".strip()
    return Span("", "", None, name, "llm", start_ns or turn.time_ns, attributes, turn.time_ns)


def _tool_call(part: Json, index: int, start_ns: int) -> Span:
    name = as_text(part["name"]) or "tool"
    attributes = {MESSAGE_INDEX: index, attrs.TOOL_NAME: name, attrs.TOOL_ARGUMENTS: part["arguments"]}
    attributes[attrs.OUTCOME_UNKNOWN] = True
    if identifier := as_text(part["id"]):
        attributes[attrs.TOOL_CALL_ID] = identifier
    return Span("", "", None, f"execute_tool {name}", "tool", start_ns, attributes)


def _answer(tool: Span, part: Json, turn: _Turn) -> None:
    tool.end_ns = turn.time_ns
    tool.attributes |= {
        RESULT_INDEX: turn.index,
        attrs.TOOL_RESULT: "" if part["response"] is None else part["response"],
    }
    del tool.attributes[attrs.OUTCOME_UNKNOWN]
    if (failed := as_flag(part.get("is_error", turn.given.get("is_error")))) is not None:
        tool.attributes[attrs.TOOL_OK] = not failed
    elif reads_as_error(part["response"], only_evidence=True):
        tool.attributes |= {attrs.TOOL_OK: False, attrs.FAILURE_INFERRED: True}
    if tool.attributes.get(attrs.TOOL_OK) is False:
        tool.attributes |= error_in(part["response"])


def _wait_for_user(turn: _Turn, start_ns: int, *, is_unanswered: bool) -> Span:
    """Make a span for the time that the user took, and for words of theirs that no prompt holds."""
    attributes: Attributes = {MESSAGE_INDEX: turn.index}
    if is_unanswered:
        attributes[attrs.REQUEST] = "\n".join(
            each.text or "" for each in read_messages(turn.message()) if each.role == "user"
        )
    return Span("", "", None, "user", "approval", start_ns or turn.time_ns, attributes, turn.time_ns)


def _of_type(parts: list[Json], kind: str) -> list[Json]:
    return [part for part in parts if part.get("type") == kind]
