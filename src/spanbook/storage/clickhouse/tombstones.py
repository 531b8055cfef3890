"""Share tombstones between homes, through a table on the first shard."""

from collections.abc import Mapping

import msgspec

from spanbook.journal.erasure import erase_records
from spanbook.storage.clickhouse.servers import Server
from spanbook.storage.tombstones import Tombstones


class SharedTombstones:
    def __init__(self, server: Server, home: str) -> None:
        self._server = server
        self._table = f"{server.database}.tombstones"
        self._home = home
        self._rows_learnt = 0

    def publish(self, times: Mapping[str, int]) -> None:
        if times:
            lines = msgspec.json.Encoder().encode_lines(times.items())
            self._server.run(f"INSERT INTO {self._table} FORMAT JSONCompactEachRow", lines)

    def has_news(self) -> bool:
        return bool(self._new_to(Tombstones(self._home)))

    def learn(self) -> Tombstones:
        """Erase from this home what was forgotten elsewhere. The file is saved last, so a crash only repeats this."""
        tombstones = Tombstones(self._home)
        if new := self._new_to(tombstones):
            erase_records(self._home, tombstones.covers)
            tombstones.save(new)
        return tombstones

    def _new_to(self, known: Tombstones) -> dict[str, int]:
        [(count,)] = self._server.rows(f"SELECT count() FROM {self._table}")
        if count == self._rows_learnt:
            return {}
        shared = self._server.rows(f"SELECT name, max(time_ns) FROM {self._table} GROUP BY name")
        if not (new := known.learn(dict(shared))):
            self._rows_learnt = count
        return new
