"""How fast models answer. These figures are never pooled across models or routes."""

from collections import defaultdict
from typing import Any

from msgspec import Struct

from spanbook.model.records import SECOND
from spanbook.queries.figures import Percentiles, percentiles_from, percentiles_sql, ratio
from spanbook.queries.groupings import Grouping, Key

_TIMED = "kind = 'llm' AND (ttft_ns IS NOT NULL OR ttfb_ns IS NOT NULL)"
_TIMES = {
    "ttft": "ttft_ns",
    "ttfb": "ttfb_ns",
    "hit": "CASE WHEN cache_read > 0 THEN ttft_ns END",
    "miss": "CASE WHEN cache_read = 0 THEN ttft_ns END",
    # The first token is the start of the generation time, so it is not one of those that took it.
    "token": "CASE WHEN output > 1 AND wasted_tokens = 0 "
    "THEN coalesce(generation_ns, CASE WHEN attempts = 1 AND duration_ns > ttft_ns THEN duration_ns - ttft_ns END) "
    "// (output - 1) END",
}
_EARLY_HEADERS = 0.5


class FirstToken(Struct):
    model: str
    # The host.
    route: str | None
    ttft_ms: Percentiles


class Route(FirstToken):
    ttfb_ms: Percentiles
    ttft_cached_ms: Percentiles
    ttft_uncached_ms: Percentiles
    ms_per_output_token: Percentiles
    # At the median time per token.
    tokens_per_second: float | None
    # The median of (TTFT - TTFB) / TTFT. A large one is no overhead: the route answers before it has a token.
    after_headers_share: float | None
    sends_headers_early: bool | None


def busiest_routes(grouping: Grouping) -> dict[Key, FirstToken]:
    """For each group, the model and route with the most timed calls."""
    source = grouping.calls("kind = 'llm' AND ttft_ns IS NOT NULL")
    rows = grouping.select(percentiles_sql("ttft", "ttft_ns"), source, "name", "route")
    return {
        key: FirstToken(row["name"], row["route"], percentiles_from(row, "ttft"))
        for key, row in sorted(rows, key=lambda entry: entry[1]["ttft_n"])
    }


def all_routes(grouping: Grouping) -> dict[Key, list[Route]]:
    figures = ", ".join(percentiles_sql(name, sql) for name, sql in _TIMES.items())
    share = "quantile_disc((ttft_ns - ttfb_ns) / nullif(ttft_ns, 0), 0.5) AS after_headers"
    routes: dict[Key, list[Route]] = defaultdict(list)
    for key, row in grouping.select(f"{figures}, {share}", grouping.calls(_TIMED), "name", "route"):
        routes[key].append(_route(row))
    return routes


def _route(row: dict[str, Any]) -> Route:
    ttft, ttfb, hit, miss, token = (percentiles_from(row, name) for name in _TIMES)
    speed, share = ratio(SECOND, row["token_ranks"][0]) if token.n else None, row["after_headers"]
    early = None if share is None else share > _EARLY_HEADERS
    return Route(row["name"], row["route"], ttft, ttfb, hit, miss, token, speed, share, early)
