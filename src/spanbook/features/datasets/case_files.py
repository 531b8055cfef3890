"""Read and write a data set's cases as JSON Lines or CSV."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any

import msgspec

from spanbook.errors import SpanbookError
from spanbook.features.shared.spreadsheets import escape_formulas, unescape_formulas
from spanbook.model.cases import CASE_BYTES, Case, read_case
from spanbook.model.printable import printable_json, printable_lines
from spanbook.model.values import as_structure, decode_json

FORMATS = ("jsonl", "csv")
_COLUMNS = Case.__struct_fields__
_DELIMITERS = ",;\t"
# The end of the name of a column whose every cell is JSON.
_AS_JSON = ".json"
# How far down a sheet its header may be, under a title.
_HEADER_LINES = 10


def format_of(path: str) -> str:
    return "csv" if path.lower().endswith((".csv", ".tsv")) else "jsonl"


def read_case_file(path: str) -> Iterator[Case]:
    """Yield a file's cases. A mistake raises an error that names its line."""
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            yield from checked_cases(_csv_rows(file) if format_of(path) == "csv" else _json_rows(file))
    except UnicodeDecodeError:
        raise SpanbookError(f"{path} is not UTF-8 text; save it as JSON Lines or as CSV, in UTF-8") from None
    except OSError as error:
        raise SpanbookError(f"cannot read {path}: {error.strerror}") from None
    except SpanbookError as error:
        raise SpanbookError(f"{path}: {error}") from None


def listed_cases(cases: Iterable[object]) -> Iterator[Case]:
    return checked_cases((f"case {number}", each) for number, each in enumerate(cases, 1))


def checked_cases(rows: Iterable[tuple[str, object]]) -> Iterator[Case]:
    """Check each case, which comes with its place, and that no two have one id."""
    seen: set[str] = set()
    for place, row in rows:
        try:
            case = read_case(row)
        except SpanbookError as error:
            raise SpanbookError(f"{place}: {error}") from None
        if case.id in seen:
            raise SpanbookError(f"{place}: an earlier case has the id {case.id!r}, or no id and the same input")
        seen.add(case.id)
        yield case
    if not seen:
        raise SpanbookError("there are no cases")


def write_jsonl(cases: Iterable[Case], file: IO[bytes]) -> None:
    file.writelines(printable_json(msgspec.json.encode(case)) + b"\n" for case in cases)


def write_csv(cases: Iterable[Case], json_columns: set[str], file: IO[bytes]) -> None:
    """Write cases so that they read back the same. `json_columns` are those that `columns_for_json` chose."""
    # Without its mark, Excel takes UTF-8 for another encoding.
    text = io.TextIOWrapper(file, "utf-8-sig", newline="")
    rows = csv.writer(text)
    rows.writerow(name + _AS_JSON if name in json_columns else name for name in _COLUMNS)
    for case in cases:
        cells = (_as_json(value) if name in json_columns else _as_cell(value) for name, value in _fields(case))
        rows.writerow(map(escape_formulas, cells))
    text.detach()


def columns_for_json(cases: Iterable[Case]) -> set[str]:
    """Name the columns that have a value which a plain cell cannot hold, such as a number or an empty text."""
    return {name for case in cases for name, value in _fields(case) if not _fits_plain_cell(value)}


def _fields(case: Case) -> Iterable[tuple[str, Any]]:
    return zip(_COLUMNS, (case.id, case.input, case.expected, case.metadata or None), strict=True)


def _fits_plain_cell(value: Any) -> bool:
    cell = _as_cell(value)
    return bool(_from_cell(cell) == value and printable_lines(cell) == cell)


def _as_json(value: Any) -> str:
    return printable_json(msgspec.json.encode(value)).decode()


def _as_cell(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else _as_json(value)


def _from_cell(cell: str) -> Any:
    text = cell.replace("\r\n", "\n").strip()
    return as_structure(text) if text else None


def _json_rows(file: IO[str]) -> Iterator[tuple[str, object]]:
    lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
    for number, line in lines:
        if line.lstrip().startswith("[") or line.strip() == "{":
            yield from _json_document("\n" * (number - 1) + line + file.read())
            return
        try:
            yield f"line {number}", decode_json(line)
        except ValueError:
            raise SpanbookError(
                f"line {number} is not JSON; each line is a case, unless the name ends in .csv"
            ) from None


def _json_document(text: str) -> Iterator[tuple[str, object]]:
    """Read a list of cases, or cases that an editor has spread over several lines each."""
    values, position, decoder = list[object](), 0, json.JSONDecoder()
    while start := re.compile(r"\S").search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise SpanbookError(f"line {error.lineno} is not JSON: {error.msg}") from None
        except (ValueError, RecursionError):
            raise SpanbookError("it is nested too deeply, or has a number of thousands of digits") from None
        values += value if isinstance(value, list) else [value]
    return ((f"case {number}", each) for number, each in enumerate(values, 1))


def _csv_rows(file: IO[str]) -> Iterator[tuple[str, object]]:
    csv.field_size_limit(max(CASE_BYTES, csv.field_size_limit()))
    skipped, header, delimiter = _find_header(file)
    rows = csv.reader(chain([header], file), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        names = [name.strip() for name in next(rows)]
        if len(set(named := [name for name in names if name])) < len(named):
            raise SpanbookError(f"two columns have the same name: {', '.join(named)}")
        for cells in rows:
            if any(map(str.strip, cells)):
                yield (place := f"line {skipped + rows.line_num}"), _csv_row(names, cells, place)
    except csv.Error as error:
        raise SpanbookError(f"line {skipped + rows.line_num} has a stray or unclosed quote ({error})") from None


def _find_header(file: IO[str]) -> tuple[int, str, str]:
    """Find the line that has a column `input`. Returns how many lines precede it, the line, and its delimiter."""
    for number, line in zip(range(_HEADER_LINES), file, strict=False):
        delimiter = max(_DELIMITERS, key=line.count)
        if "input" in (name.strip().strip('"').lower().removesuffix(_AS_JSON) for name in line.split(delimiter)):
            return number, line, delimiter
    raise SpanbookError("no column is named `input`; the header should read id,input,expected")


def _csv_row(names: list[str], cells: list[str], place: str) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for column, cell in enumerate(map(unescape_formulas, cells)):
        if not cell.strip():
            continue
        if column >= len(names) or not (name := names[column]):
            raise SpanbookError(f"{place} has a cell under no heading; put quotes around a text that has a comma")
        if name.lower().endswith(_AS_JSON):
            try:
                row[name[: -len(_AS_JSON)]] = decode_json(cell)
            except ValueError:
                raise SpanbookError(f"{place}: the column {name} takes JSON, so text needs double quotes") from None
        else:
            row[name] = cell if name.lower() == "id" else _from_cell(cell)
    return row
