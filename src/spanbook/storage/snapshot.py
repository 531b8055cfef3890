"""The tables at one moment. Queries are written in DuckDB's SQL, whichever engine answers."""

import copy
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import msgspec

from spanbook.storage.manifest import Chain, Manifest, Segment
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
    # Each engine passes this one through `without_withdrawn`. The next has all the rows.
    "scores": ("scores", "true"),
    "annotations": ("scores", "true"),
    "outlines": ("outlines", "true"),
    "audit": ("audit", "true"),
}
# The view that has all the rows of each stored table.
WHOLE = {table: name for name, (table, condition) in VIEWS.items() if condition == "true" and name != "scores"}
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


class Status(msgspec.Struct):
    """What a store knows of itself, besides its rows."""

    # Records that writers could not write, and journal lines that could not be read.
    lost: int
    damaged: int
    # Rises whenever rows are deleted.
    deletions: int
    # How far the clock has leapt ahead, unconfirmed.
    doubted_ns: int
    audit: Chain
    # How many runs have spans that their summaries do not count yet.
    behind: int


class Snapshot(ABC):
    """Answers queries from one manifest. They name the views in VIEWS, after an upper-case FROM or JOIN.

    Only storage/ may use `manifest`, `within`, `segments_of`, `view`, the `write_` methods and the column `file`,
    which stands for a row's segment.
    """

    # A segment with this many rows is not merged further, which bounds the cost of rewriting one.
    full_rows: int
    # Whether the views can show appended spans. If not, no run is ever behind.
    can_append = False

    def __init__(self, home: str, place: str, manifest: Manifest) -> None:
        self.home = home
        # Where the tables are, for a message.
        self.place = place
        self.manifest = manifest
        # That of the whole store, however these tables are narrowed.
        self._whole = manifest
        # Set by the store for a reader: brings runs' summaries up to date, and opens the tables again.
        self.reopen: Callable[[Collection[str]], Snapshot] | None = None

    def caught_up(self, run_id: str | None = None, *, most_spans: float = float("inf")) -> "Snapshot":
        """Return tables in which a run, or every run, is not behind.

        It may still be, if the store cannot be written or over `most_spans` would have to be analysed.
        """
        sizes = {each: lag.size for each, lag in self.manifest.behind().items() if run_id in (None, each)}
        return self.reopen(list(sizes)) if self.reopen and 0 < sum(sizes.values()) <= most_spans else self

    @property
    def status(self) -> Status:
        manifest, doubted_ns = self.manifest, self.manifest.clock.doubted_ns
        behind = len(manifest.behind())
        return Status(manifest.lost, manifest.damaged, manifest.deletions, doubted_ns, manifest.audit, behind)

    def most_rows(self, view: str) -> int:
        """An upper bound on a view's rows, known without a query."""
        return sum(segment.rows.get(VIEWS[view][0], 0) for segment in self.manifest.segments)

    def revision(self, view: str) -> Hashable:
        """A value that changes whenever the view's rows do."""
        return tuple(self._segments_by_revision(view))

    def choose_runs(self, view: str, choice: str, parameters: Parameters = None) -> tuple[list[str], Self]:
        """Find runs by a condition, which may end in ORDER BY and LIMIT.

        Returns their ids, and tables that are quicker to read their rows from, but may be wrong about other runs.
        """
        found = self.rows(f"SELECT run, file FROM {view} WHERE {choice}", parameters)
        chosen: dict[str, set[str]] = {}
        for run_id, file in found:
            chosen.setdefault(os.path.basename(file).partition(".")[0], set()).add(run_id)
        holders = (part for segment in self.segments_of(chosen) for part in segment.parts_for(chosen[segment.name]))
        return [run_id for run_id, _ in found], self.within(holders)

    def parts(self) -> list[Self]:
        """Split the tables into parts of bounded size. All of a run's rows are in one part."""
        return [self.within([segment]) for segment in self.manifest.segments if "runs" in segment.rows]

    def totals_by_part(
        self, view: str, totals: str, source: str, known: Container[Hashable]
    ) -> dict[Hashable, list[tuple[Any, ...]]]:
        """Run `SELECT totals FROM source GROUP BY ALL` on each part of a view, where `source` selects its `*`.

        A part's key changes whenever its rows do. A part whose key is `known` is not read, and has no rows here.
        """
        segments = self._segments_by_revision(view)
        unread = {segment.name: key for key, segment in segments.items() if key not in known}
        found: dict[Hashable, list[tuple[Any, ...]]] = {key: [] for key in segments}
        tables = self.within(segments[key] for key in unread.values())
        for row in tables.rows(f"SELECT file, {totals} FROM {source} GROUP BY ALL") if unread else ():
            found[unread[os.path.basename(row[0]).partition(".")[0]]].append(row[1:])
        return found

    def _segments_by_revision(self, view: str) -> dict[Hashable, Segment]:
        # A segment never changes, except that its runs may die or fall behind, and their summaries be amended.
        holders = (each for each in self.manifest.segments if VIEWS[view][0] in each.rows)
        return {(each.name, len(each.dead), each.amendments, len(each.behind)): each for each in holders}

    def within(self, segments: Iterable[Segment]) -> Self:
        """The same tables, narrowed to the segments that are known to hold what is wanted."""
        narrowed = copy.copy(self)
        narrowed.manifest = Manifest(segments=list(segments))
        return narrowed

    def as_stored(self, segments: Iterable[Segment]) -> Self:
        """Narrow the tables to these segments' own rows, with no appended spans added and no marks."""
        return self.within(msgspec.structs.replace(each, behind={}, appended=False) for each in segments)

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
        """Return a view's definition, in the engine's own SQL."""

    @abstractmethod
    def write_rows(self, tables: Mapping[str, Sequence[Any]], *, beside: str = "") -> Segment:
        """Write each table's structs, which are in order, as a segment. It counts once a manifest lists it.

        `beside` names the segment that it amends.
        """

    @abstractmethod
    def write_selected(self, queries: Mapping[str, str]) -> Segment:
        """A new segment of what each table's query gives. A query may relate only rows of the same run."""
