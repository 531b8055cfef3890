"""Print a query's rows."""

from spanbook.features.shared import formatting
from spanbook.features.shared.terminal import Screen
from spanbook.features.sql.sql import SqlResult


def show_sql(screen: Screen, result: SqlResult) -> None:
    numeric = [
        name
        for position, name in enumerate(result.columns)
        if all(isinstance(row[position], int | float | None) for row in result.rows)
    ]
    screen.table(result.columns, [[formatting.value(cell) for cell in row] for row in result.rows], numeric)
