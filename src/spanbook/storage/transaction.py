"""Merge new records into their runs, analyse each changed run once, and write its rows anew."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import filterfalse
from typing import Any

from spanbook.analysis.merge import merge_scores, merge_spans
from spanbook.analysis.outline import is_all_there
from spanbook.analysis.pruned import PrunedRun, Remains
from spanbook.analysis.rows import CallRow, RunRow
from spanbook.analysis.run import Run
from spanbook.analysis.totals import set_spend
from spanbook.analysis.verdicts import find_basis, judge, restore_own_verdict, update_pruned_basis
from spanbook.model.records import UNREADABLE_SCORE, Log, Record, Score, Span
from spanbook.pricing.pricer import Billable, Price, Pricer
from spanbook.privacy.keys import Hasher, load_secret
from spanbook.settings import Settings
from spanbook.storage import audit
from spanbook.storage.analysing import examine, table_rows
from spanbook.storage.annotations import adopt_waiting, append_scores, appended_verdicts
from spanbook.storage.appending import StoredRun, append_spans, take_appended
from spanbook.storage.deduplication import Deduplicator
from spanbook.storage.list_prices import load_price_list, save_price_list
from spanbook.storage.logs import write_logs
from spanbook.storage.schema import HAS_SPANS, RUN_TABLES, AuditRow
from spanbook.storage.segments import add_segment
from spanbook.storage.snapshot import Snapshot, one_of
from spanbook.storage.tombstones import Tombstones


class Transaction:
    """Ingests records under the writer's lock. It changes the snapshot's manifest, which the caller commits."""

    def __init__(self, snapshot: Snapshot, now_ns: int, settings: Settings, allowance: int) -> None:
        """`allowance` is how many stored spans of small runs it may analyse again, to keep those runs current."""
        self.snapshot = snapshot
        self.tombstones = Tombstones(snapshot.home)
        self._settings = settings
        self.now_ns = now_ns
        self._allowance = allowance
        self._price_list = load_price_list(snapshot.home)
        self._pricer = Pricer(snapshot.manifest.prices, self._price_list)
        self._spans: dict[str, list[Span]] = defaultdict(list)
        self._scores: dict[str, list[Score]] = defaultdict(list)
        self._annotations: list[Score] = []
        self._logs: list[Log] = []
        # The file that holds each stored run that is being replaced, and its calls as they were priced.
        self._files: dict[str, str] = {}
        self._priced: dict[tuple[str, str], CallRow] = {}
        # The stored runs whose spans are deleted, with what has come for them since.
        self._pruned: dict[str, PrunedRun] = {}
        # How many records were of something forgotten, and the runs that turned out to be a forgotten subject's.
        self.refused = 0
        self.of_forgotten_subjects: set[str] = set()
        # How many stored spans had to be read again.
        self.reloaded = 0
        # For each trace that the new spans belong to, whether it is a run.
        self.is_run: dict[str, bool] = {}

    def apply(
        self,
        records: Iterable[Record] = (),
        dead_writers: Collection[str] = (),
        reprice: Collection[str] = (),
        again: Collection[str] = (),
        examined: Iterable[Run] = (),
        behind: Collection[str] = (),
    ) -> None:
        """Store new records, and analyse the runs that they change, but for those whose spans are only appended.

        Also analyses the runs whose writer died or whose time has come, and those in `reprice`, `again` or `behind`.
        """
        self._sort(records)
        self.is_run = dict.fromkeys(self._spans, False)
        forced = self._overdue(dead_writers) | {*reprice, *again, *behind}
        if self._annotations:
            forced |= append_scores(self.snapshot, self._annotations)
        stored = self._find({*self._spans, *self._scores} | forced)
        if self.snapshot.can_append:
            self._append(stored, forced, dead_writers)
        changed = self._load({*self._spans, *self._scores} | forced, forced, stored)
        if again:
            _read_usage_again(span for run_id in again for span in self._spans.get(run_id, ()))
        for run_id in changed if dead_writers else ():
            for span in self._spans.get(run_id, ()):
                if span.writer in dead_writers:
                    span.writer, span.abandoned = "", True
        ready = {run.id: run for run in examined}
        runs: dict[str, Run] = {}
        deduplicator = Deduplicator(self.snapshot)
        pending = changed
        while pending:
            added = [self._examine(each, ready.get(each)) for each in pending if self._spans.get(each)]
            runs |= {run.id: run for run in added}
            pending = deduplicator.add([*added, *(self._pruned[each] for each in pending & self._pruned.keys())])
            changed = changed | self._load(pending, pending, self._find(pending))
        deduplicator.settle()
        for run in runs.values():
            for call in run.calls:
                if call.counted:
                    call.price = self._price(run.id, call.span.span_id, call, run.id in reprice)
        for pruned in self._pruned.values():
            for row in pruned.calls:
                set_spend(row, self._price(row.run, row.span_id, row, row.run in reprice) if row.counted else None)
        self._write_runs(sorted(changed), runs)
        save_price_list(self.snapshot.home, self._price_list)
        if self._logs:
            write_logs(self.snapshot, self._logs)

    def next_pass(self) -> "Transaction":
        return Transaction(self.snapshot, self.now_ns, self._settings, self._allowance)

    def catch_up(self, run_ids: Iterable[str]) -> None:
        """Analyse those of these runs that are behind, so that each has all its rows in one segment."""
        if behind := self.snapshot.manifest.behind().keys() & run_ids:
            self.next_pass().apply(behind=behind)

    def audit(self, entries: list[AuditRow]) -> None:
        if entries:
            audit.append(self.snapshot, entries, Hasher(load_secret(self._settings)), self.now_ns)

    def _sort(self, records: Iterable[Record]) -> None:
        if self.tombstones:
            given = list(records)
            records = list(filterfalse(self.tombstones.covers, given))
            self.refused = len(given) - len(records)
        for record in records:
            if isinstance(record, Span):
                run_id = record.run = record.run or record.trace_id
                self._spans[run_id].append(record)
            elif isinstance(record, Score):
                (self._scores[record.run] if record.name == UNREADABLE_SCORE else self._annotations).append(record)
            else:
                record.run = record.run or record.trace_id
                self._logs.append(record)

    def _overdue(self, dead_writers: Collection[str]) -> set[str]:
        snapshot = self.snapshot
        found: list[tuple[Any, ...]] = []
        if due := snapshot.manifest.due(self.now_ns):
            found += snapshot.within(due).rows(
                f"SELECT run FROM traces WHERE review_ns <= {self.now_ns} AND NOT behind"
            )
        for segment in due:
            later = f"SELECT min(review_ns) FROM traces WHERE review_ns > {self.now_ns}"
            segment.review_ns = snapshot.within([segment]).rows(later)[0][0]
        dead = set(dead_writers)
        with_dead_writers = [each for each in snapshot.manifest.segments if dead.intersection(each.writers)]
        if with_dead_writers:
            found += snapshot.within(with_dead_writers).rows(
                f"SELECT run FROM spans WHERE {one_of('writer', dead_writers)}"
            )
        for segment in with_dead_writers:
            segment.writers = [writer for writer in segment.writers if writer not in dead_writers]
        return {run_id for (run_id,) in found}

    def _find(self, run_ids: set[str]) -> list[StoredRun]:
        snapshot = self.snapshot.holding(run_ids)
        if not run_ids or not snapshot.manifest.segments:
            return []
        facts = f"run, file, is_run, spans, spans > 0 AND {HAS_SPANS}, NOT ended OR stop_reason = 'running', start_ns"
        query = f"SELECT {facts} FROM traces WHERE {one_of('run', run_ids)}"
        found = list(map(StoredRun._make, snapshot.as_stored(snapshot.manifest.segments).rows(query)))
        self.is_run |= {each.run: each.is_run for each in found if each.run in self.is_run}
        return found

    def _append(self, stored: list[StoredRun], forced: set[str], dead_writers: Collection[str]) -> None:
        """Append the new spans of the runs whose analysis can wait, and take them out of this transaction."""

        def can_wait(run: StoredRun) -> bool:
            if run.run in forced or run.run in self._scores:
                return False
            spans = self._spans[run.run]
            has_died = dead_writers and any(span.writer in dead_writers for span in spans)
            return not (has_died or (self.tombstones and self.tombstones.covers_trace(spans, run.start_ns)))

        appended = append_spans(self.snapshot, filter(can_wait, stored), self._spans, self._allowance, self.now_ns)
        self.audit(audit.decisions(span for run_id in appended for span in merge_spans(self._spans.pop(run_id))))

    def _load(self, run_ids: set[str], forced: set[str], found: list[StoredRun]) -> set[str]:
        """Add what is stored of these runs. Returns those that are forced, new, or changed by the new records."""
        snapshot, files = self.snapshot, {each.run: each.file for each in found if each.run in run_ids}
        if not files:
            return run_ids
        behind = files.keys() & snapshot.manifest.behind()
        forced = forced | behind
        for span in take_appended(snapshot, behind):
            self._spans[span.run].append(span)
        holders, stored = snapshot.as_stored(snapshot.segments_of(set(files.values()))), one_of("run", files)
        spans: dict[str, list[Span]] = defaultdict(list)
        scores: dict[str, list[Score]] = defaultdict(list)
        for span in holders.structs("spans", stored):
            spans[span.run].append(span)
        for score in holders.structs("annotations", stored):
            scores[score.run].append(score)
        remains = _load_remains(holders, stored)
        for run_id, file in files.items():
            merged_spans = merge_spans([*spans[run_id], *self._spans.pop(run_id, ())])
            merged_scores = merge_scores([*scores[run_id], *self._scores.pop(run_id, ())])
            same = {id(span) for span in merged_spans} == {id(span) for span in spans[run_id]}
            if run_id in remains and not is_all_there(remains[run_id].outline, merged_spans):
                restore_own_verdict(remains[run_id].row, remains[run_id].outline, scores[run_id])
                pruned = PrunedRun(remains[run_id], merged_spans, merged_scores)
                if run_id in forced or pruned.late or len(merged_scores) != len(scores[run_id]):
                    self._pruned[run_id], self._files[run_id] = pruned, file
                continue
            if run_id in forced or not same or len(merged_scores) != len(scores[run_id]):
                self._spans[run_id], self._scores[run_id], self._files[run_id] = merged_spans, merged_scores, file
                self.reloaded += len(spans[run_id])
        if replaced := files.keys() & self._files.keys():
            for row in holders.structs("calls", f"cost_nanos IS NOT NULL AND {one_of('run', replaced)}"):
                self._priced[row.run, row.span_id] = row
        # From here on, so that the search for rival claims does not read their old rows back.
        self._mark_dead(replaced)
        return (run_ids - files.keys()) | replaced

    def _mark_dead(self, run_ids: set[str]) -> None:
        by_file: dict[str, list[str]] = defaultdict(list)
        for run_id in sorted(run_ids):
            by_file[self._files[run_id]].append(run_id)
        for file, replaced in by_file.items():
            self.snapshot.segments_of([file])[0].dead += replaced

    def _examine(self, run_id: str, ready: Run | None) -> Run:
        """Analyse a run, or reuse `ready` if it was made of exactly these records."""
        spans, scores = self._spans[run_id], self._scores.get(run_id, ())
        is_new = run_id not in self._files
        if ready is not None and is_new and (len(ready.tree.spans), len(ready.scores)) == (len(spans), len(scores)):
            return ready
        return examine(run_id, spans, scores, self.now_ns)

    def _price(self, run_id: str, span_id: str, call: Billable, anew: bool) -> Price | None:
        """Price a call. It keeps its stored price, unless what it was billed on has changed."""
        row = None if anew or run_id not in self._files else self._priced.get((run_id, span_id))
        if row is None or (row.charges, row.attempts, row.name) != (call.charges, call.attempts, call.name):
            return self._pricer.price(call)
        return Price(row.cost_nanos or 0, row.price_version or "", row.estimated_nanos, row.saved_nanos)

    def _write_runs(self, run_ids: list[str], runs: dict[str, Run]) -> None:
        snapshot = self.snapshot
        settled: dict[str, list[Any]] = {table: [] for table in RUN_TABLES}
        going: dict[str, list[Any]] = {table: [] for table in RUN_TABLES}
        decisions: list[AuditRow] = []
        adopt_waiting(snapshot, runs.keys() - self._files.keys())
        verdicts = appended_verdicts(snapshot, run_ids)
        for run_id in run_ids:
            if (run := runs.get(run_id)) is not None:
                tables = settled if run.outcome.is_over else going
                summary, calls = table_rows(run, self._pricer)
                # Not the run's own, which lack their attributes if those could not be analysed.
                spans, scores = self._spans[run_id], self._scores.get(run_id, [])
                spans = spans if len(spans) == len(run.tree.spans) else merge_spans(spans)
                scores = scores and merge_scores(scores)
                tables["spans"] += spans
                summary.verdict_basis = find_basis(run, given := [*scores, *verdicts.get(run_id, ())])
            elif (pruned := self._pruned.get(run_id)) is not None:
                tables, spans, calls = settled, pruned.late, pruned.calls
                summary, scores = pruned.summary(self._pricer), pruned.scores
                tables["outlines"].append(pruned.outline)
                update_pruned_basis(summary, pruned.outline, given := [*scores, *verdicts.get(run_id, ())])
            else:
                # The mark of a gap can arrive before its run's spans.
                settled["runs"].append(RunRow(run_id, False, "", 0, "unknown", False, None))
                settled["scores"] += merge_scores(self._scores[run_id])
                continue
            if given:
                judge(summary, given)
            tables["runs"].append(summary)
            tables["calls"] += calls
            tables["scores"] += scores
            if run_id in self.is_run:
                self.is_run[run_id] = summary.is_run
            if summary.guards or summary.approvals:
                decisions += audit.decisions(spans)
            if self.tombstones and self.tombstones.covers_trace(spans, summary.start_ns):
                self.of_forgotten_subjects.add(run_id)
        self.audit(decisions)
        for tables in (settled, going):
            if tables["runs"]:
                segment = add_segment(snapshot, tables)
                segment.hot = tables is going
                segment.review_ns = min(filter(None, (row.review_ns for row in tables["runs"])), default=None)
                segment.writers = sorted({span.writer for span in tables["spans"]} - {""})


def _read_usage_again(spans: Iterable[Span]) -> None:
    from spanbook.ingest.coding_agents import AGENTS
    from spanbook.ingest.dialects.payloads import read_usage_again

    for span in spans:
        # A coding agent's usage has a form of its own, and is read again from its log.
        if span.origin not in AGENTS:
            read_usage_again(span.attributes)


def _load_remains(holders: Snapshot, condition: str) -> dict[str, Remains]:
    if not any("outlines" in segment.rows for segment in holders.manifest.segments):
        return {}
    outlines = {outline.run: outline for outline in holders.structs("outlines", condition)}
    pruned = one_of("run", outlines)
    remains = {row.run: Remains(row, outlines[row.run]) for row in holders.structs("traces", pruned)}
    for call in holders.structs("claims", f"{pruned} ORDER BY start_ns, span_id"):
        remains[call.run].calls.append(call)
    return remains
