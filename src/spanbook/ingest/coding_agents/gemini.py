"""Gemini CLI: where its logs are, and which make up a session."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from glob import escape

from spanbook.ingest.coding_agents import GEMINI_CLI
from spanbook.ingest.coding_agents.gemini_messages import Chat
from spanbook.ingest.coding_agents.lines import open_log
from spanbook.ingest.coding_agents.logs import Head, Log, by_thread
from spanbook.ingest.coding_agents.session import Session

NAME = GEMINI_CLI
PLACES: tuple[str, ...] = ("tmp/*/chats",)
HOMES: tuple[str, ...] = (".gemini",)

_IN_CHATS = re.compile(r"[/\\]chats[/\\](?:session-\d[^/\\]*|(?:[^/\\]+[/\\])*?([0-9a-f-]{36})[/\\][^/\\]+)\.jsonl?$")
_AT_HOME = re.compile(r"[/\\]tmp[/\\][^/\\]+[/\\]chats[/\\]|session-\d{4}-\d\d-\d\dT\d\d-\d\d-\w{8}\.json")
_FORKS_ANSWER = re.compile(rb'(?<!\\)"type":\s*"qwen"')
_SESSION_ID = re.compile(rb'"sessionId":\s*"([^"\\]{1,200})"')


def folders() -> list[str]:
    return [os.path.join(home, ".gemini")] if (home := os.environ.get("GEMINI_CLI_HOME")) else []


def identify(path: str, head: Head) -> list[Log] | None:
    inside = _IN_CHATS.search(path)
    opening = b"".join(line[:400] for line in head.lines[:6])
    if (named := _SESSION_ID.search(opening)) and any(map(_FORKS_ANSWER.search, head.lines)):
        return None
    # Any program may have a folder of chats.
    is_at_home = inside and (inside[1] or _AT_HOME.search(path))
    if named and (is_at_home or b'"projectHash"' in opening):
        return [Log(NAME, path, named[1].decode(errors="replace"), (inside and inside[1]) or "")]
    if inside and is_at_home:
        # With a whole first line, its format has changed, and reading it will say so.
        name = os.path.basename(path).partition(".")[0] if len(opening) > 200 and len(head.lines) > 1 else ""
        return [Log(NAME, path, name, inside[1] or "")]
    return None


def relatives(log: Log) -> list[str]:
    inside = _IN_CHATS.search(log.path)
    return [os.path.join(escape(log.path[: inside.start()]), "chats")] if inside else []


def read(session: Session, logs: Sequence[Log]) -> None:
    for thread_id, paths in by_thread(session, logs).items():
        Chat(session, session.add_thread(thread_id)).read(paths)
        if inside := _IN_CHATS.search(paths[0]):
            session.project = session.project or _project(paths[0][: inside.start()])


def _project(folder: str) -> str:
    """The project's path, if it is known.

    The oldest versions name the folder by a hash of the project's path, and keep the path nowhere.
    """
    with suppress(OSError), open_log(os.path.join(folder, ".project_root")) as file:
        return file.read(4096).decode(errors="replace").strip()
    return os.path.basename(folder)
