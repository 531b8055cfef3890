"""Fill a new store from the segments of another, as they are. A transfer that is interrupted goes on from its last.

The shared value `copying` keeps all others out until the totals agree, and `copied` lists what has been sent.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec

from spanbook.errors import SpanbookError
from spanbook.journal.format import writer_of
from spanbook.storage.clickhouse.analysis_round import call_keys
from spanbook.storage.clickhouse.changes import Change
from spanbook.storage.clickhouse.deleting import mutate
from spanbook.storage.clickhouse.deployment import Deployment
from spanbook.storage.clickhouse.encoding import RunExtras
from spanbook.storage.clickhouse.home import Sent, home_id
from spanbook.storage.clickhouse.inserts import Inserter
from spanbook.storage.clickhouse.servers import Server
from spanbook.storage.clickhouse.shared_state import HOME, SENT, HomeReport, read_shared_state, share
from spanbook.storage.clickhouse.snapshot import ClickHouseSnapshot
from spanbook.storage.clickhouse.tables import SLOT_NS, tables
from spanbook.storage.engine import Progress
from spanbook.storage.parquet.manifest import Manifest, Segment
from spanbook.storage.schema import columns, literal
from spanbook.storage.snapshot import VIEWS, Snapshot, one_of

# For each view, the number of rows and then the sum of each column of whole numbers. For content, rows and bytes.
Totals = dict[str, list[int]]

# Their summaries and calls are held in memory.
_RUNS_AT_ONCE = 5000
# The tables that say nothing of runs, and outlast a transfer that starts again.
_BOOKKEEPING = ("state", "tombstones", "heartbeats")


class Reader(msgspec.Struct, array_like=True):
    """A home that ingested into the source: when it last did, and how far into each journal."""

    ingested_ns: int
    cursors: dict[str, int]


class Source(ABC):
    def __init__(self, manifest: Manifest, readers: dict[str, Reader]) -> None:
        self.manifest = manifest
        # By the home's id.
        self.readers = readers
        self.segments = manifest.segments

    @abstractmethod
    def tables(self, segments: list[Segment]) -> Snapshot:
        """Open some segments' own rows."""

    @abstractmethod
    def send(self, inserter: Inserter, segment: Segment, table: str, condition: str, more: Mapping[str, str]) -> None:
        """Insert such rows in bulk. `more` has the SQL for columns that only the target has."""

    @abstractmethod
    def tombstones(self) -> Mapping[str, int]: ...

    def check_unchanged(self) -> None:  # noqa: B027
        """Raise SpanbookError if the source has changed since it was opened."""


class Transferred(NamedTuple):
    totals: Totals
    # How many segments were sent now, and how many had been before.
    sent: int
    resumed: int


