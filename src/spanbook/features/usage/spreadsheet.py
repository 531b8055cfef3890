"""Tokens and cost as CSV."""

import csv
import io

from spanbook.features.shared.spreadsheets import escape_formulas
from spanbook.features.usage.usage import UsageGroup, UsageReport
from spanbook.model.printable import printable


def as_csv(report: UsageReport, fields: list[str]) -> str:
    """Write the groups. An empty cell is unknown. There is no total row, so a column can be summed."""
    text = io.StringIO()
    writer = csv.writer(text)
    rates = ("tokens_per_minute", "usd_per_hour") if "block" in fields else ()
    writer.writerow([*map(_text, fields), *_numbers(report.total), *rates])
    for group in report.groups:
        numbers = [*_numbers(group).values(), *(getattr(group.block, name, None) for name in rates)]
        writer.writerow([*map(_text, group.by.values()), *map(_plain, numbers)])
    # Without the byte order mark, Excel reads other alphabets wrongly.
    return text.getvalue() if text.getvalue().isascii() else "\ufeff" + text.getvalue()


def _text(label: str | None) -> str:
    return escape_formulas(printable(label or ""))


def _numbers(group: UsageGroup) -> dict[str, float | None]:
    tokens, cost = group.tokens, group.cost
    return {
        "llm_calls": group.llm_calls,
        "uncached_input": tokens.uncached_input,
        "cache_read": tokens.cache_read,
        "cache_write": tokens.cache_write,
        "output": tokens.output,
        "reasoning": tokens.reasoning,
        "cache_hit_rate": tokens.cache_hit_rate,
        "coverage": tokens.coverage,
        "usd": cost.usd,
        "estimated_usd": cost.estimated_usd,
        "cache_savings_usd": cost.cache_savings_usd,
        "at_least": int(cost.at_least),
    }


def _plain(number: float | None) -> str:
    return "" if number is None else f"{number:.9f}".rstrip("0").rstrip(".")
