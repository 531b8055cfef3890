"""Claude Code: where its logs are, and which make up a session."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from glob import escape
from itertools import islice
from typing import Any

from spanbook.ingest.coding_agents import CLAUDE_CODE
from spanbook.ingest.coding_agents.claude_format import LINE
from spanbook.ingest.coding_agents.claude_lines import CORE_TYPES, KNOWN_TYPES, Transcript
from spanbook.ingest.coding_agents.claude_responses import Responses
from spanbook.ingest.coding_agents.lines import decode, open_log, read_lines
from spanbook.ingest.coding_agents.logs import Head, Log, by_thread
from spanbook.ingest.coding_agents.session import Session, ToolCall
from spanbook.ingest.coding_agents.work import SPAWNING_TOOLS
from spanbook.ingest.files import foreign
from spanbook.model.values import UUID_PATTERN, as_text, dig

NAME = CLAUDE_CODE
PLACES: tuple[str, ...] = ("projects",)
HOMES: tuple[str, ...] = (".claude", ".config/claude")

_MAIN_NAME = re.compile(rf"({UUID_PATTERN})\.jsonl(?:\.gz|\.zst)?$")
# A project's folder is its path with dashes for punctuation.
_IN_PROJECT = re.compile(r"/projects/(?:-|[A-Za-z]--)[^/]*/[^/]+$")
_IN_SESSION = re.compile(r"/([^/]+)/subagents/(?:.+/)?(?:agent-([^/]+?)\.jsonl(?:\.gz|\.zst)?|(calls)\.jsonl\.record)$")
# Some versions log their own calls as sub-agents with these ids.
_HELPERS = ("acompact-", "aprompt_suggestion-")
# Other agents copy the names of these files, and show whose they are within so many lines.
_TELLING_LINES = 6


def folders() -> list[str]:
    return [folder for folder in os.environ.get("CLAUDE_CONFIG_DIR", "").split(",") if folder.strip()]


def identify(path: str, head: Head) -> list[Log] | None:
    slashed = path.replace(os.sep, "/")
    if any(map(foreign.is_other_agents, islice(head.objects(b"{"), _TELLING_LINES))):
        return None
    if (inside := _IN_SESSION.search(slashed)) and re.fullmatch(UUID_PATTERN, inside[1]):
        return [Log(NAME, path, inside[2] or f"{inside[1]} calls", inside[1])]
    # A fork's first lines can still carry the id of its original, so the file's name is believed first.
    named = _MAIN_NAME.match(os.path.basename(path))
    if named and _IN_PROJECT.search(slashed):
        return [Log(NAME, path, named[1])]
    for line in head.objects(b'"sessionId"'):
        session = as_text(line.get("sessionId"))
        if session and _is_own_line(line):
            if line.get("isSidechain") and (agent := as_text(line.get("agentId"))):
                return [Log(NAME, path, agent, session)]
            return [Log(NAME, path, named[1] if named else session)]
    return [Log(NAME, path, "")] if _IN_PROJECT.search(slashed) and slashed.endswith(".jsonl") else None


def _is_own_line(line: dict[str, Any]) -> bool:
    """Whether a line is Claude Code's. Many programs write lines with a `sessionId` and a `type` such as `user`."""
    kind = as_text(line.get("type"))
    if kind not in KNOWN_TYPES or any("trace" in key.lower() for key in line):
        return False
    if kind in ("user", "assistant"):
        return "uuid" in line and dig(line, "message", "content") is not None
    return "parentUuid" in line or "-" in kind


def relatives(log: Log) -> list[str]:
    inside = _IN_SESSION.search(log.path.replace(os.sep, "/"))
    project = escape(log.path[: inside.start()] if inside else os.path.dirname(log.path))
    session = escape(log.parent or log.thread)
    return [os.path.join(project, name) for name in (f"{session}.jsonl*", f"{session}/subagents", "agent-*.jsonl")]


def read(session: Session, logs: Sequence[Log]) -> None:
    responses = Responses()
    tools: dict[str, ToolCall] = {}
    threads = by_thread(session, logs)
    for thread_id, paths in threads.items():
        if transcript := session.resumed_reader(thread_id):
            responses, tools = transcript.responses, transcript.tools
        else:
            transcript = Transcript(session, session.add_thread(thread_id), responses, tools)
        read_lines(session, paths, LINE, transcript, CORE_TYPES, session.position if thread_id == session.id else None)
        transcript.close()
    for thread in session.sub_agents:
        about = _about(threads[thread.id][0]) if thread.id in threads else {}
        thread.is_helper |= thread.id.startswith(_HELPERS)
        thread.name = about.get("agentType") or thread.name
        if spawner := tools.get(about.get("toolUseId", "")):
            session.spawners[thread.id] = spawner
    _match_by_prompt(session)


def _about(path: str) -> dict[str, str]:
    """What the file beside a sub-agent's log says of it. Older versions write none."""
    with suppress(OSError, ValueError), open_log(f"{path.rpartition('.jsonl')[0]}.meta.json") as file:
        if isinstance(about := decode(file.read()), dict):
            return {name: value for name, value in about.items() if isinstance(value, str)}
    return {}


def _match_by_prompt(session: Session) -> None:
    """Link sub-agents to calls with the same prompt, which is all that older versions give before the result."""
    unmatched = [thread for thread in session.sub_agents if thread.id not in session.spawners and thread.turns]
    if not unmatched:
        return
    tools = (tool for thread in session.threads for turn in thread.turns for tool in turn.tools)
    asking = [
        (tool.arguments.get("prompt"), tool)
        for tool in (*session.earlier.spawning, *tools)
        if tool.name in SPAWNING_TOOLS and isinstance(tool.arguments, dict)
    ]
    for thread in unmatched:
        first = thread.turns[0]
        forms = (first.prompt, first.prompt and session.mask(first.prompt))
        if calls := [tool for prompt, tool in asking if prompt in forms and tool.start_ns <= first.start_ns]:
            session.spawners[thread.id] = calls[-1]