class Transfer:
    def __init__(self, deployment: Deployment, home: str) -> None:
        self._deployment, self._server, self._home_id = deployment, deployment.server, home_id(home)
        self.target = ClickHouseSnapshot(self._server, home, self._home_id, marks_behind=False)

    @property
    def has_begun(self) -> bool:
        return self._copied() is not None

    @property
    def is_under_way(self) -> bool:
        return read_shared_state(self._server).is_copying

    def has_rows(self) -> bool:
        counts = (f"(SELECT count() FROM {self._server.table(name)})" for name in tables() if name not in _BOOKKEEPING)
        return any(self._server.rows(f"SELECT {', '.join(counts)}")[0])

    def begin(self) -> None:
        share(self._server, {"copying": True, "copied": []})

    def run(self, source: Source, progress: Progress) -> Transferred:
        """Send what is missing, verify the totals, and open the store for use."""
        totals, copied = totals_of(source.tables(source.segments)), self._copied() or []
        # With a home's own tombstones, an inserter would leave out rows that the source's totals count.
        with TemporaryDirectory(prefix="spanbook-") as no_home:
            inserter, had_begun = Inserter(self._server, no_home), bool(copied)
            sent = self._send_missing(inserter, source, copied, progress)
            source.check_unchanged()
            found = totals_of(self.target)
            if differing := [name for name in totals if found[name] != totals[name]]:
                self._start_again()
                if had_begun:
                    # The source has lost rows since the earlier attempt.
                    return self.run(source, progress)
                raise SpanbookError(
                    f"the copy's totals differ in {', '.join(differing)}, so it was dropped; the source is as it was"
                )
            inserter.publish_tombstones(source.tombstones())
        share(self._server, _shared_values(source, self._home_id) | {"copying": False})
        return Transferred(totals, sent, len(source.segments) - sent)

    def _send_missing(self, inserter: Inserter, source: Source, copied: list[str], progress: Progress) -> int:
        named = {f"{segment.name} {segment.amendments}": segment for segment in source.segments}
        missing = [name for name in named if name not in copied]
        for done, name in enumerate(missing, 1):
            copied.append(name)
            # A later segment's row of a run wins over an earlier one's, and any analysis wins over both.
            self._send_segment(inserter, source, named[name], version=len(copied))
            share(self._server, {"copied": copied})
            progress(done, len(missing))
        return len(missing)

    def _send_segment(self, inserter: Inserter, source: Source, segment: Segment, version: int) -> None:
        rows = source.tables([segment])
        for table in sorted(segment.rows.keys() & tables().keys() - {"runs", "spans"}):
            source.send(inserter, segment, table, "true", {})
        for chosen in _ranges_of_runs(rows) if "runs" in segment.rows else ():
            # Only Python tells apart the spans that share an id and a start as later inserts will.
            twins = f"SELECT DISTINCT run FROM spans WHERE {chosen} GROUP BY run, span_id, start_ns HAVING count(*) > 1"
            if with_twins := [run_id for (run_id,) in rows.rows(twins)]:
                inserter.spans(list(rows.structs("spans", one_of("run", with_twins))), are_copied=True)
            others = f"{chosen} AND NOT {one_of('run', with_twins)}"
            source.send(inserter, segment, "spans", others, {"received_ns": "0"})
            self._send_runs(inserter, rows, chosen, version)

    def _send_runs(self, inserter: Inserter, rows: Snapshot, chosen: str, version: int) -> None:
        summaries, calls = list(rows.structs("traces", chosen)), defaultdict(list)
        for call in rows.structs("claims", f"{chosen} ORDER BY run, start_ns, span_id"):
            calls[call.run].append(call)
        marks = {outline.run: outline.marks for outline in rows.structs("outlines", chosen)}
        places, whole, unlisted = self.target.locate([each.run for each in summaries]), [], []
        for summary in summaries:
            run_id, slot = summary.run, summary.start_ns // SLOT_NS
            slots = set(places[run_id].slots if run_id in places else ())
            if slot not in slots:
                unlisted.append((run_id, slot))
            extras = RunExtras(version, [slot, *sorted(slots - {slot})], calls[run_id], marks.get(run_id))
            whole.append((summary, extras))
        inserter.run_slots(unlisted)
        inserter.call_keys(
            [(run, key, version) for run in calls for call in calls[run] for key in call_keys(call, call.rank)[0]]
        )
        inserter.changes(Change(each.run, "review", each.review_ns) for each in summaries if each.review_ns)
        inserter.runs(whole)

    def _start_again(self) -> None:
        """Delete what was sent, unless that might take somebody else's rows with it."""
        if not self.is_under_way:
            raise SpanbookError(f"another process has finished filling {self._server.address}")
        if self._server.rows(f"SELECT 1 FROM {self._server.table('spans')} WHERE received_ns > 0 LIMIT 1"):
            raise holds_other_data(self._server)
        share(self._server, {"copied": []})
        for name in tables().keys() - _BOOKKEEPING:
            mutate(self._deployment, name, "true")

    def _copied(self) -> list[str] | None:
        found = self._server.rows(f"SELECT value FROM {self._server.table('state')} FINAL WHERE name = 'copied'")
        return msgspec.json.decode(found[0][0], type=list[str]) if found else None


def holds_other_data(server: Server) -> SpanbookError:
    return SpanbookError(f"{server.address} holds other data already; copy into a new database")


def totals_of(snapshot: Snapshot) -> Totals:
    totals = {}
    for view, (table, _) in VIEWS.items():
        sums = (f', coalesce(sum("{each.name}"), 0)' for each in columns(table) if each.sql_type == "BIGINT")
        totals[view] = list(snapshot.rows(f"SELECT count(*){''.join(sums)} FROM {view}")[0])
    return totals | {"content": list(snapshot.rows("SELECT count(*), coalesce(sum(strlen(lines)), 0) FROM content")[0])}


def _ranges_of_runs(rows: Snapshot) -> Iterator[str]:
    firsts = [run_id for (run_id,) in rows.rows("SELECT run FROM traces ORDER BY run")][::_RUNS_AT_ONCE]
    for first, following in zip_longest(firsts, firsts[1:]):
        yield f"run >= {literal(first)}" + ("" if following is None else f" AND run < {literal(following)}")


def _shared_values(source: Source, own_id: str) -> dict[str, Any]:
    manifest, chain = source.manifest, source.manifest.audit
    values: dict[str, Any] = {
        "clock": manifest.clock,
        "audit bases": {chain.pruned: chain.base},
        "audit end": (chain.length, chain.head),
        # Apart from every home's own counts, which that home replaces.
        HOME + "copied": HomeReport(manifest.lost, manifest.damaged),
    }
    for name, sent in _sent_by_home(source, own_id):
        values |= {SENT + name: sent, HOME + name: sent.report}
    return values | ({} if manifest.prices is None else {"prices": manifest.prices})


def _sent_by_home(source: Source, own_id: str) -> Iterable[tuple[str, Sent]]:
    """Give each home its offsets, and its writers that have open spans. This home gets the writers of none."""
    open_spans = f"SELECT writer, min(start_ns) FROM spans WHERE {one_of('writer', source.manifest.open_writers())}"
    writers = dict(source.tables(source.segments).rows(f"{open_spans} GROUP BY writer"))
    homes = {own_id: Sent()}
    for name, reader in source.readers.items():
        its_own = {each: writers.pop(each) for each in map(writer_of, reader.cursors) if each in writers}
        homes[name] = Sent(reader.cursors, HomeReport(writers=its_own, reported_ns=reader.ingested_ns))
    homes[own_id].report.writers |= writers
    return homes.items()
