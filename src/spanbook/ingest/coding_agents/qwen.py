"""Qwen Code: a call is logged as telemetry, and again as a message if it is the agent's.

Older versions write both to one file for each session. Newer ones keep the telemetry in a second file.
"""

import heapq
import os
import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from glob import escape
from typing import Any

import msgspec
from msgspec import Struct

from spanbook.ingest.coding_agents import QWEN_CODE, faults
from spanbook.ingest.coding_agents.dialogue import Dialogue
from spanbook.ingest.coding_agents.lines import read_lines, text_of
from spanbook.ingest.coding_agents.logs import Head, Log, folders_in
from spanbook.ingest.coding_agents.session import (
    FAILED,
    REFUSED,
    Place,
    Response,
    Session,
    exit_failure,
    token_attributes,
)
from spanbook.ingest.files.foreign import fits
from spanbook.model import attrs
from spanbook.model.records import MILLISECOND, Attributes
from spanbook.model.values import UUID_PATTERN, as_text, dig

NAME = QWEN_CODE
PLACES: tuple[str, ...] = ("projects/*/chats",)
HOMES: tuple[str, ...] = (".qwen",)

_AT_HOME = re.compile(rf"[/\\]projects[/\\][^/\\]+[/\\]chats[/\\]({UUID_PATTERN})\.jsonl$")
_EXIT_CODE = re.compile(r"^Exit Code: (-?\d{1,10})$", re.MULTILINE)
# What the clients of OpenAI and Anthropic raise when the user stops a request.
_ABORTED = "Request was aborted"
_TELEMETRY_FILE = ".telemetry.json"
_TYPES = ("user", "assistant", "tool_result", "system")


class _Usage(Struct, rename="camel", gc=False):
    prompt_token_count: int
    candidates_token_count: int = 0
    cached_content_token_count: int = 0
    thoughts_token_count: int = 0
    total_token_count: int = 0


class _Telemetry(Struct, gc=False):
    model: str
    input_token_count: int
    output_token_count: int
    cached_content_token_count: int
    thoughts_token_count: int = 0
    total_token_count: int = 0
    duration_ms: float = 0
    prompt_id: str = ""
    subagent_name: str | None = None


class _ToolTelemetry(Struct, gc=False):
    function_name: str
    status: str
    function_args: Any = None
    duration_ms: float = 0


class _Message(Struct, gc=False):
    parts: list[dict[str, Any]]


class _Record(Struct, rename="camel", gc=False):
    type: str
    uuid: str
    timestamp: datetime
    subtype: str | None = None
    cwd: str | None = None
    version: str | None = None
    message: _Message | None = None
    model: str | None = None
    usage_metadata: _Usage | None = None
    tool_call_result: Any = None
    system_payload: Any = None
    forked_from: Any = None


_RECORD = msgspec.json.Decoder(_Record)


def folders() -> list[str]:
    return folders_in("QWEN_RUNTIME_DIR") or folders_in("QWEN_HOME")


def identify(path: str, head: Head) -> list[Log] | None:
    for line in head.objects(b'"parts"', b'"systemPayload"'):
        if fits(line, "sessionId uuid message/parts") or fits(line, "sessionId uuid systemPayload"):
            # The calls in a sub-agent's own log are also in its session's.
            return [Log(NAME, path, "" if line.get("isSidechain") else as_text(line["sessionId"]) or "")]
    return [Log(NAME, path, named[1])] if (named := _AT_HOME.search(path)) else None


def relatives(log: Log) -> list[str]:
    stem = escape(os.path.join(os.path.dirname(log.path), log.thread))
    return [f"{stem}.jsonl*", f"{stem}{_TELEMETRY_FILE}*"]


def read(session: Session, logs: Sequence[Log]) -> None:
    messages, telemetry = _Timeline(session), _Timeline(session)
    # The messages are read first, so that none lacks its telemetry while the agent writes.
    read_lines(session, [log.path for log in logs if _TELEMETRY_FILE not in log.path], _RECORD, messages, _TYPES)
    read_lines(session, [log.path for log in logs if _TELEMETRY_FILE in log.path], _RECORD, telemetry, _TYPES)
    records = _Records(session)
    # Within one millisecond, a call's telemetry comes before its message.
    for now, record, place in heapq.merge(telemetry.records, messages.records, key=lambda each: each[0]):
        try:
            records.take(record, now, place)
        except ValueError as error:
            session.note_fault(place, faults.explain(error))


