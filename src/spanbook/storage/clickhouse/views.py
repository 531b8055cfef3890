"""The SQL that gives each row of a view once."""

from collections.abc import Collection

from spanbook.storage.clickhouse.changes import behind_runs
from spanbook.storage.clickhouse.servers import Server
from spanbook.storage.clickhouse.tables import column_types
from spanbook.storage.schema import column_list, without_withdrawn
from spanbook.storage.snapshot import VIEWS

# Those that are defined in the database, for any SQL client.
PUBLIC_VIEWS = ("runs", "calls", "spans", "logs", "scores")
# The tables whose rows are kept in those of another.
_KEPT_IN = {"calls": "runs", "outlines": "runs"}
_ALWAYS_NEEDED = ("run", "counted", "gaps", "behind", "complete")
# Columns of a stored run that a view has only for a query that names them.
_ON_REQUEST = {"as_json": "as_json", "slot_of_run": "slot"}


def stored_table(view: str) -> str:
    table = VIEWS.get(view, (view,))[0]
    return _KEPT_IN.get(table, table)


def public_view(server: Server, name: str) -> str:
    return f"SELECT {column_list(VIEWS[name][0])} FROM {view_source(server, name, marks_behind=True)}"


def view_source(
    server: Server,
    name: str,
    *,
    keys: str = "",
    condition: str = "true",
    marks_behind: bool = False,
    needed: Collection[str] | None = None,
) -> str:
    """Write a view as a subquery.

    `keys` is a condition on the stored table's sort key, and `condition` one on its latest rows. With `marks_behind`,
    the rows of a run that is behind get one more gap, which makes every total of them a lower bound. A view of runs
    or calls has only the `needed` columns: each takes time to plan, and ClickHouse reads every array that is joined.
    """
    table, belongs = VIEWS.get(name, (name, "true"))
    fields = {column: f"`{column}`" for column in column_types(table)}
    joined = ""
    if stored_table(name) == "runs":
        fields["file"] = "slots"
        if needed is not None:
            fields = {column: sql for column, sql in fields.items() if column in needed or column in _ALWAYS_NEEDED}
            fields |= {column: sql for column, sql in _ON_REQUEST.items() if column in needed}
    if table == "calls":
        arrays = {column: f"`calls.{column}`" for column in fields if column not in ("run", "file", *_ON_REQUEST)}
        fields, joined = fields | arrays, f"ARRAY JOIN {', '.join(arrays.values())}"
        belongs = arrays.get(belongs, belongs)
    elif table == "outlines":
        belongs = "marks != ''"
    # A condition is sent to another shard by its columns' names. There a call's `name` would be taken for its run's.
    prefix = "call_" if table == "calls" else ""
    names = {column: column if column == "run" else prefix + column for column in fields}
    selected = ", ".join(f"{sql} AS `{names[column]}`" for column, sql in fields.items())
    rows = f"""SELECT {selected} FROM {server.table(stored_table(name))} FINAL {joined}
        {keys and f"PREWHERE {keys}"} WHERE {belongs} AND {condition}"""
    if prefix:
        rows = f"SELECT {', '.join(f'`{inner}` AS `{column}`' for column, inner in names.items())} FROM ({rows})"
    if marks_behind and table in ("runs", "calls"):
        is_behind = f"(run GLOBAL IN ({behind_runs(server)}))"
        flags = f", toBool({is_behind}) AS behind, toBool(complete AND NOT {is_behind}) AS complete"
        rows = f"SELECT * REPLACE (toInt64(gaps + {is_behind}) AS gaps{flags if table == 'runs' else ''}) FROM ({rows})"
    return f"({without_withdrawn(rows) if name == 'scores' else rows})"
