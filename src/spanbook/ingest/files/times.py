"""Times as home-made tracers write them."""

import re
from datetime import UTC, datetime, tzinfo
from decimal import Decimal

from msgspec import Struct

from spanbook.model.records import LATEST_TIME_NS, MILLISECOND, SECOND

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIME_OF_DAY = re.compile(r"[T ]\d\d:?\d\d(:?\d\d)?(?:[.,](\d+))?")
_NUMBER = re.compile(r"\d{1,20}(\.\d{1,20})?")
# A number is an epoch time in whichever unit puts it between 1973 and 2200.
_EARLIEST_NS = 10**8 * SECOND


class MissingZone(Exception):
    """A time has no zone. This stops the whole file, since the user can fix it with one option."""


class Zone(Struct, frozen=True):
    """The zone that the user named for times that have none."""

    tz: tzinfo
    # Spans read under it take this revision, so that a later import under another zone replaces them.
    revision: int


class Instant(Struct, frozen=True, gc=False):
    time_ns: int
    resolution_ns: int
    revision: int = 0


def parse_instant(value: object, zone: Zone | None) -> Instant:
    """Parse ISO 8601 or an epoch time. Raises ValueError for anything else."""
    if isinstance(value, list) and len(value) == 2 and all(type(part) is int for part in value):
        value = value[0] * SECOND + value[1]  # Node's seconds and nanoseconds
    if isinstance(value, str) and not _NUMBER.fullmatch(text := value.strip()):
        return _parse_iso(text, zone)
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError("is not a time")
    number = value if isinstance(value, int) else Decimal(str(value).strip())
    for unit in (SECOND, MILLISECOND, 1000, 1):
        if _EARLIEST_NS <= number * unit < LATEST_TIME_NS:
            return Instant(int(number * unit), unit if isinstance(number, int) or "." not in str(value) else 1000)
    raise ValueError("is a number, but not a time since 1970 in seconds, ms, µs or ns")


def _parse_iso(text: str, zone: Zone | None) -> Instant:
    time_of_day = _TIME_OF_DAY.search(text)
    try:
        moment = datetime.fromisoformat(text.replace("/", "-").replace(" UTC", "Z"))
    except ValueError:
        raise ValueError("is not an ISO 8601 time, such as 2026-10-19T09:00:00Z") from None
    if time_of_day is None:
        raise ValueError("is a date without a time of day")
    revision = 0
    if moment.tzinfo is None:
        if zone is None:
            raise MissingZone(f"its times have no zone ({text}); say which with --tz, such as --tz Asia/Taipei")
        moment, revision = moment.replace(tzinfo=zone.tz), zone.revision
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise ValueError(f"is ambiguous in {zone.tz}, whose clocks changed then; give --tz as an offset")
    digits = (time_of_day[2] or "")[:9]
    since = moment - _EPOCH
    time_ns = (since.days * 86400 + since.seconds) * SECOND + int(digits.ljust(9, "0"))
    if not 0 < time_ns < LATEST_TIME_NS:
        raise ValueError("is before 1970 or after 2200")
    return Instant(time_ns, 10 ** (9 - len(digits)) if time_of_day[1] else 60 * SECOND, revision)
