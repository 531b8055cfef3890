"""Apply the settings for sampling and retention. With the defaults, nothing is due."""

from collections.abc import Callable, Collection, Iterator

from msgspec import Struct

from spanbook.content.files import ContentStore, count_runs
from spanbook.errors import Unwritable
from spanbook.ingest.coding_agents.import_state import remove_word_filters
from spanbook.journal.erasure import erase_ingested_runs
from spanbook.journal.outbox import outboxes
from spanbook.journal.unsent_content import erase_unsent
from spanbook.model.records import DAY, EARLIEST_TIME_NS
from spanbook.settings import Settings, age_ns
from spanbook.storage import audit
from spanbook.storage.sampling import Sampling
from spanbook.storage.schema import HAS_SPANS, AuditRow
from spanbook.storage.snapshot import Snapshot, one_of
from spanbook.storage.store import Store
from spanbook.storage.transaction import Transaction, run_ids


class Pruned(Struct):
    applied: bool
    # The runs, and other traces, that lost each layer.
    content: int = 0
    sampled: int = 0
    detail: int = 0
    summaries: int = 0
    logs: int = 0
    audit_entries: int = 0
    # If more would be due but for a leap of the clock: the length of that leap.
    doubted_days: int = 0
    # The runs that a limit on age cannot reach, since they have no date.
    undated: int = 0


def prune(
    store: Store, *, apply: bool = True, trust_clock: bool = False, update: Callable[[Store], None] = Store.refresh
) -> Pruned:
    """Bring the store up to date with `update`, and delete what is due.

    On a full disk, old content goes first, since that makes room without taking any.
    """
    try:
        update(store)
        return _prune(store, apply, trust_clock)
    except Unwritable:
        if not (apply and store.settings.store is None and (freed := _free_content(store))):
            raise
        update(store)
        return _prune(store, apply, trust_clock, freed)


class _Cutoffs:
    """The time before which a run must have ended to lose each layer, or 0. Losing a layer loses the finer ones too."""

    def __init__(self, settings: Settings, now_ns: int) -> None:
        def before(age: str | None) -> int:
            return 0 if age is None else max(0, now_ns - (age_ns(age) or 0))

        self.summaries = before(settings.retain_summaries)
        self.detail = max(self.summaries, before(settings.retain_detail))
        self.content = max(self.detail, before(settings.retain_content))
        self.sampling = before(settings.tail_wait)
        self.audit = before(settings.retain_audit)


def _free_content(store: Store) -> int:
    """Delete the content that is due and can go without a transaction, and return the number of its runs."""
    clock, content = store.clock(), ContentStore(store.home)
    with store.explained():
        clock.observe(now_ns := store.now_ns(), store.home)
        before_ns = _Cutoffs(store.settings, now_ns - clock.doubted_ns).content
        content.remove(due := content.files_older_than(before_ns))
        return count_runs(due | store.engine.free_content(before_ns))


def _prune(store: Store, apply: bool, trust_clock: bool, freed: int = 0) -> Pruned:
    if not store.exists():
        return Pruned(apply)
    if not store.is_collector:
        store.catch_up()
    believed_ns = store.clock().believed_ns
    with store.writing() as transaction:
        clock, now_ns = transaction.state.clock, transaction.now_ns
        is_doubted = bool(clock.doubted_ns)
        if trust_clock:
            clock.trust(now_ns)
        result = _Pruning(transaction, store.settings, now_ns - clock.doubted_ns, apply).run(freed)
        # The time is committed daily even if nothing is due, so that an idle store does not take it for a leap.
        is_change = result != Pruned(apply) or is_doubted or now_ns - believed_ns > DAY
        nothing_more = Pruned(False) if apply else result
        if clock.doubted_ns and _Pruning(transaction, store.settings, now_ns, apply=False).run() != nothing_more:
            result.doubted_days = round(clock.doubted_ns / DAY)
        result.undated = _count_undated(transaction.snapshot, store.settings)
        if apply and is_change:
            transaction.commit()
    return result


def _count_undated(snapshot: Snapshot, settings: Settings) -> int:
    if settings.retain_detail is None and settings.retain_summaries is None:
        return 0
    undated = f"spans > 0 AND start_ns < {EARLIEST_TIME_NS}"
    return sum(len(run_ids(tables, undated)) for tables in snapshot.parts(undated))


