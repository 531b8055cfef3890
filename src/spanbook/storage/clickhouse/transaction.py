"""Change a store on ClickHouse. Each step counts at once and can be done again, and no process waits for another."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import structs

from spanbook.analysis.merge import merge_spans
from spanbook.analysis.pruned import PrunedRun
from spanbook.analysis.run import Run
from spanbook.journal.reader import Batch
from spanbook.model.batches import batched_by_size
from spanbook.model.records import HOUR, Record, Score, Span
from spanbook.storage.annotations import adopt_waiting, append_scores, read_scores
from spanbook.storage.clickhouse import audit_trail, deleting
from spanbook.storage.clickhouse.analysis_round import AnalysisRound
from spanbook.storage.clickhouse.changes import Change, Kind
from spanbook.storage.clickhouse.home import Home
from spanbook.storage.clickhouse.shared_state import SharedState, share
from spanbook.storage.clickhouse.snapshot import ClickHouseSnapshot
from spanbook.storage.clickhouse.tables import DECIDING_SCORES, SLOT_NS
from spanbook.storage.engine import State
from spanbook.storage.growing_runs import ends_run
from spanbook.storage.logs import log_rows
from spanbook.storage.run_batch import Draft, RunBatch, RunRows, by_run
from spanbook.storage.schema import AuditRow
from spanbook.storage.snapshot import Snapshot, one_of
from spanbook.storage.spool import BATCH_RECORDS
from spanbook.storage.transaction import Transaction, mark_abandoned

# An insert that began before a tombstone was there is given this long to end, before the deletion.
GRACE_SECONDS = 1.0
# A command tries this often to add its entries to the audit trail itself.
_AUDIT_TRIES = 10
_AUDIT_PAUSE_SECONDS = 0.1
# The clock's history needs no finer time than this.
_CLOCK_STEP_NS = HOUR


class ClickHouseTransaction(Transaction):
    snapshot: ClickHouseSnapshot

    def __init__(
        self, home: Home, snapshot: ClickHouseSnapshot, now_ns: int, state: State, shared: SharedState
    ) -> None:
        super().__init__(home.settings, now_ns, state, home.inserter.tombstones)
        self.snapshot = snapshot
        # The number of spans of each run that was analysed.
        self.analysed: dict[str, int] = {}
        self._home, self._shared = home, shared
        self._inserter, self._server, self._deployment = home.inserter, home.inserter.server, home.deployment
        self._round = AnalysisRound(self._inserter, snapshot, now_ns)
        # Runs that have a tombstone, and may still have rows.
        self._forgotten: set[str] = set()
        self._settled_at = 0.0
        self._has_audited = self._has_deleted = self._has_pruned_audit = False
        if state.prices != shared.prices:
            # First, since the workers price what is inserted.
            share(self._server, {"prices": state.prices})

    def add(self, records: Iterable[Record], draft: Draft | None = None) -> None:
        spans, changes = self._insert(records, ())
        self.is_run = dict.fromkeys((span.run for span in spans), False)
        self._analyse(changes, draft=draft, is_forced=True)

    def ingest(self, batch: Batch) -> None:
        abandoned = self._open_spans(self._home.dead_writers(batch, self._shared, self.now_ns))
        spans, changes = self._insert(
            [*abandoned, *batch.records], batch.dead_writers | {each.writer for each in abandoned}
        )
        self._home.note_ingested(batch, spans)
        if self._home.role == "command":
            self._analyse(changes)
        else:
            self._inserter.changes(Change(run_id, kind) for run_id, kind in changes.items())
            self._home.note_received(changes)

    def analyse(self, *, reprice: Collection[str] = (), again: Collection[str] = ()) -> None:
        self._analyse({*reprice, *again}, reprice=reprice, again=again, is_forced=True)
        if reprice:
            share(self._server, {"repricing": None})

    def catch_up(self, run_ids: Collection[str]) -> None:
        self._analyse(run_ids)

    def append(self, table: str, rows: Sequence[Any]) -> None:
        self._inserter.structs(table, rows)

    def forget(self, kind: str, values: Collection[str], until_ns: int) -> None:
        self._inserter.publish_tombstones(self.tombstones.add(kind, values, until_ns))
        self._forgotten.update(values if kind == "run" else ())
        self._settled_at = time.monotonic() + GRACE_SECONDS

    def delete_rows(self, table: str, condition: str) -> int:
        time.sleep(max(0, self._settled_at - time.monotonic()))
        count = deleting.delete_rows(self._deployment, self.snapshot, table, condition)
        self._has_deleted |= bool(count)
        return count

    def delete_spans(self, parts: Iterable[tuple[Snapshot, Mapping[str, str]]]) -> None:
        for tables, reasons in parts:
            assert isinstance(tables, ClickHouseSnapshot)
            deleting.outline_runs(self._inserter, tables, reasons)
        deleting.purge_spans(self._deployment, self._inserter, self.snapshot)

    def runs_with_open_spans(self) -> list[str]:
        writers = {name: ns for home in self._shared.homes.values() for name, ns in home.writers.items()}
        return list({span.run for span in self._open_spans(writers)})

    def prune_audit(self, last: int, its_hash: str) -> None:
        audit_trail.note_start(self._server, last, its_hash)
        self._has_pruned_audit = True

    def _insert(self, records: Iterable[Record], dead_writers: Collection[str]) -> tuple[list[Span], dict[str, Kind]]:
        """Insert records. Returns their merged spans, and the runs that they change."""
        given, scores, logs = self._split_by_type(records)
        spans = [span for of_run in by_run(given).values() for span in merge_spans(of_run)]
        mark_abandoned(spans, dead_writers)
        changes: dict[str, Kind] = {score.run: "ended" for score in scores if score.name in DECIDING_SCORES}
        if scores:
            self._inserter.changes(Change(run_id, "arriving") for run_id in changes)
            append_scores(self, scores)
        has_unlinked = any(not log.run for log in logs)
        self._inserter.logs(log_rows(logs), self._home.membership.reporters() if has_unlinked else ())
        self._inserter.spans(spans)
        for span in spans:
            changes[span.run] = "ended" if span.abandoned or ends_run(span) else changes.get(span.run, "changed")
        return spans, changes

    def _open_spans(self, writers: Mapping[str, int]) -> list[Span]:
        """Read the open spans of these writers, each of which comes with the earliest start of its own."""
        if not writers:
            return []
        tables = self.snapshot.narrowed(keys={"spans": f"slot >= {min(writers.values()) // SLOT_NS}"})
        return list(tables.structs("spans", one_of("writer", writers)))

    def _analyse(
        self,
        run_ids: Collection[str],
        *,
        is_forced: bool = False,
        reprice: Collection[str] = (),
        again: Collection[str] = (),
        draft: Draft | None = None,
    ) -> None:
        gone = set(filter(self.tombstones.has_run, run_ids)) if self.tombstones else set()
        self._forgotten |= gone
        for some in self._in_batches([run_id for run_id in run_ids if run_id not in gone]):
            self._round = AnalysisRound(self._inserter, self.snapshot, self.now_ns)
            batch = RunBatch(self._pricer, self.now_ns, reprice=reprice, again=again, draft=draft)
            self._summarise(batch, self._round.load(batch, some, is_forced=is_forced))
            # Those stay in the queue until they are erased.
            self._round.finish(but_for=self._to_erase)
            self.analysed |= {run_id: len(spans) for run_id, spans in batch.spans.items()}

    def _in_batches(self, run_ids: list[str]) -> Iterator[set[str]]:
        """Group runs so that the spans of each group fit in memory."""
        places = self.snapshot.locate(run_ids) if len(run_ids) > 1 else {}
        sizes = {run_id: place.spans for run_id, place in places.items()}
        return map(set, batched_by_size(run_ids, lambda run_id: sizes.get(run_id, 0), BATCH_RECORDS))

    def _rivals(self, runs: Sequence[Run | PrunedRun]) -> tuple[Snapshot | None, set[str]]:
        return self._round.rivals(runs)

    def _load_rivals(self, batch: RunBatch, run_ids: set[str]) -> set[str]:
        return self._round.load(batch, run_ids, is_forced=True)

    def _verdicts(self, batch: RunBatch, run_ids: set[str]) -> Mapping[str, list[Score]]:
        adopted = adopt_waiting(self, self._round.new & batch.runs.keys())
        return self._round.verdicts | read_scores(self.snapshot, adopted, one_of("name", DECIDING_SCORES))

    def _write_runs(self, rows: list[RunRows]) -> None:
        self._round.write(rows, self._home.membership.reporters)

    def _delete_runs(self, parts: Iterable[tuple[Snapshot, list[str]]], heirs: set[str]) -> None:
        # So that a worker takes them up if this process dies.
        self._inserter.changes(Change(run_id, "arriving") for run_id in heirs)
        for _, gone in parts:
            self._delete(gone)
            self._forgotten.difference_update(gone)
        self.analyse(again=heirs)

    def _delete(self, run_ids: Collection[str]) -> None:
        deleting.delete_runs(self._deployment, self.snapshot, run_ids)
        self._has_deleted = True

    def _audit(self, entries: list[AuditRow]) -> None:
        audit_trail.enqueue(self._server, entries)
        self._has_audited = True

    def _commit(self) -> None:
        if self._forgotten:
            self._delete(self._forgotten)
        clock, before = self.state.clock, self._shared.clock
        is_same_clock = structs.replace(clock, believed_ns=before.believed_ns) == before
        values: dict[str, Any] = {"deletion": None} if self._has_deleted else {}
        if not is_same_clock or clock.believed_ns - before.believed_ns > _CLOCK_STEP_NS:
            values["clock"] = clock
        self._home.commit(values, self.now_ns)
        self._chain_audit_trail()

    def _chain_audit_trail(self) -> None:
        """Chain the entries that have waited for a while, and at once those of a command or a deletion."""
        is_awaited = self._has_audited and (self._home.role == "command" or self._has_deleted or self._has_pruned_audit)
        if is_awaited:
            for _ in range(_AUDIT_TRIES):
                if audit_trail.chain_waiting(self._server, self.snapshot, self.now_ns):
                    break
                time.sleep(_AUDIT_PAUSE_SECONDS)
        elif self._home.is_audit_due(self._shared):
            audit_trail.chain_waiting(self._server, self.snapshot, self.now_ns)
        if self._has_pruned_audit:
            deleting.mutate(self._deployment, "audit", f"number <= {audit_trail.read_chain(self._server).pruned}")
