"""What a bill lacks of coding agents' spend: logs that could not be read, and calls that an agent never logs."""

import os

from spanbook.features.shared.filters import RunFilter
from spanbook.ingest.coding_agents import AGENT_LOGS_FILE, AGENTS, GEMINI_CLI, KILO_CODE, OPENCODE, QWEN_CODE
from spanbook.storage.snapshot import Snapshot, one_of

_AS_OPENCODE = "does not log the call for a session's title, nor which cache writes had the higher price of an hour"
# By the origin of a run, what is missing from even an ordinary session.
OMISSIONS = {
    OPENCODE: f"OpenCode {_AS_OPENCODE}",
    KILO_CODE: f"Kilo Code {_AS_OPENCODE}",
    QWEN_CODE: "Qwen Code does not log cache writes, nor some calls that it makes for itself",
    GEMINI_CLI: "Gemini CLI does not log the calls of its model router",
}


def agents_with_omissions(snapshot: Snapshot) -> list[str]:
    """List those of `OMISSIONS` that the store has sessions of."""
    if not (snapshot.is_shared or _has_imported_logs(snapshot)):
        return []
    found = snapshot.rows(f"SELECT DISTINCT origin FROM traces WHERE {one_of('origin', OMISSIONS)}")
    return sorted(origin for (origin,) in found)


def unread_logs(snapshot: Snapshot, where: RunFilter) -> int:
    """Count the logs that could not be read, unless the question is about a service that is no coding agent."""
    if not _has_imported_logs(snapshot) or where.labels().get("service") not in (None, *AGENTS):
        return 0
    # Imported here, so that a store without such logs never loads their readers.
    from spanbook.ingest.coding_agents.import_state import count_unread_logs

    return count_unread_logs(snapshot.home)


def _has_imported_logs(snapshot: Snapshot) -> bool:
    return os.path.exists(os.path.join(snapshot.home, AGENT_LOGS_FILE))
