"""The questions as methods."""

import inspect
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, tzinfo
from types import MethodType
from typing import Any, Generic, ParamSpec, TypeVar, cast

import msgspec

from spanbook.book.flattening import table_of
from spanbook.book.table import Table
from spanbook.errors import SpanbookError
from spanbook.features.digest import operations as one_run
from spanbook.features.releases import operations as releases
from spanbook.features.runs import operations as many_runs
from spanbook.features.shared.operation import Change, Question, Request
from spanbook.features.shared.parameters import field_names
from spanbook.features.shared.schemas import parameters_schema
from spanbook.features.shared.time_zones import zone_name
from spanbook.model.values import storable
from spanbook.settings import Settings
from spanbook.storage.store import Store

P = ParamSpec("P")
R = TypeVar("R")


class _Method(Generic[P, R]):
    """Takes a question's parameters and gives its answer, with the types of both."""

    def __init__(self, question: Callable[P, Request[R]]) -> None:
        kind = cast(type[Request[R]], question)
        # The annotations would drown `help`, and the docstring says what they do.
        parameters = [each.replace(annotation=each.empty) for each in inspect.signature(kind).parameters.values()]
        signature = inspect.Signature(parameters)

        def method(owner: "Book | Tables", /, *arguments: Any, **named: Any) -> Any:
            given = signature.bind(*arguments, **named).arguments
            return owner._answer(kind.parse(msgspec.to_builtins(given, enc_hook=_as_plain)))

        described = parameters_schema(kind)["properties"].items()
        lines = [f"{name}: {schema['description']}" for name, schema in described if "description" in schema]
        method.__name__ = method.__qualname__ = kind.command
        method.__doc__ = "\n".join([kind.description(), "", *lines])
        own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
        vars(method)["__signature__"] = inspect.Signature([own, *parameters])
        self._method: Callable[..., R] = method

    def __get__(self, owner: "Book | Tables | None", _: type) -> Callable[P, R]:
        return self._method if owner is None else MethodType(self._method, owner)


def _as_plain(value: Any) -> Any:
    """For what a notebook has at hand and msgspec does not know, such as the times and numbers of pandas and NumPy."""
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, tzinfo):
        return zone_name(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike):
        raise SpanbookError("no method reads a file; give the text of a task file, and `spanbook import` any other")
    raise SpanbookError(f"a parameter cannot be of the type {type(value).__name__}; give text or a number")


def _tabled(kind: Callable[P, Question[Any]]) -> _Method[P, Table]:
    return _Method(kind)


class Book:
    """A store. Each method gives the answer of the command of the same name, as of the moment it is called.

    Threads may share it, and it needs no closing.
    """

    runs = _Method(many_runs.Runs)
    sessions = _Method(many_runs.Sessions)
    logs = _Method(many_runs.Logs)
    stats = _Method(many_runs.Stats)
    usage = _Method(many_runs.Usage)
    overview = _Method(many_runs.Overview)
    digest = _Method(one_run.Digest)
    show = _Method(one_run.Show)
    waterfall = _Method(one_run.Waterfall)
    span = _Method(one_run.Span)
    check = _Method(one_run.Check)
    replay = _Method(one_run.Replay)
    diff = _Method(one_run.Diff)
    score = _Method(one_run.Score)
    compare = _Method(releases.Compare)
    diagnose = _Method(releases.Diagnose)
    gate = _Method(releases.Gate)

    def __init__(self, settings: Settings) -> None:
        self.tables = Tables(self)
        self._store = Store(settings)
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"spanbook.open({self._store.home!r})"

    def sql(self, query: str) -> Table:
        """One SELECT over the store's tables, of up to a million rows."""
        from spanbook.features.sql.sql import run_sql

        with self._current() as store, store.read() as snapshot:
            result = run_sql(snapshot, storable(query))
        return Table(result.columns, result.rows)

    def _answer(self, request: Request[R]) -> R:
        with self._current() as store:
            if isinstance(request, Change):
                return cast(Change[R], request).apply(store)
            with store.read() as snapshot:
                return cast(Question[R], request).answer(snapshot, store.settings)

    @contextmanager
    def _current(self) -> Iterator[Store]:
        with self._lock:
            self._store.make_current(Store.refresh)
            yield self._store


class Tables:
    """The same questions, each giving the rows of its answer. A nested field is a column such as `cost.usd`."""

    runs = _tabled(many_runs.Runs)
    sessions = _tabled(many_runs.Sessions)
    logs = _tabled(many_runs.Logs)
    stats = _tabled(many_runs.Stats)
    usage = _tabled(many_runs.Usage)
    overview = _tabled(many_runs.Overview)
    digest = _tabled(one_run.Digest)
    show = _tabled(one_run.Show)
    check = _tabled(one_run.Check)
    replay = _tabled(one_run.Replay)
    diff = _tabled(one_run.Diff)
    compare = _tabled(releases.Compare)
    diagnose = _tabled(releases.Diagnose)
    gate = _tabled(releases.Gate)

    def __init__(self, book: Book) -> None:
        self._book = book

    def _answer(self, request: Request[Any]) -> Table:
        assert isinstance(request, Question) and request.rows is not None
        return table_of(self._book._answer(request), request.rows, field_names(getattr(request, "by", "")))
