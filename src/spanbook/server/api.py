"""The HTTP API. Each route answers with the JSON of the command of the same name."""

import asyncio
import threading
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from datetime import tzinfo
from typing import TYPE_CHECKING

import msgspec
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from spanbook.errors import SpanbookError
from spanbook.model.values import storable
from spanbook.queries.filters import LABEL_FILTERS, RunFilter, parse_filter
from spanbook.server.folding import Folding
from spanbook.server.limits import Refusal
from spanbook.settings import Settings
from spanbook.sources.times import parse_zone

if TYPE_CHECKING:
    from spanbook.store.snapshot import Snapshot

# After this long, a read is answered from what has been folded, and its reply says so.
_CATCH_UP_SECONDS = 10
_READERS = 2
_DEFAULT_RUNS, _MOST_RUNS = 50, 10_000
_FILTERS = (*LABEL_FILTERS, "since", "until", "where", "tz")

Parameters = ImmutableMultiDict[str, str]
Query = Callable[["Snapshot", Parameters, Settings], object]


def api_routes(settings: Settings, folding: Folding) -> list[Route]:
    threads, stores = ThreadPoolExecutor(_READERS, "reader"), threading.local()

    def answer(query: Query, given: Parameters) -> bytes:
        # Queries are imported late, so that a collector that nobody reads never loads DuckDB.
        from spanbook.queries.run_index import keep_index
        from spanbook.store.store import Store

        try:
            if not hasattr(stores, "own"):
                stores.own = Store(msgspec.structs.replace(settings, prices=None))
                keep_index(settings.home)
            with stores.own.read() as snapshot:
                try:
                    return msgspec.json.encode(query(snapshot, given, settings))
                except SpanbookError as error:
                    raise Refusal(400, str(error)) from None
        except SpanbookError as error:
            raise Refusal(500, str(error)) from None

    def route(path: str, query: Query, names: Collection[str] = ()) -> Route:
        async def read(request: Request) -> Response:
            given = _parameters(request, names)
            is_current = await folding.catch_up(_CATCH_UP_SECONDS)
            body = await asyncio.wrap_future(threads.submit(answer, query, given))
            return Response(
                body, headers={} if is_current else {"Spanbook-Behind": "true"}, media_type="application/json"
            )

        return Route(path, read)

    return [
        route("/api/runs", _runs, (*_FILTERS, "limit")),
        route("/api/runs/{run:path}", _digest),
        route("/api/stats", _stats, (*_FILTERS, "by")),
        route("/api/usage", _usage, (*_FILTERS, "by")),
    ]


def _runs(snapshot: "Snapshot", given: Parameters, settings: Settings) -> object:
    from spanbook.queries.listings import list_runs

    limit = given.get("limit", str(_DEFAULT_RUNS))
    if not (limit.isdecimal() and len(limit) < 10 and 0 < int(limit) <= _MOST_RUNS):
        raise SpanbookError(f"`limit` must be a whole number from 1 to {_MOST_RUNS:,}")
    return list_runs(snapshot, _filter(given, settings), int(limit))


def _digest(snapshot: "Snapshot", given: Parameters, settings: Settings) -> object:
    from spanbook.queries.digest import digest

    try:
        return digest(snapshot, given["run"], settings=settings)
    except SpanbookError as error:
        raise Refusal(404, str(error)) from None


def _stats(snapshot: "Snapshot", given: Parameters, settings: Settings) -> object:
    from spanbook.queries.stats import stats

    return stats(snapshot, _fields(given.get("by", "")), _filter(given, settings), _zone(given))


def _usage(snapshot: "Snapshot", given: Parameters, settings: Settings) -> object:
    from spanbook.queries.usage import usage

    return usage(snapshot, _fields(given.get("by", "day")), _filter(given, settings), _zone(given))


def _fields(text: str) -> list[str]:
    return [field.strip() for field in text.split(",") if field.strip()]


def _filter(given: Parameters, settings: Settings) -> RunFilter:
    return parse_filter(given, settings, _zone(given), given.getlist("where"))


def _zone(given: Parameters) -> tzinfo | None:
    return parse_zone(given["tz"]) if "tz" in given else None


def _parameters(request: Request, names: Collection[str]) -> Parameters:
    """A misspelt or repeated filter is refused, since ignoring it would give a wrong figure."""
    for name in request.query_params:
        if name not in names and name != "token":
            raise Refusal(400, f"unknown parameter {storable(name)!r}; this route takes {', '.join(names) or 'none'}")
        if name != "where" and len(request.query_params.getlist(name)) > 1:
            raise Refusal(400, f"the parameter {name!r} is given more than once")
    given = (*request.query_params.multi_items(), *request.path_params.items())
    return Parameters([(name, storable(text)) for name, text in given])
