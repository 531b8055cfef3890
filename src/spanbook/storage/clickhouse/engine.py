"""The ClickHouse engine. Each home ingests its own journals into the shared store, while it holds the lease."""

import os
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from hashlib import blake2b

from spanbook.errors import SpanbookError, Unavailable
from spanbook.files import locked, open_private
from spanbook.settings import Settings
from spanbook.storage.address import parse_address
from spanbook.storage.clickhouse.cluster import Cluster
from spanbook.storage.clickhouse.content import Outgoing
from spanbook.storage.clickhouse.failures import explained
from spanbook.storage.clickhouse.layout import add_columns
from spanbook.storage.clickhouse.lease import BEAT_SECONDS, Head
from spanbook.storage.clickhouse.manifests import Shared
from spanbook.storage.clickhouse.tables import PartitionSnapshot
from spanbook.storage.engine import Engine
from spanbook.storage.manifest import Manifest
from spanbook.storage.migrations import migrate
from spanbook.storage.snapshot import Snapshot

# A replaced segment stays for this long, in which a reader that needs it for longer has said so. Sweeps are as far
# apart. When a deletion waits, the time is shorter.
_SWEEP_SECONDS = 10.0
GRACE_SECONDS = 2 * BEAT_SECONDS
# How often a process checks that the shards have the rows that the manifest lists.
_VERIFY_SECONDS = 5.0


