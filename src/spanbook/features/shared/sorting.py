"""The orders that runs and sessions can be listed in."""

from msgspec import Struct

from spanbook.errors import SpanbookError


class Order(Struct, frozen=True):
    # The SQL of a number that is never null. What is unknown comes last.
    key: str
    descending: bool = True

    def sql(self, tie_break: str, *, backwards: bool = False) -> str:
        return f"{self.key}{' DESC' * (self.descending != backwards)}, {tie_break}{' DESC' * backwards}"


NEWEST = "newest"
_TOKEN_COLUMNS = ("uncached_input", "cache_read", "cache_write", "output")
_ALL_TOKENS = " + ".join(f"coalesce({name}, 0)" for name in _TOKEN_COLUMNS)
RUN_SORTS = {
    NEWEST: Order("start_ns"),
    "oldest": Order("start_ns", descending=False),
    "slowest": Order("coalesce(duration_ns, -1)"),
    "costliest": Order("coalesce(cost_nanos, -1)"),
    "tokens": Order(f"CASE WHEN coalesce({', '.join(_TOKEN_COLUMNS)}) IS NULL THEN -1 ELSE {_ALL_TOKENS} END"),
    "guarded": Order("guard_triggers"),
}
SESSION_SORTS = {
    NEWEST: Order("max(start_ns)"),
    "oldest": Order("max(start_ns)", descending=False),
    "runs": Order("count(*)"),
    "findings": Order("count(*) FILTER (len(codes) > 0)"),
    "costliest": Order("coalesce(sum(runs.cost_nanos), -1)"),
}


def order_named(sort: str, sorts: dict[str, Order]) -> Order:
    if sort not in sorts:
        raise SpanbookError(f"cannot sort by {sort!r}; use one of {', '.join(sorts)}")
    return sorts[sort]
