"""Time zones as users name them."""

import os
from contextlib import suppress
from datetime import UTC, datetime, tzinfo

from spanbook.errors import SpanbookError


def parse_zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        if name.upper() in ("UTC", "Z"):
            return UTC
        return (datetime.strptime(name, "%z").tzinfo or UTC) if name[:1] in ("+", "-") else ZoneInfo(name)
    except (ValueError, OSError, ZoneInfoNotFoundError):
        raise SpanbookError(f"unknown time zone {name!r}; use a name like Asia/Taipei, or +08:00") from None


def zone_name(zone: tzinfo) -> str:
    """Name a zone as `parse_zone` takes it."""
    return str(zone).removeprefix("UTC") or "UTC"


def local_zone_name() -> str:
    """Name this machine's zone for another machine. Where it has no name, as on Windows, give today's offset."""
    now = datetime.now().astimezone()
    name = os.environ.get("TZ", os.path.realpath("/etc/localtime")).rpartition("zoneinfo/")[2].lstrip(":")
    with suppress(SpanbookError):
        if now.astimezone(parse_zone(name)).utcoffset() == now.utcoffset():
            return name
    return now.isoformat()[-6:]
