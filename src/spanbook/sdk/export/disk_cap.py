"""Keep the journals of one destination under a size."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from spanbook.journal.format import lock_path, writer_of
from spanbook.journal.outbox import Outbox
from spanbook.journal.reader import Journal, closed
from spanbook.sdk.export.queue import Queue

# Files are removed whole, and never a writer's newest two, so each must be a small part of the cap.
FILES_PER_CAP = 8
_LOSS = re.compile(rb'\n\d*\{"type":"loss","records":(\d+)\}')


class Trimmed(Struct):
    # Spans and logs that will never be delivered, and journal records that the local store will never ingest.
    undelivered: int = 0
    uningested: int = 0


def trim(journal: Journal, outbox: Outbox, destination: str, queues: Mapping[str, Queue], cap: int) -> Trimmed:
    """Delete the oldest files, those that have been delivered first. Undelivered ones go only by their queue."""
    waiting = outbox.sizes()
    sizes = {name: size for name, size in journal.sizes().items() if writer_of(name).endswith(destination)} | waiting
    excess, trimmed = sum(sizes.values()) - cap, Trimmed()
    if excess <= 0:
        return trimmed
    by_writer: dict[str, list[str]] = {}
    for name in sorted(sizes):
        by_writer.setdefault(writer_of(name), []).append(name)
    dead = {writer for writer in by_writer if not journal.lives(writer)}
    removable = [name for writer, names in by_writer.items() for name in (names if writer in dead else closed(names))]
    removable.sort(key=lambda name: (name in waiting, _written_ns(outbox if name in waiting else journal, name), name))
    for name in removable:
        writer = writer_of(name)
        if excess <= 0 or (name in waiting and writer not in queues):
            continue
        if name in waiting:
            trimmed.undelivered += queues[writer].drop(name)
        trimmed.uningested += _records_in(journal, name)
        journal.remove(name)
        if name == by_writer[writer][-1]:
            journal.remove(lock_path(journal.folder, writer))
        excess -= sizes[name]
    return trimmed


def _written_ns(journal: Journal, name: str) -> int:
    with suppress(FileNotFoundError):
        return os.stat(os.path.join(journal.folder, name)).st_mtime_ns
    return 0


def _records_in(journal: Journal, name: str) -> int:
    """Count a file's records, with those that it says were lost before."""
    with suppress(FileNotFoundError), open(os.path.join(journal.folder, name), "rb") as file:
        data = file.read()
        return data.count(b"}\n", data.find(b"\n")) + sum(int(count) - 1 for count in _LOSS.findall(data))
    return 0