class _Pruning:
    """Counts what is due in each layer, by the age of its run's end, and with `apply` deletes it."""

    def __init__(self, transaction: Transaction, settings: Settings, now_ns: int, apply: bool) -> None:
        self._transaction, self._snapshot = transaction, transaction.snapshot
        self._settings, self._before, self._apply = settings, _Cutoffs(settings, now_ns), apply
        self._going = one_of("run", transaction.runs_with_open_spans())
        self._result = Pruned(apply)
        self._content = self._snapshot.content
        self._old_content: set[str] = set()

    def run(self, freed: int = 0) -> Pruned:
        transaction, before, result = self._transaction, self._before, self._result
        # First, because nothing is erased from a journal while a delivery waits for it.
        for outbox in outboxes(self._snapshot.home) if self._apply else ():
            outbox.sweep(before.detail)
        if self._apply and before.content:
            erase_unsent(self._snapshot.home, lambda log: log.time_ns < before.content)
        self._find_old_content()
        expired = "false"
        if before.summaries:
            only_scores = f"spans = 0 AND run NOT IN (SELECT run FROM scores WHERE time_ns >= {before.summaries})"
            expired = f"(({self._over_before(before.summaries)}) OR ({only_scores}))"
        # A run's logs go with its spans, also those that come late. Any other log goes by its own age.
        old_logs = "run IN (SELECT run FROM outlines)"
        if before.detail:
            old_logs += f" OR (time_ns < {before.detail} AND run NOT IN (SELECT run FROM traces WHERE spans > 0))"
        self._count_logs(f"{old_logs} OR run IN (SELECT run FROM traces WHERE {expired})")
        if before.summaries:
            self._prune_summaries(expired)
        self._prune_detail(f"NOT {expired}")
        result.content = count_runs(self._old_content) + freed
        last, its_hash = 0, ""
        if before.audit:
            result.audit_entries, last, its_hash = audit.expired(self._snapshot, before.audit)
        if self._apply:
            transaction.delete_rows("logs", old_logs)
            self._content.remove(self._old_content)
            if last:
                transaction.prune_audit(last, its_hash)
            counts = {
                "prune_content": result.content,
                "sample": result.sampled,
                "prune_detail": result.detail,
                "prune_logs": result.logs,
                "prune_summaries": result.summaries,
                audit.PRUNED: last,
            }
            transaction.audit([AuditRow(name, transaction.now_ns, count=n) for name, n in counts.items() if n])
        return result

    def _over_before(self, time_ns: int) -> str:
        """Select the runs that ended before a time. One with an open span is not over; an undated one has no age."""
        if not time_ns:
            return "false"
        return f"""spans > 0 AND stop_reason != 'running' AND start_ns + coalesce(duration_ns, 0) < {time_ns}
            AND start_ns >= {EARLIEST_TIME_NS} AND NOT behind AND NOT {self._going}"""

    def _find_old_content(self) -> None:
        if self._before.content and self._content.has_any():
            self._old_content = self._content.files_older_than(self._before.content)
            for tables in self._snapshot.parts(over := self._over_before(self._before.content)):
                self._old_content |= self._content.files_of(run_ids(tables, over))

    def _count_logs(self, condition: str) -> None:
        if self._snapshot.most_rows("logs"):
            self._result.logs += self._snapshot.rows(f"SELECT count(*) FROM logs WHERE {condition}")[0][0]

    def _note(self, losing: Collection[str], expired: Collection[str]) -> None:
        """Take runs that lose their detail, and those of them that have expired."""
        self._old_content |= self._content.files_of(losing)
        if self._apply and expired:
            erase_ingested_runs(self._snapshot.home, set(expired), self._transaction.state.cursors)
            remove_word_filters(self._snapshot.home, expired)

    def _prune_summaries(self, expired: str) -> None:
        def count(gone: list[str]) -> None:
            self._result.summaries += len(gone)
            self._note(gone, gone)

        # Scores whose run never came.
        waiting = f"""SELECT DISTINCT run FROM annotations WHERE run NOT IN (SELECT run FROM traces)
            AND run NOT IN (SELECT run FROM annotations WHERE time_ns >= {self._before.summaries})"""
        count(gone := [run_id for (run_id,) in self._snapshot.rows(waiting)])
        if self._apply:
            self._transaction.delete_rows("scores", one_of("run", gone))
            self._transaction.delete_runs(expired, count)
        else:
            for tables in self._snapshot.parts(expired):
                count(run_ids(tables, expired))

    def _prune_detail(self, kept: str) -> None:
        too_old = f"{HAS_SPANS} AND {kept} AND {self._over_before(self._before.detail)}"
        quiet = f"{HAS_SPANS} AND {kept} AND {self._over_before(self._before.sampling)}"
        sampling = Sampling(self._snapshot, self._settings, quiet)

        def parts() -> Iterator[tuple[Snapshot, dict[str, str]]]:
            for tables in self._snapshot.parts(f"({too_old}) OR ({sampling.at_risk})"):
                aged = dict.fromkeys(run_ids(tables, too_old), "age")
                if reasons := sampling.sampled_out(tables) | aged:
                    self._result.detail += len(aged)
                    self._result.sampled += len(reasons) - len(aged)
                    self._count_logs(one_of("run", reasons))
                    self._note(reasons, aged)
                    if self._apply:
                        yield tables, reasons

        if self._apply:
            self._transaction.delete_spans(parts())
        else:
            list(parts())
