"""Find the times at which runs stopped coming, or nearly so."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
from msgspec import Struct

from spanbook.features.incidents.statistics import best_stretch, sum_on_other_days
from spanbook.features.incidents.traffic import Traffic
from spanbook.features.releases.sample import Floats
from spanbook.model.records import MINUTE, SECOND

_DAY = 24 * 60
# Traffic has stopped if it is under this share of what was to be expected.
_LEFT = 0.15
# Under this share it has stopped altogether, as it does not of an evening.
_LEFT_IF_TOTAL = 0.02
# A silence of all the traffic is put down to one service that usually sends this share of it, if others went on.
_DOMINANT = 0.7
_MOST_SERVICES = 20
_MOST_STRETCHES = 12
_LEAST_HISTORY = 30
# Without another day to go by, a longer pause may be the night.
_LONGEST_WITHOUT_HISTORY = 4 * 60
# A run may be stored only when it has ended and been delivered, so a shorter silence shows nothing yet.
_LEAST_SILENCE_NS = MINUTE


class Silence(Struct):
    service: str | None
    start_ns: int
    end_ns: int | None
    runs: int
    expected: float


def find_silences(traffic: Traffic, until_ns: int, needed: float) -> list[Silence]:
    """Find where all the traffic stopped, or else one service's. A sampled run counts for all that it stands for."""
    first = traffic.first_ns // MINUTE
    rows = traffic.ask(f"""SELECT coalesce(service, ''), start_ns // {MINUTE} - {first}, sum(weight), max(start_ns),
        coalesce(avg(duration_ns), 0) FROM {traffic.source("runs")} GROUP BY 1, 2""")
    by_service: dict[str, list[tuple[int, ...]]] = {}
    for service, *row in rows:
        by_service.setdefault(service, []).append(tuple(row))
    found = list(_silences(None, [row[1:] for row in rows], first, until_ns, needed))
    busiest = sorted(by_service, key=lambda name: (-len(by_service[name]), name))[:_MOST_SERVICES]
    for service in filter(None, busiest if len(busiest) > 1 else ()):
        for own in _silences(service, by_service[service], first, until_ns, needed):
            shared = next((each for each in found if each.service is None and _overlap(each, own, until_ns)), None)
            if shared is None:
                found.append(own)
            elif shared.runs > max(2, _LEFT * shared.expected / 10) and own.expected > _DOMINANT * shared.expected:
                found[found.index(shared)] = own
    return found


def _overlap(one: Silence, other: Silence, until_ns: int) -> bool:
    return max(one.start_ns, other.start_ns) < min(one.end_ns or until_ns, other.end_ns or until_ns)


