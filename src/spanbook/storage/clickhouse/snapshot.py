"""Read the tables. Each query sees what is there when it runs, and each row once."""

import copy
import math
import re
from collections.abc import Collection, Container, Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

from clickhouse_connect.driver.exceptions import DatabaseError, OperationalError

from spanbook.analysis.rows import RunRow
from spanbook.storage.clickhouse import audit_trail
from spanbook.storage.clickhouse.changes import behind_runs
from spanbook.storage.clickhouse.reporting import HOURS, hour_keys, read_backlog
from spanbook.storage.clickhouse.run_counts import runs_by_slot
from spanbook.storage.clickhouse.servers import Server
from spanbook.storage.clickhouse.shared_state import HomeReport, read_shared_state
from spanbook.storage.clickhouse.tables import HASHES, SLOT_NS, as_json, run_hash
from spanbook.storage.clickhouse.translation import Untranslatable, translate
from spanbook.storage.clickhouse.translation.values import constant, listed
from spanbook.storage.clickhouse.views import stored_table, view_source
from spanbook.storage.schema import column_list, columns, literal, row_decoder
from spanbook.storage.snapshot import (
    ALL_VIEWS,
    VIEWS,
    Backlog,
    Chain,
    Parameters,
    Snapshot,
    Status,
    latest_first,
    one_of,
)

_RUNS_IN_A_PART = 50_000
# More than the two that are wanted, since some may have no spans.
_CANDIDATES = 10
# A run's page asks several times for its rows in these, which are often empty.
_OFTEN_EMPTY = ("content", "logs", "scores")
_MARKS = """concat(left(as_json, -1), ',"gaps":', toString(gaps), ',"behind":', toString(behind),
    ',"complete":', toString(complete), '}')"""


class Place(NamedTuple):
    """Where a run's rows are, and a bound on the number of its spans."""

    slots: list[int]
    spans: int


