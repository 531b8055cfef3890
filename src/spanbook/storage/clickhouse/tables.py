"""Read and write segments as partitions. Only those that a manifest lists are seen, so no query needs FINAL."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from clickhouse_connect.driver.exceptions import DatabaseError, OperationalError

from spanbook.content.files import ContentStore
from spanbook.errors import SpanbookError
from spanbook.storage.clickhouse import id_index
from spanbook.storage.clickhouse.content import TableContent
from spanbook.storage.clickhouse.encoding import as_json, from_json, from_parquet, json_lines
from spanbook.storage.clickhouse.layout import column_types, defaults, local_name, partitions
from spanbook.storage.clickhouse.servers import Server
from spanbook.storage.clickhouse.translation import Untranslatable, translate
from spanbook.storage.clickhouse.translation.values import constant
from spanbook.storage.manifest import Manifest, Segment
from spanbook.storage.schema import column_list, row_decoder, without_withdrawn
from spanbook.storage.snapshot import VIEWS, Parameters, Snapshot

T = TypeVar("T")

_TURN_DIGITS = 10


def segment_name(turn: int, rest: str = "") -> str:
    """It begins with its turn, by which a sweep knows what no later manifest can list."""
    return f"{turn:0{_TURN_DIGITS}x}{rest or os.urandom(4).hex()}"


def split_name(name: str) -> tuple[int, str]:
    name = name.rpartition(".")[2]  # an amendment has a turn of its own
    return int(name[:_TURN_DIGITS], 16), name[_TURN_DIGITS:]


class PartitionSnapshot(Snapshot):
    full_rows = 16_000_000

    def __init__(
        self,
        home: str,
        manifest: Manifest,
        shards: list[Server],
        is_cluster: bool,
        turn: int,
        check: Callable[[], None],
    ) -> None:
        """`turn` is the writer's. `check` raises if segments of this manifest may have been swept away."""
        super().__init__(home, str(shards[0].address), manifest)
        self.turn = turn
        self._shards = shards
        self._server = shards[0]
        self._is_cluster = is_cluster
        self._check = check

    @property
    def content(self) -> ContentStore:
        return TableContent(self)

    def holding(self, wanted: Collection[str] | Collection[int]) -> Self:
        segments = self.manifest.segments
        return self.within(
            self._checked(id_index.holders(self._server, segments, wanted)) if segments and wanted else ()
        )

    def rows(self, sql: str, parameters: Parameters = None) -> list[tuple[Any, ...]]:
        return self._checked(self._server.rows(translate(sql, parameters, self.view)))

    def dicts(self, sql: str, parameters: Parameters = None) -> list[dict[str, Any]]:
        result = self._server.client.query(translate(sql, parameters, self.view))
        return self._checked(list(result.named_results()))

    def structs(self, view: str, condition: str, parameters: Parameters = None) -> Iterator[Any]:
        table = VIEWS[view][0]
        rest = translate(f"SELECT 0 FROM {view} WHERE {condition}", parameters, self.view).partition(" FROM ")[2]
        decode = row_decoder(table).decode
        # The answer is whole on the server before it is sent, so one check covers all of it.
        with self._checked(
            self._server.client.raw_stream(f"SELECT {as_json(table)} FROM {rest}", fmt="TSVRaw")
        ) as lines:
            yield from map(decode, lines)

    def user_rows(self, sql: str, limit: int) -> list[tuple[Any, ...]]:
        def source_of(name: str) -> str:
            if name not in VIEWS:
                raise Untranslatable(f"the table {name}")
            return f"(SELECT {column_list(VIEWS[name][0])} FROM {self.view(name)})"

        query = f"SELECT * FROM ({translate(sql, None, source_of, widen=True)}) LIMIT {limit}"
        try:
            self._server.client.raw_query(f"DESCRIBE ({query})")
        except OperationalError:
            raise
        except DatabaseError:
            raise Untranslatable("its mix of types or names") from None
        return self._checked(self._server.rows(query))

    def fetch(self, view: str, path: str) -> None:
        """A view's rows, as a Parquet file."""
        query = f"SELECT {column_list(VIEWS[view][0])} FROM {self.view(view)}"
        with self._checked(self._server.client.raw_stream(query, fmt="Parquet")) as rows, open(path, "wb") as file:
            file.writelines(rows)

    def view(self, name: str, *, of_one_shard: bool = False) -> str:
        table, condition = VIEWS.get(name, (name, "true"))
        segments = self.manifest.layers(table)
        if not segments:
            fields = (f"`{column}` {kind}" for column, kind in (column_types(table) | {"file": "String"}).items())
            return f"(SELECT * FROM null({constant(', '.join(fields))}))"
        conditions = [f"file IN ({', '.join(constant(each.name) for each in segments)})", condition]
        if dead := [f"('{each.name}', {constant(run)})" for each in segments for run in each.dead]:
            conditions.append(f"(file, run) NOT IN [{', '.join(dead)}]")
        stored = local_name(table, self._is_cluster and of_one_shard)
        selected = "*"
        # Until the first write after an upgrade, the table itself lacks them.
        if lacking := sorted(set.intersection(*(set(each.lacks.get(table, ())) for each in segments))):
            constants = (f"{defaults(table)[name]} AS `{name}`" for name in lacking)
            selected = f"* EXCEPT (`{'`, `'.join(lacking)}`), {', '.join(constants)}"
        source = f"SELECT {selected} FROM {self._server.database}.{stored} WHERE {' AND '.join(conditions)}"
        return f"({without_withdrawn(source) if name == 'scores' else source})"

    def verify(self) -> None:
        """A shard that was restored from an older backup answers, but with too little."""
        stored: Counter[tuple[str, str]] = Counter()
        for shard in self._shards if self.manifest.segments else ():
            stored.update({(table, partition): rows for table, partition, rows in partitions(shard)})
        self._check()
        for segment in self.manifest.with_amendments():
            for table, listed in segment.rows.items():
                if (found := stored[local_name(table, self._is_cluster), segment.name]) != listed:
                    raise SpanbookError(
                        f"{self.place} has {found:,} of the {listed:,} {table} rows of segment {segment.name}; "
                        "restore all the shards from one backup"
                    )

    def content_bytes(self) -> int:
        return int(self._server.rows(f"SELECT sum(length(lines)) FROM {self.view('content')}")[0][0])

    def write_rows(self, tables: Mapping[str, Sequence[Any]], name: str = "", *, beside: str = "") -> Segment:
        name = f"{beside}.{segment_name(self.turn, name)}".lstrip(".")
        segment = Segment(name, {table: len(rows) for table, rows in tables.items()})
        with ThreadPoolExecutor(len(tables)) as pool:
            # One table is parsed by the server while the next is encoded here.
            sent = [
                pool.submit(self._insert, segment, table, from_json(table), "JSONEachRow", json_lines(table, rows))
                for table, rows in tables.items()
            ]
        for each in sent:
            each.result()
        return segment if beside else self._indexed(segment)

    def write_parquet(self, original: Segment, files: Mapping[str, str]) -> Segment:
        """A segment of the embedded engine, as it is."""
        segment = Segment(segment_name(self.turn, original.name), original.rows)
        for table, path in files.items():
            with open(path, "rb") as file:
                self._insert(segment, table, from_parquet(table, original.lacks.get(table, ())), "Parquet", file.read())
        return self._indexed(segment)

    def write_selected(self, queries: Mapping[str, str]) -> Segment:
        """A run's rows are all on one shard, so each shard does its own part and no row travels."""
        segment = Segment(segment_name(self.turn), {})
        with ThreadPoolExecutor(len(self._shards)) as pool:
            for table, query in queries.items():
                source = translate(query, None, lambda name: self.view(name, of_one_shard=True))
                target = f"{self._server.database}.{local_name(table, self._is_cluster)} ({column_list(table)}, file)"
                statement = f"INSERT INTO {target} SELECT {column_list(table)}, '{segment.name}' FROM ({source})"
                if count := sum(pool.map(Server.run, self._shards, [statement] * len(self._shards))):
                    segment.rows[table] = count
        return segment

    def _insert(self, segment: Segment, table: str, reading: tuple[str, str], data_format: str, data: bytes) -> None:
        fields, structure = reading
        source = f"SELECT {fields}, '{segment.name}' FROM input({constant(structure)})"
        target = f"{self._server.database}.stored_{table} ({column_list(table)}, file)"
        self._server.run(f"INSERT INTO {target} {source} FORMAT {data_format}", data)

    def _indexed(self, segment: Segment) -> Segment:
        segment.turns = (self.turn, self.turn)
        id_index.add(self._server, segment, self.turn)
        return segment

    def _checked(self, result: T) -> T:
        self._check()
        return result
