"""One writer at a time, and readers that see all of a transaction or none of it."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from msgspec import structs
from support.cli import python_command
from support.fleet import KEY, contents, count_runs, open_store
from support.server import eventually
from support.spans import T0, TRACE, chat, healthy_run, hex_id, root, tool

import spanbook
from spanbook.errors import Unavailable
from spanbook.model.records import Log, make_score

OTHER = "cd" * 16
AWKWARD = 'it\'s \\ "q" \n\t\0 é \U0001f600 {x:Int8} %s $a -- /*'


@pytest.fixture
def short_lease(monkeypatch):
    monkeypatch.setattr("spanbook.storage.clickhouse.lease.LEASE_SECONDS", 0.05)


def test_homes_that_ingest_at_once_give_the_rows_of_one_embedded_ingest(url, tmp_path):
    traces = [hex_id(str(number), 16) for number in range(8)]
    records = [each for trace in traces for each in healthy_run(trace)]
    records += [chat("wire", 1, 399, None, trace=OTHER, response=f"resp_1{traces[0]}", output=13, nearness=1)]
    records += [
        root(name=AWKWARD, **{"a.b": [AWKWARD, 1.0, 2**70, {"": None}]}),
        chat("dear", 0, 1, input=2**53, model="?"),
    ]
    records += [make_score(TRACE, "quality", 0.1, T0), Log(T0, "INFO", AWKWARD, body="fp"), Log(T0, "INFO", "", body=7)]
    stream = Random(1).sample(records * 2, 2 * len(records))

    def ingest(number):
        store = open_store(tmp_path / str(number), url)
        for batch in range(number, 12, 3):
            store.add([structs.replace(record) for record in stream[batch::12]])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(ingest, range(3)))
    embedded = open_store(tmp_path / "embedded")
    embedded.add(records)
    assert contents(open_store(tmp_path / "reader", url)) == contents(embedded)


def test_a_silent_folder_loses_its_turn_and_cannot_commit(one_server, tmp_path, monkeypatch, short_lease):
    monkeypatch.setattr("spanbook.storage.clickhouse.lease.Lease._announce", lambda *_: None)
    paused, other = open_store(tmp_path / "a", one_server), open_store(tmp_path / "b", one_server)
    with paused.writing() as transaction:
        transaction.apply(healthy_run())
        assert count_runs(other) == 0
        other.add([*healthy_run(), *healthy_run(OTHER)])
        with pytest.raises(Unavailable, match="took over"):
            paused.commit(transaction)
    assert count_runs(paused) == 2


def test_a_slow_folder_keeps_its_turn(one_server, tmp_path, monkeypatch):
    monkeypatch.setattr("spanbook.storage.clickhouse.lease.LEASE_SECONDS", 3)
    monkeypatch.setattr("spanbook.storage.clickhouse.lease.BEAT_SECONDS", 0.3)
    slow, other = open_store(tmp_path / "a", one_server), open_store(tmp_path / "b", one_server)
    with ThreadPoolExecutor(1) as pool, slow.writing() as transaction:
        waiting = pool.submit(other.add, healthy_run(OTHER))
        time.sleep(4.5)
        transaction.apply(healthy_run())
        slow.commit(transaction)
    waiting.result()
    assert count_runs(slow) == 2


DYING = """
    import os, sys
    from spanbook.settings import Settings
    from spanbook.storage.clickhouse.servers import Server
    from spanbook.storage.store import Store

    left, run = [{statements}], Server.run

    def dying(self, statement, data=None):
        written = run(self, statement, data)
        left[0] -= ".presence" not in statement
        if not left[0]:
            os._exit(9)
        return written

    Server.run = dying
    Store(Settings(home="{home}", store="{url}", key="{key}")).refresh()
