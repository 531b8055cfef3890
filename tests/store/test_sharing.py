"""Several processes ingest at once, and the store ends up as if one had."""

import multiprocessing
import os
import time
from contextlib import closing

import pytest
from msgspec import structs
from support.spans import LONG_AFTER, TRACE, chat, root, tool

from spanbook.errors import SpanbookError
from spanbook.journal.format import VERSION, Header, Loss, entry_lines, header_line
from spanbook.model.records import make_score
from spanbook.settings import Settings
from spanbook.storage import journal_shares
from spanbook.storage.parquet.manifest import read_manifest
from spanbook.storage.store import Store
from spanbook.worker_pool import WorkerPool

TRACES = [f"{number * 0x9E3779B97F4A7C15:032x}" for number in range(1, 61)]


@pytest.fixture(scope="module")
def pool():
    with closing(WorkerPool(2)) as pool:
        pool.size = 2
        yield pool


def collector(home):
    return Store(Settings(home=str(home)), role="collector")


def with_backlog(home):
    """Runs that are spread over a journal and share calls in threes, with a verdict, a crash, a loss and damage."""
    calls = [chat("call", 0, 400, trace=trace, response=f"msg_01a2b3c4d5e6f{n // 3}") for n, trace in enumerate(TRACES)]
    entries = [*calls, *(root(trace=trace) for trace in TRACES), root(0, None), tool("t", 0, None)]
    entries += [make_score(TRACES[0], "verdict", "fail", LONG_AFTER), Loss(3)]
    lines = entry_lines(structs.replace(each, origin="") if hasattr(each, "origin") else each for each in entries)
    (home / "journal").mkdir(parents=True)
    (home / "journal/dead.00000001.jsonl").write_bytes(header_line(Header(VERSION, {}, "", "sdk")) + b"junk\n" + lines)
    return collector(home)


def contents(store):
    with store.read() as snapshot:
        tables = {view: sorted(map(repr, snapshot.structs(view, "true"))) for view in ("traces", "claims", "spans")}
        return tables, snapshot.status.lost, snapshot.status.damaged, os.listdir(f"{store.home}/journal")


@pytest.fixture
def expected(tmp_path, monkeypatch):
    monkeypatch.setattr(journal_shares, "_SHARE_BYTES", 3000)
    (alone := with_backlog(tmp_path / "alone")).refresh()
    assert contents(alone)[1:] == (3, 1, [])
    return contents(alone)


@pytest.mark.slow
def test_a_backlog_that_is_shared_out_gives_the_same_store(tmp_path, pool, expected):
    began = time.monotonic()
    (store := with_backlog(tmp_path / "shared")).refresh(pool=pool)
    assert pool.used_at > began
    assert contents(store) == expected


@pytest.mark.slow
def test_a_command_may_ingest_the_same_backlog_meanwhile(tmp_path, pool, expected, monkeypatch):
    store, add_shares = with_backlog(tmp_path / "shared"), journal_shares._add_shares

    def after_a_command(*arguments):
        Store(store.settings).refresh()
        return add_shares(*arguments)

    monkeypatch.setattr(journal_shares, "_add_shares", after_a_command)
    store.refresh(pool=pool)
    assert contents(store) == expected


@pytest.mark.slow
def test_the_death_of_a_process_loses_nothing(tmp_path, pool, expected):
    store = with_backlog(tmp_path / "shared")
    list(pool.map(time.sleep, [0.1, 0.1]))
    [other] = multiprocessing.active_children()
    other.kill()
    with pytest.raises(SpanbookError, match="died"):
        store.refresh(pool=pool)
    store.refresh(pool=pool)
    assert contents(store) == expected


def test_a_drafts_segment_is_used_as_it_is(tmp_path):
    store, spans = collector(tmp_path), [root(), chat("call", 0, 400)]
    with store.engine.drafting(spans, None) as draft, store.writing() as transaction:
        transaction.add(spans, draft)
        transaction.commit()
    assert read_manifest(store.home).segments == [draft.written[0]]
    assert not list(tmp_path.glob("*.draft*"))


def test_no_file_keeps_a_forgotten_run_that_was_drafted(home, cli):
    collector(home).add([root()])
    cli("forget", TRACE)
    collector(home).add([root(), root(trace=TRACES[0])], is_one_of_many=True)
    assert [(each.rows["runs"], each.dead) for each in read_manifest(str(home)).segments if "runs" in each.rows] == [
        (1, [])
    ]


def test_the_draft_of_a_killed_process_is_deleted(tmp_path):
    (tmp_path / "00.draft/segments").mkdir(parents=True)
    (tmp_path / "00.draft.lock").touch()
    collector(tmp_path).add([root()])
    assert not list(tmp_path.glob("*.draft*"))
