"""Overwrite records with spaces. No offset moves, so writers and readers carry on undisturbed."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress

import msgspec

from spanbook.files import sync_descriptor
from spanbook.journal.format import Access, Header, Loss
from spanbook.journal.outbox import outboxes
from spanbook.journal.reader import Cursors, Journal
from spanbook.model.records import Log, Record, Score, Span, run_of

_decode = msgspec.json.Decoder(Span | Log | Score | Header | Loss | Access).decode


def erase_records(home: str, is_gone: Callable[[Record], bool], only: Collection[str] | None = None) -> None:
    """Erase records from every journal file, or those that `only` names, even if not yet ingested or delivered."""
    files = {
        name: (os.path.join(journal.folder, name), size)
        for journal in (Journal(home), *outboxes(home))
        for name, size in journal.sizes().items()
        if only is None or name in only
    }
    for name, (path, size) in files.items():
        # The delivery may remove its name for the file meanwhile.
        if not _erase(path, size, is_gone):
            _erase(os.path.join(Journal(home).folder, name), size, is_gone)


def erase_ingested_runs(home: str, run_ids: set[str], ingested: Cursors) -> None:
    """Erase the records of these runs, but only those that have been both ingested and delivered."""
    limits = dict(ingested)
    for outbox in outboxes(home):
        for writer, names in outbox.files().items():
            offsets = outbox.cursor(writer).offsets
            limits |= {name: min(ingested.get(name, 0), offsets.get(name, 0)) for name in names}
    for name, limit in limits.items():
        _erase(os.path.join(Journal(home).folder, name), limit, lambda record: run_of(record) in run_ids)


def _erase(path: str, limit: int, is_gone: Callable[[Record], bool]) -> bool:
    """Erase records before an offset in one file. Returns whether the file was there."""
    with suppress(FileNotFoundError), open(path, "r+b") as file:
        offset, changed = 0, False
        for line in file.read(limit).split(b"\n"):
            if (record := _record_in(line)) is not None and is_gone(record):
                file.seek(offset)
                file.write(b" " * len(line))
                changed = True
            offset += len(line) + 1
        if changed:
            file.flush()
            sync_descriptor(file.fileno())
        return True
    return False


def _record_in(line: bytes) -> Record | None:
    try:
        record = _decode(line.lstrip(b"0123456789"))  # whatever its checksum says
    except (ValueError, RecursionError):
        # A span that a crash tore still begins with its trace id.
        trace_id = line.partition(b'"trace_id":"')[2].partition(b'"')[0]
        return Log(0, "", "", trace_id=trace_id.decode(errors="replace")) if trace_id else None
    return record if isinstance(record, (Span, Log, Score)) else None
