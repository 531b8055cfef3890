"""Remember what has been forgotten, as hashes, so that it is refused when it comes again."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from hashlib import blake2b

from spanbook.content.files import hashed_run
from spanbook.errors import SpanbookError
from spanbook.files import APPEND, open_private, sync
from spanbook.model.activities import OUTSIDE_RUN
from spanbook.model.naming import NAMES
from spanbook.model.records import OWN_SCOPE, Attributes, Log, Record, Span, run_of

_NAMING = {kind: frozenset(names) for kind, names in NAMES.items()}
# A hash and a time, or as much of them as was written before a crash.
_LINE = re.compile(r"(?P<hash>[0-9a-f]{24}|[0-9a-f]{32}) (?P<time>[0-9]+)|[0-9a-f]{0,32}")


class Tombstones:
    """A store's tombstones, added to under the writer's lock. They have no key, so a new key brings nothing back."""

    def __init__(self, home: str) -> None:
        self._path = os.path.join(home, "tombstones")
        self.times: dict[str, int] = {}
        self._size = 0
        self.refresh()

    def refresh(self) -> None:
        """Read what other processes have added."""
        with suppress(FileNotFoundError), open(self._path, encoding="ascii", errors="replace") as file:
            if (size := os.fstat(file.fileno()).st_size) != self._size:
                self.times, self._size = dict(self._parse(file)), size

    def _parse(self, lines: Iterable[str]) -> Iterator[tuple[str, int]]:
        for number, line in enumerate(lines, 1):
            if (found := _LINE.fullmatch(line.strip())) is None:
                raise SpanbookError(
                    f"line {number} of {self._path} is damaged, so what was forgotten could come back; "
                    "restore the file from a backup or delete that line, and then repeat each `forget`"
                )
            if found["time"]:
                yield found["hash"], int(found["time"])

    def __bool__(self) -> bool:
        return bool(self.times)

    def add(self, kind: str, values: Iterable[str], now_ns: int) -> dict[str, int]:
        """Add tombstones, and return their times by hash."""
        self.save(added := {_hash(kind, value): now_ns for value in values})
        return added

    def learn(self, times: Mapping[str, int]) -> dict[str, int]:
        """Add another home's tombstones. Returns the ones that are new here, which are not saved yet."""
        new = {name: time for name, time in times.items() if time > self.times.get(name, -1)}
        self.times |= new
        return new

    def save(self, times: Mapping[str, int]) -> None:
        with open(open_private(self._path, APPEND), "w", encoding="ascii") as file:
            # Each leading newline ends a line that a crash may have torn.
            file.writelines(f"\n{name} {time}" for name, time in times.items())
        sync(self._path)
        self.times |= times

    def has_run(self, run_id: str) -> bool:
        return hashed_run(run_id) in self.times

    def has_hash(self, hashed: str) -> bool:
        return hashed in self.times

    def has_subject(self, kind: str, value: object, time_ns: int) -> bool:
        """Whether this user or session was forgotten at or after `time_ns`. A user may come back later."""
        return value is not None and time_ns <= self.times.get(_hash(kind, str(value)), -1)

    def covers(self, record: Record) -> bool:
        """Whether a record is of a forgotten run, or is a log outside any run that names a forgotten subject."""
        if run_id := run_of(record):
            return self.has_run(run_id)
        return isinstance(record, Log) and any(
            self._names_subject(each, record.time_ns) for each in (record.attributes, record.resource)
        )

    def covers_trace(self, spans: Iterable[Span], start_ns: int) -> bool:
        """Whether a trace is a forgotten subject's, or is work that a forgotten run left behind."""
        for span in spans:
            if self._names_subject(span.attributes, start_ns):
                return True
            if span.parent_id is None and (
                self._names_subject(span.resource, start_ns)
                or (is_late_work(span.kind, span.scope) and any(self.has_run(link.trace_id) for link in span.links))
            ):
                return True
        return False

    def _names_subject(self, attributes: Attributes, time_ns: int) -> bool:
        return self.has_subject("activity", attributes.get(OUTSIDE_RUN), time_ns) or any(
            self.has_subject(kind, attributes[key], time_ns)
            for kind, keys in _NAMING.items()
            for key in keys.intersection(attributes)
        )


def is_late_work(kind: str, scope: str) -> bool:
    """Whether a trace whose first span has a link is the rest of the linked run, rather than a run of its own."""
    return scope == OWN_SCOPE and kind != "run"


def _hash(kind: str, value: str) -> str:
    # A run's is the name of its content, which can then be refused without knowing whose it is.
    return hashed_run(value) if kind == "run" else blake2b(f"{kind} {value}".encode(), digest_size=12).hexdigest()
