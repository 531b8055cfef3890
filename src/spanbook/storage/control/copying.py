"""Copy a control database, between SQLite and PostgreSQL in either direction."""

from spanbook.settings import Settings
from spanbook.storage.control.database import change_control, read_control
from spanbook.storage.control.migrations import MIGRATIONS
from spanbook.storage.control.sqlite import in_memory


def copy_control(source: Settings, target: Settings) -> int:
    """Copy the tables as they are at one moment, and count the rows. One that has rows in the target is left alone."""
    tables = _columns_by_table()
    with read_control(source) as control:
        found = {table: control.rows(f"SELECT {', '.join(columns)} FROM {table}") for table, columns in tables.items()}
    if not any(found.values()):
        return 0
    with change_control(target) as control:
        wanted = {table: rows for table, rows in found.items() if not control.rows(f"SELECT 1 FROM {table} LIMIT 1")}
        for table, rows in wanted.items():
            values = ", ".join("?" for _ in tables[table])
            control.execute_many(f"INSERT INTO {table} ({', '.join(tables[table])}) VALUES ({values})", rows)
    return sum(map(len, wanted.values()))


def _columns_by_table() -> dict[str, list[str]]:
    with in_memory() as control:
        for statements in MIGRATIONS:
            for statement in statements:
                control.execute(statement)
        # A lease belongs to a process that uses the source.
        tables = control.rows("SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'leases' ORDER BY rowid")
        columns = "SELECT name FROM pragma_table_info(?)"
        return {table: [name for (name,) in control.rows(columns, table)] for (table,) in tables}
