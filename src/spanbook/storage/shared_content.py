"""Find the content that a forgotten run's program recorded outside any run, and delete it if that is wanted."""

import os
import re

import msgspec
from msgspec import Struct

from spanbook.content.files import ContentStore, hashed_run
from spanbook.content.recording import AnyEntry, Ask, Listed, Process, Sibling, encode_lines, stored_entries
from spanbook.journal.unsent_content import erase_unsent
from spanbook.model import attrs
from spanbook.model.activities import REQUEST, kind_of
from spanbook.model.values import decode_lines
from spanbook.storage.reach import OUTSIDE, Reach, at_work_since, of_programs
from spanbook.storage.snapshot import Snapshot, one_of

# Rewriting recordings holds about this much of them in memory.
_BATCH_BYTES = 64 * 1024 * 1024
_FINGERPRINT = re.compile(r"fp:[0-9a-f]{4}:[0-9a-f]{16}")
# The activity of a log outside any run. Those of an earlier release have none.
_LOG_ACTIVITY = f"coalesce({OUTSIDE}, '')"


class SharedText(Struct):
    """Where there is text that may be a forgotten subject's, or somebody else's."""

    # Traces and activities, each with files of its own.
    owners: set[str] = set()
    # Activities whose logs are outside any run.
    logs: set[str] = set()
    # The files of an earlier release's recordings that hold what was read outside their run.
    recordings: set[str] = set()
    # The traces that are named to the user.
    unsure: set[str] = set()

    def add(self, other: "SharedText") -> None:
        self.owners |= other.owners
        self.logs |= other.logs
        self.recordings |= other.recordings
        self.unsure |= other.unsure

    def count(self) -> int:
        """Count it by trace, activity or recording. The logs count as one."""
        return len(self.owners) + len(self.recordings) + bool(self.logs)


def find_shared_text(snapshot: Snapshot, reach: Reach) -> tuple[SharedText, set[str]]:
    """Find the text that may be these runs'. Also returns the owners whose text is, as their programs had no others."""
    content, found = snapshot.content, SharedText(unsure=set(reach.unsure))
    if not content.has_any():
        return found, set()
    listed = {
        entry.activity
        for program in reach.programs
        for entry in stored_entries(content.lines(content.outside_path(program)))
        if isinstance(entry, Listed) and entry.activity
    }
    activities = listed - reach.of_others - reach.activities
    is_alone = reach.is_alone and not any(kind_of(activity) == REQUEST for activity in activities)
    theirs = activities | reach.unowned if is_alone else set()
    if nearby := (activities | reach.unowned) - theirs:
        nearby = content.owners_with_files(nearby, but=content.files_older_than(reach.since_ns))
    found.unsure -= theirs
    found.owners = {owner for owner in nearby - found.unsure if _has_text(content, owner)}
    found.owners |= content.owners_with_files(found.unsure)
    logging = f"""SELECT DISTINCT {_LOG_ACTIVITY} FROM logs WHERE run = '' AND time_ns >= {reach.since_ns}
        AND {of_programs(OUTSIDE, reach.programs)}"""
    if reach.programs and content.has(""):
        found.logs = {activity for (activity,) in snapshot.rows(logging)} - reach.of_others - reach.activities
    _add_chained_recordings(snapshot, reach, found)
    return found, theirs


def delete_shared_text(snapshot: Snapshot, text: SharedText) -> None:
    content = snapshot.content
    erase_unsent(snapshot.home, lambda log: log.trace_id in text.owners)
    content.remove(content.files_of(text.owners))
    rewritten: dict[str, tuple[str, bytes]] = {}
    size = 0
    for path in map(content.path_named, sorted(text.recordings)):
        entries = list(stored_entries(content.lines(path)))
        if run := _run_of(entries):
            rewritten[path] = run, (lines := encode_lines(_inside_run(entries)))
            size += len(lines)
        if size > _BATCH_BYTES:
            _rewrite(content, rewritten)
            rewritten, size = {}, 0
    _rewrite(content, rewritten)


def logs_of(activities: set[str]) -> str:
    """Give the condition for the logs that these activities wrote outside any run."""
    return one_of(_LOG_ACTIVITY, activities)


