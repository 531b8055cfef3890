"""A change to the store. What is the same on both engines is here, and each adds how rows are written."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse
from typing import Any

from spanbook.analysis.pruned import PrunedRun
from spanbook.analysis.run import Run
from spanbook.journal.reader import Batch
from spanbook.model.records import Log, Record, Score, Span
from spanbook.pricing.pricer import Pricer
from spanbook.privacy.keys import Hasher, load_secret
from spanbook.settings import Settings
from spanbook.storage import audit
from spanbook.storage.deduplication import Deduplicator
from spanbook.storage.engine import State
from spanbook.storage.list_prices import load_price_list, save_price_list
from spanbook.storage.run_batch import Draft, RunBatch, RunRows
from spanbook.storage.schema import AuditRow
from spanbook.storage.snapshot import Snapshot
from spanbook.storage.tombstones import Tombstones


class Transaction(ABC):
    """On the embedded engine nothing counts until `commit`. On ClickHouse each step does, and can be done again."""

    snapshot: Snapshot

    def __init__(self, settings: Settings, now_ns: int, state: State, tombstones: Tombstones) -> None:
        self.now_ns = now_ns
        self.state = state
        self.tombstones = tombstones
        # How many records were of something forgotten.
        self.refused = 0
        # How many stored spans had to be read again.
        self.reloaded = 0
        # For each trace that the new spans belong to, whether it is a run.
        self.is_run: dict[str, bool] = {}
        # False leaves the merging of small segments to a later transaction.
        self.may_merge = True
        self._settings = settings
        self._price_list = load_price_list(settings.home)
        self._pricer = Pricer(state.prices, self._price_list)
        # The runs that turned out to be a forgotten subject's.
        self._to_erase: set[str] = set()

    @abstractmethod
    def add(self, records: Iterable[Record], draft: Draft | None = None) -> None:
        """Store redacted records, and analyse their runs. `draft` was made of the same records and prices."""

    @abstractmethod
    def ingest(self, batch: Batch) -> None:
        """Store what was read from the journals, and remember how far that was."""

    @abstractmethod
    def analyse(self, *, reprice: Collection[str] = (), again: Collection[str] = ()) -> None:
        """Analyse stored runs: those in `reprice` with today's prices, and those in `again` with today's counts."""

    @abstractmethod
    def catch_up(self, run_ids: Collection[str]) -> None:
        """Analyse those of these runs that are behind."""

    @abstractmethod
    def append(self, table: str, rows: Sequence[Any]) -> None:
        """Add rows, in the table's order, to a table that is not worked out from spans."""

    @abstractmethod
    def delete_rows(self, table: str, condition: str) -> int:
        """Delete rows that `append` added, and return how many. But for logs, all of a run's rows must go."""

    @abstractmethod
    def delete_spans(self, parts: Iterable[tuple[Snapshot, Mapping[str, str]]]) -> None:
        """Leave runs their summaries, calls and scores, and an outline. Each of `parts` gives its runs' `detail`."""

    @abstractmethod
    def runs_with_open_spans(self) -> list[str]:
        """List the runs that have a span which a living program may still end."""

    @abstractmethod
    def prune_audit(self, last: int, its_hash: str) -> None:
        """Delete the audit trail up to an entry."""

    def delete_runs(self, condition: str, note: Callable[[list[str]], None] | None = None) -> None:
        """Delete all the rows of such traces. `note` is told their ids, in parts."""
        chosen = f"run IN (SELECT run FROM traces WHERE {condition})"
        owned = f"SELECT key FROM calls WHERE {chosen}"
        query = f"SELECT DISTINCT run FROM claims WHERE NOT counted AND key IN ({owned}) AND NOT {chosen}"
        heirs = {run_id for (run_id,) in self.snapshot.rows(query)}
        self.delete_rows("logs", chosen)
        self.delete_rows("scores", chosen)

        def parts() -> Iterator[tuple[Snapshot, list[str]]]:
            for tables in self.snapshot.parts(condition):
                gone = run_ids(tables, condition)
                yield tables, gone
                if note is not None:
                    note(gone)

        self._delete_runs(parts(), heirs)

    def forget(self, kind: str, values: Collection[str], until_ns: int) -> None:
        """Leave tombstones, so that these runs, or what these subjects began by then, are refused from now on."""
        self.tombstones.add(kind, values, until_ns)

    def audit(self, entries: list[AuditRow]) -> None:
        if entries:
            self._audit(audit.keyed(entries, Hasher(load_secret(self._settings))))

    def commit(self) -> None:
        if self._to_erase:
            from spanbook.storage.erasure import Request, erase

            erase(self, set(self._to_erase), Request("run"))
        save_price_list(self._settings.home, self._price_list)
        self._commit()

    def _split_by_type(self, records: Iterable[Record]) -> tuple[list[Span], list[Score], list[Log]]:
        """Split records into spans, scores and logs, each with its run. Those of what is forgotten are left out."""
        if self.tombstones:
            given = list(records)
            records = list(filterfalse(self.tombstones.covers, given))
            self.refused += len(given) - len(records)
        kinds: dict[type, list[Any]] = {Span: [], Score: [], Log: []}
        for record in records:
            if not (record.run or isinstance(record, Score)):
                record.run = record.trace_id
            kinds[type(record)].append(record)
        return kinds[Span], kinds[Score], kinds[Log]

    def _summarise(self, batch: RunBatch, changed: set[str]) -> None:
        """Analyse the runs of a batch, with those that describe the same calls, and write their rows."""
        deduplicator, pending = Deduplicator(), changed
        while pending:
            added = batch.examine(pending)
            stored, being_analysed = self._rivals(added)
            pending = (deduplicator.add(added, stored) | being_analysed) - changed
            changed = changed | (self._load_rivals(batch, pending) if pending else set())
        with_copies = deduplicator.settle()
        rows = list(batch.rows(sorted(changed), self._verdicts(batch, changed), with_copies))
        self._write_runs(rows)
        decisions = []
        for each in rows:
            summary = each.summary
            if summary.run in self.is_run:
                self.is_run[summary.run] = summary.is_run
            if summary.guards or summary.approvals:
                decisions += audit.decisions(each.spans)
            if self.tombstones and self.tombstones.covers_trace(each.spans, summary.start_ns):
                self._to_erase.add(summary.run)
        self.audit(decisions)

    @abstractmethod
    def _rivals(self, runs: Sequence[Run | PrunedRun]) -> tuple[Snapshot | None, set[str]]:
        """Return tables with every stored copy of these runs' calls, and the runs whose copies may not be there yet."""

    @abstractmethod
    def _load_rivals(self, batch: RunBatch, run_ids: set[str]) -> set[str]:
        """Add stored runs to the batch, and return those that are to be analysed."""

    @abstractmethod
    def _verdicts(self, batch: RunBatch, run_ids: set[str]) -> Mapping[str, list[Score]]:
        """Read these runs' verdicts and withdrawals."""

    @abstractmethod
    def _write_runs(self, rows: list[RunRows]) -> None: ...

    @abstractmethod
    def _delete_runs(self, parts: Iterable[tuple[Snapshot, list[str]]], heirs: set[str]) -> None:
        """Delete runs, and then analyse `heirs`, whose copies of the deleted calls become the ones that count."""

    @abstractmethod
    def _audit(self, entries: list[AuditRow]) -> None: ...

    @abstractmethod
    def _commit(self) -> None: ...


def mark_abandoned(spans: Iterable[Span], dead_writers: Collection[str]) -> None:
    """Mark the open spans that will never end, since their writers have died."""
    if dead_writers:
        for span in spans:
            if span.writer in dead_writers:
                span.writer, span.abandoned = "", True


def run_ids(snapshot: Snapshot, condition: str) -> list[str]:
    return [run_id for (run_id,) in snapshot.rows(f"SELECT run FROM traces WHERE {condition}")]