"""


def test_an_ingest_that_dies_after_any_statement_is_unseen_or_whole(url, home, tmp_path, monkeypatch):
    monkeypatch.setenv("SPANBOOK_KEY", KEY)
    reader = open_store(tmp_path / "reader", url)
    reader.add(healthy_run())
    spanbook.init("live", record=True)
    with spanbook.run("new"), spanbook.tool("t") as call:
        call.result("text")
    spanbook.shutdown()
    before, seen = contents(reader), []
    for statements in range(1, 99):
        program = python_command(DYING.format(statements=statements, home=home, url=url, key=KEY))
        code = subprocess.run(program, timeout=120).returncode
        assert code in (0, 9)
        seen.append(contents(reader))
        if code == 0:
            break
    assert len(seen) > 8
    assert [len(seen[-1][view]) for view in ("runs", "spans")] == [2, 7]
    assert all(each in (before, seen[-1]) for each in seen)


def test_a_program_on_another_machine_is_running_until_its_own_home_sees_it_die(one_server, tmp_path, cli):
    spanbook.init("live")
    with spanbook.run("going") as run:
        assert cli.json("digest")["stop_reason"] == "running"
        cli("score", run.id, "quality", "1", "--home", tmp_path / "far")
        assert cli.json("digest", "--home", tmp_path / "far")["stop_reason"] == "running"
        spanbook.shutdown()
        cli("runs")
        assert cli.json("digest", "--home", tmp_path / "far")["stop_reason"] == "crashed"


def test_a_long_reader_keeps_its_segments(one_server, clickhouse, tmp_path, monkeypatch):
    monkeypatch.setattr("spanbook.storage.clickhouse.engine._SWEEP_SECONDS", 0)
    writer, reader = open_store(tmp_path / "a", one_server), open_store(tmp_path / "b", one_server)
    writer.add(healthy_run())
    with reader.read() as snapshot:
        eventually(reader.engine.cluster.lease.earliest_read)
        for label in "abc":
            writer.add([tool(label, 0, 1)])
        assert snapshot.rows("SELECT count(*) FROM spans") == [(5,)]
    writer.remove_replaced_files()
    assert clickhouse.server.query(f"SELECT count() FROM {clickhouse.name}.stored_spans") == [(8,)]


def test_a_reader_whose_segments_are_gone_gets_an_error(one_server, tmp_path, monkeypatch):
    monkeypatch.setattr("spanbook.storage.clickhouse.lease.Lease._announce", lambda *_: None)
    writer, reader = open_store(tmp_path / "a", one_server), open_store(tmp_path / "b", one_server)
    writer.add(healthy_run())
    with reader.read() as snapshot:
        writer.add([tool("late", 0, 1)])
        writer.remove_replaced_files()
        with pytest.raises(Unavailable, match="changed"):
            snapshot.rows("SELECT count(*) FROM spans")
        with pytest.raises(Unavailable, match="changed"):
            list(snapshot.structs("spans", "true"))


def test_an_ingest_looks_only_in_the_segments_that_hold_its_runs(url, home):
    store = open_store(home, url)
    traces = [hex_id(str(number), 16) for number in range(8)]
    for trace in traces:
        store.add(healthy_run(trace))
    with store.read() as snapshot:
        assert [each.rows["runs"] for each in snapshot.manifest.segments] == [6, 1, 1]
        assert snapshot.holding([TRACE]).manifest.segments == []
        assert snapshot.holding([traces[2], TRACE]).manifest.segments == snapshot.manifest.segments[:1]
        assert snapshot.holding([traces[7]]).manifest.segments == snapshot.manifest.segments[2:]


@pytest.mark.parametrize("is_held", [False, True])
def test_commits_outlive_a_loss_of_power_that_undoes_their_renames(
    one_server, clickhouse, tmp_path, short_lease, is_held
):
    writer, other = open_store(tmp_path / "a", one_server), open_store(tmp_path / "b", one_server)
    writer.add(healthy_run())
    head = writer.engine.cluster.lease.head
    synced = head()
    writer.add(healthy_run(OTHER))
    with writer.writing() as transaction:
        synced = head() if is_held else synced
        transaction.apply([tool("late", 0, 1)])
        writer.commit(transaction)
    before = contents(writer)
    clickhouse.server.query(f"RENAME TABLE {clickhouse.name}.{head()} TO {clickhouse.name}.{synced}")
    assert contents(other) == before
    other.add(healthy_run("ef" * 16))
    other.remove_replaced_files()
    assert len(contents(open_store(tmp_path / "c", one_server))["spans"]) == 16