class ClickHouseSnapshot(Snapshot):
    """The column `file` of a run holds the slots of its rows."""

    is_shared = True

    def __init__(self, server: Server, home: str, home_id: str, *, marks_behind: bool | None = None) -> None:
        """Unless `marks_behind` says, runs that are behind are marked if there were any at the first query.

        Those who say are writers, whose tables change under them, so nothing is remembered for them.
        """
        super().__init__(home, str(server.address))
        self.server = server
        self._home_id = home_id
        self._marks_behind = marks_behind
        self._remembers_sizes = marks_behind is None
        # By stored table: conditions on its sort key, and on its latest rows.
        self._keys: dict[str, str] = {}
        self._conditions: dict[str, str] = {}
        self._hour_keys: dict[str, dict[int, Hashable]] = {}
        self._whole = self

    def content_files(self, names: Collection[str]) -> tuple[set[str], Self]:
        query = f"SELECT DISTINCT run FROM content WHERE {one_of('run', names)}"
        stored = self.rows(query) if names and self.most_rows("content") else ()
        return {name for (name,) in stored}, self

    def runs_saying(self, wanted: str, parameter: str) -> tuple[str, dict[str, str]]:
        pattern = "%" + wanted.replace("_", r"\_") + "%"
        return f"run IN (SELECT owner FROM content WHERE has_words(words, ${parameter}))", {parameter: pattern}

    @cached_property
    def status(self) -> Status:
        return read_shared_state(self.server).status

    @property
    def runs_behind(self) -> int:
        return self._whole._sizes["behind"]

    def rows(self, sql: str, parameters: Parameters = None) -> list[tuple[Any, ...]]:
        return self.server.rows(self.translate(sql, parameters))

    def dicts(self, sql: str, parameters: Parameters = None) -> list[dict[str, Any]]:
        return list(self.server.client.query(self.translate(sql, parameters)).named_results())

    def structs(
        self, view: str, condition: str, parameters: Parameters = None, *, fields: Collection[str] = ()
    ) -> Iterator[Any]:
        table = ALL_VIEWS[view][0]
        if table in _OFTEN_EMPTY and self._remembers_sizes and not self.most_rows(view):
            return iter(())
        whole = (_MARKS if self._is_marked else "as_json") if table == "runs" else as_json(table)
        selected = "as_json" if table == "runs" else column_list(table)
        rest = self.translate(f"SELECT {selected} FROM {view} WHERE {condition}", parameters).partition(" FROM ")[2]
        return map(row_decoder(table).decode, self.server.lines(f"SELECT {whole} FROM {rest}"))

    def caught_up(self, run_id: str | None = None, *, most_spans: int | None = None) -> Snapshot:
        # Where it is not worth any wait, the workers are left to it.
        if self.reopen is None or most_spans is not None or not self.runs_behind:
            return self
        return self.reopen(None if run_id is None else [run_id])

    def most_rows(self, view: str) -> int:
        if stored_table(view) in _OFTEN_EMPTY and self._remembers_sizes:
            return self._whole._sizes[stored_table(view)]
        count = "sum(`calls.span_id`.size0)" if VIEWS.get(view, ("",))[0] == "calls" else "count()"
        return int(self.server.rows(f"SELECT {count} FROM {self.server.table(stored_table(view))}")[0][0])

    def choose_runs(self, view: str, choice: str, parameters: Parameters = None) -> tuple[list[str], Self]:
        slots = dict(self.rows(f"SELECT run, file FROM {view} WHERE {choice}", parameters))
        return list(slots), self.of_runs(slots, (slot for each in slots.values() for slot in each))

    def holding_runs(self, run_ids: Collection[str]) -> Self:
        return self.at(self.locate(run_ids))

    def with_prefix(self, prefix: str) -> tuple[list[RunRow], Snapshot]:
        places = self._places(f"startsWith(run, {constant(prefix)})", f"ORDER BY run LIMIT {_CANDIDATES}")
        tables = self.at(places)
        rows = list(tables.structs("traces", f"spans > 0 AND {one_of('run', places)} ORDER BY run LIMIT 2"))
        # A run that has just arrived has no summary to say that it is behind.
        if places and not rows and (current := self.caught_up(next(iter(places)))) is not self:
            current.reopen = None
            return current.with_prefix(prefix)
        return rows, tables

    def latest_runs(self, limit: int, offset: int = 0) -> tuple[list[str], Self, int | None]:
        counts, found, likely = runs_by_slot(self.server), 0, self
        for slot in sorted(counts, reverse=True):
            if (found := found + counts[slot]) >= offset + limit:
                likely = self.narrowed(keys={"runs": f"slot >= {slot}"})
                break
        return *likely.choose_runs("runs", latest_first(limit, offset)), sum(counts.values())

    def started_between(self, view: str, since_ns: int, until_ns: int) -> str:
        slots = [since_ns // SLOT_NS, until_ns // SLOT_NS]
        if view == "calls":
            slots += (slot for slot, first, last in self._whole._call_times if first < until_ns and last >= since_ns)
        period = super().started_between(view, since_ns, until_ns)
        return f"{period} AND slot_of_run BETWEEN {min(slots)} AND {max(slots)}"

    def parts(self, condition: str = "true") -> list[Self]:
        is_chosen = self.translate(f"SELECT file FROM traces WHERE {condition}").partition(" FROM ")[2]
        chosen = self.server.rows(
            f"SELECT file[1] AS slot, count(), groupUniqArrayArray(file) FROM {is_chosen} GROUP BY slot ORDER BY slot"
        )
        parts, own, slots, size = [], [], set(), 0
        for number, (slot, count, of_spans) in enumerate(chosen, 1):
            own.append(slot)
            slots.update(of_spans)
            if (size := size + count) >= _RUNS_IN_A_PART or number == len(chosen):
                step = math.ceil(HASHES / max(1, size // _RUNS_IN_A_PART))
                for hashes in (f"run_hash BETWEEN {first} AND {first + step - 1}" for first in range(0, HASHES, step)):
                    keys = {
                        "runs": f"slot IN {listed(own)} AND {hashes}",
                        "spans": f"slot IN {listed(slots)} AND {hashes}",
                    }
                    parts.append(self.narrowed(keys=keys))
                own, slots, size = [], set(), 0
        return parts

    def totals_by_part(
        self, view: str, totals: str, source: str, known: Container[Hashable]
    ) -> dict[Hashable, list[tuple[Any, ...]]]:
        if (table := stored_table(view)) not in self._hour_keys:
            self._hour_keys[table] = hour_keys(self.server, table, self._home_id)
        keys, (stored_hour, hour) = self._hour_keys[table], HOURS[table]
        found: dict[Hashable, list[tuple[Any, ...]]] = {key: [] for key in keys.values()}
        if unread := [number for number, key in keys.items() if key not in known]:
            tables = self.narrowed(
                keys={table: f"{stored_hour} IN {listed(unread)}"},
                conditions={table: f"reporter = {constant(self._home_id)}"},
            ).as_stored()
            counted = tables.translate(f"SELECT its_hour, {totals} FROM {source} GROUP BY ALL", also=["file"])
            for number, *row in self.server.rows(counted.replace("`its_hour`", hour)):
                found[keys[number]].append(tuple(row))
        return found

    def period_of(self, part: Hashable) -> Hashable:
        return cast(tuple[int, int], part)[0]

    def own_losses(self) -> tuple[int, int]:
        report = read_shared_state(self.server).homes.get(self._home_id, HomeReport())
        return report.lost, report.damaged

    def backlog(self, *, own: bool = False) -> Backlog:
        return read_backlog(self.server, self._home_id if own else None)

    def audit_trail(self) -> tuple[Chain, Self]:
        chain = audit_trail.read_chain(self.server)
        return chain, self.narrowed(keys={"audit": f"number > {chain.pruned} AND number <= {chain.length}"})

    def user_rows(self, sql: str, limit: int) -> list[tuple[Any, ...]]:
        def source_of(name: str) -> str:
            if name not in VIEWS:
                raise Untranslatable(f"the table {name}")
            return f"(SELECT {column_list(VIEWS[name][0])} FROM {self.view(name)})"

        query = f"SELECT * FROM ({translate(sql, None, source_of, widen=True)}) LIMIT {limit}"
        try:
            self.server.client.raw_query(f"DESCRIBE ({query})")
        except OperationalError:
            raise
        except DatabaseError:
            raise Untranslatable("its mix of types or names") from None
        return self.server.rows(query)

    def fetch(self, view: str, path: str, condition: str = "true") -> str:
        """Save a view's rows as a Parquet file. Returns the query by which DuckDB reads them with our types."""
        from spanbook.storage.parquet.tables import escape_glob

        table = VIEWS[view][0]
        query = f"SELECT {column_list(table)} FROM {self.view(view)} WHERE {condition}"
        with self.server.client.raw_stream(query, fmt="Parquet") as rows, open(path, "wb") as file:
            file.writelines(rows)
        typed = ", ".join(f'"{each.name}"::{each.sql_type} AS "{each.name}"' for each in columns(table))
        return f"SELECT {typed} FROM read_parquet({literal(escape_glob(path))}, hive_partitioning = false)"

    def translate(self, sql: str, parameters: Parameters = None, *, also: Iterable[str] = ()) -> str:
        """Translate a query whose result has no `*`, so that it needs only the columns that it names."""
        needed = {*re.findall(r"[a-z_][a-z_\d]*", sql), *also}
        return translate(sql, parameters, lambda name: self.view(name, needed))

    def view(self, name: str, needed: Collection[str] | None = None) -> str:
        table = stored_table(name)
        return view_source(
            self.server,
            name,
            keys=self._keys.get(table, ""),
            condition=self._conditions.get(table, "true"),
            marks_behind=table == "runs" and self._is_marked,
            needed=needed,
        )

    def locate(self, run_ids: Collection[str]) -> dict[str, Place]:
        """Find where those of these runs are that have any spans or a summary."""
        return self._places(f"run IN {listed(run_ids)}") if run_ids else {}

    def at(self, places: dict[str, Place]) -> Self:
        return self.of_runs(places, (slot for place in places.values() for slot in place.slots))

    def of_runs(self, run_ids: Collection[str], slots: Iterable[int]) -> Self:
        """Narrow the tables to runs whose rows are in these slots, and to any others with the same hashes."""
        keys = f"slot IN {listed(set(slots))} AND run_hash IN {listed(set(map(run_hash, run_ids)))}"
        if len(run_ids) == 1:
            # Then only its shard is asked.
            keys += f" AND run = {constant(next(iter(run_ids)))}"
        return self.narrowed(keys={"runs": keys, "spans": keys})

    def narrowed(self, *, keys: dict[str, str] | None = None, conditions: dict[str, str] | None = None) -> Self:
        narrowed = copy.copy(self)
        narrowed._keys, narrowed._conditions = self._keys | (keys or {}), self._conditions | (conditions or {})
        return narrowed

    def as_stored(self) -> Self:
        """Return the same tables, with no marks on the runs that are behind."""
        unmarked = copy.copy(self)
        unmarked._marks_behind = False
        return unmarked

    def stored_rows(self, table: str, fields: str, condition: str = "true") -> str:
        """Write a query, in ClickHouse's SQL, of a table's latest rows with the columns that no view has."""
        keys = self._keys.get(table, "")
        return f"""SELECT {fields} FROM {self.server.table(table)} FINAL {keys and f"PREWHERE {keys}"}
            WHERE {self._conditions.get(table, "true")} AND {condition}"""

    @property
    def _is_marked(self) -> bool:
        return bool(self.runs_behind) if self._marks_behind is None else self._marks_behind

    @cached_property
    def _sizes(self) -> dict[str, int]:
        """Count in one query the runs that are behind, and the rows of the tables that are often empty."""
        sources = {name: self.server.table(name) for name in _OFTEN_EMPTY} | {"behind": f"({behind_runs(self.server)})"}
        counts = (f"SELECT '{name}', count() FROM {source}" for name, source in sources.items())
        return dict(self.server.rows(" UNION ALL ".join(counts)))

    @cached_property
    def _call_times(self) -> list[tuple[int, int, int]]:
        """List each slot of runs with the starts of its first and last call, which may be days from the slot."""
        times = "min(arrayMin(`calls.start_ns`)), max(arrayMax(`calls.start_ns`))"
        runs = self.server.table("runs")
        return self.server.rows(f"SELECT slot, {times} FROM {runs} WHERE notEmpty(`calls.start_ns`) GROUP BY slot")

    def _places(self, condition: str, rest: str = "") -> dict[str, Place]:
        query = f"""SELECT run, groupUniqArray(slot), sum(spans) FROM {self.server.table("run_slots")}
            WHERE {condition} GROUP BY run {rest}"""
        return {run_id: Place(slots, spans) for run_id, slots, spans in self.server.rows(query)}
