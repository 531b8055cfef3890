"""Figures in words. Unknown never reads as zero."""

import os
from typing import Any

import msgspec

from spanbook.features.shared.figures import Cost, Tokens
from spanbook.model import wording
from spanbook.model.records import MILLISECOND

UNKNOWN = "unknown"
# Deeper spans are not indented further.
MAX_INDENT = 10
SEVERITY_STYLES = {"high": "bold red", "medium": "bold yellow", "low": "cyan"}
LEVEL_STYLES = {"WARN": "yellow", "ERROR": "red", "FATAL": "bold red"}
TIME_PARTS = {
    "model": "model",
    "tools": "tools",
    "person": "waiting for a person",
    "waiting": "queue or back-off",
    "unexplained": "unexplained",
}
_STOP_STYLES = {"done": "green", "running": "cyan", "unknown": "yellow", "interrupted": "yellow"}


def stop_reason(reason: str) -> tuple[str, str]:
    return reason, _STOP_STYLES.get(reason, "bold red")


def duration(milliseconds: float | None, *, ended: bool = True) -> str:
    if milliseconds is None:
        return UNKNOWN
    return ("" if ended else "≥ ") + wording.duration(milliseconds * MILLISECOND)


def count(number: int | None) -> str:
    return UNKNOWN if number is None else f"{number:,}"


def dollars(usd: float | None) -> str:
    return UNKNOWN if usd is None else wording.dollars(usd)


def score(number: float) -> str:
    return f"{number:,.0f}" if 100 <= abs(number) < 1e15 else f"{number + 0.0:.3g}"


def percent(share: float) -> str:
    """Format a share, never rounding it to all or nothing."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def cost(figure: Cost, tokens: Tokens) -> str:
    """Format a cost with its estimated share, and as a lower bound if calls or their usage are missing."""
    if figure.usd is None:
        return UNKNOWN
    estimated = f" ({percent(figure.estimated_usd / figure.usd)} est.)" if figure.estimated_usd else ""
    return at_least(figure.usd, tokens) + estimated


def labelled_cost(figure: Cost, tokens: Tokens) -> str:
    """Format a cost for a line of figures without headings."""
    return f"cost {UNKNOWN}" if figure.usd is None else cost(figure, tokens)


def at_least(usd: float | None, tokens: Tokens) -> str:
    return ("≥ " if usd is not None and tokens.at_least else "") + dollars(usd)


def without_cache(saved_usd: float) -> str:
    return f"without the cache it would have been {dollars(abs(saved_usd))} {'more' if saved_usd > 0 else 'less'}"


def token_flow(tokens: Tokens, *, at_least: bool = False) -> str:
    if tokens.prompt is None and tokens.output is None:
        return "usage unknown"
    return f"{count(tokens.prompt)} in, {'at least ' if at_least else ''}{count(tokens.output)} out"


def token_details(tokens: Tokens, *, at_least: bool) -> list[str]:
    details = [
        token_flow(tokens, at_least=at_least),
        tokens.cache_read and tokens.cache_hit_rate and f"{percent(tokens.cache_hit_rate)} read from cache",
        tokens.cache_write and f"{tokens.cache_write:,} written to cache",
        tokens.reasoning and f"{tokens.reasoning:,} reasoning",
    ]
    return [each for each in details if isinstance(each, str)]


def place(file: str, line: int | None) -> str:
    """Format a file and line in the form that editors and terminals open."""
    home = os.path.expanduser("~") + os.sep
    return (f"~{os.sep}{file.removeprefix(home)}" if file.startswith(home) else file) + (f":{line}" if line else "")


def value(data: Any) -> str:
    return data if isinstance(data, str) else msgspec.json.encode(data).decode()


def indented(data: Any) -> str:
    return data if isinstance(data, str) else msgspec.json.format(value(data))
