"""The ClickHouse engine. Each home inserts its own journals, and workers share the analysis by the hash of the run."""

import math
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from copy import copy
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from spanbook.errors import SpanbookError, Unavailable
from spanbook.files import locked
from spanbook.model.batches import batched
from spanbook.model.records import SECOND
from spanbook.pricing.price_file import PriceFile
from spanbook.settings import Settings
from spanbook.storage.address import parse_address
from spanbook.storage.clickhouse.changes import behind_runs, due_runs, of_runs
from spanbook.storage.clickhouse.cluster import open_database
from spanbook.storage.clickhouse.deleting import old_parts_are_gone
from spanbook.storage.clickhouse.failures import explained
from spanbook.storage.clickhouse.heartbeats import COLLECTORS
from spanbook.storage.clickhouse.home import Home, respool_content
from spanbook.storage.clickhouse.shared_state import FLUSHED, SharedState, read_shared_state, share
from spanbook.storage.clickhouse.snapshot import ClickHouseSnapshot
from spanbook.storage.clock import ClockHistory
from spanbook.storage.engine import Engine, Migrated, Progress, Role, State, Writing
from spanbook.storage.growing_runs import SMALL_RUN, WAIT_NS_PER_SPAN
from spanbook.storage.snapshot import Snapshot

if TYPE_CHECKING:
    from spanbook.storage.clickhouse.transaction import ClickHouseTransaction
    from spanbook.storage.control.jobs import Lease

_RUNS_AT_ONCE = 4000
# How long a worker waits for more changes, unless it has a backlog. Each round has a fixed cost.
_POLL_SECONDS = 1.0
# Each of several workers waits as many times longer, up to this, so that together they pay that cost little more often.
_MOST_POLLS = 3
# How often a reader checks that the cluster still has all its shards.
_CHECK_SECONDS = 5.0