def _silences(
    service: str | None, rows: list[tuple[int, ...]], first: int, until_ns: int, needed: float
) -> Iterator[Silence]:
    minutes, runs, latest, durations = (np.array(column) for column in zip(*rows, strict=True))
    first, minutes = first + int(minutes.min()), minutes - minutes.min()
    counts = np.bincount(minutes, runs, max(0, until_ns // MINUTE - first + 1)).astype(float)
    usual = _usual(counts)
    # Of the last minutes, only the part in which a run would have arrived by now counts.
    settled_ns = until_ns - int(np.average(durations, weights=runs))
    usual *= np.clip(settled_ns / MINUTE - first - np.arange(len(counts)), 0, 1)
    spread = _dispersion(counts[: minutes.max() + 1])
    evidence = (1 - _LEFT / 2) * usual + counts * math.log(_LEFT / 2)
    for _ in range(_MOST_STRETCHES):
        start, end, gain = best_stretch(evidence)
        if gain < needed * spread / 2:
            return
        evidence[start:end] = -1e9
        if start < _LEAST_HISTORY:
            continue
        if end - start > 1 and counts[start] and not counts[start + 1 : end].any():
            # The runs of its first minute came before it began.
            start += 1
        is_over = counts[end:].sum() > 0
        seen, expected = counts[start:end].sum(), _expected(counts, usual, start, end)
        surprise = expected - seen + seen * math.log(max(seen, 1) / max(expected, 1))
        if seen > _LEFT * expected or surprise < needed * spread:
            continue
        start_ns = (first + start) * MINUTE if seen else int(latest[minutes < start].max())
        if _is_routine(counts, usual, start, end, first) or (not is_over and until_ns - start_ns < _LEAST_SILENCE_NS):
            continue
        yield Silence(service, start_ns, (first + end) * MINUTE if is_over else None, int(seen), expected)


def _usual(counts: Floats) -> Floats:
    """Give each minute the mean of its hour on the other days or, without one, the mean of all."""
    hours = np.arange(len(counts)) // 60
    runs, minutes = sum_on_other_days(hours, counts), sum_on_other_days(hours, np.ones(len(counts)))
    mean = counts[: np.flatnonzero(counts)[-1] + 1].mean()
    return np.asarray(np.where(minutes >= 30, runs / np.maximum(minutes, 1), mean))


def _expected(counts: Floats, usual: Floats, start: int, end: int) -> float:
    """Scale what is usual by how busy it was around then, which allows for growth and for a quiet day."""
    if start < _DAY and end + _DAY > len(counts):
        # The usual is then a plain mean, and only a sudden stop is no evening.
        rates = [each.mean() for each in (counts[max(0, start - 30) : start], counts[end : end + 30]) if each.sum()]
        is_short = end - start <= _LONGEST_WITHOUT_HISTORY or not counts[end:].any()
        is_total = counts[start:end].sum() <= _LEFT_IF_TOTAL * usual[start:end].sum()
        if not (is_short and is_total):
            return 0.0
        return float(min(rates, default=0) / usual[:start].mean() * usual[start:end].sum())
    # An hour's mean is too much for a part of it if a batch fills another part.
    on_other_days = [each.sum() for each in _other_days(counts, start, end).values()]
    typical = min(usual[start:end].sum(), np.median(on_other_days) if on_other_days else math.inf)
    near = [slice(max(0, start - minutes), start) for minutes in (min(max(end - start, 15), 3 * 60), 6 * 60)]
    near += [slice(end, end + 3 * 60)] if counts[end:].any() else []
    return float(typical * min(2, *((counts[each].sum() + 2) / (usual[each].sum() + 2) for each in near)))


def _other_days(counts: Floats, start: int, end: int) -> dict[int, Floats]:
    """Return the same minutes of the other days, by their distance."""
    days = [day for day in range(-14, 15) if abs(day) * _DAY >= end - start and start + day * _DAY >= 0]
    return {day: counts[start + day * _DAY : end + day * _DAY] for day in days if end + day * _DAY <= len(counts)}


def _is_routine(counts: Floats, usual: Floats, start: int, end: int, first: int) -> bool:
    """Whether it was as quiet at that time of another day, or this may be the first weekend that was seen."""
    quiet = max(3 * counts[start:end].sum(), _LEFT * usual[start:end].sum())
    then = _other_days(counts, start, end)
    alike = {day for day, each in then.items() if each.sum() <= quiet}
    if alike & {7, -7} or (alike and len(alike) >= len(then) / 2):
        return True
    middle = datetime.fromtimestamp((first + (start + end) // 2) * MINUTE // SECOND, UTC)
    was_busy = counts[max(0, start - 30) : start].sum() > max(10, usual[max(0, start - 30) : start].sum() / 2)
    is_sudden = was_busy and counts[start:end].sum() <= _LEFT_IF_TOTAL * usual[start:end].sum() and end - start < _DAY
    return middle.weekday() >= 5 and not then.keys() & {7, -7} and not is_sudden


def _dispersion(counts: Floats) -> float:
    """Measure how many runs come together, from the differences between neighbouring quarters of an hour."""
    size = 15 if len(counts) > 6 * 60 else 1
    blocks = counts[: len(counts) // size * size].reshape(-1, size).sum(axis=1)
    pairs = blocks[1:] + blocks[:-1]
    squares = np.sort(np.diff(blocks)[pairs > 0] ** 2 / pairs[pairs > 0])
    # The largest are the edges of the very silences that are looked for.
    return max(1.0, float(squares[:-4].mean())) if len(squares) > 8 else math.inf
