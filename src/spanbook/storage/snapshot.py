"""The tables as one manifest has them. Queries are written in DuckDB's SQL, whichever engine answers."""

import copy
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import msgspec

from spanbook.storage.manifest import Manifest, Segment
from spanbook.storage.schema import literal

if TYPE_CHECKING:
    from spanbook.content.files import ContentStore

# What queries and users see, by name: the stored table, and the rows of it that belong.
VIEWS = {
    "runs": ("runs", "is_run"),
    "traces": ("runs", "true"),
    "calls": ("calls", "counted"),
    "claims": ("calls", "true"),
    "spans": ("spans", "true"),
    "logs": ("logs", "true"),
    "scores": ("scores", "true"),
    "outlines": ("outlines", "true"),
    "audit": ("audit", "true"),
}
# The view that has all the rows of each stored table.
WHOLE = {table: name for name, (table, condition) in VIEWS.items() if condition == "true"}
# Recorded content is a table only on ClickHouse. It is no view, since each read of it must reach the audit trail.
WHOLE["content"] = "content"
_VIEW_NAMES = re.compile(rf"\b(?:FROM|JOIN) ({'|'.join(VIEWS)})\b")

Parameters = Mapping[str, Any] | None


def one_of(column: str, values: Iterable[str | int]) -> str:
    """The SQL that tests a column against many values, in a way that lets row groups be skipped."""
    listed = sorted(values)
    if not listed:
        return "false"
    if len(listed) <= 8:
        return f"{column} IN ({', '.join(literal(each) if isinstance(each, str) else str(each) for each in listed)})"
    item_type = "VARCHAR" if isinstance(listed[0], str) else "BIGINT"
    as_json = literal(msgspec.json.encode(listed).decode())
    return f"{column} IN (SELECT unnest(from_json({as_json}, '[\"{item_type}\"]')))"


def views_in(sql: str) -> list[str]:
    return sorted(set(_VIEW_NAMES.findall(sql)))


class Snapshot(ABC):
    """Queries name the views in VIEWS, after an upper-case FROM or JOIN. `file` stands for a row's segment."""

    # A segment with this many rows is not merged further, which bounds the cost of rewriting one.
    full_rows: int

    def __init__(self, home: str, place: str, manifest: Manifest) -> None:
        self.home = home
        # Where the tables are, for a message.
        self.place = place
        self.manifest = manifest

    def within(self, segments: Iterable[Segment]) -> Self:
        """The same tables, narrowed to the segments that are known to hold what is wanted."""
        narrowed = copy.copy(self)
        narrowed.manifest = Manifest(segments=list(segments))
        return narrowed

    def holding(self, keys: Collection[str] | Collection[int]) -> Self:
        """The same tables, without segments known to hold none of these run ids, call keys, or log or audit ids."""
        return self

    def unverified(self) -> Self:
        """The same tables, read without their checksums, for rows that carry hashes of their own."""
        unchecked = self.within(msgspec.structs.replace(each, checksums={}) for each in self.manifest.segments)
        unchecked.manifest.audit = self.manifest.audit
        return unchecked

    def verify(self) -> None:  # noqa: B027
        """Raises SpanbookError if the rows are not as they were written. It may read all of them."""

    def segments_of(self, files: Iterable[str]) -> list[Segment]:
        names = {os.path.basename(file).partition(".")[0] for file in files}
        return [segment for segment in self.manifest.segments if segment.name in names]

    @property
    @abstractmethod
    def content(self) -> "ContentStore": ...

    @abstractmethod
    def rows(self, sql: str, parameters: Parameters = None) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def dicts(self, sql: str, parameters: Parameters = None) -> list[dict[str, Any]]: ...

    @abstractmethod
    def structs(self, view: str, condition: str, parameters: Parameters = None) -> Iterator[Any]:
        """Whole rows as the structs that they were written from. `condition` may end in ORDER BY and LIMIT."""

    @abstractmethod
    def view(self, name: str) -> str:
        """In the engine's own SQL."""

    @abstractmethod
    def write_rows(self, tables: Mapping[str, Sequence[Any]]) -> Segment:
        """A new segment of each table's structs, which are in order. It counts once a manifest lists it."""

    @abstractmethod
    def write_selected(self, queries: Mapping[str, str]) -> Segment:
        """A new segment of what each table's query gives. A query may relate only rows of the same run."""