class ClickHouseEngine(Engine):
    def __init__(self, settings: Settings, now_ns: Callable[[], int], role: Role) -> None:
        """Read the URL. The engine connects when it is first used."""
        super().__init__(settings, now_ns, role)
        self.address = parse_address(settings.store or "")
        self._opened: Home | None = None
        self._poll_at = 0.0
        # The shared state as it was last read, and when that was.
        self._shared, self._shared_at = SharedState(), -math.inf
        # Large runs that this worker has analysed, and until when they wait.
        self._waiting: dict[str, float] = {}
        # When this process began to wait for replaced parts to go, by the server's clock.
        self._replaced_ns: int | None = None
        self._flushed_ns = 0

    def open(self, *, create: bool = False) -> Home | None:
        if self._opened is None and (found := open_database(self.address, self.settings, create=create)):
            self._opened = Home(self.settings, self.role, found[0], found[1].id)
        return self._opened

    def exists(self) -> bool:
        return self.open() is not None

    def settle_key(self) -> None:
        self.open(create=True)

    def state(self) -> State:
        if (home := self.open()) is None:
            return State(None, ClockHistory(), {}, set(), False, False)
        # Each read of a server waits for its collector to ask this, which the collector does every second anyway.
        is_recent = self.role in COLLECTORS and time.monotonic() < self._shared_at + _POLL_SECONDS
        return self._state_of(home, self._shared if is_recent else self._shared_state(home))

    def migrate(self, writing: Writing, progress: Progress) -> Migrated:
        from spanbook.storage.clickhouse.migrating import migrate

        return migrate(self.address, self.settings, progress)

    @contextmanager
    def reading(self) -> Iterator[Snapshot]:
        if (home := self.open()) is None:
            with self._empty_tables() as empty:
                yield empty
            return
        if time.monotonic() >= self._shared_at + _CHECK_SECONDS:
            self._shared_state(home)
        yield ClickHouseSnapshot(home.deployment.server, self.home, home.id)

    @contextmanager
    def writing(self, prices: PriceFile | None) -> Iterator["ClickHouseTransaction"]:
        # Imported here, so that a command with nothing to ingest starts sooner.
        from spanbook.storage.clickhouse.transaction import ClickHouseTransaction

        with locked(os.path.join(self.home, "write.lock")):
            home = self.open(create=True)
            assert home is not None
            shared = self._shared_state(home)
            home.membership.beat()
            respool_content(self.home)
            home.inserter.tombstones.refresh()
            if shared.tombstones != home.inserter.known_tombstones:
                home.inserter.learn_tombstones()
            state = self._state_of(home, shared)
            state.prices = prices or state.prices
            state.clock.observe(now_ns := self.now_ns(), self.home)
            snapshot = ClickHouseSnapshot(home.deployment.server, self.home, home.id, marks_behind=True)
            yield ClickHouseTransaction(home, snapshot, now_ns, state, shared)

    def has_summaries_due(self) -> bool:
        return (self.role == "command" or time.monotonic() >= self._poll_at) and self.exists()

    def update_summaries(self, writing: Writing) -> bool:
        from spanbook.storage.clickhouse.transaction import ClickHouseTransaction

        home = self._opened
        assert home is not None
        workers = min(home.membership.workers, _MOST_POLLS) or 1
        self._poll_at = (now := time.monotonic()) + _POLL_SECONDS * workers
        self._waiting = {run_id: until for run_id, until in self._waiting.items() if until > now}
        hashes = home.membership.share()
        due = due_runs(home.deployment.server, hashes, self._waiting, self.now_ns(), _RUNS_AT_ONCE) if hashes else []
        if not due:
            return False
        with home.membership.busy(), writing() as transaction:
            home.note_analysed(due)
            transaction.catch_up(due)
            transaction.commit()
        assert isinstance(transaction, ClickHouseTransaction)
        for run_id, spans in transaction.analysed.items():
            if spans > SMALL_RUN and self.role != "command":
                self._waiting[run_id] = time.monotonic() + spans * WAIT_NS_PER_SPAN / SECOND
        if has_more := len(due) == _RUNS_AT_ONCE:
            self._poll_at = 0
        return has_more

    def behind(self, run_ids: Collection[str] | None) -> Iterable[Collection[str]]:
        if (home := self.open()) is None:
            return []
        server = home.deployment.server
        found = [run for (run,) in server.rows(behind_runs(server, "true" if run_ids is None else of_runs(run_ids)))]
        return list(batched(found, _RUNS_AT_ONCE))

    def awaited_runs(self) -> Collection[str]:
        received = self._opened.take_received() if self._opened and self.role == "collector" else ()
        return [run_id for run_id in received if run_id not in self._waiting]

    def confirm_flush(self, flush_ns: int) -> None:
        if self._opened is not None and self.role in COLLECTORS and flush_ns != self._flushed_ns:
            share(self._opened.deployment.server, {FLUSHED + self._opened.id: flush_ns})
            self._flushed_ns = flush_ns

    def lease(self, job: str) -> "Lease":
        from spanbook.storage.clickhouse.lease import ClickHouseLease

        return ClickHouseLease(self, job)

    def leave(self) -> None:
        if self._opened is not None:
            with suppress(SpanbookError), self.explained():
                self._opened.membership.leave()

    def remove_replaced(self) -> bool:
        if (home := self.open()) is None:
            return True
        self._replaced_ns = self._replaced_ns or home.deployment.server.now_ns()
        if is_done := old_parts_are_gone(home.deployment, self._replaced_ns):
            self._replaced_ns = None
        return is_done

    def explained(self) -> AbstractContextManager[None]:
        return explained(self.address)

    def _shared_state(self, home: Home) -> SharedState:
        """Read it, and refuse a store that would give only a part of each answer."""
        shared, topology = read_shared_state(home.deployment.server), home.deployment.topology
        if shared.shards != topology.shards:
            raise SpanbookError(
                f"the store {self.address} was made on {topology.shards} shards, and the cluster "
                f"{topology.cluster!r} has changed since; put it back as it was"
            )
        if shared.is_copying:
            raise Unavailable(
                f"the copy into {self.address} is not finished; wait for `spanbook copy`, or run it again"
            )
        self._shared, self._shared_at = shared, time.monotonic()
        return shared

    def _state_of(self, home: Home, shared: SharedState) -> State:
        sent = home.read_sent(shared)
        has_news = home.is_audit_due(shared) or home.has_news(shared, self.now_ns())
        has_news = has_news or home.inserter.lacks_tombstones(shared.tombstones)
        writers = set(sent.report.writers)
        return State(shared.prices, copy(shared.clock), sent.cursors, writers, has_news, True, shared.flush_ns)

    @contextmanager
    def _empty_tables(self) -> Iterator[Snapshot]:
        """Yield the tables of a store that is not there yet, since a read creates nothing."""
        from spanbook.storage.parquet.engine import EmbeddedEngine

        with (
            TemporaryDirectory(prefix="spanbook-") as folder,
            EmbeddedEngine(Settings(home=folder), self.now_ns, self.role).reading() as snapshot,
        ):
            snapshot.place = str(self.address)
            yield snapshot
