import asyncio
import contextlib
import contextvars
import inspect
import multiprocessing.pool
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.cli import run_python

import spanbook


def parents(captured):
    """Each span's name, with its parent's."""
    spans = captured.spans()
    assert all(span.end_ns is not None for span in spans)
    names = {span.span_id: span.name for span in spans}
    return {span.name: names.get(span.parent_id) for span in spans}


def work(name):
    with spanbook.span(name):
        return name


def test_asyncio_tasks_keep_their_own_parents(captured):
    async def branch(name):
        async with spanbook.span(name):
            await asyncio.sleep(0)
            await asyncio.to_thread(work, f"{name} thread")
            await asyncio.get_running_loop().run_in_executor(None, work, f"{name} executor")

    async def main():
        with spanbook.span("top"):
            await asyncio.gather(branch("a"), branch("b"))

    asyncio.run(main())
    children = {f"{name} {way}": name for name in "ab" for way in ("thread", "executor")}
    assert parents(captured) == {"top": None, "a": "top", "b": "top", **children}


def test_a_thread_continues_the_span_that_started_it_and_no_other_context(captured):
    theirs = contextvars.ContextVar("theirs", default="unset")
    seen = []
    with spanbook.span("top"):
        theirs.set("set")
        thread = threading.Thread(target=lambda: seen.append((work("inside"), theirs.get())))
        thread.start()
        thread.join()
    assert parents(captured)["inside"] == "top"
    assert seen == [("inside", "unset")]


@pytest.mark.parametrize("make_pool", [ThreadPoolExecutor, multiprocessing.pool.ThreadPool])
def test_runs_that_share_a_pool_keep_their_own_tools(captured, make_pool):
    with make_pool(1) as pool:
        for run in "ab":
            with spanbook.run(run):
                assert list(pool.map(work, [f"{run}1", f"{run}2"])) == [f"{run}1", f"{run}2"]
        list(pool.map(work, ["outside"]))
    found = parents(captured)
    assert [found[name] for name in ("a1", "a2", "b1", "b2")] == ["invoke_agent a"] * 2 + ["invoke_agent b"] * 2
    assert found["outside"] is None


def test_work_that_outlives_its_run_starts_a_linked_trace(captured):
    go = threading.Event()
    late = spanbook.tool("notify")(lambda: None)
    with spanbook.run("r") as run:
        thread = threading.Thread(target=lambda: go.wait() and late())
        thread.start()
    go.set()
    thread.join()
    job = captured.spans()[-1]
    assert (job.parent_id, job.links[0].trace_id) == (None, run.id)
    assert captured.digest(job.trace_id).findings == []


def test_a_traced_generator_passes_values_both_ways_and_contains_only_its_own_work(captured):
    @spanbook.span("generator")
    def echo():
        try:
            received = yield work("inside")
            yield received
        except KeyError:
            yield "caught"
        return "returned"

    assert inspect.isgeneratorfunction(echo)
    with spanbook.span("top"):
        generator = echo()
        assert next(generator) == "inside"
        work("consumer")
        assert generator.send("sent") == "sent"
        assert generator.throw(KeyError()) == "caught"
        with pytest.raises(StopIteration, match="returned"):
            next(generator)
    assert parents(captured) == {"top": None, "generator": "top", "inside": "generator", "consumer": "top"}


def decorated_generators():
    @spanbook.span("inner")
    async def inner():
        for number in range(3):
            yield work(f"item {number}")

    @spanbook.span("outer")
    async def outer():
        async with contextlib.aclosing(inner()) as items:
            async for item in items:
                yield item

    return outer()


def generators_with_blocks():
    async def inner():
        with spanbook.span("inner"):
            for number in range(3):
                yield work(f"item {number}")

    async def outer():
        async with spanbook.span("outer"), contextlib.aclosing(inner()) as items:
            async for item in items:
                yield item

    return outer()


@pytest.mark.parametrize("make_stream", [decorated_generators, generators_with_blocks])
def test_nested_async_generators_keep_the_tree_when_closed_from_another_task(captured, make_stream):
    async def main():
        with spanbook.span("top"):
            stream = make_stream()
            await anext(stream)
            with spanbook.span("consumer"):
                await anext(stream)
            await asyncio.create_task(stream.aclose())
            work("after")

    asyncio.run(main())
    assert parents(captured) == {
        "top": None,
        "outer": "top",
        "inner": "outer",
        "item 0": "inner",
        "consumer": "top",
        "item 1": "inner",
        "after": "top",
    }
    assert {span.status for span in captured.spans()} == {"ok"}


def test_an_abandoned_async_generator_is_closed_once_at_shutdown(captured, caplog):
    closed = []

    @spanbook.span("stream")
    async def stream():
        try:
            yield 1
        finally:
            await asyncio.sleep(0)
            closed.append(True)

    async def main():
        main.kept = stream()
        await anext(main.kept)

    asyncio.run(main())
    assert (closed, caplog.records, parents(captured)) == ([True], [], {"stream": None})


def test_interleaved_generators_each_keep_their_own_run(captured):
    def agent(name):
        with spanbook.run(name):
            yield
            work(f"{name} work")

    first, second = agent("a"), agent("b")
    next(first), next(second)
    list(first), list(second)
    found = parents(captured)
    assert (found["a work"], found["b work"]) == ("invoke_agent a", "invoke_agent b")


def test_a_context_manager_built_on_a_generator_contains_its_block(captured):
    @contextlib.contextmanager
    def phase():
        with spanbook.span("phase"):
            yield

    with phase():
        work("inside")
    assert parents(captured)["inside"] == "phase"


def test_forked_children_write_their_own_spans_once(cli):
    run_python("""
        import multiprocessing, random, spanbook
        spanbook.init("forking", ids=random.Random(1).randbytes)
        child = spanbook.tool("child")(lambda: None)
        with spanbook.run("parent"):
            children = [multiprocessing.get_context("fork").Process(target=child) for _ in range(2)]
            [each.start() for each in children]
            [each.join() for each in children]
    """)
    digest = cli.json("digest")
    assert (digest["spans"], digest["tool_calls"], digest["stop_reason"], digest["findings"]) == (3, 2, "done", [])


def test_a_process_pool_serves_each_run_under_its_own_trace(cli):
    run_python("""
        import concurrent.futures, multiprocessing, spanbook
        spanbook.init("pooled")
        @spanbook.tool
        def square(number):
            return number * number
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            for name in "ab":
                with spanbook.run(name):
                    assert list(pool.map(square, [2, 3])) == [4, 9]
    """)
    assert [(run["name"], run["tool_calls"]) for run in cli.json("runs")["runs"]] == [("b", 2), ("a", 2)]
    assert cli.json("check")["ok"]
