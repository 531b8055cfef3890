"""The fold: merge new records into their runs, analyse each changed run once, and write its rows anew."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from hashlib import blake2b
from typing import Any

import msgspec

from spanbook.analysis.calls import Call
from spanbook.analysis.merge import merge_scores, merge_spans
from spanbook.analysis.rows import CallRow, RunRow
from spanbook.analysis.run import Run
from spanbook.analysis.summary import call_row, summarise
from spanbook.metering.pricer import Price, Pricer
from spanbook.model.records import Log, Record, Score, Span
from spanbook.store.ownership import Ownership
from spanbook.store.schema import RUN_TABLES, LogRow
from spanbook.store.segments import write_segment
from spanbook.store.snapshot import Snapshot, one_of

_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Fold:
    """One pass under the writer's lock. It changes the snapshot's manifest, which the caller commits."""

    def __init__(self, snapshot: Snapshot, scratch: str, now_ns: int) -> None:
        self.snapshot = snapshot
        self._scratch = scratch
        self._now_ns = now_ns
        self._pricer = Pricer(snapshot.manifest.prices)
        self._spans: dict[str, list[Span]] = defaultdict(list)
        self._scores: dict[str, list[Score]] = defaultdict(list)
        self._logs: list[Log] = []
        # The file that holds each stored run that is being replaced, and its calls as they were priced.
        self._files: dict[str, str] = {}
        self._priced: dict[tuple[str, str], CallRow] = {}
        # How many stored spans had to be read again.
        self.reloaded = 0
        # For each trace that the new spans belong to, whether it is a run.
        self.is_run: dict[str, bool] = {}

    def apply(
        self,
        records: Iterable[Record] = (),
        dead_writers: Collection[str] = (),
        reprice: Collection[str] = (),
    ) -> None:
        """Also refolds the runs whose writer died, whose time has come, or that `reprice` names."""
        self._sort(records)
        self.is_run = dict.fromkeys(self._spans, False)
        forced = self._overdue(dead_writers) | set(reprice)
        changed = self._load({*self._spans, *self._scores} | forced, forced)
        for run_id in changed if dead_writers else ():
            for span in self._spans.get(run_id, ()):
                if span.writer in dead_writers:
                    span.writer, span.abandoned = "", True
        runs: dict[str, Run] = {}
        ownership = Ownership(self.snapshot)
        pending = changed
        while pending:
            added = [
                Run(each, spans, self._scores.get(each, ()), self._now_ns)
                for each in pending
                if (spans := self._spans.get(each))
            ]
            runs |= {run.id: run for run in added}
            pending = ownership.add(added)
            changed = changed | self._load(pending, pending)
        ownership.settle()
        for run in runs.values():
            for call in run.calls:
                if call.counted:
                    kept = None if run.id in reprice or run.id not in self._files else self._stored_price(run, call)
                    call.price = kept or self._pricer.price(call)
        self._write_runs(sorted(changed), runs)
        self._write_logs()

    def _sort(self, records: Iterable[Record]) -> None:
        for record in records:
            if isinstance(record, Span):
                run_id = record.run = record.run or record.trace_id
                self._spans[run_id].append(record)
            elif isinstance(record, Score):
                self._scores[record.run].append(record)
            else:
                record.run = record.run or record.trace_id
                self._logs.append(record)

    def _overdue(self, dead_writers: Collection[str]) -> set[str]:
        snapshot = self.snapshot
        found: list[tuple[Any, ...]] = []
        if due := snapshot.manifest.due(self._now_ns):
            found += snapshot.within(due).rows(f"SELECT run FROM traces WHERE review_ns <= {self._now_ns}")
        for segment in due:
            later = f"SELECT min(review_ns) FROM traces WHERE review_ns > {self._now_ns}"
            segment.review_ns = snapshot.within([segment]).rows(later)[0][0]
        bereft = [each for each in snapshot.manifest.segments if any(w in dead_writers for w in each.writers)]
        if bereft:
            found += snapshot.within(bereft).rows(f"SELECT run FROM spans WHERE {one_of('writer', dead_writers)}")
        for segment in bereft:
            segment.writers = [writer for writer in segment.writers if writer not in dead_writers]
        return {run_id for (run_id,) in found}

    def _load(self, run_ids: set[str], forced: set[str]) -> set[str]:
        """Add what is stored of these runs. Returns those that are forced, new, or changed by the new records."""
        snapshot = self.snapshot
        if not run_ids or not snapshot.manifest.segments:
            return run_ids
        found = snapshot.rows(f"SELECT run, file, is_run FROM traces WHERE {one_of('run', run_ids)}")
        files = {run_id: file for run_id, file, _ in found}
        self.is_run |= {run_id: is_run for run_id, _, is_run in found if run_id in self.is_run}
        if not files:
            return run_ids
        holders, stored = snapshot.within(snapshot.segments_of(set(files.values()))), one_of("run", files)
        spans: dict[str, list[Span]] = defaultdict(list)
        scores: dict[str, list[Score]] = defaultdict(list)
        for span in holders.structs("spans", stored):
            spans[span.run].append(span)
        for score in holders.structs("scores", stored):
            scores[score.run].append(score)
        for run_id, file in files.items():
            merged_spans = merge_spans([*spans[run_id], *self._spans.pop(run_id, ())])
            merged_scores = merge_scores([*scores[run_id], *self._scores.pop(run_id, ())])
            same = {id(span) for span in merged_spans} == {id(span) for span in spans[run_id]}
            if run_id in forced or not same or len(merged_scores) != len(scores[run_id]):
                self._spans[run_id], self._scores[run_id], self._files[run_id] = (
                    merged_spans,
                    merged_scores,
                    file,
                )
                self.reloaded += len(spans[run_id])
        if replaced := files.keys() & self._files.keys():
            for row in holders.structs("calls", f"cost_nanos IS NOT NULL AND {one_of('run', replaced)}"):
                self._priced[row.run, row.span_id] = row
        return (run_ids - files.keys()) | replaced

    def _stored_price(self, run: Run, call: Call) -> Price | None:
        """A call keeps the price that it was given, unless what it was billed on has changed."""
        row = self._priced.get((run.id, call.span.span_id))
        if row is None or (row.charges, row.attempts, row.name) != (call.charges, call.attempts, call.name):
            return None
        return Price(row.cost_nanos or 0, row.price_version or "", row.estimated_nanos, row.saved_nanos)

    def _write_runs(self, run_ids: list[str], runs: dict[str, Run]) -> None:
        snapshot = self.snapshot
        by_file: dict[str, list[str]] = defaultdict(list)
        for run_id, file in self._files.items():
            by_file[file].append(run_id)
        for file, replaced in by_file.items():
            snapshot.segments_of([file])[0].dead += replaced

        settled: dict[str, list[Any]] = {table: [] for table in RUN_TABLES}
        going: dict[str, list[Any]] = {table: [] for table in RUN_TABLES}
        for run_id in run_ids:
            run = runs.get(run_id)
            if run is None:
                # Scores can arrive before their run's spans.
                settled["runs"].append(RunRow(run_id, False, "", 0, "unknown", False, None))
                settled["scores"] += merge_scores(self._scores[run_id])
                continue
            tables = settled if run.outcome.is_over else going
            tables["runs"].append(summary := summarise(run, self._pricer))
            if run_id in self.is_run:
                self.is_run[run_id] = summary.is_run
            tables["calls"] += [call_row(run, call) for call in run.calls]
            tables["spans"] += run.tree.spans
            tables["scores"] += run.scores
        for tables in (settled, going):
            if tables["runs"]:
                segment = write_segment(snapshot, self._scratch, tables)
                segment.hot = tables is going
                segment.review_ns = min(filter(None, (row.review_ns for row in tables["runs"])), default=None)
                segment.writers = sorted({span.writer for span in tables["spans"]} - {""})
                snapshot.manifest.segments.append(segment)

    def _write_logs(self) -> None:
        if not self._logs:
            return
        rows = {}
        for log in self._logs:
            row = LogRow(*msgspec.structs.astuple(log))
            same_log = (
                log.time_ns,
                log.level,
                log.event,
                log.trace_id,
                log.span_id,
                log.body,
                log.attributes,
            )
            row.id = int.from_bytes(blake2b(_encode_sorted(same_log), digest_size=8).digest(), signed=True)
            rows[row.id] = row
        times = [log.time_ns for log in self._logs]
        condition = f"time_ns BETWEEN {min(times)} AND {max(times)} AND {one_of('id', rows)}"
        for (stored,) in self.snapshot.rows(f"SELECT DISTINCT id FROM logs WHERE {condition}"):
            del rows[stored]
        if rows:
            ordered = sorted(rows.values(), key=lambda row: (row.run, row.time_ns))
            self.snapshot.manifest.segments.append(write_segment(self.snapshot, self._scratch, {"logs": ordered}))
