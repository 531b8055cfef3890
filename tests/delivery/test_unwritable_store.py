"""Delivery needs no store: what a full or read-only one cannot take waits in memory."""

import pytest
from support.cli import run_python

import spanbook
from spanbook.sdk.export import overflow


@pytest.fixture
def no_store(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("SPANBOOK_HOME", str(tmp_path / "file" / "store"))


def test_a_run_arrives_whole_and_unmarked(receiver, no_store, tmp_path, cli, capfd):
    spanbook.init("s")
    with spanbook.run("r"), spanbook.llm("gpt-4.1-mini") as call:
        call.usage(input=1_000_000, output=0)
        spanbook.log("noted")
    assert spanbook.flush()
    [warning] = capfd.readouterr().err.splitlines()
    assert "records go only to the endpoint" in warning
    assert (len(receiver.spans()), len(receiver.logs()), spanbook.dropped()) == (2, 1, 0)
    cli("import", receiver.save(tmp_path / "sent"), "--home", tmp_path / "other")
    digest = cli.json("digest", "--home", tmp_path / "other")
    assert digest["stop_reason"] == "done"
    assert "dropped" not in " ".join(digest["notes"])


def test_memory_is_bounded_and_what_is_lost_is_said(stopped, no_store, monkeypatch, capfd):
    monkeypatch.setattr(overflow, "MAX_BYTES", 10_000)
    spanbook.init("s")
    for _ in range(100):
        spanbook.span("work").start().end()
    assert 100 < spanbook.dropped() < 200
    spanbook.shutdown()
    assert "records are lost" in capfd.readouterr().err


def test_records_wait_for_an_endpoint_that_is_down(stopped, no_store):
    spanbook.init("s")
    spanbook.span("work").start().end()
    assert not spanbook.flush(0.1)
    stopped.start()
    assert spanbook.flush()
    assert stopped.names() == ["work"]


@pytest.mark.parametrize("recovers", [True, False])
@pytest.mark.parametrize("room", [0, 1500])
def test_a_disk_that_fills_delivers_each_span_once(room, recovers, receiver, cli):
    run_python(f"""
        import resource, spanbook
        spanbook.init("full")
        unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        with spanbook.run("r"):
            resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, unlimited[1]))
            for number in range(20):
                spanbook.span(f"span {{number}}").start().end()
            if {recovers}:
                resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
    """)
    spanbook.init("next")
    assert spanbook.flush()
    assert receiver.names() == sorted(["invoke_agent r", *(f"span {number}" for number in range(20))])
    assert not any(span.status.code == 2 for span in receiver.spans())
    digest = cli.json("digest")
    assert "dropped" in " ".join(digest["notes"]) if recovers else digest["stop_reason"] == "crashed"


@pytest.mark.parametrize("pool", ["multiprocessing.Pool(2)", "concurrent.futures.ProcessPoolExecutor(2)"])
def test_a_pools_workers_deliver_before_they_end(pool, receiver, no_store):
    run_python(f"""
        import concurrent.futures, multiprocessing, spanbook
        spanbook.init("pool")
        @spanbook.span("task")
        def task(number):
            return number
        multiprocessing.set_start_method("fork")
        with spanbook.run("r"), {pool} as pool:
            list(pool.map(task, range(4)))
    """)
    assert receiver.names() == ["invoke_agent r", *["task"] * 4]
