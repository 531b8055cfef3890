"""A stored run's recording, for a replay or an export."""

import os
from collections.abc import Sequence
from typing import IO

from msgspec import structs

from spanbook.content import recording
from spanbook.content.pieces import ContentStore
from spanbook.content.recorded_calls import read_calls
from spanbook.content.recording import AnyEntry, Ask, Crash, Header, Process, Recording, Sibling, Values
from spanbook.content.streams import mask_body
from spanbook.errors import SpanbookError
from spanbook.privacy.keys import Hasher, load_secret
from spanbook.privacy.placeholders import Placeholders
from spanbook.queries.detail import note_reads
from spanbook.queries.lookup import find_run, short_id
from spanbook.settings import Settings
from spanbook.store.snapshot import Snapshot

# A process with more runs is a server, which nobody replays from its start.
_MAX_SIBLINGS = 1000
_CUT_OFF = ("crashed", "running", "unknown", "aborted")


def load_recording(snapshot: Snapshot, settings: Settings, reference: str, command: Sequence[str] = ()) -> Recording:
    """For the command that was recorded, which will open them again, it holds that process's other runs too."""
    row = find_run(snapshot, reference).row
    entries = _stored(snapshot.content, snapshot.content.recording_path(row.run))
    processes = [entry for entry in entries if isinstance(entry, Process)]
    if not processes:
        raise SpanbookError(
            f"run {short_id(row.run)} has no recording; make one with `spanbook run --record -- COMMAND` or "
            "SPANBOOK_RECORD=1, or walk this run with `spanbook replay RUN` alone"
        )
    # The others were started by it, which a replay does not do, or are a script's helpers.
    callers = {entry.process for entry in entries if isinstance(entry, Ask)}
    process = min(processes, key=lambda each: (each.process not in callers, each.started_ns))
    recording.check_version(process.version, f"run {short_id(row.run)}")
    entries = [entry for entry in entries if entry.process == process.process]
    has_siblings = any(isinstance(entry, Sibling) for entry in entries)
    if has_siblings and _is_same_command(process, command, settings):
        entries = _with_siblings(snapshot, entries, process)
    elif has_siblings:
        entries = [_unless_outside_run(entry) for entry in entries]
    note_reads(snapshot.home, {entry.run for entry in entries if isinstance(entry, Process)})
    failed = row.stop_reason in ("error", "interrupted") or any(isinstance(entry, Crash) for entry in entries)
    # What a process read before its first run is in the file of each.
    inputs = {entry.n: entry for entry in entries if not isinstance(entry, Process | Sibling | Crash)}
    header = Header(run=row.run, complete=row.stop_reason not in _CUT_OFF, failed=failed, from_start=process.from_start)
    return Recording(header, [inputs[n] for n in sorted(inputs)])


def export_recording(snapshot: Snapshot, settings: Settings, reference: str, file: IO[bytes]) -> int:
    """Returns the number of calls. It is scanned again first."""
    loaded = load_recording(snapshot, settings, reference)
    _refuse_if_forbidden(loaded, settings)
    recording.write_portable(loaded, file)
    return sum(isinstance(entry, Ask) for entry in loaded.entries)


def _refuse_if_forbidden(loaded: Recording, settings: Settings) -> None:
    """Requests and streams are put together first, since a delta or a chunk may hold half of something."""
    scanner = Placeholders(settings.scrub)
    for call in read_calls(loaded):
        scanner.mask([call.ask.name, call.ask.place, call.request])
        for answer in filter(None, (call.answer, call.stream)):
            scanner.mask([answer.value, answer.error])
        if call.stream is not None and call.ask.kind == "tool":
            scanner.mask(call.stream.parts)
        elif (
            call.stream is not None and (head := call.head) and all(isinstance(part, str) for part in call.stream.parts)
        ):
            mask_body(head.headers.get("content-type", ""), [part.encode() for part in call.stream.parts], scanner)
        if scanner.found:
            raise SpanbookError(
                f"export refused: {call.label} holds text that the scrub rules now forbid; record the run again"
            )


def _stored(content: ContentStore, path: str) -> list[AnyEntry]:
    return list(recording.stored_entries(content.lines(path)))


def _is_same_command(process: Process, command: Sequence[str], settings: Settings) -> bool:
    """The interpreter, and whatever starts it, may differ."""
    digest = Hasher(load_secret(settings)).digest
    return any(digest(recording.command_line(command[skip:])) == process.command for skip in range(len(command)))


def _with_siblings(snapshot: Snapshot, entries: list[AnyEntry], process: Process) -> list[AnyEntry]:
    seen, found = {snapshot.content.recording_path(process.run)}, list(entries)
    for entry in found:
        if isinstance(entry, Sibling) and (path := os.path.join(snapshot.home, entry.file)) not in seen:
            seen.add(path)
            found += [each for each in _stored(snapshot.content, path) if each.process == process.process]
            if len(seen) > _MAX_SIBLINGS:
                break
    return found


def _unless_outside_run(entry: AnyEntry) -> AnyEntry:
    return structs.replace(entry, optional=True) if isinstance(entry, Ask | Values) and entry.outside_run else entry
