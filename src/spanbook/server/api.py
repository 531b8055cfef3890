"""The HTTP API. Each route answers with the JSON of the command of the same name."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from spanbook.errors import SpanbookError
from spanbook.server.access import Access
from spanbook.server.limits import Refusal
from spanbook.server.reader import FILTERS, Parameters, Reader, parameters, run_filter, zone
from spanbook.settings import Settings

if TYPE_CHECKING:
    from spanbook.store.snapshot import Snapshot

_DEFAULT_RUNS, _MOST_RUNS = 50, 10_000

Query = Callable[["Snapshot", Parameters, Settings], object]


def api_routes(reader: Reader, access: Access) -> list[Route]:
    def route(path: str, query: Query, names: Collection[str] = ()) -> Route:
        async def read(request: Request) -> Response:
            given = parameters(request, names)
            body, is_current = await reader.read(lambda each: msgspec.json.encode(query(each, given, reader.settings)))
            return Response(
                body, headers={} if is_current else {"Spanbook-Behind": "true"}, media_type="application/json"
            )

        return Route(path, read)

    return [
        route("/api/runs", _runs, (*FILTERS, "limit")),
        route("/api/runs/{run:path}", _digest),
        route("/api/stats", _stats, (*FILTERS, "by")),
        route("/api/usage", _usage, (*FILTERS, "by")),
    ]


def _runs(snapshot: "Snapshot", given: Parameters, settings: Settings) -> object:
    from spanbook.queries.listings import list_runs

    limit = given.get("limit", str(_DEFAULT_RUNS))
    if not (limit.isdecimal() and len(limit) < 10 and 0 < int(limit) <= _MOST_RUNS):
        raise SpanbookError(f"`limit` must be a whole number from 1 to {_MOST_RUNS:,}")
    return list_runs(snapshot, run_filter(given, settings), int(limit))


def _digest(snapshot: "Snapshot", given: Parameters, settings: Settings) -> object:
    from spanbook.queries.digest import digest

    try:
        return digest(snapshot, given["run"], settings=settings)
    except SpanbookError as error:
        raise Refusal(404, str(error)) from None


def _stats(snapshot: "Snapshot", given: Parameters, settings: Settings) -> object:
    from spanbook.queries.stats import stats

    return stats(snapshot, _fields(given.get("by", "")), run_filter(given, settings), zone(given))


def _usage(snapshot: "Snapshot", given: Parameters, settings: Settings) -> object:
    from spanbook.queries.usage import usage

    return usage(snapshot, _fields(given.get("by", "day")), run_filter(given, settings), zone(given))


def _fields(text: str) -> list[str]:
    return [field.strip() for field in text.split(",") if field.strip()]