class ClickHouseEngine(Engine):
    def __init__(self, url: str, settings: Settings) -> None:
        """Read the URL. The engine connects when it is first used."""
        self._address = parse_address(url)
        self.place = str(self._address)
        self._settings = settings
        self._home = settings.home
        self._outgoing = Outgoing(settings.home)
        # The turn that this process holds, and the manifest that it is changing.
        self._turn: tuple[Head, Shared] | None = None
        # The turn before which all replaced segments are to go, while a deletion waits for that.
        self._clearing: int | None = None
        self._verify_at = time.monotonic()

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster(self._address, self._settings)

    def exists(self) -> bool:
        return self.cluster.exists()

    def is_in_use(self) -> bool:
        """Whether it has rows, other than those of a copy that is not finished."""
        shared = self._latest()[1]
        return bool(shared.manifest.segments) and not shared.copying

    def settle_key(self) -> None:
        self.cluster.create()

    def manifest(self) -> Manifest:
        return self._current()[1]

    def is_outdated(self) -> bool:
        return migrate(self._latest()[1].manifest, self.place)

    def has_news(self) -> bool:
        return self._outgoing.is_waiting() or (self.exists() and self.cluster.tombstones.has_news())

    @contextmanager
    def reading(self) -> Iterator[PartitionSnapshot]:
        committed, manifest = self._current()
        self.cluster.check_size()
        with self.cluster.lease.heartbeat(os.urandom(8).hex(), "reading", committed):
            yield self._verified(self._snapshot(manifest, committed))

    @contextmanager
    def writing(self) -> Iterator[Snapshot]:
        with self.turn() as (snapshot, shared):
            self._refuse_if_copying(shared)
            self._outgoing.add_to(self._verified(snapshot), self.cluster.tombstones.learn())
            yield snapshot

    @contextmanager
    def turn(self) -> Iterator[tuple[PartitionSnapshot, Shared]]:
        cluster = self.cluster
        with locked(os.path.join(self._home, "write.lock")):
            cluster.create()
            cluster.check_size()
            home_id = self._home_id(create=True)
            mine = cluster.lease.take(home_id)
            self._turn = (mine, Shared())
            try:
                with cluster.lease.heartbeat(mine.holder, "writing", mine.turn):
                    shared = self._load(mine.committed)
                    if migrate(shared.manifest, self.place):
                        add_columns(cluster.shards, cluster.name)
                    self._turn = (mine, shared)
                    yield self._snapshot(shared.seen_from(home_id), mine.committed, mine.turn), shared
            finally:
                if self._turn is not None:
                    # If this fails too, the turn is taken over.
                    with suppress(SpanbookError), self.explained():
                        self._end_turn(mine, mine.committed)

    def commit(self, snapshot: Snapshot, tombstones: Mapping[str, int]) -> None:
        assert self._turn is not None
        mine, shared = self._turn
        shared.manifest = snapshot.manifest
        self.cluster.tombstones.publish(tombstones)
        self.cluster.manifests.save(mine, shared.left_by(self._home_id(), time.time_ns()))
        self._end_turn(mine, mine.turn)
        self._outgoing.remove_taken()

    def remove_replaced(self) -> bool:
        if not self.exists():
            return True
        cluster, head = self.cluster, self.cluster.lease.head()
        self._clearing = head.committed if self._clearing is None else self._clearing
        if head.horizon >= self._clearing:
            if cluster.manifests.sweep(head.horizon):
                self._clearing = None
        elif self._horizon(head) >= self._clearing:
            with self.turn():
                pass
        else:
            time.sleep(GRACE_SECONDS / 8)
        return self._clearing is None

    def explained(self) -> AbstractContextManager[None]:
        return explained(self._address)

    def _end_turn(self, mine: Head, committed: int) -> None:
        horizon = self._horizon(mine)
        self.cluster.lease.end(mine, committed, horizon)
        self._turn = None
        if horizon > mine.horizon:
            # The commit stands, and the next sweep takes what this one leaves.
            with suppress(SpanbookError), self.explained():
                self.cluster.manifests.sweep(horizon)

    def _horizon(self, head: Head) -> int:
        """As far as it may be moved."""
        ages = (_SWEEP_SECONDS, 2 * _SWEEP_SECONDS) if self._clearing is None else (GRACE_SECONDS, GRACE_SECONDS)
        possible, overdue = self.cluster.manifests.current_ago(head.committed, *ages)
        if overdue <= head.horizon:
            return head.horizon
        in_use = self.cluster.lease.earliest_read()
        return max(head.horizon, possible if in_use is None else min(possible, in_use))

    def _current(self) -> tuple[int, Manifest]:
        committed, shared = self._latest()
        self._refuse_if_copying(shared)
        migrate(shared.manifest, self.place)
        return committed, shared.seen_from(self._home_id())

    def _latest(self) -> tuple[int, Shared]:
        """The manifest may be ahead of the turn. A reader holds the horizon at that turn, which surely committed."""
        if not self.exists():
            return 0, Shared()
        lease = self.cluster.lease
        head = lease.head()
        return head.committed, self._load(lease.recovered(head).committed)

    def _load(self, committed: int) -> Shared:
        if (shared := self.cluster.manifests.load(committed)) is None:
            raise Unavailable(f"the manifest of {self.place} is missing; try again, or else restore it from a backup")
        return shared

    def _snapshot(self, manifest: Manifest, committed: int, turn: int = 0) -> PartitionSnapshot:
        cluster = self.cluster

        def check() -> None:
            if manifest.segments and cluster.lease.head().horizon > committed:
                raise Unavailable(f"the store {self.place} changed while this was paused or cut off; try again")

        return PartitionSnapshot(self._home, manifest, cluster.shards, bool(cluster.name), turn, check)

    def _verified(self, snapshot: PartitionSnapshot) -> PartitionSnapshot:
        if time.monotonic() >= self._verify_at:
            snapshot.verify()
            self._verify_at = time.monotonic() + _VERIFY_SECONDS
        return snapshot

    def _refuse_if_copying(self, shared: Shared) -> None:
        if shared.copying:
            raise Unavailable(f"the copy into {self.place} is not finished; wait for `spanbook copy`, or run it again")

    def _home_id(self, *, create: bool = False) -> str:
        """Return this home's id. It includes the host's name, so that machines made from one image differ."""
        path = os.path.join(self._home, "home-id")
        if create and not (os.path.exists(path) and os.path.getsize(path)):
            with open(path, "wb", opener=open_private) as file:
                file.write(os.urandom(16).hex().encode())
        with suppress(FileNotFoundError), open(path, "rb") as file:
            return blake2b(file.read() + os.fsencode(socket.gethostname() + self._home), digest_size=8).hexdigest()
        return ""