def delete_text_of_logs(snapshot: Snapshot, condition: str) -> None:
    """Delete the text of some logs outside any run. All such logs share one file, so the rest is written again."""
    if not (doomed := _fingerprints_in_logs(snapshot, condition)):
        return
    erase_unsent(snapshot.home, lambda log: not log.trace_id and not doomed.isdisjoint(_FINGERPRINT.findall(log.body)))
    kept = snapshot.content.read("", _fingerprints_in_logs(snapshot, f"NOT ({condition})"))
    snapshot.content.remove(snapshot.content.files_of([""]))
    spool = ContentStore(snapshot.home)
    for fingerprint, value in kept.items():
        spool.put("", fingerprint, value)


def note_shared_text(snapshot: Snapshot, subject: str, text: SharedText) -> None:
    """Note where the text is, since the runs that led to it will be gone. The note is pruned like other content."""
    ContentStore(snapshot.home).append_outside(_note_owner(subject), msgspec.json.encode(text))


def noted_shared_text(snapshot: Snapshot, subject: str) -> SharedText:
    """Read what earlier commands for this subject left, without the owners that have lost their text since."""
    content, noted = snapshot.content, SharedText()
    lines = content.lines(content.outside_path(_note_owner(subject)))
    for note in decode_lines(lines, msgspec.json.Decoder(SharedText)):
        noted.add(note)
    noted.owners = content.owners_with_files(noted.owners)
    noted.unsure &= noted.owners
    return noted


def delete_note(snapshot: Snapshot, subject: str) -> None:
    snapshot.content.remove(snapshot.content.files_of([_note_owner(subject)]))


def _has_text(content: ContentStore, owner: str) -> bool:
    """Whether it has content, or recorded a call. Recorded times and random values are nobody's text."""
    paths = (content.recording_path(owner), content.outside_path(owner))
    entries = (entry for path in paths for entry in stored_entries(content.lines(path)))
    return content.has(owner) or any(isinstance(entry, Ask) for entry in entries)


def _note_owner(subject: str) -> str:
    return hashed_run(f"shared text of {subject}")


def _fingerprints_in_logs(snapshot: Snapshot, condition: str) -> set[str]:
    rows = snapshot.rows(f"SELECT DISTINCT body, attributes FROM logs WHERE run = '' AND ({condition})")
    return {fingerprint for row in rows for text in row for fingerprint in _FINGERPRINT.findall(text or "")}


def _add_chained_recordings(snapshot: Snapshot, reach: Reach, found: SharedText) -> None:
    """Add what these runs' sibling recordings read outside any run, which may be any user's."""
    content = snapshot.content
    paths = [*content.existing(map(content.recording_path, reach.traces))]
    own, seen, siblings = set(paths), set(paths), set[str]()
    for path in paths:
        entries = list(stored_entries(content.lines(path)))
        named = {content.path_named(entry.file) for entry in entries if isinstance(entry, Sibling)}
        paths += named - seen
        seen |= named
        if path not in own and (run := _run_of(entries)):
            siblings.add(run)
            if len(_inside_run(entries)) < len(entries):
                found.recordings.add(os.path.basename(path))
    if siblings:
        unowned = _in_no_run(snapshot, siblings)
        found.owners |= unowned
        found.unsure |= at_work_since(snapshot, unowned, reach.since_ns)
        found.logs.add("")


def _run_of(entries: list[AnyEntry]) -> str | None:
    return next((entry.run for entry in entries if isinstance(entry, Process)), None)


def _inside_run(entries: list[AnyEntry]) -> list[AnyEntry]:
    outside = {(entry.process, entry.n) for entry in entries if isinstance(entry, Ask) and entry.outside_run}
    return [entry for entry in entries if (entry.process, getattr(entry, "call", entry.n)) not in outside]


def _rewrite(content: ContentStore, recordings: dict[str, tuple[str, bytes]]) -> None:
    content.remove(recordings)
    for run, lines in recordings.values():
        content.append_recording(run, lines)


def _in_no_run(snapshot: Snapshot, traces: set[str]) -> set[str]:
    """Keep the traces that name nobody, and are a single call or the run of a command."""
    nameless = f'SELECT run FROM traces WHERE "user" IS NULL AND "session" IS NULL AND {one_of("run", traces)}'
    found = snapshot.rows(
        f"""SELECT run FROM spans WHERE parent_id IS NULL AND NOT contains(links, 'trace_id') AND run IN ({nameless})
        AND (kind != 'run' OR (attributes ->> '$."{attrs.EXIT_CODE}"') IS NOT NULL)"""
    )
    return {run for (run,) in found}
