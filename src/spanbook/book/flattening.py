"""An answer's rows as a table. The columns come from the types, so they are there even if no row has a value."""

from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from msgspec import Struct, structs

from spanbook.book.table import Table


def table_of(answer: Struct, field: str, grouped_by: list[str]) -> Table:
    rows = getattr(answer, field)
    [listed] = [each.type for each in structs.fields(answer) if each.name == field]
    row_type = type(rows[0]) if rows else get_args(_options(listed)[0])[0]
    names, kinds, cells = zip(*_columns("", row_type, rows, grouped_by), strict=True)
    # A table of the newest 50 must not pass for all of them.
    total = getattr(answer, "total", None)
    notes = [f"{total:,} match; a larger `limit` gives more."] if isinstance(total, int) and total > len(rows) else []
    return Table(names, list(zip(*cells, strict=True)), kinds, notes + getattr(answer, "notes", []))


def _columns(
    name: str, annotation: Any, values: list[Any], grouped_by: list[str]
) -> Iterator[tuple[str, Any, list[Any]]]:
    """The name, declared type and cells of each column."""
    options = _options(annotation)
    kind = options[0] if len(options) == 1 else Any
    if isinstance(kind, type) and issubclass(kind, Struct):
        for field in structs.fields(kind):
            inner = [None if value is None else getattr(value, field.name) for value in values]
            yield from _columns(f"{name}.{field.name}".lstrip("."), field.type, inner, grouped_by)
    elif name.rpartition(".")[2] == "by":
        for key in values[0] if values else grouped_by:
            yield f"{name}.{key}", str, [value[key] for value in values]
    else:
        yield name, str if get_origin(kind) is Literal else kind, values


def _options(annotation: Any) -> list[Any]:
    options = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    return [option for option in options if option is not NoneType]
