"""Formats counts, durations, dollars, lists and suggestions for findings and views."""

from collections.abc import Collection, Iterable

from spanbook.model.records import HOUR, MILLISECOND, MINUTE, SECOND


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(nanoseconds: float) -> str:
    size = abs(nanoseconds)
    if size < 10 * MILLISECOND:
        return f"{nanoseconds / MILLISECOND:.2g} ms" if size >= 10_000 else "0 ms"
    if size < 10 * SECOND:
        return f"{nanoseconds / MILLISECOND:,.0f} ms"
    if size < 2 * MINUTE:
        return f"{nanoseconds / SECOND:.1f} s"
    if size < 120 * MINUTE:
        return f"{nanoseconds / MINUTE:.1f} min"
    return f"{nanoseconds / HOUR:,.1f} h"


def dollars(usd: float) -> str:
    """Format US dollars. Small sums keep three significant digits, so that spend never reads as $0.00."""
    if usd == 0 or abs(usd) >= 1:
        return f"${usd:,.2f}"
    exponent = int(f"{usd:.2e}".partition("e")[2])
    return f"${usd:.{2 - exponent}f}"


def listed(names: list[str], most: int = 3) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def joined_with_and(parts: list[str]) -> str:
    """Join one or more parts as in "a, b and c"."""
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last


def shortened(text: str, characters: int) -> str:
    return text[: characters - 1] + "…" if len(text) > characters else text


def nearest(name: str, names: Iterable[str]) -> str | None:
    """Return the name that a mistyped one probably means."""
    import difflib

    return next(iter(difflib.get_close_matches(name, list(names), n=1, cutoff=0.75)), None)


def did_you_mean(name: str, names: Iterable[str], otherwise: str = "", form: str = "{!r}") -> str:
    """Suggest the name that a mistyped one probably means, written in `form`. If none is near, return `otherwise`."""
    meant = nearest(name, names)
    return f"did you mean {form.format(meant)}?" if meant else otherwise


def key_advice(key: str, known: Collection[str]) -> str:
    """Say what to write in place of an unknown key of a configuration file."""
    return did_you_mean(key.lower(), known, f"use one of {', '.join(dict.fromkeys(known))}", "`{}`")
