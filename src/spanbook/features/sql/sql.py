"""Answer a user's own SQL."""

from typing import Any

from msgspec import Struct

from spanbook.storage.snapshot import Snapshot
from spanbook.storage.user_sql import run_user_sql


class SqlResult(Struct):
    columns: list[str]
    rows: list[list[Any]]


def run_sql(snapshot: Snapshot, query: str) -> SqlResult:
    return SqlResult(*run_user_sql(snapshot, query))
