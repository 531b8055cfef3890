"""Write the status line from Claude Code's input, any field of which may be absent, and from the saved totals."""

import time
from datetime import datetime, tzinfo
from typing import Any

from spanbook.errors import SpanbookError
from spanbook.features.statusline.saved import Saved
from spanbook.model.printable import printable
from spanbook.model.values import as_number, as_text, decode_json, dig
from spanbook.model.wording import dollars, shortened

_LONGEST_NAME = 40
_OLDEST_SHOWN_SECONDS = 600
_LIMITS = {"five_hour": "5 h", "seven_day": "7 d"}


def status_line(given: bytes, saved: Saved | None, zone: tzinfo | None) -> str:
    try:
        status: Any = decode_json(given.decode("utf-8-sig", "replace"))
    except ValueError:
        status = None
    if not isinstance(status, dict):
        raise SpanbookError("standard input is not the JSON object that Claude Code gives a status line")
    now, parts = time.time(), []
    if model := as_text(dig(status, "model", "display_name")) or as_text(dig(status, "model", "id")):
        parts.append(shortened(model, _LONGEST_NAME))
    if (usd := _amount(status, "cost", "total_cost_usd")) is not None:
        parts.append(f"session {dollars(usd)}")
    if (filled := _amount(status, "context_window", "used_percentage")) is not None:
        parts.append(f"context {filled:.0f}%")
    for key, name in _LIMITS.items():
        used, resets = (_amount(status, "rate_limits", key, field) for field in ("used_percentage", "resets_at"))
        if used is not None and (resets is None or resets > now):
            parts.append(f"{name} limit {used:.0f}%")
    if saved and saved.counted_at <= now < min(saved.valid_until, saved.counted_at + _OLDEST_SHOWN_SECONDS):
        parts.append(f"at {datetime.fromtimestamp(saved.counted_at, zone):%H:%M:%S}: {', '.join(saved.figures)}")
    else:
        parts.append("today not counted yet")
    return printable(" · ".join(parts))


def _amount(status: Any, *path: str) -> float | None:
    number = as_number(dig(status, *path))
    return number if number is not None and 0 <= number < 10**12 else None
