"""Look for planted text in every file of a store, compressed ones included."""

import sqlite3
from contextlib import closing

import duckdb

API_KEY = "sk-proj-PLANTED0123456789abcdefghijklmnop"
EMAIL = "planted.person@example.org"
PROMPT = "the planted prompt about my divorce"


def stored_text(home, pattern="*"):
    """Everything that can be read out of the files under a folder."""
    parts, database = [], duckdb.connect()
    for path in sorted(home.rglob(pattern)):
        if path.is_file():
            parts += [path.name, path.read_bytes().decode(errors="replace")]
        if path.suffix == ".parquet":
            parts.append(repr(database.read_parquet(str(path)).fetchall()))
        if path.suffix == ".sqlite" and path.name != "control.sqlite":
            parts.append(indexed_words(path))
    return "\n".join(parts)


def indexed_words(path):
    """An index keeps each word as its difference from the one before, so its bytes do not show them."""
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as index:
        index.execute("CREATE VIRTUAL TABLE temp.terms USING fts5vocab(main, words, instance)")
        return " ".join(term for (term,) in index.execute("SELECT term FROM terms ORDER BY doc, offset"))


def leaks(home, planted=(API_KEY, EMAIL, PROMPT), pattern="*"):
    text = stored_text(home, pattern)
    return [each for each in planted if each in text]


def leaks_outside_content(home, planted):
    """In the tables that `sql` can read."""
    tables = {path.name.partition(".")[2] for path in home.glob("segments/*") if ".content." not in path.name}
    assert tables
    return [each for table in sorted(tables) for each in leaks(home / "segments", planted, f"*.{table}")]
