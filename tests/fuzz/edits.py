"""A fuzzer's bytes as edits to a sound document. Taken as the document itself, they would only try the JSON library."""

import ast
import csv
import io
import json
from functools import cache
from pathlib import Path

import spanbook
from spanbook.model.values import as_structure

# Deep enough to try a parser that recurses, and no more than the harness's own writers can follow.
_DEPTH = 200
ODD = [
    None, True, False, 0, 1, -1, 0.5, 2**31, 10**11 - 1, 2**63 - 1, 2**63, -(2**63), 10**30, 1e300, float("nan"),
    float("inf"), "", " ", "0", "-1", "1e999", "nan", "9" * 5000, "\u00b2", "\x00", "\ud800", "{", "[" * 2000, "null",
    "1970-01-01T00:00:00Z", "9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00+23:59", [], [None], [[]], [{}], ["a"], {},
    {"a": None}, json.loads("[" * _DEPTH + "]" * _DEPTH), json.loads('{"content":' * _DEPTH + "0" + "}" * _DEPTH),
]  # fmt: skip
# Repeated, these reach limits of depth and length, and show a pattern that takes quadratic time.
_LONG_RUNS = [b"[", b'{"a":', b"9", b" ", b"a", b"\\\\", b"(", b"a.", b"<think>"]
_MARKS = [*"\"'“”*%_\\$?:=<>!-.,;()[]{}@/\n\0¶İßǆﬁ\u0301\u200d\U0001f600", "\\u00e9", "\\n", "<=", " OR ", "9" * 30]


class Choices:
    """Once the bytes run out, every choice is the first."""

    def __init__(self, data, may_store=True):
        # A store is so much slower than a parser that a fuzzer which could choose one would do little else.
        self.may_store = may_store
        # Whether private text may now stand where a name or an id is expected, and so rightly be kept.
        self.has_moved_text = False
        self._bytes = iter(data)

    def below(self, limit):
        number = next(self._bytes, 0)
        if limit > 256:
            number |= next(self._bytes, 0) << 8
        return number % limit

    def one_in(self, number):
        return self.below(number) == number - 1

    def of(self, options):
        return options[self.below(len(options))]

    def raw(self, most):
        return bytes(self.below(256) for _ in range(self.below(most)))


@cache
def words_in(*patterns):
    """Every name and value that the source files which match might look for."""
    paths = [path for pattern in patterns for path in Path(spanbook.__file__).parent.glob(pattern)]
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))]
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    fields = {node.target.id for node in nodes if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name)}
    return sorted(each for each in texts | fields if len(each) < 50 and " " not in each)


def edited(document, choices, words, most=6):
    """A copy with a few changes. It keeps its own type."""
    for _ in range(1 + choices.below(most)):
        document = _edit_inside(document, choices, words)
    return document


def damaged(data, choices):
    """Now and then, the bytes are cut short, overwritten or padded as well."""
    return overwritten(data, choices) if data and choices.one_in(6) else data


def overwritten(data, choices):
    at, choices.has_moved_text = choices.below(len(data)), True
    if choices.one_in(3):
        return data[:at] + choices.of(_LONG_RUNS) * 20_000 + data[at:]
    return data[:at] + choices.raw(6) + (b"" if choices.one_in(3) else data[at + choices.below(4) :])


def json_lines(values):
    return "".join(json.dumps(value, separators=(",", ":")) + "\n" for value in values).encode()


def csv_bytes(rows):
    """Rows of cells. What an edit has put in place of a row is one cell."""
    cells = (row if isinstance(row, list) else [row] for row in rows)
    csv.writer(text := io.StringIO()).writerows(cells)
    return text.getvalue().encode(errors="replace")


def toml_text(document):
    """TOML has no null, so a key with one is left out."""
    tables = {key: value for key, value in document.items() if value and _is_list_of_tables(value)}
    lines = _toml_pairs({key: value for key, value in document.items() if key not in tables})
    for name, entries in tables.items():
        lines += [line for entry in entries for line in (f"[[{json.dumps(name)}]]", *_toml_pairs(entry))]
    return "\n".join(lines) + "\n"


def typed(choices, words):
    """A short text of these words, marks and any characters."""
    parts = []
    for _ in range(1 + choices.below(8)):
        kind = choices.below(4)
        parts.append(chr(choices.below(0xD800)) if kind == 3 else choices.of(_MARKS if kind == 2 else words))
    return choices.of((" ", "")).join(parts)


def _is_list_of_tables(value):
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


def _toml_pairs(table):
    return [f"{json.dumps(key)} = {_toml(value)}" for key, value in table.items() if value is not None]


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(_toml_pairs(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(_toml(each) for each in value if each is not None) + "]"
    return repr(value) if isinstance(value, float) else json.dumps(value)


def _edit(value, choices, words):
    structure = as_structure(value)
    if isinstance(structure, str) and choices.one_in(4):
        at = choices.below(len(value) + 1)
        return value[:at] + typed(choices, words) + value[at + choices.below(4) :]
    if not isinstance(structure, dict | list) or choices.one_in(8):
        return _new(choices, words)
    changed = _edit_inside(structure, choices, words)
    return changed if structure is value else json.dumps(changed)


def _edit_inside(container, choices, words):
    copy, how = container.copy(), choices.below(16)
    is_list = isinstance(copy, list)
    places = range(len(copy)) if is_list else list(copy)
    if copy and how < 13:
        place = choices.of(places)
        copy[place] = _edit(copy[place], choices, words)
    elif copy and how == 13:
        del copy[choices.of(places)]
    else:
        added = copy[choices.of(places)] if copy and how == 14 else _new(choices, words)
        if is_list:
            copy.insert(choices.below(len(copy) + 1), added)
        else:
            copy[choices.of(words)] = added
            choices.has_moved_text |= how == 14
    return copy


def _new(choices, words):
    kind = choices.below(8)
    if kind == 7:
        return {choices.of(words): _new(choices, words)}
    return choices.of(words) if kind == 6 else choices.raw(8).decode(errors="replace") if kind == 5 else choices.of(ODD)
