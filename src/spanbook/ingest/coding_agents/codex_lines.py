"""The lines of one Codex thread. Usage is in one record per response or, before that existed, in running totals."""

import re
from datetime import datetime
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.json import Decoder

from spanbook.ingest.coding_agents import faults
from spanbook.ingest.coding_agents.codex_history import History
from spanbook.ingest.coding_agents.lines import decode, text_of
from spanbook.ingest.coding_agents.session import (
    FAILED,
    REFUSED,
    Place,
    Response,
    Session,
    Thread,
    ToolCall,
    Turn,
    exit_failure,
    token_attributes,
)
from spanbook.ingest.coding_agents.settled import NeedsWholeLog, recent_ids
from spanbook.ingest.dialects.shell_output import read_shell_output
from spanbook.model import attrs
from spanbook.model.records import MILLISECOND, Attributes
from spanbook.model.values import as_count, as_list, as_structure, as_text, dig, is_long_id
from spanbook.pricing.replies import is_billed_search

CORE_TYPES = ("session_meta", "turn_context", "event_msg", "response_item", "token_usage_record", "compacted")
_TURN_STARTS = ("task_started", "turn_started")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call")
_OUTPUTS = ("function_call_output", "custom_tool_call_output", "tool_search_output")
# Results that have no exit code, because the command never ran or never finished.
_REFUSAL = re.compile(
    r"(?:Wall time:? [\d.]+ seconds\n)?(?:aborted\b|Script (?:failed|error|terminated)"
    r"|unsupported (?:custom tool )?call|(?:patch|exec command|command) rejected|execution error"
    r"|failed (?:to parse function|in sandbox)"
    r"|(?:apply_patch(?: verification)?|exec_command|write_stdin|unified exec|tool call) (?:failed|error))"
)
_INJECTED = re.compile(r"\s*(?:<[a-z_]+[ >]|# AGENTS\.md instructions)")


class _Line(Struct, gc=False):
    timestamp: datetime
    type: str
    payload: Raw
    ordinal: int | None = None


class _Usage(Struct, frozen=True, omit_defaults=True, gc=False):
    input_tokens: int
    output_tokens: int
    cached_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None
    reasoning_output_tokens: int | None = None


class _Record(Struct, gc=False):
    response_id: str
    usage: _Usage
    model: str | None = None


class _Totals(Struct, gc=False):
    total_token_usage: _Usage
    last_token_usage: _Usage
    model_context_window: int | None = None


class _Payload(Struct, gc=False):
    """The fields of events and response items that matter. Their other fields can be large."""

    type: str
    role: Any = None
    call_id: Any = None
    name: Any = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Any = None
    content: Raw = Raw(b"null")
    message: Raw = Raw(b"null")
    info: Raw = Raw(b"null")
    item: Any = None
    turn_id: Any = None
    started_at: Any = None
    exit_code: Any = None
    error: Any = None
    reason: Any = None
    model_context_window: Any = None
    thread_settings: Any = None


LINE = Decoder(_Line)
_PAYLOAD = Decoder(_Payload)
_RECORD = Decoder(_Record)
_TOTALS = Decoder(_Totals | None)
_OBJECT = Decoder(dict[str, Any])


