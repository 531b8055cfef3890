"""Encode a table's rows for ClickHouse, and decode them."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import msgspec

from spanbook.storage.clickhouse.layout import column_types, defaults
from spanbook.storage.schema import columns

_encoder = msgspec.json.Encoder()


def json_lines(table: str, rows: Sequence[Any]) -> bytes:
    if table == "logs":
        # Read as JSON text, a bare string would lose its quotes.
        rows = [
            row if row.body is None else msgspec.structs.replace(row, body=_encoder.encode(row.body).decode())
            for row in rows
        ]
    return _encoder.encode_lines(rows)


@cache
def from_json(table: str) -> tuple[str, str]:
    """The values of a table's columns, and the structure that they are read from. A struct leaves out its defaults."""
    fields, structure = [], []
    for column in columns(table):
        value, kind = f"`{column.name}`", column_types(table)[column.name]
        if column.name.endswith("_nanos"):
            # Absurd counts can cost more than 64 bits hold. That is then unknown, rather than wrapped around.
            value, kind = f"accurateCastOrNull({value}, 'Int64')", "Nullable(Int256)"
        if column.default is not None and not kind.startswith("Array"):
            value = f"coalesce({value}, {defaults(table)[column.name]})"
            kind = kind if kind.startswith("Nullable") else f"Nullable({kind})"
        fields.append(value)
        structure.append(f"`{column.name}` {kind}")
    return ", ".join(fields), ", ".join(structure)


def from_parquet(table: str, lacking: Collection[str]) -> tuple[str, str]:
    """As `from_json`, for a file that may lack some columns."""
    types = column_types(table)
    fields = (defaults(table)[name] if name in lacking else f"`{name}`" for name in types)
    return ", ".join(fields), ", ".join(f"`{name}` {kind}" for name, kind in types.items() if name not in lacking)


@cache
def as_json(table: str) -> str:
    """A row as the JSON of its struct. A column that holds JSON already goes in as it is."""
    parts: list[str] = []
    for column in columns(table):
        value = f"`{column.name}`" if column.sql_type == "JSON" else f"toJSONString(`{column.name}`)"
        parts.append(f"""'{"," if parts else "{"}"{column.name}":', ifNull({value}, 'null')""")
    return f"concat({', '.join(parts)}, '}}')"
