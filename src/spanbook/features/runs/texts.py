"""Adds the request and the answer to lists of runs and sessions. A list is one read in the audit trail."""

from collections.abc import Sequence

from msgspec import structs

from spanbook.analysis.rows import RunRow
from spanbook.features.conversations.previews import Preview, may_have_text, previews
from spanbook.features.runs.listings import RunList, SessionList
from spanbook.features.shared.content_reads import note_list_read
from spanbook.ingest.coding_agents import AGENTS
from spanbook.model.wording import counted
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot, one_of

# A run is read whole to find its answer. This keeps a list of very long ones to about a second.
_MOST_SPANS = 30_000
# A run of up to this many spans is always read.
_SMALL = 200
_NONE = Preview()


def runs_with_text(snapshot: Snapshot, listed: RunList, settings: Settings) -> RunList:
    found, notes = read_previews(snapshot, [each.run for each in listed.runs], settings)
    runs = [
        structs.replace(each, **structs.asdict(found[each.run])) if each.run in found else each for each in listed.runs
    ]
    return structs.replace(listed, runs=runs, notes=listed.notes + notes)


def sessions_with_text(snapshot: Snapshot, listed: SessionList, settings: Settings) -> SessionList:
    """Give each session the request of its first run and the answer of its last."""
    found, notes = read_previews(
        snapshot, [run for each in listed.sessions for run in (each.first_run, each.last_run)], settings
    )
    sessions = [
        structs.replace(
            each,
            **structs.asdict(found.get(each.first_run, _NONE)) | {"answer": found.get(each.last_run, _NONE).answer},
        )
        for each in listed.sessions
    ]
    return structs.replace(listed, sessions=sessions, notes=listed.notes + notes)


def read_previews(
    snapshot: Snapshot, run_ids: Sequence[str], settings: Settings | None
) -> tuple[dict[str, Preview], list[str]]:
    """Read the previews of these runs, and say if some were too long to read."""
    if not (run_ids and may_have_text(snapshot)):
        return {}, []
    tables = snapshot.holding_runs(run_ids)
    rows: list[RunRow] = sorted(tables.structs("runs", one_of("run", run_ids)), key=lambda row: row.spans)
    chosen, unread, room = [], 0, _MOST_SPANS
    for row in rows:
        if row.spans <= _SMALL or (room := room - row.spans) >= 0:
            chosen.append(row)
        else:
            unread += row.origin in AGENTS or snapshot.content.has(row.run)
    if found := previews(snapshot, chosen, settings):
        note_list_read(snapshot)
    note = f"The text of {counted(unread, 'long run')} was not read for this list; `spanbook digest` has it."
    return found, [note] if unread else []
