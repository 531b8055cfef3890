"""Rows for a notebook. pandas, Polars and PyArrow are the user's own, and are loaded only when asked for."""

import html
from collections.abc import Iterator, Sequence
from datetime import datetime
from importlib import import_module
from typing import Any

import msgspec

from spanbook.errors import SpanbookError
from spanbook.features.shared import formatting
from spanbook.model.printable import printable
from spanbook.model.wording import counted, listed, shortened

_SHOWN_ROWS = 20
_NAMED_COLUMNS = 24
_CELL_CHARACTERS = 60
_LINE_CHARACTERS = 120
_PLAIN_TYPES = (bool, int, float, str, datetime, list[str])


class Table:
    """Rows and columns. What is unknown is None, and stays missing in a data frame. Iterating gives dicts."""

    def __init__(
        self,
        columns: Sequence[str],
        rows: Sequence[Sequence[Any]],
        types: Sequence[Any] = (),
        notes: Sequence[str] = (),
    ) -> None:
        self.columns = _distinct(columns)
        self.rows = rows
        # What the rows leave out.
        self.notes = list(notes)
        self._types = dict(zip(self.columns, types, strict=False))

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(self.columns, row, strict=True)) for row in self.rows)

    def __getitem__(self, column: str) -> list[Any]:
        if column not in self.columns:
            raise KeyError(f"no column {column!r}; there are {', '.join(self.columns)}")
        position = self.columns.index(column)
        return [row[position] for row in self.rows]

    def to_pandas(self) -> Any:
        """Make a data frame. Its types are nullable, since a float cannot hold a time in nanoseconds."""
        pandas = _library("pandas")
        types = {bool: "boolean", int: "Int64", float: "Float64", str: "string", datetime: "datetime64[us, UTC]"}
        return pandas.DataFrame(
            {name: pandas.Series(cells, dtype=types.get(kind, object)) for name, kind, cells in self._typed_columns()}
        )

    def to_polars(self) -> Any:
        polars = _library("polars")
        types: dict[Any, Any] = {datetime: polars.Datetime("us", "UTC"), list[str]: polars.List(polars.String)}
        return polars.DataFrame(
            [polars.Series(name, cells, types.get(kind, kind)) for name, kind, cells in self._typed_columns()]
        )

    def to_arrow(self) -> Any:
        arrow = _library("pyarrow")
        types: dict[Any, Any] = {bool: arrow.bool_(), int: arrow.int64(), float: arrow.float64(), str: arrow.string()}
        types |= {datetime: arrow.timestamp("us", "UTC"), list[str]: arrow.list_(arrow.string())}
        return arrow.table({name: arrow.array(cells, types[kind]) for name, kind, cells in self._typed_columns()})

    def __repr__(self) -> str:
        from rich.cells import cell_len, set_cell_size

        lines, shown = [""] * len(grid := self._grid()), 0
        for cells in zip(*grid, strict=True):
            width = max(map(cell_len, cells))
            if cell_len(lines[0]) + width > _LINE_CHARACTERS:
                break
            lines = [f"{line}{set_cell_size(cell, width)}  " for line, cell in zip(lines, cells, strict=True)]
            shown += 1
        hidden = [f"Also: {listed(grid[0][shown:], _NAMED_COLUMNS)}"] if shown < len(self.columns) else []
        return "\n".join([*map(str.rstrip, lines), *hidden, self._caption()])

    def _repr_html_(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        heading, *body = self._grid()
        table = f"<thead>{row('th', heading)}</thead><tbody>{''.join(row('td', cells) for cells in body)}</tbody>"
        # The classes keep a notebook from setting the text between two dollar signs as a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x: auto; white-space: nowrap">'
            f'<table class="dataframe">{table}</table><p>{html.escape(self._caption())}</p></div>'
        )

    def _grid(self) -> list[list[str]]:
        return [[_shown(cell) for cell in row] for row in (self.columns, *self.rows[:_SHOWN_ROWS])]

    def _caption(self) -> str:
        part = f"The first {_SHOWN_ROWS} of " if len(self) > _SHOWN_ROWS else ""
        size = f"{part}{counted(len(self), 'row')}, {counted(len(self.columns), 'column')}."
        return printable(" ".join([size, *self.notes]))

    def _typed_columns(self) -> Iterator[tuple[str, Any, list[Any]]]:
        """Yield each column's name, type and cells. One that is not of one plain type becomes JSON text."""
        for name in self.columns:
            cells = self[name]
            kind = declared if (declared := self._types.get(name)) in _PLAIN_TYPES else _type_of(cells)
            if kind is int and any(cell is not None and not -(2**63) <= cell < 2**63 for cell in cells):
                kind = float
            if kind is float or kind is None:
                convert = float if kind is float else _as_json
                cells = [None if cell is None else convert(cell) for cell in cells]
            yield name, kind or str, cells


def _type_of(cells: list[Any]) -> Any:
    found = set(map(type, cells)) - {type(None)}
    if found == {list} and all(isinstance(each, str) for cell in cells for each in cell or ()):
        return list[str]
    if found in ({int, float}, set()):
        return float
    return found.pop() if len(found) == 1 and found.issubset(_PLAIN_TYPES) else None


def _as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _shown(cell: object) -> str:
    if isinstance(cell, datetime):
        return cell.isoformat(" ", "seconds")
    if isinstance(cell, float):
        return f"{cell:.6g}" if abs(cell) < 1 else str(round(cell, 4))
    return "-" if cell is None else printable(shortened(formatting.value(cell), _CELL_CHARACTERS))


def _distinct(names: Sequence[str]) -> list[str]:
    """Rename columns that share a name, since a dict or a data frame would lose one."""
    distinct: list[str] = []
    for name in names:
        while name in distinct:
            name += "_"
        distinct.append(name)
    return distinct


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError:
        raise SpanbookError(f"{name} is not installed; run `pip install {name}`") from None
