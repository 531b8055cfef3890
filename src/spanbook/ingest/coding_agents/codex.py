"""Codex CLI: where its logs are, and which make up a session."""

import os
import re
from collections.abc import Sequence
from typing import Any

from spanbook.ingest.coding_agents import CODEX
from spanbook.ingest.coding_agents.codex_history import rollouts_beside
from spanbook.ingest.coding_agents.codex_lines import CORE_TYPES, LINE, Rollout
from spanbook.ingest.coding_agents.lines import read_lines
from spanbook.ingest.coding_agents.logs import Head, Log, by_thread
from spanbook.ingest.coding_agents.session import Session
from spanbook.model.values import UUID_PATTERN, as_text, dig

NAME = CODEX
PLACES: tuple[str, ...] = ("sessions", "archived_sessions")
HOMES: tuple[str, ...] = (".codex",)

_NAMED = re.compile(rf"rollout-\d{{4}}-\d\d-\d\d[T\d-]*-({UUID_PATTERN})\.jsonl")


def folders() -> list[str]:
    return [folder] if (folder := os.environ.get("CODEX_HOME")) else []


def identify(path: str, head: Head) -> list[Log] | None:
    for line in head.objects(b'"session_meta"'):
        about = line.get("payload")
        if line.get("type") == "session_meta" and isinstance(about, dict) and (thread := as_text(about.get("id"))):
            return [Log(NAME, path, thread, _parent(about))]
    if named := _NAMED.match(os.path.basename(path)):
        # With a whole first line, its format has changed, and reading it will say so.
        return [Log(NAME, path, named[1] if head.lines and head.lines[0].endswith(b"\n") else "")]
    return None


def relatives(log: Log) -> list[str]:
    return rollouts_beside(log.path)


def read(session: Session, logs: Sequence[Log]) -> None:
    for thread_id, paths in by_thread(session, logs).items():
        rollout = session.resumed_reader(thread_id) or Rollout(session, session.add_thread(thread_id))
        read_lines(session, paths, LINE, rollout, CORE_TYPES, session.position if thread_id == session.id else None)
        rollout.close()


def _parent(about: dict[str, Any]) -> str:
    """The id of the session that started a sub-agent. A fork names its original too, but has no parent."""
    source = about.get("source")
    if not isinstance(source, dict) or "subagent" not in source:
        return ""
    spawner = dig(source, "subagent", "thread_spawn", "parent_thread_id")
    candidates = (about.get("session_id"), about.get("parent_thread_id"), spawner)
    return next((each for each in candidates if isinstance(each, str) and each != about["id"]), "")
