"""Figures in words. Unknown never reads as zero."""

import os
from typing import Any

import msgspec

from spanbook.model import wording
from spanbook.model.records import MILLISECOND
from spanbook.queries.figures import Cost, Tokens

UNKNOWN = "unknown"
SEVERITY_STYLES = {"high": "bold red", "medium": "bold yellow", "low": "cyan"}
LEVEL_STYLES = {"WARN": "yellow", "ERROR": "red", "FATAL": "bold red"}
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


def percent(share: float) -> str:
    """Never rounded to all or nothing."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def cost(figure: Cost, tokens: Tokens) -> str:
    """With the share that is estimated, and as a lower bound if some usage is missing."""
    if figure.usd is None:
        return UNKNOWN
    estimated = f" ({percent(figure.estimated_usd / figure.usd)} est.)" if figure.estimated_usd else ""
    return at_least(figure.usd, tokens) + estimated


def at_least(usd: float | None, tokens: Tokens) -> str:
    partial = usd is not None and tokens.coverage is not None and tokens.coverage < 1
    return ("≥ " if partial else "") + dollars(usd)


def token_flow(tokens: Tokens, *, at_least: bool = False) -> str:
    if tokens.prompt is None and tokens.output is None:
        return "usage unknown"
    return f"{count(tokens.prompt)} in, {'at least ' * at_least}{count(tokens.output)} out"


def place(file: str, line: int | None) -> str:
    """In the form that editors and terminals open."""
    home = os.path.expanduser("~") + os.sep
    return (f"~{os.sep}{file.removeprefix(home)}" if file.startswith(home) else file) + (f":{line}" if line else "")


def value(data: Any) -> str:
    return data if isinstance(data, str) else msgspec.json.encode(data).decode()
