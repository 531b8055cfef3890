"""What Spanbook wraps stays what it was, to the program and to `inspect`."""

import asyncio
import functools
import inspect
import pickle
import types

import pytest
from support.cli import run_python

import spanbook


@spanbook.tool
@functools.lru_cache
def look_up(key: int, default: str = "none") -> int:
    """Look a key up."""
    return key


def test_a_cached_function_keeps_its_cache_signature_and_name(captured):
    look_up.cache_clear()
    assert [look_up(1), look_up(1), look_up.cache_info().hits] == [1, 1, 1]
    assert (look_up.__name__, look_up.__doc__) == ("look_up", "Look a key up.")
    assert list(inspect.signature(look_up).parameters) == ["key", "default"]
    assert [span.name for span in captured.spans()] == ["execute_tool look_up"] * 2


def test_a_cached_function_is_pickled_by_name(monkeypatch):
    import __main__

    monkeypatch.setattr(look_up, "__module__", "__main__")
    monkeypatch.setattr(__main__, "look_up", look_up, raising=False)
    assert pickle.loads(pickle.dumps(look_up)) is look_up


@pytest.mark.parametrize("decorator", [spanbook.span("size"), spanbook.tool, spanbook.agent])
@pytest.mark.parametrize("kind", [property, functools.cached_property, functools.cache])
def test_a_property_or_cached_method_stays_one(kind, decorator, captured):
    class Shop:
        @decorator
        @kind
        def size(self):
            return 2

    assert (Shop().size() if kind is functools.cache else Shop().size) == 2
    assert len(captured.spans()) == 1


def test_a_callable_object_keeps_its_state_methods_and_class(captured):
    class Counter:
        calls = 0

        async def __call__(self, by):
            self.calls += by

    original = Counter()
    counter = spanbook.tool("count")(original)
    counter.calls = 10
    asyncio.run(counter(2))
    assert (counter.calls, original.calls, isinstance(counter, Counter)) == (12, 12, True)
    assert inspect.iscoroutinefunction(counter.__call__)
    assert len(captured.spans()) == 1


def test_a_class_can_still_be_checked_against_and_derived_from(captured):
    @spanbook.agent("planner")
    class Planner:
        @classmethod
        def default(cls):
            return cls()

    class Careful(Planner):
        pass

    assert all(isinstance(each, Planner) for each in (Planner(), Planner.default(), Careful()))
    assert issubclass(Careful, Planner)


def test_a_generator_based_coroutine_can_still_be_awaited(captured):
    @spanbook.tool
    @types.coroutine
    def pause():
        yield
        return 3

    async def main():
        return await pause()

    assert asyncio.run(main()) == 3


def test_a_wrapper_beneath_ours_sees_the_name_of_a_pools_function():
    finished = run_python("""
        from concurrent.futures import ThreadPoolExecutor
        import spanbook
        ThreadPoolExecutor.submit = lambda pool, function: print(function.__name__)
        spanbook.init("pool")
        ThreadPoolExecutor().submit(sorted)
    """)
    assert finished.stdout == "sorted\n"
