"""Look for planted text in every file of a store, compressed ones included."""

import duckdb

API_KEY = "sk-proj-PLANTED0123456789abcdefghijklmnop"
EMAIL = "planted.person@example.org"
PROMPT = "the planted prompt about my divorce"


def stored_text(home):
    """Everything that can be read out of the files under a folder."""
    parts, database = [], duckdb.connect()
    for path in sorted(home.rglob("*")):
        if path.is_file():
            parts += [path.name, path.read_bytes().decode(errors="replace")]
        if path.suffix == ".parquet":
            parts.append(repr(database.read_parquet(str(path)).fetchall()))
    return "\n".join(parts)


def leaks(home, planted=(API_KEY, EMAIL, PROMPT)):
    text = stored_text(home)
    return [each for each in planted if each in text]
