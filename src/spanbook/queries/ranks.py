"""Exact percentiles in bounded memory."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from spanbook.store.snapshot import Parameters, Snapshot

Key = tuple[Any, ...]

# An engine's own percentiles hold every value, in about 15 bytes. Past this many, a second pass is the better cost.
MOST_HELD = 2**22
_PERCENTS = (50, 95, 99)
# At a second, a bin is 1% wide. Unlike a logarithm, a root keeps the values in order on every engine.
_BIN = "floor(2 * sqrt(sqrt(CASE WHEN amount > 0 THEN amount ELSE 0 END)))::BIGINT"


class Ranks(NamedTuple):
    n: int
    max: float
    p50: float
    p95: float
    p99: float


def ranks_by_key(
    snapshot: Snapshot, figures: Mapping[str, str], source: str, keys: Sequence[str], parameters: Parameters, rows: int
) -> dict[Key, dict[str, Ranks]]:
    """`figures` names SQL over `source`, which has up to `rows` rows. A figure with only nulls is left out."""
    columns, names = [*keys, "figure"], list(figures)
    group = ", ".join(columns)
    cases = " ".join(f"WHEN {number} THEN ({sql})::DOUBLE" for number, sql in enumerate(figures.values()))
    numbers = " UNION ALL ".join(f"SELECT {number} AS figure" for number in range(len(figures)))
    every = f"SELECT {group}, CASE figure {cases} END AS amount FROM {source} AS source CROSS JOIN ({numbers}) AS named"
    amounts = f"SELECT * FROM ({every}) AS amounts WHERE amount IS NOT NULL"
    selected = _at_once(amounts) if rows * len(figures) <= MOST_HELD else _by_bins(amounts, columns)
    found = defaultdict[Key, dict[str, Ranks]](dict)
    for *key, number, count, largest, ranks in snapshot.rows(
        f"SELECT {group}, {selected} GROUP BY {group} ORDER BY {group}", parameters
    ):
        found[tuple(key)][names[number]] = Ranks(count, largest, *ranks)
    return dict(found)


def _at_once(amounts: str) -> str:
    shares = [percent / 100 for percent in _PERCENTS]
    return f"count(*), max(amount), quantile_disc(amount, {shares}) FROM ({amounts}) AS given"


def _by_bins(amounts: str, columns: list[str]) -> str:
    """One pass counts the values in each bin, and another sorts only those of the bins that hold a wanted rank."""
    group, ranks = ", ".join(columns), [f"(n * {percent} + 99) // 100" for percent in _PERCENTS]
    given = f"(SELECT *, {_BIN} AS bin FROM ({amounts}) AS unbinned) AS given"
    counted = f"SELECT {group}, bin, count(*) AS held, max(amount) AS most FROM {given} GROUP BY {group}, bin"
    placed = f"""SELECT {group}, bin, held,
        (sum(held) OVER (PARTITION BY {group} ORDER BY bin) - held)::BIGINT AS below,
        (sum(held) OVER (PARTITION BY {group}))::BIGINT AS n, max(most) OVER (PARTITION BY {group}) AS largest
        FROM ({counted}) AS counted"""
    holds_a_rank = " OR ".join(f"{rank} BETWEEN below + 1 AND below + held" for rank in ranks)
    same_group = " AND ".join(f"given.{column} IS NOT DISTINCT FROM wanted.{column}" for column in columns)
    near = f"""SELECT {", ".join(f"given.{column} AS {column}" for column in (*columns, "bin"))},
        amount, n, largest, below FROM {given} JOIN (SELECT * FROM ({placed}) AS placed WHERE {holds_a_rank}) AS wanted
        ON given.bin = wanted.bin AND {same_group}"""
    kept = f"{group}, bin, amount, n, largest, below"
    ranked = f"""SELECT *, below + sum(times) OVER (PARTITION BY {group}, bin ORDER BY amount) AS reached
        FROM (SELECT {kept}, count(*) AS times FROM ({near}) AS near GROUP BY {kept}) AS tallied"""
    at_ranks = ", ".join(f"min(amount) FILTER (reached >= {rank})" for rank in ranks)
    return f"max(n), max(largest), [{at_ranks}] FROM ({ranked}) AS ranked"
