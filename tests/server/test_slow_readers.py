"""Slow readers leave room for the rest. Here they are held still at a gate, so that nothing is timed."""

import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from support.server import Server, eventually, new_trace
from support.spans import healthy_run, root, tool

from spanbook.files import locked
from spanbook.interfaces.http import limits
from spanbook.settings import load_settings
from spanbook.storage.store import Store

GIANT, SMALL = "a1" * 16, "b2" * 16
# Each thread that comes to the gate leaves a file, and waits for the file `open`.
GATED = """
    import os, sys, time
    from spanbook.features.shared import large_runs
    from spanbook.features.stats.operations import Stats
    from spanbook.features.trace.show import Inspection
    from spanbook.interfaces.cli.main import main
    from spanbook.interfaces.http import reader
    from spanbook.storage.parquet.transaction import ParquetTransaction

    def gate(kind, name, applies=lambda *_: True):
        def gated(*arguments, real=getattr(kind, name), **named):
            if applies(*arguments):
                open(f"waiting-{os.urandom(4).hex()}", "w").close()
                while not os.path.exists("open"):
                    time.sleep(0.02)
            return real(*arguments, **named)
        setattr(kind, name, gated)

    large_runs.LARGE_RUN_SPANS = 50
    reader._CATCH_UP_SECONDS = 600
    gate(Inspection, "__init__", lambda self, found, *_: found.row.spans >= 50)
    gate(Stats, "answer")
    gate(ParquetTransaction, "catch_up")
    sys.exit(main())
"""


@pytest.fixture
def server(home):
    spans = [tool(f"t{number}", 1, 2, trace=GIANT) for number in range(60)]
    Store(load_settings()).add([root(trace=GIANT), *spans, *healthy_run(SMALL)])
    with Server(home, program=("-c", textwrap.dedent(GATED))) as running:
        yield running
    assert running.errors() == ""


@contextmanager
def held(server, paths, at_gate):
    """Ask for the paths at once, and keep them from being answered until the block ends."""
    folder = server.home.parent
    with ThreadPoolExecutor(len(paths)) as visitors:
        answers = visitors.map(server.read, paths)
        try:
            eventually(lambda: len(list(folder.glob("waiting-*"))) >= at_gate)
            yield
            assert len(list(folder.glob("waiting-*"))) == at_gate
        finally:
            (folder / "open").touch()
        assert {answer.status for answer in answers} == {200}


@pytest.mark.slow
def test_views_of_a_giant_run_hold_up_neither_lists_nor_other_runs(server):
    with held(server, [f"/runs/{GIANT}", f"/api/show?run={GIANT}"] * 10, limits.LARGE_RUN_READS):
        assert len(server.api("runs?limit=1")["runs"]) == 1
        assert server.read(f"/runs/{SMALL}").status == server.read(f"/api/show?run={SMALL}").status == 200
        score = f'{{"run": "{GIANT}", "name": "stars", "value": 1}}'
        headers = {"authorization": f"Bearer {server.token}", "content_type": "application/json"}
        assert server.request("POST", "/api/score", score, **headers).status == 200


@pytest.mark.slow
def test_many_of_one_slow_question_do_not_hold_up_another(server):
    with held(server, ["/api/stats"] * 20, limits.READS_OF_ONE_QUESTION):
        assert server.api("runs")["total"] == 2


def ingest_held_up(server):
    """A view analyses a growing run, and so has the store's lock until the block ends."""
    growing = new_trace()
    for first, last in ((0, 6000), (6000, 6001)):
        server.send([tool(f"t{number}", 1, 2, trace=growing) for number in range(first, last)])
        assert server.read("/api/runs").status == 200
    return held(server, [f"/api/digest?run={growing}"], 1)


@pytest.mark.slow
def test_a_view_that_analyses_a_growing_run_does_not_make_a_list_wait_for_ingest(server):
    with ingest_held_up(server):
        server.send(healthy_run(new_trace()))
        assert server.read("/api/runs").headers["Spanbook-Behind"] == "true"
    assert server.api("runs")["total"] == 4


@pytest.mark.slow
def test_a_link_to_an_acknowledged_run_waits_until_it_is_stored(server):
    with ThreadPoolExecutor() as visitor:
        with ingest_held_up(server):
            server.send(healthy_run(run := new_trace()))
            page = visitor.submit(server.read, f"/runs/{run}")
            # Each of these takes as long as a read waits before it goes on without ingest.
            for _ in range(2):
                assert server.read("/api/runs").headers["Spanbook-Behind"] == "true"
        assert page.result().status == 200
    assert server.read(f"/runs/{new_trace()}").status == 404


@pytest.mark.slow
def test_a_collector_that_stays_behind_says_so_instead_of_denying_a_run(home):
    impatient = textwrap.dedent(GATED).replace("_CATCH_UP_SECONDS = 600", "_CATCH_UP_SECONDS = 0.1")
    with Server(home, program=("-c", impatient)) as server:
        with locked(str(home / "write.lock")):
            server.send(healthy_run(SMALL))
            for path in (f"/runs/{SMALL}", f"/api/runs/{SMALL}", "/transcript?session=chat"):
                answer = server.read(path)
                assert answer.status == 503 and b"the collector is behind" in answer.body
        eventually(lambda: server.read(f"/runs/{SMALL}").status == 200)
