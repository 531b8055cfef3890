"""What an import did."""

from typing import TYPE_CHECKING

from msgspec import Struct

from spanbook.errors import SpanbookError
from spanbook.ingest.coding_agents.session import Session
from spanbook.model.records import Record
from spanbook.storage.store import Store

if TYPE_CHECKING:
    from spanbook.privacy.redactor import Redactor

_LISTED_FAULTS = 3


class BadRecord(Struct):
    file: str
    place: str
    reason: str


class BadFile(Struct):
    file: str
    reason: str


class ImportResult(Struct):
    files: int = 0
    spans: int = 0
    logs: int = 0
    # Among the traces that the files touched: runs, and traces with no agent work of their own.
    runs: int = 0
    other_traces: int = 0
    # Coding sessions that were found, by agent, and how many of them had not changed since the last import.
    sessions: dict[str, int] = {}
    unchanged: int = 0
    # Read, but not stored.
    metrics: int = 0
    # Files in a folder that are not telemetry, and JSON values that are neither spans nor logs.
    skipped: int = 0
    ignored: int = 0
    rejected: int = 0
    # Records of runs that were forgotten, and coding sessions that were, which are not even read.
    refused: int = 0
    forgotten: int = 0
    # Chat transcripts whose id belongs to another conversation, and so has `~` and a hash added.
    renamed: int = 0
    # The first few rejected records of each file.
    problems: list[BadRecord] = []
    failed: list[BadFile] = []

    def ingest(self, store: Store, records: list[Record], *, is_one_of_many: bool = False) -> None:
        refused = store.refused
        runs, others = store.add(records, is_one_of_many=is_one_of_many)
        self.runs, self.other_traces = self.runs + runs, self.other_traces + others
        self.refused += store.refused - refused

    def note_unreadable(self, path: str, error: OSError) -> None:
        self.failed.append(BadFile(str(error.filename or path), f"it cannot be read: {error.strerror or error}"))

    def note_empty(self, paths: list[str]) -> None:
        self.problems += [BadRecord(path, "all of it", "it is empty") for path in paths]
        self.rejected += len(paths)

    def note_faults(self, session: Session, redactor: "Redactor") -> None:
        """List what was left out of a coding session."""
        self.problems += [BadRecord(path, "all of it", "it is cut short, or is being written") for path in session.torn]
        for fault in session.faults[:_LISTED_FAULTS]:
            path, line = fault.place
            place = f"line {line}" if line else session.id
            self.problems.append(BadRecord(path, place, redactor.first_line(fault.reason)))
        self.rejected += len(session.torn) + len(session.faults)

    def add(self, part: "ImportResult") -> None:
        for name in self.__struct_fields__:
            if not isinstance(value := getattr(part, name), dict):
                setattr(self, name, getattr(self, name) + value)

    def error(self) -> SpanbookError | None:
        if not self.failed:
            return None
        more = f" (and {len(self.failed) - 1} more)" if len(self.failed) > 1 else ""
        return SpanbookError(f"cannot import {self.failed[0].file}: {self.failed[0].reason}{more}")
