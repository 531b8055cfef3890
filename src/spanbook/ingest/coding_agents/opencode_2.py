"""Rewrite the messages of OpenCode 2 in the form of OpenCode 1, so that one reader serves a session that has both."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from spanbook.ingest.coding_agents import faults
from spanbook.ingest.coding_agents.lines import decode, text_of
from spanbook.ingest.coding_agents.opencode_storage import Row
from spanbook.ingest.coding_agents.session import Session
from spanbook.model.values import as_count, dig

_NO_TOKENS = {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}}
_ABORTED = {"name": "MessageAbortedError"}


class _Model(Struct, gc=False):
    id: str
    provider: str = msgspec.field(name="providerID")


class _Message(Struct, gc=False):
    time: dict[str, Any]
    text: str | None = None
    agent: str | None = None
    model: _Model | None = None
    content: list[dict[str, Any]] = []
    tokens: dict[str, Any] | None = None
    cost: Any = None
    finish: str | None = None
    error: dict[str, Any] | None = None
    # Of a compaction.
    status: str | None = None
    reason: str | None = None
    # Of the message that says that a turn is over.
    outcome: str | None = None


_MESSAGE = msgspec.json.Decoder(_Message)


def rewrite_messages(session: Session, rows: list[tuple[str, Row, list[Row]]]) -> Iterator[tuple[Row, list[Row]]]:
    """Rewrite each message, given with its type and the parts that have rows of their own."""
    model = _Model("", "")
    for kind, row, part_rows in rows:
        try:
            if kind not in ("user", "assistant", "compaction", "idle"):
                if b'"tokens":' in row.data:
                    raise ValueError("a response is in a message of an unknown type")
                continue
            message = decode(row.data, _MESSAGE)
            model = message.model or model
            if kind == "user":
                rewritten, parts = (
                    {"role": "user", "time": message.time},
                    [{"type": "text", "text": message.text or ""}],
                )
            elif kind == "idle" and message.outcome == "succeeded":
                continue
            else:
                rewritten = _answer(kind, message, model)
                parts = [_part(part) for part in [decode(part.data) for part in part_rows] or message.content]
        except ValueError as error:
            session.note_fault(row.place, faults.explain(error))
            continue
        first, *rest = (Row(row.id, msgspec.json.encode(each), row.place) for each in (rewritten, *parts))
        yield first, rest


def _answer(kind: str, message: _Message, model: _Model) -> dict[str, Any]:
    if kind == "assistant" and (message.model is None or (message.cost and message.tokens is None)):
        raise ValueError(faults.MOVED_COUNT)
    tokens = message.tokens or _NO_TOKENS
    counts = [tokens.get(name) for name in ("input", "output", "reasoning")]
    counts += [dig(tokens, "cache", name) for name in ("read", "write")]
    answer = {
        "role": "assistant", "time": message.time, "modelID": model.id, "providerID": model.provider,
        "agent": message.agent, "finish": message.finish, "cost": message.cost,
        # The total says that the output leaves reasoning out.
        "tokens": tokens | {"total": sum(as_count(count) or 0 for count in counts)},
    }  # fmt: skip
    if message.outcome == "interrupted" or dig(message.error, "type") == "aborted":
        answer["error"] = _ABORTED
    elif message.error or message.outcome == "failed":
        answer["error"] = {"name": "error", "data": message.error}
    if kind == "compaction":
        times = message.time | {"completed": None if message.status == "running" else message.time.get("created")}
        answer |= {"summary": True, "time": times, "finish": "stop" if message.reason == "manual" else None}
    return answer


def _part(part: Any) -> dict[str, Any]:
    if not isinstance(part, dict):
        raise ValueError("its format has changed: a part is not an object")
    state = part.get("state")
    if not isinstance(state, dict):
        return {"type": part.get("type"), "text": part.get("text")}
    start = dig(part, "time", "ran") or dig(part, "time", "created")
    state = state | {
        "status": "pending" if state.get("status") == "streaming" else state.get("status"),
        "output": text_of(state.get("content")),
        "error": dig(state, "error", "message"),
        "metadata": {"exit": dig(state, "metadata", "exit"), "sessionId": _child(part.get("name"), state)},
        "time": {"start": start, "end": dig(part, "time", "completed")},
        "content": None,
    }
    return {"type": part.get("type"), "tool": part.get("name"), "callID": part.get("id"), "state": state}


def _child(tool: Any, state: dict[str, Any]) -> Any:
    """The session of the sub-agent that a call started."""
    return dig(state, "metadata", "sessionID" if tool == "subagent" else "sessionId")