class Rollout:
    def __init__(self, session: Session, thread: Thread) -> None:
        self._session, self._thread = session, thread
        self._turn: Turn | None = None
        self._tools: dict[str, ToolCall] = {}
        self._responses: dict[tuple[str, int, int], None] = {}
        self._settings: Attributes = {}
        self._model: str | None = None
        self._history = History(thread.id)
        self._marks_turns = self._has_records = self._turn_has_records = False
        self._first_place: Place | None = None
        self._total: _Usage | None = None
        self._ready_ns = 0
        # The start and end of a response whose usage has not been written yet.
        self._speaking: tuple[int, int] | None = None
        self._ends_in_text = False
        self._searches = 0
        self._unmetered: Place | None = None
        self._commands_are_items = False
        # Where a tool call shows other than as a known item. That is harmless if any call is known.
        self._stray_call: Place | None = None

    def take(self, line: _Line, place: Place) -> None:
        now = self._session.clock(line.timestamp)
        self._history.see_line(now, place)
        self._first_place = self._first_place or place
        if line.ordinal is not None and line.ordinal < self._history.own_from_ordinal:
            return
        if line.type == "session_meta":
            self._session_meta(decode(line.payload, _OBJECT), now, place)
        elif line.type == "turn_context":
            self._configure(decode(line.payload, _OBJECT))
            self._speaking = None
        elif line.type == "event_msg":
            self._event(decode(line.payload, _PAYLOAD), now, place)
        elif self._history.is_copied:
            return
        elif line.type == "response_item":
            self._item(decode(line.payload, _PAYLOAD), line.payload, now, place)
        elif line.type == "token_usage_record":
            self._has_records = self._turn_has_records = True
            record: _Record = decode(line.payload, _RECORD)
            self._add_response(record.response_id, record.model, record.usage, now, place)
            self._check_counts(record.usage, line.payload, place)
        elif line.type == "compacted":
            self._compacted(now)
        elif not self._has_records and all(key in bytes(line.payload) for key in (b'"input_tokens"', b'"response_id"')):
            self._turn_has_records = True
            raise ValueError("usage is on a line of an unknown type")
        elif b'"call_id"' in bytes(line.payload) and decode(line.payload, _PAYLOAD).type in _CALLS:
            self._stray_call = self._stray_call or place

    def close(self) -> None:
        self._settle_ending()
        if self._first_place is not None and not self._history.created_ns:
            self._session.note_fault(self._first_place, "the line that describes the session is missing")
        if self._unmetered is not None and not (self._marks_turns or self._responses):
            self._session.note_fault(self._unmetered, faults.NO_COUNTS)
        if self._stray_call is not None and not self._tools:
            self._session.note_fault(self._stray_call, faults.MOVED_TOOL)

    def can_pause(self) -> bool:
        return not self._history.needs_parent

    def __getstate__(self) -> dict[str, Any]:
        """Return the state that a bookmark keeps."""
        return vars(self) | {"_tools": recent_ids(self._tools), "_responses": recent_ids(self._responses)}

    def _settle_ending(self) -> None:
        """Mark a turn as done, in a log that marks no turns, if a counted response asked for no tool."""
        if self._turn is not None and not self._marks_turns and self._ends_in_text and self._unmetered is None:
            self._turn.ending = self._turn.ending or "done"

    def _session_meta(self, about: dict[str, Any], now: int, place: Place) -> None:
        session, is_first = self._session, not self._history.created_ns
        self._history.see_session(about, now, place)
        if not is_first:
            return
        self._settings[attrs.PROVIDER] = as_text(about.get("model_provider"))
        self._thread.name = as_text(about.get("agent_role") or about.get("agent_nickname")) or self._thread.name
        session.project = session.project or as_text(about.get("cwd"))
        session.version = session.version or as_text(about.get("cli_version"))
        session.branch = session.branch or as_text(dig(about, "git", "branch"))

    def _configure(self, settings: dict[str, Any]) -> None:
        self._model = as_text(settings.get("model")) or self._model
        if "service_tier" in settings:
            tier = as_text(settings["service_tier"])
            self._settings[attrs.SERVICE_TIER] = "priority" if tier == "fast" else tier

    def _event(self, event: _Payload, now: int, place: Place) -> None:
        kind = event.type
        if kind in (*_TURN_STARTS, "user_message"):
            self._history.see_turn(event.turn_id if kind in _TURN_STARTS else None, event.started_at, place)
        if kind == "token_count":
            self._token_count(event.info, now, place)
        elif kind == "thread_settings_applied" and isinstance(event.thread_settings, dict):
            self._configure(event.thread_settings)
        elif self._history.is_copied:
            return
        elif kind in _TURN_STARTS:
            self._marks_turns = True
            self._settings[attrs.CONTEXT_WINDOW] = as_count(event.model_context_window)
            self._begin_turn(now, place)
        elif kind == "user_message":
            self._prompt(as_text(decode(event.message)) or "", now, place)
        elif kind == "item_completed" and isinstance(event.item, dict):
            self._item_completed(event.item, now, place)
        elif kind == "exec_command_end" and (tool := self._tools.get(str(event.call_id))):
            tool.failure = tool.failure or exit_failure(as_count(event.exit_code))
        elif self._turn is None:
            return
        elif kind in ("task_complete", "turn_complete"):
            self._task_complete(self._turn, event, now, place)
        elif kind == "turn_aborted":
            self._turn.end("interrupted" if event.reason in ("interrupted", "replaced") else "aborted", now)
        elif kind == "error":
            self._turn.fail(self._ready_ns, now, as_text(decode(event.message)) or "", place)

    def _task_complete(self, turn: Turn, event: _Payload, now: int, place: Place) -> None:
        if event.error is not None:
            message = event.error.get("message") if isinstance(event.error, dict) else event.error
            turn.fail(self._ready_ns, now, _error_text(message), place)
        else:
            turn.end(turn.ending or "done", now)
            if self._unmetered is not None and not turn.responses:
                raise ValueError("the model answered in this turn, but no usage was found")

    def _begin_turn(self, now: int, place: Place) -> Turn:
        self._turn = self._thread.begin_turn(f"{now} {self._thread.dropped + len(self._thread.turns)}", now, place)
        self._ready_ns, self._speaking, self._unmetered = now, None, None
        self._turn_has_records = self._ends_in_text = False
        return self._turn

    def _prompt(self, text: str, now: int, place: Place) -> None:
        turn = self._turn
        if turn is None or (not self._marks_turns and (turn.responses or turn.tools or turn.ending)):
            self._settle_ending()
            turn = self._begin_turn(now, place)
        if turn.prompt is None:
            turn.prompt, turn.place = text, place
        self._ready_ns = now

    def _token_count(self, info: Raw, now: int, place: Place) -> None:
        totals: _Totals | None = decode(info, _TOTALS)
        if totals is None or totals.total_token_usage == self._total:
            return
        # A fork starts from its parent's totals, which a new version may state before the model has spoken.
        is_inherited = self._speaking is None and (self._has_records or (self._history.is_fork and self._total is None))
        self._total, last = totals.total_token_usage, totals.last_token_usage
        if (
            self._history.is_copied
            or self._turn_has_records
            or is_inherited
            or not (last.input_tokens or last.output_tokens)
        ):
            return
        self._settings[attrs.CONTEXT_WINDOW] = totals.model_context_window
        name = blake2b(f"{self._thread.id} {now} {self._total.input_tokens}".encode(), digest_size=16).hexdigest()
        # The count may be written only after the response's tools have run.
        self._add_response(name, None, last, self._speaking[1] if self._speaking else now, place)
        self._check_counts(last, info, place)

    def _check_counts(self, usage: _Usage, source: Raw, place: Place) -> None:
        is_partial = usage.cached_input_tokens is None or usage.cache_write_input_tokens is None
        if is_partial and faults.has_unknown_cache_count(source, _Usage.__struct_fields__):
            self._session.note_fault(place, faults.MOVED_COUNT)

    def _add_response(self, response_id: str, model: str | None, usage: _Usage, end_ns: int, place: Place) -> None:
        # A relay may give many responses one id.
        stated, is_long = (response_id, usage.input_tokens, usage.output_tokens), is_long_id(response_id)
        if stated in self._responses and (is_long or self._speaking is None):
            return
        self._responses[stated] = None
        mark = stated if is_long else (self._thread.id, end_ns)
        own_name = blake2b(f"{response_id} {mark}".encode(errors="replace"), digest_size=16).hexdigest()
        key = response_id if self._session.first_responses.setdefault(response_id, mark) == mark else own_name
        start = min(self._speaking[0] if self._speaking else self._ready_ns or end_ns, end_ns)
        turn = self._turn or self._begin_turn(start, place)
        attributes = self._settings | token_attributes(
            msgspec.to_builtins(usage),
            usage.input_tokens,
            usage.output_tokens,
            usage.cached_input_tokens or 0,
            usage.cache_write_input_tokens or 0,
            usage.reasoning_output_tokens or 0,
        )
        if self._searches:
            attributes[attrs.WEB_SEARCHES], self._searches = self._searches, 0
        if turn.failure is not None:
            turn.ending = None  # the error was not fatal
        turn.responses.append(response := Response(key, model or self._model, start, end_ns, attributes, place))
        response.key, response.id = key, key if is_long else own_name
        self._ready_ns, self._speaking, self._unmetered = max(self._ready_ns, end_ns), None, None

    def _compacted(self, now: int) -> None:
        self._thread.compactions.append(now)
        last = self._turn.responses[-1] if self._turn and self._turn.responses else None
        # The summary is the response that came just before.
        if last is not None and self._ends_in_text and now - (last.end_ns or 0) < 200 * MILLISECOND:
            last.attributes[attrs.HELPER] = True
        self._ends_in_text = False

    def _item(self, item: _Payload, whole: Raw, now: int, place: Place) -> None:
        if item.type in _OUTPUTS:
            self._tool_output(item, now, place)
        elif item.type == "message" and item.role == "user":
            text = text_of(decode(item.content))
            if text and not _INJECTED.match(text) and self._marks_turns:
                if self._session.with_speech and (turn := self._turn) and turn.prompt and turn.responses:
                    self._session.say(turn, now, decode(whole))
                self._prompt(text, now, place)
        elif item.type == "web_search_call":
            self._searches += is_billed_search(item.action)
        elif item.type in ("reasoning", *_CALLS) or item.role == "assistant":
            turn = self._turn or self._begin_turn(now, place)
            self._speaking = (self._speaking[0] if self._speaking else self._ready_ns, now)
            self._ends_in_text = item.type == "message"
            # The oldest versions write a response's items after its count.
            self._unmetered = None if turn.responses and not self._marks_turns else place
            if item.type in _CALLS:
                self._tool_call(turn, item, now, place)
            elif self._session.with_speech:
                self._session.say(turn, now, decode(whole))
        elif item.output is not None and (tool := self._tools.get(str(item.call_id))) and tool.end_ns is None:
            raise ValueError(faults.MOVED_TOOL)

    def _tool_call(self, turn: Turn, item: _Payload, now: int, place: Place) -> None:
        call_id, name = as_text(item.call_id), as_text(item.name)
        if call_id is None or (name is None and item.type in _CALLS[:2]):
            raise ValueError(faults.NAMELESS_CALL)
        arguments = as_structure(item.arguments) or item.input or item.action or {}
        key = f"{self._thread.id} {call_id} {now}"
        self._tools[call_id] = ToolCall(key, call_id, name or item.type.removesuffix("_call"), arguments, now, place)
        turn.tools.append(self._tools[call_id])

    def _tool_output(self, item: _Payload, now: int, place: Place) -> None:
        if item.call_id is None:
            raise ValueError(faults.NAMELESS_RESULT)
        if (tool := self._tools.get(str(item.call_id))) is None:
            # A sub-agent is given the result of the call that started it.
            self._stray_call = self._stray_call or (place if self._responses else None)
            return
        output = item.output.get("content", item.output) if isinstance(item.output, dict) else item.output
        parts = [text_of(part) for part in output] if isinstance(output, list) else [str(output or "")]
        read = [read_shell_output(part) for part in parts]
        failure = next(filter(None, (exit_failure(code) for code, _ in read)), None)
        if tool.name == "write_stdin" and self._commands_are_items:
            failure = None  # it only watches a command, whose own call is marked as failed
        is_refused = bool(parts) and _REFUSAL.match(parts[0]) is not None
        tool.finish(now, "\n".join(text for _, text in read), REFUSED if is_refused else failure)
        self._ready_ns = now
        if tool.name == "spawn_agent" and isinstance(answer := as_structure(output), dict) and "agent_id" in answer:
            self._session.spawners[str(answer["agent_id"])] = tool

    def _item_completed(self, item: dict[str, Any], now: int, place: Place) -> None:
        kind, tool = item.get("type"), self._tools.get(str(item.get("id")))
        if kind == "UserMessage":
            self._prompt(text_of(item.get("content")), now, place)
        elif kind == "SubAgentActivity" and item.get("kind") == "started" and tool is not None:
            self._session.spawners.setdefault(str(item.get("agent_thread_id")), tool)
        elif kind in ("CommandExecution", "FileChange", "McpToolCall"):
            self._commands_are_items = True
            failure = exit_failure(as_count(item.get("exit_code")))
            failure = failure or (FAILED if item.get("status") in ("failed", "declined") else None)
            if failure and (tool := tool or self._script_of(item)):
                tool.failure = tool.failure or failure

    def _script_of(self, item: dict[str, Any]) -> ToolCall | None:
        """Find the script that ran a command. In code mode, the two have different ids."""
        scripts = [tool for tool in (self._turn.tools[-32:] if self._turn else ()) if tool.name == "exec"]
        command = msgspec.json.encode(str((as_list(item.get("command")) or [""])[-1])).decode()[1:-1]
        named = [script for script in scripts if command and command in str(script.arguments)]
        running = [script for script in scripts if script.end_ns is None]
        if not (named or running) and self._turn and self._turn.settled and len(self._turn.tools) < 32:
            raise NeedsWholeLog
        return next((script for script in named if script.end_ns is None), None) or [None, *named, *running][-1]


def _error_text(message: Any) -> str:
    """The provider's words, out of the response body that Codex quotes whole."""
    inner = dig(as_structure(message), "error")
    return as_text(inner.get("message") if isinstance(inner, dict) else message) or ""
