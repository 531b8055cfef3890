"""The messages of one OpenCode thread. An assistant's is one model call, whose usage is saved after its tools ran."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Struct

from spanbook.ingest.coding_agents import KILO_CODE, faults
from spanbook.ingest.coding_agents.lines import decode
from spanbook.ingest.coding_agents.opencode_storage import Row
from spanbook.ingest.coding_agents.session import (
    FAILED,
    Fault,
    Place,
    Response,
    Session,
    Thread,
    ToolCall,
    Turn,
    exit_failure,
    token_attributes,
    version_number,
)
from spanbook.model import attrs
from spanbook.model.records import MILLISECOND, Attributes
from spanbook.model.values import as_count, as_number, as_text, dig

_OUTPUT_PARTS = ("text", "reasoning", "tool")
# The first version that leaves reasoning out of `output`. Earlier ones include it, and charge for it twice.
_COUNTS_REASONING_APART = (1, 3, 16)
# Our own list prices these, and knows more than OpenCode's: the date, the tier and the size of the prompt.
_MODEL_MAKERS = ("anthropic", "openai", "google")


class _Times(Struct, gc=False):
    created: float
    completed: float | None = None


class _Cache(Struct, gc=False):
    read: int
    write: int


class _Tokens(Struct, omit_defaults=True, gc=False):
    input: int
    output: int
    reasoning: int
    cache: _Cache
    total: int | None = None


class _User(Struct, tag="user", tag_field="role", gc=False):
    time: _Times


class _Assistant(Struct, tag="assistant", tag_field="role", gc=False):
    time: _Times
    tokens: _Tokens
    model: str = msgspec.field(name="modelID")
    provider: str | None = msgspec.field(name="providerID", default=None)
    agent: str | None = None
    finish: str | None = None
    cost: Any = None
    summary: Any = None
    error: dict[str, Any] | None = None


class _State(Struct, gc=False):
    status: str
    input: Any = None
    output: Any = None
    error: Any = None
    metadata: dict[str, Any] | None = None
    time: dict[str, Any] = {}


class _Part(Struct, gc=False):
    type: str
    text: Any = None
    synthetic: Any = None
    time: Any = None
    tool: str | None = None
    call_id: str | None = msgspec.field(name="callID", default=None)
    state: _State | None = None


_MESSAGE = msgspec.json.Decoder(_User | _Assistant)
_PART = msgspec.json.Decoder(_Part)


def read_messages(session: Session, thread: Thread, rows: Iterable[tuple[Row, list[Row]]], created_ms: int) -> None:
    decoded = [(_decode(session, row, _MESSAGE), row, parts) for row, parts in rows]
    for message, row, parts in sorted((each for each in decoded if each[0]), key=lambda each: each[0].time.created):
        try:
            pieces = [(piece, part.place) for part in parts if (piece := _decode(session, part, _PART))]
            # A fork copies messages under new ids, but keeps their times.
            _take(session, thread, message, row, pieces, is_copy=message.time.created < created_ms)
        except ValueError as error:
            session.note_fault(row.place, faults.explain(error))


def _decode(session: Session, row: Row, decoder: Any) -> Any:
    session.size += len(row.data)
    try:
        return decode(row.data, decoder)
    except ValueError as error:
        note_unreadable(session, error, row.place)
        return None


def note_unreadable(session: Session, error: ValueError, place: Place) -> None:
    if place[0].endswith(".json") and faults.explain(error) == faults.NOT_JSON:
        # Its files are rewritten in place, so the next import will most likely find this one whole.
        session.torn.append(place[0])
    else:
        session.note_fault(place, faults.explain(error))


def _take(
    session: Session,
    thread: Thread,
    message: _User | _Assistant,
    row: Row,
    parts: list[tuple[_Part, Place]],
    is_copy: bool,
) -> None:
    start = session.clock(message.time.created)
    if isinstance(message, _User):
        said = [(part.text, place) for part, place in parts if part.type == "text" and not part.synthetic]
        prompt = "\n".join(str(text) for text, _ in said) or None
        thread.begin_turn(row.id, start, said[0][1] if said else row.place, prompt).is_copy = is_copy
        return
    turn = thread.turns[-1] if thread.turns else thread.begin_turn(row.id, start, row.place)
    thread.name = message.agent or thread.name
    completed = None if message.time.completed is None else session.clock(message.time.completed)
    tools = [_tool(session, row, part, place, start, is_copy) for part, place in parts if part.type == "tool"]
    turn.tools += tools
    session.faults += [Fault(place, faults.MOVED_TOOL) for part, place in parts if part.type != "tool" and part.call_id]
    counts = _counts(message.tokens, session.version)
    # Kilo Code adds a sub-agent's cost to that of the message that started it.
    is_own_cost = session.agent != KILO_CODE or all(tool.name != "task" for tool in tools)
    if counts and is_own_cost and (usd := _real_cost(message, counts)) is not None:
        counts[attrs.REPORTED_USD] = usd
    if counts or any(part.type in _OUTPUT_PARTS for part, _ in parts):
        # The message is completed only once its tools are. Each of them starts as the model finishes asking for it.
        end = max((tool.start_ns for tool in tools), default=completed)
        counts |= {attrs.PROVIDER: message.provider, attrs.HELPER: message.summary is True or None}
        name = blake2b(f"{start} {message.model} {message.tokens}".encode(), digest_size=16).hexdigest()
        response = Response(name, message.model, start, end and max(start, end), counts, row.place, is_copy)
        response.key = row.id
        turn.responses.append(response)
        for part, _ in parts if session.with_speech else ():
            # Until it has an end, its text is still growing.
            if part.type in ("text", "reasoning") and (completed or dig(part.time, "end")):
                began = dig(part.time, "start")
                spoken = {"role": "assistant", "content": [{"type": part.type, "text": part.text}]}
                session.say(response, max(start, began * MILLISECOND) if type(began) is int else start, spoken)
    if message.summary is True and completed and message.error is None:
        thread.compactions.append(completed)
    _end(turn, message, start, completed, bool(tools), row.place)


def _end(turn: Turn, message: _Assistant, start: int, completed: int | None, has_tools: bool, place: Place) -> None:
    turn.ending = None
    if message.error is not None and message.error.get("name") == "MessageAbortedError":
        turn.end("interrupted", completed or start)
    elif message.error is not None:
        said = as_text(dig(message.error, "data", "message")) or as_text(message.error.get("name"))
        turn.fail(start, completed or start, said or "", place)
    elif completed and message.finish not in (None, "tool-calls", "unknown") and not has_tools:
        turn.end("done", completed)


def _tool(session: Session, row: Row, part: _Part, place: Place, asked_ns: int, is_copy: bool) -> ToolCall:
    state = part.state
    if state is None or not part.tool or not part.call_id:
        raise ValueError("a tool call has no id, name or state")
    start = max(asked_ns, session.clock(state.time["start"])) if type(state.time.get("start")) is int else asked_ns
    tool = ToolCall(f"{row.id} {part.call_id}", part.call_id, part.tool, state.input, start, place, is_copy)
    about = state.metadata or {}
    if state.status in ("completed", "error"):
        end = session.clock(state.time["end"]) if type(state.time.get("end")) is int else start
        failure = exit_failure(as_count(about.get("exit"))) or (FAILED if state.status == "error" else None)
        tool.finish(end, state.output or state.error or "", failure)
    elif state.status not in ("pending", "running"):
        session.note_fault(place, "the status of a tool call is not known")
    if child := as_text(about.get("sessionId")):
        session.spawners.setdefault(child, tool)
    return tool


def _real_cost(message: _Assistant, counts: Attributes) -> float | None:
    """The logged cost, if it is better than our list price.

    OpenCode prices a call by its list of each host's prices, or by the user's own. It writes 0 if it has none.
    """
    usd, tokens = as_number(message.cost), message.tokens
    charges_reasoning_twice = tokens.reasoning and counts[attrs.OUTPUT_TOKENS] == tokens.output
    if usd is None or usd < 0 or message.provider in _MODEL_MAKERS or (usd and charges_reasoning_twice):
        return None
    # It does know the prices of its own gateway, where some models are free.
    return usd if usd or message.provider == "opencode" else None


def _counts(tokens: _Tokens, version: str | None) -> Attributes:
    """A message's usage attributes. Empty for the zeros that it has until its usage is saved."""
    prompt = tokens.input + tokens.cache.read + tokens.cache.write
    if not prompt and not tokens.output:
        return {}
    # The total comes first, since the version is only the one that began the session.
    is_apart = tokens.reasoning > tokens.output or tokens.total == prompt + tokens.output + tokens.reasoning
    if not is_apart and tokens.total != prompt + tokens.output:
        is_apart = version_number(version) >= _COUNTS_REASONING_APART
    output = tokens.output + (tokens.reasoning if is_apart else 0)
    raw = msgspec.to_builtins(tokens)
    return token_attributes(raw, prompt, output, tokens.cache.read, tokens.cache.write, tokens.reasoning)
