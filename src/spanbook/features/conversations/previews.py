"""The request and the answer of runs, on one line each, for lists and digests."""

import os
from collections.abc import Sequence

from msgspec import Struct

from spanbook.analysis.rows import RunRow
from spanbook.features.conversations.reading import read_runs
from spanbook.ingest.coding_agents import AGENT_LOGS_FILE, AGENTS
from spanbook.model.wording import shortened
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot
from spanbook.storage.store import without_gc

_CHARACTERS = 400


class Preview(Struct):
    request: str | None = None
    answer: str | None = None
    # Of a coding agent's session.
    title: str | None = None
    branch: str | None = None


def preview(*texts: str | None) -> Preview:
    """Shorten each text to a line. They come in the order of the fields."""
    lines = (" ".join((text or "").split(maxsplit=_CHARACTERS)[:_CHARACTERS]) for text in texts)
    return Preview(*(shortened(line, _CHARACTERS) or None for line in lines))


def may_have_text(snapshot: Snapshot) -> bool:
    return snapshot.content.has_any() or os.path.exists(os.path.join(snapshot.home, AGENT_LOGS_FILE))


@without_gc()
def previews(snapshot: Snapshot, rows: Sequence[RunRow], settings: Settings | None) -> dict[str, Preview]:
    """Return the previews of the runs that have one, by run id. The caller notes the read."""
    found: dict[str, tuple[str | None, ...]] = {}
    if settings is not None and (coding := [row for row in rows if row.origin in AGENTS]):
        from spanbook.features.shared.log_text import requests_and_answers

        found = requests_and_answers(coding, settings)
    for text in read_runs(snapshot, [row for row in rows if row.run not in found], None):
        found[text.row.run] = text.conversation.request, text.conversation.answer
    return {run_id: preview(*texts) for run_id, texts in found.items() if any(texts)}
