"""A long-lived store does not keep one DuckDB connection, whose memory would grow with every query."""

import weakref

from support.spans import healthy_run

from spanbook.settings import load_settings
from spanbook.storage.store import Store


def test_a_connection_outlasts_its_readers_and_is_then_let_go(monkeypatch):
    monkeypatch.setattr("spanbook.storage.parquet.engine._USES_OF_A_CONNECTION", 2)
    (store := Store(load_settings())).add(healthy_run())
    with store.read() as early:
        for _ in range(2):
            with store.read():
                pass
        assert early.rows("SELECT count(*) FROM runs") == [(1,)]
        connection = weakref.ref(early.connection)
    del early
    assert connection() is None
