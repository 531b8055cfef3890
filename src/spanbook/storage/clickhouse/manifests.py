"""The manifests of the latest turns, and the sweeping away of what none of them lists."""

from collections import defaultdict

import msgspec

from spanbook.journal.format import writer_of
from spanbook.model.records import MINUTE
from spanbook.storage.clickhouse import id_index
from spanbook.storage.clickhouse.layout import partitions
from spanbook.storage.clickhouse.lease import Head, fenced, younger_than
from spanbook.storage.clickhouse.servers import Server
from spanbook.storage.clickhouse.tables import split_name
from spanbook.storage.manifest import Manifest

# A home that has not ingested for this long is taken to be gone, and the programs that ran there to be dead.
_ABSENCE_NS = 7 * 1440 * MINUTE


class _Home(msgspec.Struct, array_like=True):
    folded_ns: int
    cursors: dict[str, int]


class Shared(msgspec.Struct):
    """A manifest, with the journal offsets of every home that ingests into it."""

    manifest: Manifest = msgspec.field(default_factory=Manifest)
    homes: dict[str, _Home] = {}
    # Whether `spanbook copy` has begun and not ended.
    copying: bool = False

    def seen_from(self, home_id: str) -> Manifest:
        others = (home.cursors for name, home in self.homes.items() if name != home_id)
        self.manifest.elsewhere = {writer_of(name) for cursors in others for name in cursors}
        self.manifest.cursors = self.homes[home_id].cursors if home_id in self.homes else {}
        return self.manifest

    def left_by(self, home_id: str, now_ns: int) -> "Shared":
        homes = self.homes | {home_id: _Home(now_ns, self.manifest.cursors)}
        homes = {name: each for name, each in homes.items() if each.cursors and each.folded_ns > now_ns - _ABSENCE_NS}
        return Shared(msgspec.structs.replace(self.manifest, cursors={}, elsewhere=set()), homes, self.copying)


class Manifests:
    def __init__(self, shards: list[Server]) -> None:
        self._shards = shards
        self._server = shards[0]
        self._table = f"{shards[0].database}.manifests"
        self._latest = (0, msgspec.json.encode(Shared()))

    def load(self, turn: int) -> Shared | None:
        """None if it has been swept away."""
        latest = self._latest
        if turn != latest[0]:
            body = self._server.client.raw_query(f"SELECT body FROM {self._table} WHERE turn = {turn}", fmt="RawBLOB")
            if not body:
                return None if turn else Shared()
            latest = self._latest = (turn, body)
        return msgspec.json.decode(latest[1], type=Shared)

    def save(self, mine: Head, shared: Shared) -> None:
        """Only while the turn is held: after a loss of power, its number may be given out again."""
        server, body = self._server, msgspec.json.encode(shared)
        is_held = f"(SELECT count() FROM {server.database}.{mine}) = 0"
        source = f"SELECT {mine.turn}, {mine.committed}, body FROM input('body String') WHERE {is_held}"
        with fenced(server):
            server.run(f"INSERT INTO {self._table} (turn, parent, body) {source} FORMAT RawBLOB", body)
        self._latest = (mine.turn, body)

    def current_ago(self, committed: int, *seconds: float) -> tuple[int, ...]:
        """For each age, a committed turn that no reader who began since then can be behind."""
        known = f"if(turn = {committed}, turn, parent)"
        ages = ", ".join(f"maxIf({known}, NOT {younger_than('at', each)})" for each in seconds)
        return self._server.rows(f"SELECT {ages} FROM {self._table} WHERE turn <= {committed}")[0]

    def sweep(self, horizon: int) -> bool:
        """Returns whether nothing that was dropped is still on a disk.

        It needs no turn: a later manifest lists only segments that the horizon's lists, or that later turns wrote.
        """
        if (shared := self.load(horizon)) is None:
            return False
        manifest, is_done = shared.manifest, True
        listed = {segment.name for segment in manifest.with_amendments()}

        def is_garbage(table: str, partition: str) -> bool:
            if table == "manifests":
                return int(partition) < horizon
            if table.endswith("_keys"):
                return not id_index.is_needed(partition, manifest, horizon)
            return partition not in listed and split_name(partition)[0] <= horizon

        for shard in self._shards:
            garbage = defaultdict(list)
            for table, partition, _ in partitions(shard):
                if is_garbage(table, partition):
                    garbage[table].append(f"DROP PARTITION '{partition}'")
            for table, drops in garbage.items():
                shard.run(f"ALTER TABLE {shard.database}.{table} {', '.join(drops)}")
            is_done &= not garbage
        return is_done
