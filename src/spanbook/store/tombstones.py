"""What has been forgotten, as hashes, so that it is refused when it comes again."""

import os
from collections.abc import Iterable
from contextlib import suppress
from hashlib import blake2b

from spanbook.files import APPEND, open_private, sync
from spanbook.model import attrs
from spanbook.model.records import Log, Record, run_of

# The attribute behind each kind of subject, which is also a column of `runs`.
SUBJECTS = {"session": attrs.SESSION, "user": attrs.USER}


class Tombstones:
    """Added to under the writer's lock. The hashes have no key, since a change of key must not bring anything back."""

    def __init__(self, home: str) -> None:
        self._path = os.path.join(home, "tombstones")
        self._times: dict[str, int] = {}
        self._size = 0
        self.refresh()

    def refresh(self) -> None:
        """Take in what other processes have added."""
        with suppress(FileNotFoundError), open(self._path, encoding="ascii", errors="replace") as file:
            if (size := os.fstat(file.fileno()).st_size) != self._size:
                lines = (line.strip().partition(" ") for line in file)
                self._times = {name: int(time) for name, _, time in lines if time.isdecimal()}
                self._size = size

    def __bool__(self) -> bool:
        return bool(self._times)

    def add(self, kind: str, values: Iterable[str], now_ns: int) -> None:
        added = {_hash(kind, value): now_ns for value in values}
        with open(open_private(self._path, APPEND), "w", encoding="ascii") as file:
            # Each leading newline ends a line that a crash may have torn.
            file.writelines(f"\n{name} {now_ns}" for name in added)
        sync(self._path)
        self._times |= added

    def has_run(self, run_id: str) -> bool:
        return _hash("run", run_id) in self._times

    def has_subject(self, kind: str, value: object, time_ns: int) -> bool:
        """Only what began before it was forgotten: a user may come back."""
        return value is not None and time_ns <= self._times.get(_hash(kind, str(value)), -1)

    def covers(self, record: Record) -> bool:
        if run_id := run_of(record):
            return self.has_run(run_id)
        return isinstance(record, Log) and any(
            self.has_subject(kind, record.attributes.get(name), record.time_ns) for kind, name in SUBJECTS.items()
        )


def _hash(kind: str, value: str) -> str:
    return blake2b(f"{kind} {value}".encode(), digest_size=12).hexdigest()
