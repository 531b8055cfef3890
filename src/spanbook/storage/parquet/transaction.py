"""Change the embedded store: write each changed run anew, into new segments, and then replace the manifest."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from spanbook.analysis.merge import merge_spans
from spanbook.analysis.pruned import PrunedRun
from spanbook.analysis.run import Run
from spanbook.files import sync
from spanbook.journal.reader import Batch
from spanbook.model.records import UNREADABLE_SCORE, VERDICT_SCORE, Log, Record, Score
from spanbook.settings import Settings
from spanbook.storage import audit
from spanbook.storage.annotations import adopt_waiting, append_scores, read_scores
from spanbook.storage.engine import State
from spanbook.storage.logs import log_rows
from spanbook.storage.parquet import deleting
from spanbook.storage.parquet.amendments import amend_verdicts
from spanbook.storage.parquet.appending import StoredRun, append_spans, take_appended
from spanbook.storage.parquet.draft_files import move_segment
from spanbook.storage.parquet.manifest import Segment, segments_folder, write_manifest
from spanbook.storage.parquet.segments import add_segment, compact
from spanbook.storage.parquet.stored_totals import update_totals
from spanbook.storage.parquet.tables import ParquetSnapshot
from spanbook.storage.run_batch import Draft, RunBatch, RunRows, by_run, load_remains
from spanbook.storage.schema import HAS_SPANS, RUN_TABLES, AuditRow
from spanbook.storage.snapshot import Snapshot, one_of
from spanbook.storage.tombstones import Tombstones
from spanbook.storage.transaction import Transaction, mark_abandoned


class ParquetTransaction(Transaction):
    """Changes the snapshot's manifest, under the writer's lock."""

    snapshot: ParquetSnapshot

    def __init__(
        self, snapshot: ParquetSnapshot, settings: Settings, now_ns: int, state: State, allowance: int
    ) -> None:
        """`allowance` is how many stored spans of small runs it may analyse again, to keep those runs current."""
        super().__init__(settings, now_ns, state, Tombstones(snapshot.home))
        self.snapshot = snapshot
        self._manifest = snapshot.manifest
        self._allowance = allowance
        self._audited: list[AuditRow] = []
        # A draft whose segment may stand for the next rows that are written.
        self._draft: Draft | None = None

    def add(self, records: Iterable[Record], draft: Draft | None = None) -> None:
        self._add(records, (), draft)

    def ingest(self, batch: Batch) -> None:
        self._add(batch.records, batch.dead_writers)
        # The cursors are committed with the rows, which makes each record count exactly once.
        self._manifest.cursors = batch.cursors
        self._manifest.lost += batch.lost
        self._manifest.damaged += batch.damaged

    def analyse(self, *, reprice: Collection[str] = (), again: Collection[str] = ()) -> None:
        self._analyse(RunBatch(self._pricer, self.now_ns, reprice=reprice, again=again), {*reprice, *again})
        self._manifest.repricings += bool(reprice)

    def catch_up(self, run_ids: Collection[str]) -> None:
        self._analyse(RunBatch(self._pricer, self.now_ns), self._manifest.behind().keys() & run_ids)

    def append(self, table: str, rows: Sequence[Any]) -> None:
        if rows:
            add_segment(self.snapshot, {table: rows})

    def delete_rows(self, table: str, condition: str) -> int:
        count = deleting.delete_rows(self.snapshot, table, condition)
        self._manifest.deletions += bool(count)
        return count

    def delete_spans(self, parts: Iterable[tuple[Snapshot, Mapping[str, str]]]) -> None:
        deleting.delete_spans(self.snapshot, parts)

    def runs_with_open_spans(self) -> list[str]:
        unended = self.snapshot.within(each for each in self._manifest.segments if each.writers)
        return [run_id for (run_id,) in unended.rows("SELECT DISTINCT run FROM spans WHERE writer != ''")]

    def prune_audit(self, last: int, its_hash: str) -> None:
        self._manifest.audit.pruned, self._manifest.audit.base = last, its_hash
        deleting.delete_rows(self.snapshot, "audit", f"number <= {last}")

    def _add(self, records: Iterable[Record], dead_writers: Collection[str], draft: Draft | None = None) -> None:
        """Store records. Besides their runs, analyse those whose writer died or whose time has come."""
        spans, scores, logs = self._split_by_type(records)
        batch = RunBatch(self._pricer, self.now_ns, draft=draft)
        batch.spans = by_run(spans)
        batch.scores = by_run(score for score in scores if score.name == UNREADABLE_SCORE)
        self.is_run = dict.fromkeys(batch.spans, False)
        forced = self._overdue(dead_writers)
        if annotations := [score for score in scores if score.name != UNREADABLE_SCORE]:
            forced |= amend_verdicts(self.snapshot, *append_scores(self, annotations))
        stored = self._find({*batch.spans, *batch.scores} | forced)
        self._append_spans(batch, stored, forced, dead_writers)
        changed = self._load(batch, {*batch.spans, *batch.scores} | forced, forced, stored)
        mark_abandoned((span for run_id in changed for span in batch.spans.get(run_id, ())), dead_writers)
        # Its segment would bring back, if only as dead rows, what has been forgotten or pruned.
        self._draft = None if self.refused or any(not each.has_spans for each in stored) else draft
        self._summarise(batch, changed)
        if logs:
            self._append_logs(logs)

    def _analyse(self, batch: RunBatch, run_ids: set[str]) -> None:
        if run_ids:
            self._summarise(batch, self._load_rivals(batch, run_ids))

    def _append_logs(self, logs: list[Log]) -> None:
        rows, times = log_rows(logs), [log.time_ns for log in logs]
        condition = f"time_ns BETWEEN {min(times)} AND {max(times)} AND {one_of('id', (row.id for row in rows))}"
        stored = {log_id for (log_id,) in self.snapshot.rows(f"SELECT id FROM logs WHERE {condition}")}
        self.append("logs", [row for row in rows if row.id not in stored])

    def _overdue(self, dead_writers: Collection[str]) -> set[str]:
        snapshot = self.snapshot
        found: list[tuple[Any, ...]] = []
        if due := self._manifest.due(self.now_ns):
            found += snapshot.within(due).rows(
                f"SELECT run FROM traces WHERE review_ns <= {self.now_ns} AND NOT behind"
            )
        for segment in due:
            later = f"SELECT min(review_ns) FROM traces WHERE review_ns > {self.now_ns}"
            segment.review_ns = snapshot.within([segment]).rows(later)[0][0]
        dead = set(dead_writers)
        with_dead_writers = [each for each in self._manifest.segments if dead.intersection(each.writers)]
        if with_dead_writers:
            found += snapshot.within(with_dead_writers).rows(
                f"SELECT run FROM spans WHERE {one_of('writer', dead_writers)}"
            )
        for segment in with_dead_writers:
            segment.writers = [writer for writer in segment.writers if writer not in dead_writers]
        return {run_id for (run_id,) in found}

    def _find(self, run_ids: set[str]) -> list[StoredRun]:
        if not run_ids or not self._manifest.segments:
            return []
        facts = f"run, file, is_run, spans, spans > 0 AND {HAS_SPANS}, NOT ended OR stop_reason = 'running', start_ns"
        query = f"SELECT {facts} FROM traces WHERE {one_of('run', run_ids)}"
        found = list(map(StoredRun._make, self.snapshot.as_stored(self._manifest.segments).rows(query)))
        self.is_run |= {each.run: each.is_run for each in found if each.run in self.is_run}
        return found

    def _append_spans(
        self, batch: RunBatch, stored: list[StoredRun], forced: set[str], dead_writers: Collection[str]
    ) -> None:
        """Append the new spans of the runs whose analysis can wait, and take them out of the batch."""

        def can_wait(run: StoredRun) -> bool:
            if run.run in forced or run.run in batch.scores:
                return False
            spans = batch.spans[run.run]
            has_died = dead_writers and any(span.writer in dead_writers for span in spans)
            return not (has_died or (self.tombstones and self.tombstones.covers_trace(spans, run.start_ns)))

        appended = append_spans(self.snapshot, filter(can_wait, stored), batch.spans, self._allowance, self.now_ns)
        self.audit(audit.decisions(span for run_id in appended for span in merge_spans(batch.spans.pop(run_id))))

    def _load(self, batch: RunBatch, run_ids: set[str], forced: set[str], found: list[StoredRun]) -> set[str]:
        """Add what is stored of these runs. Returns those that are forced, new, or changed by the new records."""
        snapshot, files = self.snapshot, {each.run: each.file for each in found if each.run in run_ids}
        if not files:
            return run_ids
        behind = files.keys() & self._manifest.behind()
        for span in take_appended(snapshot, behind):
            batch.spans[span.run].append(span)
        holders, stored = snapshot.as_stored(snapshot.segments_of(set(files.values()))), one_of("run", files)
        spans, scores = by_run(holders.structs("spans", stored)), read_scores(holders, files)
        remains = load_remains(holders, stored)
        for run_id in files:
            is_forced = run_id in forced or run_id in behind
            batch.add_stored(run_id, spans[run_id], scores[run_id], remains.get(run_id), is_forced=is_forced)
        replaced = files.keys() & batch.replaced
        self.reloaded += sum(len(spans[run_id]) for run_id in replaced)
        batch.keep_prices(holders, replaced)
        # From here on, so that the search for rival claims does not read their old rows back.
        by_file: dict[str, list[str]] = defaultdict(list)
        for run_id in sorted(replaced):
            by_file[files[run_id]].append(run_id)
        for file, dead in by_file.items():
            snapshot.segments_of([file])[0].dead += dead
        return (run_ids - files.keys()) | replaced

    def _rivals(self, runs: Sequence[Run | PrunedRun]) -> tuple[Snapshot | None, set[str]]:
        return self.snapshot if self._manifest.segments else None, set()

    def _load_rivals(self, batch: RunBatch, run_ids: set[str]) -> set[str]:
        return self._load(batch, run_ids, run_ids, self._find(run_ids))

    def _verdicts(self, batch: RunBatch, run_ids: set[str]) -> Mapping[str, list[Score]]:
        adopt_waiting(self, batch.runs.keys() - batch.replaced)
        appended = self.snapshot.within(each for each in self._manifest.segments if each.family == "scores")
        return read_scores(appended, run_ids, f"name = '{VERDICT_SCORE}'")

    def _write_runs(self, rows: list[RunRows]) -> None:
        drafted = self._take_drafted(rows)
        for is_over in (True, False):
            if alike := [each for each in rows if each.is_over is is_over and each.summary.run not in drafted]:
                write_runs(self.snapshot, alike)

    def _take_drafted(self, rows: list[RunRows]) -> set[str]:
        """Move the draft's segment into the store, and return the runs whose rows in it stand. The rest are dead."""
        draft, self._draft = self._draft, None
        if draft is None or draft.written is None:
            return set()
        segment, folder = draft.written
        standing = {each.summary.run for each in rows if each.is_over and each is draft.rows.get(each.summary.run)}
        segment.dead = [run_id for run_id, each in draft.rows.items() if each.is_over and run_id not in standing]
        move_segment(segment, folder, self.snapshot.home)
        self._manifest.segments.append(segment)
        return standing

    def _delete_runs(self, parts: Iterable[tuple[Snapshot, list[str]]], heirs: set[str]) -> None:
        self._manifest.deletions += deleting.delete_runs(self.snapshot, parts)
        self.analyse(again=heirs)

    def _audit(self, entries: list[AuditRow]) -> None:
        self._audited += entries

    def _commit(self) -> None:
        if self._audited:
            self.append("audit", audit.chained(self.snapshot, self._manifest.audit, self._audited, self.now_ns))
        if self.may_merge:
            compact(self.snapshot)
        update_totals(self.snapshot)
        sync(segments_folder(self.snapshot.home))
        write_manifest(self.snapshot.home, self._manifest)


def write_runs(snapshot: ParquetSnapshot, rows: list[RunRows]) -> Segment:
    """Add a segment of runs, which are in order, and all over or all still going."""
    tables: dict[str, list[Any]] = {table: [] for table in RUN_TABLES}
    for each in rows:
        tables["runs"].append(each.summary)
        tables["calls"] += each.calls
        tables["scores"] += each.scores
        if each.outline is None:
            tables["spans"] += each.spans
        else:
            tables["outlines"].append(each.outline)
    segment = add_segment(snapshot, tables)
    segment.hot = not rows[0].is_over
    segment.review_ns = min(filter(None, (row.review_ns for row in tables["runs"])), default=None)
    segment.writers = sorted({span.writer for span in tables["spans"]} - {""})
    return segment
