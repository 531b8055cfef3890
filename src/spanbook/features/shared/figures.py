"""The shapes that several results share. What is unknown is None."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from msgspec import Struct

from spanbook.analysis.rows import CallRow, RunRow, Spend
from spanbook.features.shared.percentiles import Quantiles
from spanbook.model.records import MILLISECOND, NANOS_PER_DOLLAR, is_dated

S = TypeVar("S", bound=Struct)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Below this many values, the 99th percentile is simply the maximum.
_P99_NEEDS = 100

SPEND_SUMS = ", ".join(f"sum({name}) AS {name}" for name in Spend.__struct_fields__)


class Tokens(Struct):
    uncached_input: int | None
    cache_read: int | None
    cache_write: int | None
    output: int | None
    reasoning: int | None
    # The share of model calls whose usage is wholly known.
    coverage: float | None
    cache_write_1h: int | None
    prompt: int | None
    cache_hit_rate: float | None
    # Whether these are lower bounds: a call lacks usage, or records were lost.
    at_least: bool


class Cost(Struct):
    # Includes the estimated part.
    usd: float | None
    estimated_usd: float | None
    # Hypothetical: against the same calls without a cache.
    cache_savings_usd: float | None
    # Whether it is a lower bound, as the tokens are.
    at_least: bool


class Percentiles(Struct):
    """Percentiles by the nearest-rank method."""

    n: int
    p50: float | None
    p95: float | None
    p99: float | None
    max: float | None


def spend_from(sums: dict[str, int | None]) -> Spend:
    """Read a row that selected SPEND_SUMS."""
    return Spend(**{name: value for name in Spend.__struct_fields__ if (value := sums[name]) is not None})


def prompt_of(spend: Spend) -> int | None:
    """Add up the input tokens, cached or not."""
    if spend.uncached_input is None:
        return None
    return spend.uncached_input + (spend.cache_read or 0) + (spend.cache_write or 0)


def tokens_of(spend: Spend, metered_calls: int, billable_calls: int) -> Tokens:
    read, write, prompt = spend.cache_read, spend.cache_write, prompt_of(spend)
    return Tokens(
        spend.uncached_input,
        read,
        write,
        spend.output,
        spend.reasoning,
        ratio(metered_calls, billable_calls),
        spend.cache_write_1h,
        prompt,
        ratio(read, prompt),
        # What its run lost takes nothing from a single call.
        metered_calls < billable_calls or (spend.gaps > 0 and not isinstance(spend, CallRow)),
    )


def all_tokens_of(tokens: Tokens | Spend) -> int | None:
    """Add up input, cached or not, and output, as ALL_TOKENS does in SQL."""
    counts = (tokens.uncached_input, tokens.cache_read, tokens.cache_write, tokens.output)
    return None if counts == (None,) * 4 else sum(filter(None, counts))


def from_run(kind: type[S], row: RunRow, **given: Any) -> S:
    """Build a result about one run. It gets the run's start, duration, tokens and cost, and the `given` fields.

    Each other field is the run's column of the same name.
    """
    tokens = tokens_of(row, row.metered_calls, row.billable_calls)
    given.update(started=known_moment(row.start_ns), duration_ms=milliseconds(row.duration_ns))
    given.update(tokens=tokens, cost=summed_cost(row, tokens))
    return kind(**given, **{name: getattr(row, name) for name in kind.__struct_fields__ if name not in given})


def last_heard(row: RunRow) -> datetime | None:
    """Give the time of the last event of a run that has no end, and may yet get one."""
    if row.ended or row.stop_reason not in ("running", "unknown") or row.duration_ns is None:
        return None
    return known_moment(row.start_ns + row.duration_ns)


def summed_cost(spend: Spend, tokens: Tokens) -> Cost:
    if spend.cost_nanos is None:
        return Cost(None, None, None, tokens.at_least)
    return Cost(usd(spend.cost_nanos), usd(spend.estimated_nanos), usd(spend.saved_nanos), tokens.at_least)


def spend_of_runs(runs: Sequence[Mapping[str, Any]]) -> tuple[Tokens, Cost]:
    """Add up runs' rows, given by column."""
    known = {name: [run[name] for run in runs if run[name] is not None] for name in Spend.__struct_fields__}
    spend = spend_from({name: sum(values) if values else None for name, values in known.items()})
    metered, billable = (sum(run[name] for run in runs) for name in ("metered_calls", "billable_calls"))
    tokens = tokens_of(spend, metered, billable)
    return tokens, summed_cost(spend, tokens)


def percentiles_from(nanoseconds: Quantiles | None) -> Percentiles:
    if nanoseconds is None:
        return Percentiles(0, None, None, None, None)
    largest, p50, p95, p99 = (milliseconds(int(each)) for each in nanoseconds[1:])
    return Percentiles(nanoseconds.n, p50, p95, p99 if nanoseconds.n >= _P99_NEEDS else None, largest)


def ratio(part: float | None, whole: float | None) -> float | None:
    return None if part is None or not whole else part / whole


def usd(nanos: int | None) -> float | None:
    return None if nanos is None else nanos / NANOS_PER_DOLLAR


def milliseconds(nanoseconds: int | None) -> float | None:
    if nanoseconds is None:
        return None
    whole, rest = divmod(nanoseconds, MILLISECOND)
    return round(nanoseconds / MILLISECOND, 3) if rest else whole


def known_moment(time_ns: int) -> datetime | None:
    """The time of a run or span, or None if its source has no times."""
    return moment(time_ns) if is_dated(time_ns) else None


def moment(time_ns: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time_ns // 1000)
