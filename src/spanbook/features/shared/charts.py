"""Where the marks of a chart go: across in percent, so that it fits any width, and down in pixels."""

import math
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta, tzinfo
from itertools import accumulate, pairwise

from msgspec import Struct

from spanbook.features.shared import formatting
from spanbook.model.wording import shortened

TOP = 20
# In percent: of a bar, and of a character in the narrowest chart.
_WIDEST_BAR = 9
_CHARACTER = 2.4
_NARROWEST_BAND = 1
_ROUND_TOPS = (1, 1.2, 1.6, 2, 2.4, 3, 4, 5, 6, 8, 10)


class Datum(Struct):
    """One column: its place on the axis, and a value for each series. None is unknown."""

    start: float
    end: float
    values: Sequence[float | None]
    # Its first line is the heading.
    tip: Sequence[str]
    url: str


class Column(Struct):
    x: float
    width: float
    middle: float
    bar_x: float
    bar_width: float
    is_unknown: bool
    # The series, top and height of each mark.
    marks: list[tuple[int, float, float]]
    tip: str
    url: str


class Chart(Struct):
    is_stacked: bool
    bottom: int
    series: Sequence[str]
    columns: list[Column]
    # The position and text of each.
    levels: list[tuple[float, str]]
    ticks: list[tuple[float, str]]
    # Also whether the text goes before its line.
    flags: list[tuple[float, str, bool]]
    # The start and width of each shaded stretch.
    bands: list[tuple[float, float]]

    def lines(self) -> list[tuple[int, float, float, float, float, bool]]:
        """List the line from each dot to the next of its series, and whether there is a gap between the two."""
        lines = []
        last: dict[int, tuple[Column, float]] = {}
        for column in self.columns:
            for series, y, _ in column.marks:
                if series in last:
                    before, its_y = last[series]
                    lines.append(
                        (series, before.middle, its_y, column.middle, y, column.x > before.x + before.width + 0.1)
                    )
                last[series] = column, y
        return lines


def chart(
    data: Sequence[Datum],
    series: Sequence[str],
    say: Callable[[float], str],
    *,
    stacked: bool = False,
    is_time: bool = False,
    height: int = 92,
    most: float | None = None,
    ticks: Sequence[tuple[float, str]] = (),
    flags: Sequence[tuple[float, str]] = (),
    bands: Sequence[tuple[float, float]] = (),
) -> Chart | None:
    """Lay out a chart, if any value is known. `series` are class names, and `say` puts a value in words."""
    known = [[value for value in datum.values if value is not None] for datum in data]
    if not any(known):
        return None
    highest = max(sum(each) if stacked else max(each, default=0) for each in known)
    unit = time_unit(highest) if is_time else 1
    top = most or round_up(highest / unit, _ROUND_TOPS) * unit
    first, extent = data[0].start, data[-1].end - data[0].start or 1

    def across(place: float) -> float:
        return round((place - first) / extent * 100, 2)

    columns = []
    for datum in data:
        marks, level = [], 0.0
        for number, value in enumerate(datum.values):
            if value is not None and (value > 0 or not stacked):
                size = max(value / top * height, 1 if stacked else 0)
                level = level + size if stacked else size
                marks.append((number, round(TOP + height - level, 1), round(size, 1)))
        x, end = across(datum.start), across(datum.end)
        middle, bar = round((x + end) / 2, 2), round(min((end - x) * 0.76, _WIDEST_BAR), 2)
        is_unknown, tip = all(value is None for value in datum.values), " | ".join(datum.tip)
        columns.append(
            Column(x, round(end - x, 2), middle, round(middle - bar / 2, 2), bar, is_unknown, marks, tip, datum.url)
        )
    levels = [(TOP + height * (1 - share), say(top * share)) for share in (1, 0.5, 0)]
    are_counts = all(isinstance(value, int) for each in known for value in each)
    if levels[1][1] in (levels[0][1], levels[2][1]) or (are_counts and top % 2):
        del levels[1]
    placed_ticks, placed_flags = ([(across(place), text) for place, text in each] for each in (ticks, flags))
    shaded = [_band(across(start), across(end)) for start, end in bands if end > first]
    return Chart(stacked, TOP + height, series, columns, levels, placed_ticks, _spaced(placed_flags), shaded)


def _band(start: float, end: float) -> tuple[float, float]:
    """Fit a stretch into the chart, wide enough to be seen."""
    start = min(max(start, 0), 100 - _NARROWEST_BAND)
    return start, round(max(min(end, 100) - start, _NARROWEST_BAND), 2)


def end_to_end(shares: Iterable[float]) -> list[tuple[float, float]]:
    """The start and width of each part of one bar."""
    return [
        (round(start * 100, 2), round((end - start) * 100, 2))
        for start, end in pairwise(accumulate(shares, initial=0.0))
    ]


def time_ticks(since: datetime, until: datetime, zone: tzinfo | None, *, by_day: bool) -> list[tuple[float, str]]:
    """The two ends of a time axis. For days, the second is the last day and not the midnight after it."""
    first, last = since.astimezone(zone), (until - timedelta(seconds=by_day)).astimezone(zone)
    if by_day:
        return [(since.timestamp(), f"{first:%Y-%m-%d}"), (until.timestamp(), f"{last:%Y-%m-%d}")]
    end = f"{last:%H:%M} UTC{offset_of(last)}"
    if first.date() != last.date():
        end = f"{last:%b %d} {end}"
    return [(since.timestamp(), f"{first:%b %d %H:%M}"), (until.timestamp(), end)]


def column_ticks(data: Sequence[Datum], labels: Sequence[str], most: int) -> list[tuple[float, str]]:
    """Put a label under the middle of the last column, and of each earlier one that has room."""
    ticks: list[tuple[float, str]] = []
    for datum, label in zip(reversed(data), reversed(labels), strict=True):
        middle = (datum.start + datum.end) / 2
        if not ticks or ticks[-1][0] - middle >= (data[-1].end - data[0].start) / most:
            ticks.append((middle, label))
    return ticks


def offset_of(local: datetime) -> str:
    return local.isoformat().removeprefix(local.replace(tzinfo=None).isoformat())


def time_unit(milliseconds: float) -> int:
    """Return the unit in which such a time is worded, and in which an axis should therefore be round."""
    return 3_600_000 if milliseconds >= 7_200_000 else 60_000 if milliseconds >= 120_000 else 1


def round_up(value: float, factors: Sequence[float] = (1, 2, 5, 10)) -> float:
    """Round up to a power of ten times one of the factors."""
    if value <= 0:
        return 1
    unit = 10.0 ** math.floor(math.log10(value))
    return next(round(unit * factor, 12) for factor in factors if unit * factor >= value)


def share_of(value: float | None, whole: float | None) -> float:
    """The length of a bar, in percent. Anything but nothing can be seen."""
    return round(min(100, max(value / whole * 100, 0.6)), 2) if value and whole and value > 0 else 0


def _spaced(flags: list[tuple[float, str]]) -> list[tuple[float, str, bool]]:
    """Place the flags' names, latest first. A flag whose name has no room keeps only its line."""
    spaced, free_until = [], 100.0
    for x, text in flags:
        text = shortened(text, 16)
        width = (len(text) + 1) * _CHARACTER
        is_before = x + width > free_until
        fits = not is_before or width <= x <= free_until
        spaced.append((x, text if fits else "", is_before))
        free_until = min(free_until, x - width if fits and is_before else x)
    return spaced


def axis_dollars(usd: float) -> str:
    """Format a round sum, without trailing zeros."""
    return formatting.dollars(usd).rstrip("0").rstrip(".")
