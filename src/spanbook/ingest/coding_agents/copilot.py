"""GitHub Copilot CLI: one file of events for each session. Input tokens are logged only as totals, when it exits."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from spanbook.ingest.coding_agents import COPILOT_CLI, faults
from spanbook.ingest.coding_agents.copilot_totals import ModelMetrics, Totals
from spanbook.ingest.coding_agents.dialogue import Dialogue
from spanbook.ingest.coding_agents.lines import read_lines
from spanbook.ingest.coding_agents.logs import Head, Log, folders_in
from spanbook.ingest.coding_agents.session import FAILED, Place, Response, Session, exit_failure
from spanbook.model import attrs
from spanbook.model.values import UUID_PATTERN, as_count, as_text, dig

NAME = COPILOT_CLI
PLACES: tuple[str, ...] = ("session-state/*/events.jsonl", "session-state/*.jsonl")
HOMES: tuple[str, ...] = (".copilot",)

_AT_HOME = re.compile(rf"[/\\]session-state[/\\]({UUID_PATTERN})(?:[/\\]events)?\.jsonl$")
_EXIT_CODE = re.compile(r"<[^<>]*with exit code (-?\d{1,10})>\s*$")
_LATEST_VERSION = 1


class _Event(Struct, rename="camel", gc=False):
    type: str
    id: str
    timestamp: datetime
    data: dict[str, Any]
    agent_id: str | None = None


class _Request(Struct, rename="camel", gc=False):
    tool_call_id: str
    name: str
    arguments: Any = None


class _Answer(Struct, rename="camel", gc=False):
    message_id: str
    content: str
    # The same for each of the messages that one response is split into.
    api_call_id: str | None = None
    model: str | None = None
    reasoning_text: str | None = None
    output_tokens: int | None = None
    tool_requests: list[_Request] | None = None


_EVENT = msgspec.json.Decoder(_Event)
_TYPES = ("session.start", "session.shutdown", "user.message", "assistant.message", "tool.execution_complete")


def folders() -> list[str]:
    return folders_in("COPILOT_HOME")


def identify(path: str, head: Head) -> list[Log] | None:
    for line in head.objects(b'"session.start"'):
        if line.get("type") == "session.start" and (session := as_text(dig(line, "data", "sessionId"))):
            return [Log(NAME, path, session)]
    return [Log(NAME, path, named[1])] if (named := _AT_HOME.search(path)) else None


def relatives(log: Log) -> list[str]:
    return []


def read(session: Session, logs: Sequence[Log]) -> None:
    read_lines(session, [log.path for log in logs], _EVENT, _Events(session), _TYPES)


class _Events:
    def __init__(self, session: Session) -> None:
        self._session, self._totals = session, Totals(session)
        self._main = Dialogue(session, session.add_thread(session.id))
        # By the id of the sub-agent, and by that of the call that started it.
        self._sub_agents: dict[str, Dialogue] = {}
        self._model: str | None = None

    def take(self, event: _Event, place: Place) -> None:
        now, data = self._session.clock(event.timestamp), event.data
        dialogue = self._sub_agents.get(event.agent_id or as_text(data.get("parentToolCallId")) or "", self._main)
        match event.type:
            case "session.start" | "session.resume":
                self._start(data)
            case "session.model_change":
                self._model = as_text(data.get("newModel"))
            case "user.message":
                prompt = None if data.get("isAutopilotContinuation") else as_text(data.get("content"))
                dialogue.ask(event.id, now, place, prompt)
            case "assistant.turn_start":
                dialogue.ready_ns = now
            case "assistant.message":
                self._answer(dialogue, msgspec.convert(data, _Answer), now, place)
            case "tool.execution_start":
                _start_tool(dialogue, data, now, place)
            case "tool.execution_complete":
                _finish_tool(dialogue, data, now)
            case "subagent.started":
                self._start_sub_agent(event, now)
            case "session.task_complete" | "subagent.completed":
                dialogue = self._sub_agents.get(str(data.get("toolCallId")), dialogue)
                dialogue.end("done", now)
            case "abort":
                dialogue.end("interrupted", now)
            case "session.error":
                dialogue.fail(now, as_text(data.get("message")) or "", place)
            case "session.compaction_complete" if data.get("success"):
                dialogue.thread.compactions.append(now)
            case "session.shutdown":
                metrics = msgspec.convert(data.get("modelMetrics"), dict[str, ModelMetrics])
                self._totals.share_out(metrics, event.id, now, place)

    def _start(self, data: dict[str, Any]) -> None:
        self._session.project = self._session.project or as_text(dig(data, "context", "cwd"))
        self._session.version = self._session.version or as_text(data.get("copilotVersion"))
        self._model = as_text(data.get("selectedModel")) or self._model
        # The totals of a process that was killed are lost.
        self._totals.uncounted.clear()
        if data.get("version", _LATEST_VERSION) != _LATEST_VERSION:
            raise ValueError(faults.NEW_VERSION)

    def _start_sub_agent(self, event: _Event, now: int) -> None:
        call_id = str(event.data.get("toolCallId"))
        dialogue = Dialogue(self._session, self._session.add_thread(event.id))
        dialogue.thread.name, dialogue.ready_ns = as_text(event.data.get("agentName")) or dialogue.thread.name, now
        for parent in (self._main, *self._sub_agents.values()):
            if call_id in parent.tools:
                self._session.spawners[event.id] = parent.tools[call_id]
        self._sub_agents[call_id] = self._sub_agents[event.agent_id or call_id] = dialogue

    def _answer(self, dialogue: Dialogue, answer: _Answer, now: int, place: Place) -> None:
        name, turns = answer.api_call_id or answer.message_id, dialogue.thread.turns
        if turns and turns[-1].responses and turns[-1].responses[-1].id == name:
            response = turns[-1].responses[-1]
            response.end_ns, turns[-1].ending = now, None
        else:
            response = Response(name, answer.model or self._model, min(dialogue.ready_ns or now, now), now, {}, place)
            dialogue.answer(response)
            self._totals.uncounted.append(response)
        if answer.output_tokens:
            response.attributes[attrs.OUTPUT_TOKENS] = answer.output_tokens
        dialogue.say(response, answer.content, answer.reasoning_text or "")
        for request in answer.tool_requests or ():
            dialogue.call_tool(response, request.tool_call_id, request.name, request.arguments, place)
        if not answer.tool_requests:
            dialogue.end("done", now)


def _start_tool(dialogue: Dialogue, data: dict[str, Any], now: int, place: Place) -> None:
    """Add a call that no response asked for, such as one that a script makes."""
    call_id, turns = as_text(data.get("toolCallId")) or "", dialogue.thread.turns
    if call_id not in dialogue.tools and turns and turns[-1].responses:
        name = as_text(data.get("toolName")) or ""
        dialogue.call_tool(turns[-1].responses[-1], call_id, name, data.get("arguments"), place)
        dialogue.tools[call_id].start_ns = now


def _finish_tool(dialogue: Dialogue, data: dict[str, Any], now: int) -> None:
    # Its user can run a command before the model has said anything.
    if data.get("isUserRequested") and str(data.get("toolCallId")) not in dialogue.tools:
        return
    text = as_text(dig(data, "result", "content")) or as_text(dig(data, "error", "message")) or ""
    exited = _EXIT_CODE.search(text[-100:])
    exit_code = int(exited[1]) if exited else as_count(dig(data, "shellExecution", "exitCode"))
    failure = exit_failure(exit_code) or (FAILED if data.get("success") is False else None)
    dialogue.finish_tool(as_text(data.get("toolCallId")) or "", now, text, failure)
