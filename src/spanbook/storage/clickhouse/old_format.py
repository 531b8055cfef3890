"""Read a store of format 1 or 2. Its segments are partitions, and only those that its manifest lists count."""

import copy
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Self

import msgspec

from spanbook.errors import SpanbookError
from spanbook.model.batches import batched_by_size
from spanbook.storage.clickhouse.inserts import Inserter
from spanbook.storage.clickhouse.servers import Server
from spanbook.storage.clickhouse.snapshot import ClickHouseSnapshot
from spanbook.storage.clickhouse.tables import as_json, column_types, defaults
from spanbook.storage.clickhouse.transfer import Reader, Source
from spanbook.storage.clickhouse.translation.values import constant, listed
from spanbook.storage.content_moving import Owners, content_rows
from spanbook.storage.parquet.manifest import Manifest, Segment
from spanbook.storage.schema import ContentRow, column_list, row_decoder, without_withdrawn
from spanbook.storage.snapshot import ALL_VIEWS, WHOLE, Parameters

_CONTENT_BYTES_AT_ONCE = 32 * 1024 * 1024
# A row held many lines, and could be stored twice. This gives one for each line, as `content_rows` does.
_LINES = r"""SELECT run, first_ns + number - 1 AS time_ns, line AS lines, 0 AS id, '' AS owner, '' AS words
    FROM (SELECT run, time_ns AS first_ns, extractAll(lines, '\\S(?:[^\\n]*\\S)?') AS found FROM ({}))
    ARRAY JOIN found AS line, arrayEnumerate(found) AS number LIMIT 1 BY run, time_ns, cityHash64(line)"""


class _Shared(msgspec.Struct):
    manifest: Manifest = msgspec.field(default_factory=Manifest)
    homes: dict[str, Reader] = {}
    copying: bool = False


class OldSnapshot(ClickHouseSnapshot):
    """The views of some segments, for `rows` and `structs`."""

    def __init__(self, server: Server) -> None:
        super().__init__(server, "", "", marks_behind=False)
        self._manifest = Manifest()
        self._columns = set(server.rows(f"SELECT table, name FROM system.columns WHERE {server.is_ours}"))

    def within(self, segments: list[Segment]) -> Self:
        narrowed = copy.copy(self)
        narrowed._manifest = Manifest(segments=segments)
        return narrowed

    def structs(
        self, view: str, condition: str, parameters: Parameters = None, *, fields: Collection[str] = ()
    ) -> Iterator[Any]:
        table = ALL_VIEWS[view][0]
        rest = self.translate(f"SELECT 1 FROM {view} WHERE {condition}", parameters).partition(" FROM ")[2]
        return map(row_decoder(table).decode, self.server.lines(f"SELECT {as_json(table)} FROM {rest}"))

    def view(self, name: str, needed: Collection[str] | None = None) -> str:
        table, belongs = ALL_VIEWS[name]
        layers, stored = self._manifest.layers(table), f"stored_{table}"
        conditions = [f"file IN {constant(['', *(each.name for each in layers)])}", belongs]
        if dead := [(each.name, run_id) for each in layers for run_id in each.dead]:
            conditions.append(f"(file, run) NOT IN {listed(dead)}")
        fields = (
            f"`{column}`"
            if (stored, column) in self._columns
            else f"{defaults(table).get(column, f'CAST(NULL, {constant(kind)})')} AS `{column}`"
            for column, kind in column_types(table).items()
        )
        rows = f"SELECT {', '.join(fields)} FROM {self.server.database}.{stored} WHERE {' AND '.join(conditions)}"
        if name == "scores":
            rows = without_withdrawn(rows)
        elif table == "content":
            rows = _LINES.format(rows)
        return f"({rows})"


class OldSource(Source):
    def __init__(self, first_shard: Server, turn: int) -> None:
        """Open the manifest that was saved in a turn."""
        self._server, database = first_shard, first_shard.database
        saved = first_shard.rows(
            f"SELECT body, toUnixTimestamp64Nano(at) FROM {database}.manifests WHERE turn = {turn}"
        )
        if turn and not saved:
            raise SpanbookError(f"the manifest of {first_shard.address} is missing; restore it from a backup")
        shared = msgspec.json.decode(saved[0][0], type=_Shared) if saved else _Shared()
        if shared.copying:
            raise SpanbookError(f"the copy into {first_shard.address} was never finished; copy into a new database")
        if saved and not shared.manifest.clock.believed_ns:
            # Format 1 kept no time of its own.
            shared.manifest.clock.trust(saved[0][1])
        super().__init__(shared.manifest, shared.homes)
        self._snapshot = OldSnapshot(first_shard)
        self._owners = Owners(self.tables(self.segments))

    def verify(self) -> None:
        """Refuse shards that lack rows, as one does that was restored from an older backup."""
        segments, stored = self.manifest.all_segments(), Counter[tuple[str, str]]()
        for table in {table for segment in segments for table in segment.rows}:
            counts = self._server.rows(
                f"SELECT file, count() FROM {self._server.database}.stored_{table} GROUP BY file"
            )
            stored.update({(table, name): count for name, count in counts})
        for segment in segments:
            for table, expected in segment.rows.items():
                if (found := stored[table, segment.name]) != expected:
                    raise SpanbookError(
                        f"{self._server.address} has {found:,} of the {expected:,} {table} rows of segment "
                        f"{segment.name}; restore all the shards from one backup"
                    )

    def tables(self, segments: list[Segment]) -> OldSnapshot:
        return self._snapshot.within(segments)

    def send(self, inserter: Inserter, segment: Segment, table: str, condition: str, more: Mapping[str, str]) -> None:
        rows = self.tables([segment])
        if table == "content":
            for batch in self._searchable_content(rows):
                inserter.structs(table, batch)
            return
        names, values = (", ".join([column_list(table), *each]) for each in (more, more.values()))
        chosen = rows.translate(f"SELECT * FROM {WHOLE[table]} WHERE {condition}")
        self._server.run(f"INSERT INTO {self._server.table(table)} ({names}) SELECT {values} FROM ({chosen})")

    def tombstones(self) -> Mapping[str, int]:
        return dict(
            self._server.rows(f"SELECT name, max(time_ns) FROM {self._server.database}.tombstones GROUP BY name")
        )

    def _searchable_content(self, rows: OldSnapshot) -> Iterator[list[ContentRow]]:
        for old in batched_by_size(rows.structs("content", "true"), lambda row: len(row.lines), _CONTENT_BYTES_AT_ONCE):
            yield [new for row in old for new in content_rows(row.run, row.time_ns, [row.lines.encode()], self._owners)]
