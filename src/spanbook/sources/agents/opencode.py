"""OpenCode. An assistant message is one model call, whose usage is saved only after its tools have run."""

import os
import re
from collections.abc import Sequence
from glob import escape
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Struct

from spanbook.model import attrs
from spanbook.model.records import Attributes
from spanbook.model.values import as_count, as_text
from spanbook.sources.agents import OPENCODE
from spanbook.sources.agents import opencode_storage as storage
from spanbook.sources.agents.logs import Head, Log, by_thread, decode, explain
from spanbook.sources.agents.opencode_storage import Row
from spanbook.sources.agents.session import (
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
)

NAME = OPENCODE
PLACES: tuple[str, ...] = ("opencode*.db", "storage/session")
HOMES: tuple[str, ...] = (".local/share/opencode",)

_IN_TREE = re.compile(r"[/\\]session[/\\][^/\\]+[/\\](ses_\w+)\.json$")
_OUTPUT_PARTS = ("text", "reasoning", "tool")
# Stands for a database whose sessions cannot be listed, so that it shows as an unreadable run.
_UNREADABLE = "opencode-unreadable-"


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
    tool: str | None = None
    call_id: str | None = msgspec.field(name="callID", default=None)
    state: _State | None = None


_MESSAGE = msgspec.json.Decoder(_User | _Assistant)
_PART = msgspec.json.Decoder(_Part)


def folders() -> list[str]:
    data = os.environ.get("XDG_DATA_HOME")
    return [os.path.join(data, "opencode")] if data else []


def named_database(folder: str) -> str | None:
    """A relative name is inside OpenCode's folder."""
    return os.path.join(folder, os.path.expanduser(name)) if (name := os.environ.get("OPENCODE_DB")) else None


def identify(path: str, head: Head) -> list[Log] | None:
    if inside := _IN_TREE.search(path):
        parent = re.search(rb'"parentID":\s*"(\w+)"', b"".join(head.lines))
        return [Log(NAME, path, inside[1], parent[1].decode() if parent else "")]
    if not re.fullmatch(r"opencode[\w.-]*\.db", os.path.basename(path)):
        is_database = ".json" not in path[-13:] and b"".join(head.lines[:1]).startswith(b"SQLite format 3")
        if not (is_database and storage.has_tables(path)):
            return None
    try:
        return [Log(NAME, path, *session) for session in storage.list_database(path)]
    except ValueError:
        return [Log(NAME, path, _UNREADABLE + blake2b(os.fsencode(path), digest_size=4).hexdigest())]


def relatives(log: Log) -> list[str]:
    return [escape(os.path.dirname(os.path.dirname(log.path)))] if is_in_tree(log.path) else []


def is_in_tree(path: str) -> bool:
    return _IN_TREE.search(path) is not None


def read(session: Session, logs: Sequence[Log]) -> None:
    threads = by_thread(logs)
    for thread_id in sorted(threads, key=lambda each: (each != session.id, each)):
        thread, created_ms = session.add_thread(thread_id), 0
        # An upgrade copies the tree into the database and leaves it in place. The database is then the newer.
        rows: dict[str, tuple[Row, list[Row]]] = {}
        for log in sorted(threads[thread_id], key=lambda log: not is_in_tree(log.path)):
            if (stored := _load(session, log)) is not None:
                session.project = session.project or stored.directory
                session.version = session.version or stored.version
                created_ms = stored.created_ms
                rows |= {message.id: (message, parts) for message, parts in stored.messages}
        decoded = [(_decode(session, row, _MESSAGE), row, parts) for row, parts in rows.values()]
        for message, row, parts in sorted((each for each in decoded if each[0]), key=lambda each: each[0].time.created):
            try:
                pieces = [(piece, part.place) for part in parts if (piece := _decode(session, part, _PART))]
                # A fork copies messages under new ids, but keeps their times.
                _take(session, thread, message, row, pieces, is_copy=message.time.created < created_ms)
            except ValueError as error:
                session.faults.append(Fault(row.place, explain(error)))


def _load(session: Session, log: Log) -> storage.Stored | None:
    try:
        if log.thread.startswith(_UNREADABLE):
            storage.list_database(log.path)
        load = storage.load_from_tree if is_in_tree(log.path) else lambda at: storage.load_from_database(at, log.thread)
        if (stored := load(log.path)) is not None:
            session.clock(stored.updated_ms)
            session.created_ns = session.created_ns or session.clock(stored.created_ms)
        return stored
    except ValueError as error:
        _note(session, error, (log.path, 0))
        return None


def _decode(session: Session, row: Row, decoder: Any) -> Any:
    session.size += len(row.data)
    try:
        return decode(row.data, decoder)
    except ValueError as error:
        _note(session, error, row.place)
        return None


def _note(session: Session, error: ValueError, place: Place) -> None:
    if place[0].endswith(".json") and explain(error) == "it is not valid JSON":
        # Its files are rewritten in place, so the next import will most likely find this one whole.
        session.torn.append(place[0])
    else:
        session.faults.append(Fault(place, explain(error)))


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
    counts = _counts(message.tokens)
    if counts or any(part.type in _OUTPUT_PARTS for part, _ in parts):
        # The message is completed only once its tools are. Each of them starts as the model finishes asking for it.
        end = max((tool.start_ns for tool in tools), default=completed)
        counts |= {attrs.PROVIDER: message.provider, attrs.HELPER: message.summary is True or None}
        name = blake2b(f"{start} {message.model} {message.tokens}".encode(), digest_size=16).hexdigest()
        response = Response(name, message.model, start, end and max(start, end), counts, row.place, is_copy)
        response.key = row.id
        turn.responses.append(response)
    if message.summary is True and completed and message.error is None:
        thread.compactions.append(completed)
    _end(turn, message, start, completed, bool(tools), row.place)


def _end(turn: Turn, message: _Assistant, start: int, completed: int | None, has_tools: bool, place: Place) -> None:
    turn.ending = None
    if message.error is not None and message.error.get("name") == "MessageAbortedError":
        turn.end("interrupted", completed or start)
    elif message.error is not None:
        data = message.error.get("data")
        said = as_text(data.get("message")) if isinstance(data, dict) else None
        turn.fail(start, completed or start, said or as_text(message.error.get("name")) or "", place)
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
    if child := as_text(about.get("sessionId")):
        session.spawners.setdefault(child, tool)
    return tool


def _counts(tokens: _Tokens) -> Attributes:
    """Empty for the zeros that stand in a message until its usage is saved."""
    prompt = tokens.input + tokens.cache.read + tokens.cache.write
    if not prompt and not tokens.output:
        return {}
    # Output included reasoning in 1.1 and does not now. Later versions write a total, which tells the two apart.
    is_apart = tokens.reasoning > tokens.output or tokens.total == prompt + tokens.output + tokens.reasoning
    output = tokens.output + tokens.reasoning * is_apart
    raw = msgspec.to_builtins(tokens)
    return token_attributes(raw, prompt, output, tokens.cache.read, tokens.cache.write, tokens.reasoning)
