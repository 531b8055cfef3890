"""The control database behaves alike in SQLite and in PostgreSQL."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.server import free_port

from spanbook.errors import SpanbookError, Unavailable
from spanbook.settings import load_settings
from spanbook.storage.control import database
from spanbook.storage.control.database import change_control, read_control

NOTES = ("CREATE TABLE notes (text TEXT NOT NULL, count BIGINT NOT NULL)",)


@pytest.fixture(autouse=True)
def notes(monkeypatch):
    monkeypatch.setattr(database, "MIGRATIONS", (NOTES,))


def add(text):
    with change_control(load_settings()) as control:
        control.execute_many("INSERT INTO notes VALUES (?, ?)", [(text, 0)])


def read(columns="text, count"):
    with read_control(load_settings()) as control:
        return control.rows(f"SELECT {columns} FROM notes WHERE text LIKE '%'")


def test_reading_makes_nothing(each_control, home):
    assert read() == []
    assert not home.exists()


def test_a_change_is_whole_or_absent(each_control):
    add("100% kept?")
    with pytest.raises(KeyboardInterrupt), change_control(load_settings()) as control:
        assert control.execute("DELETE FROM notes") == 1
        raise KeyboardInterrupt
    assert read() == [("100% kept?", 0)]


def test_changes_take_turns(each_control):
    def count_one(_):
        with change_control(load_settings()) as control:
            [(seen,)] = control.rows("SELECT count(*) FROM notes")
            control.execute("INSERT INTO notes VALUES ('', ?)", seen)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_one, range(20)))
    assert sorted(read("count")) == [(each,) for each in range(20)]


def test_an_older_database_is_migrated_and_a_newer_one_refused(each_control, monkeypatch):
    add("old")
    monkeypatch.setattr(database, "MIGRATIONS", (NOTES, ("ALTER TABLE notes ADD COLUMN author TEXT",)))
    assert read("text, author") == [("old", None)]
    monkeypatch.setattr(database, "MIGRATIONS", (NOTES,))
    with pytest.raises(SpanbookError, match="version 2, from a newer Spanbook"):
        read()


def test_the_file_is_private_and_keeps_nothing_that_was_deleted(home):
    add("a private remark " * 1000)
    with change_control(load_settings()) as control:
        control.execute("DELETE FROM notes")
    assert os.listdir(home) == ["control.sqlite"]
    assert b"private remark" not in (home / "control.sqlite").read_bytes()
    assert stat.S_IMODE((home / "control.sqlite").stat().st_mode) == 0o600


def test_a_damaged_file_is_named(home):
    add("kept")
    (home / "control.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(SpanbookError, match=r"control\.sqlite is damaged"):
        read()


@pytest.mark.parametrize(
    ("url", "error"),
    [
        ("postgresql://user:hunter2@127.0.0.1:{port}/none", Unavailable),
        ("postgresql://user:hunter2%zz@127.0.0.1:{port}/none", SpanbookError),
        ("mysql://user:hunter2@127.0.0.1:{port}/none", SpanbookError),
    ],
)
def test_no_error_repeats_the_password(monkeypatch, url, error):
    monkeypatch.setenv("SPANBOOK_CONTROL", url.format(port=free_port()))
    with pytest.raises(error) as raised:
        read()
    assert "hunter2" not in str(raised.value)