class _Timeline:
    """Collects records with their times."""

    def __init__(self, session: Session) -> None:
        self.records: list[tuple[int, _Record, Place]] = []
        self._session = session

    def take(self, record: _Record, place: Place) -> None:
        self.records.append((self._session.clock(record.timestamp), record, place))


class _Records:
    def __init__(self, session: Session) -> None:
        self._session, self._main = session, Dialogue(session, session.add_thread(session.id))
        # By what the ids of its prompts begin with.
        self._sub_agents: dict[str, Dialogue] = {}
        # How many helper calls came before the last answer, and so are not the next one.
        self._settled = 0
        self._prompt_sizes: Counter[object] = Counter()

    def take(self, record: _Record, now: int, place: Place) -> None:
        session = self._session
        session.project, session.version = session.project or record.cwd, session.version or record.version
        parts = record.message.parts if record.message else []
        if record.type == "user":
            prompt = None if record.subtype else text_of(parts)
            self._main.ask(record.uuid, now, place, prompt, is_copy=bool(record.forked_from))
        elif record.type == "assistant":
            self._answer(record, parts, now, place)
        elif record.type == "tool_result":
            self._finish_tools(parts, dig(record.tool_call_result, "status"), now)
        elif record.subtype == "chat_compression":
            self._main.thread.compactions.append(now)
        elif record.subtype == "ui_telemetry":
            self._telemetry(record, dig(record.system_payload, "uiEvent"), now, place)
        elif record.usage_metadata:
            raise ValueError("a response is on a line of an unknown type")

    def _telemetry(self, record: _Record, event: Any, now: int, place: Place) -> None:
        name = dig(event, "event.name")
        if name == "qwen-code.api_error" and not event.get("subagent_name"):
            # After an answer, it is that of a helper call, such as the one for a title.
            if any(turn.ending == "done" for turn in self._main.thread.turns[-1:]):
                return
            if _ABORTED in (message := as_text(event.get("error_message")) or ""):
                self._main.end("interrupted", now)
            else:
                self._main.fail(now, message, place)
        elif name == "qwen-code.tool_call":
            # The main agent's calls are read from its messages, which also have their results.
            if agent := self._sub_agents.get((as_text(event.get("prompt_id")) or "").rpartition("#")[0]):
                _add_sub_agents_tool(agent, record.uuid, msgspec.convert(event, _ToolTelemetry), now, place)
        elif name == "qwen-code.api_response":
            call = msgspec.convert(event, _Telemetry)
            counts = _counts(
                _Usage(
                    call.input_token_count, call.output_token_count, call.cached_content_token_count,
                    call.thoughts_token_count, call.total_token_count,
                )
            )  # fmt: skip
            start = now - round(min(max(call.duration_ms, 0) * MILLISECOND, now - 1))
            response = Response(record.uuid, call.model, start, now, counts, place, bool(record.forked_from))
            if call.subagent_name:
                self._sub_agent(call.subagent_name, call.prompt_id).answer(response)
            else:
                response.key, response.attributes[attrs.HELPER] = self._key(counts), True
                self._session.helper_calls.append(response)

    def _key(self, counts: Attributes) -> str:
        """Name a new call by what its message and its telemetry share, since a log may be read without either."""
        size = counts.get(attrs.INPUT_TOKENS)
        self._prompt_sizes[size] += 1
        return f"{size} {self._prompt_sizes[size]}"

    def _sub_agent(self, name: str, prompt_id: str) -> Dialogue:
        key = prompt_id.rpartition("#")[0] or name
        if key not in self._sub_agents:
            thread = self._session.add_thread(f"{name} {key}")
            thread.name, self._sub_agents[key] = name, Dialogue(self._session, thread)
            if spawner := self._main.tools.get(key.partition(f"#{name}-")[2]):
                self._session.spawners[thread.id] = spawner
        return self._sub_agents[key]

    def _answer(self, record: _Record, parts: list[dict[str, Any]], now: int, place: Place) -> None:
        main, counts = self._main, _counts(record.usage_metadata)
        if (response := self._claim_telemetry(counts)) is None:
            start = min(main.ready_ns or now, now)
            response = Response(record.uuid, record.model, start, now, counts, place, bool(record.forked_from))
            response.key = self._key(counts)
        response.end_ns = now
        main.answer(response)
        # An error before an answer was retried.
        main.thread.turns[-1].failure = None
        thoughts = [part for part in parts if part.get("thought")]
        main.say(response, text_of([part for part in parts if not part.get("thought")]), text_of(thoughts))
        calls = [call for part in parts if isinstance(call := part.get("functionCall"), dict)]
        for call in calls:
            name, arguments = as_text(call.get("name")) or "", call.get("args")
            call_id = as_text(call.get("id")) or name
            # A tool whose definition is not sent until it is needed is called through this one.
            if name == "tool_call" and (deferred := as_text(dig(arguments, "name"))):
                name, arguments = deferred, dig(arguments, "arguments")
            main.call_tool(response, call_id, name, arguments, place)
        if not calls:
            main.end("done", now)

    def _claim_telemetry(self, counts: Attributes) -> Response | None:
        """Take the call that an answer repeats from among the helper calls, so that it keeps its span."""
        helpers, found = self._session.helper_calls, None
        for number in reversed(range(self._settled, len(helpers))):
            theirs = helpers[number].attributes
            if not counts or theirs.get(attrs.INPUT_TOKENS) == counts[attrs.INPUT_TOKENS]:
                found = helpers.pop(number)
                del theirs[attrs.HELPER]
                break
        self._settled = len(helpers)
        return found

    def _finish_tools(self, parts: list[dict[str, Any]], status: Any, now: int) -> None:
        results = [result for part in parts if isinstance(result := part.get("functionResponse"), dict)]
        if not results:
            raise ValueError(faults.NAMELESS_RESULT)
        for result in results:
            error = dig(result, "response", "error")
            text = as_text(error or dig(result, "response", "output")) or ""
            exited = _EXIT_CODE.findall(text) if result.get("name") == "run_shell_command" else []
            failure = exit_failure(int(exited[-1])) if exited else None
            call_id = as_text(result.get("id") or result.get("name")) or ""
            reason = REFUSED if status == "cancelled" else failure or (FAILED if error else None)
            self._main.finish_tool(call_id, now, text, reason)
        # The model is not asked again once every call of a response has been cancelled.
        asked_ns = self._main.tools[call_id].start_ns
        if status == "cancelled" and all(
            tool.failure == REFUSED for tool in self._main.thread.turns[-1].tools if tool.start_ns == asked_ns
        ):
            self._main.end("interrupted", now)


def _add_sub_agents_tool(agent: Dialogue, call_id: str, call: _ToolTelemetry, now: int, place: Place) -> None:
    """Add a call from its telemetry, which has no result, and is written when the last of its batch ends."""
    agent.call_tool(agent.thread.turns[-1].responses[-1], call_id, call.function_name, call.function_args, place)
    end = min(agent.tools[call_id].start_ns + max(call.duration_ms, 0) * MILLISECOND, now)
    failure = {"success": None, "cancelled": REFUSED}.get(call.status, FAILED)
    agent.finish_tool(call_id, round(end), None, failure)


def _counts(usage: _Usage | None) -> Attributes:
    """Usage attributes. Empty for the zeros that are logged where a host gave no usage."""
    if usage is None or not usage.prompt_token_count + usage.candidates_token_count:
        return {}
    prompt, output, thoughts = usage.prompt_token_count, usage.candidates_token_count, usage.thoughts_token_count
    # Google counts thoughts apart from the output, and other hosts as part of it.
    if usage.total_token_count == prompt + output + thoughts:
        output += thoughts
    return token_attributes(msgspec.to_builtins(usage), prompt, output, usage.cached_content_token_count, 0, thoughts)
